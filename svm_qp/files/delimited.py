"""Delimited tables. The opening rows show the separator, any title and the header, and pandas reads the data.

pandas pads a short row in silence and gives no line numbers, so the csv module splits the rows that are in doubt.
"""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from formulations.numerics.arrays import Array
from svm_qp.files.cells import (
    counted,
    decimal_mark,
    holds_numbers,
    is_missing,
    is_numeric,
    is_text,
    listed,
    map_cells,
    quoted,
    tidy,
)
from svm_qp.files.table import Table
from svm_qp.files.text import ReadOptions, Text

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*', re.IGNORECASE)  # Excel's way to name the separator
# Saved models hold checksums of their data, so floats must be correctly rounded. From 3.1, pandas always does that.
_EXACT_FLOATS = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    """Where a table's data is.

    Attributes:
        titles: The rows above the table.
        start: The line on which the data begins.
        width: The number of cells in a row.
        used: The same, without the empty cells that end every opening row. A row may lack those.
        sample: The cells of the opening rows of data.
    """

    separator: str
    titles: list[Row]
    header: list[str] | None
    start: int
    width: int
    used: int
    sample: Array

    def check(self, row: Row) -> None:
        """Refuse a row that is not blank and has too few cells or too many."""
        is_long = any(map(str.strip, row.cells[self.width :]))
        if is_long or (len(row.cells) < self.used and any(map(str.strip, row.cells))):
            raise ValueError(
                f"Line {row.line} has {'more' if is_long else 'fewer'} cells than the {self.width} of most rows: "
                f"{quoted(self.separator.join(row.cells))}. Mend or delete it, and quote any cell that holds the "
                f"separator. If the separator is not {self.separator!r}, give --separator."
            )


def read_delimited(text: Text, options: ReadOptions, label_names: Collection[str]) -> Table:
    """Read a table. The last column and those in `label_names` are kept as text if they could hold classes."""
    layout = _find_layout(text, options)
    sample, header = layout.sample, layout.header
    wanted = {name.casefold() for name in label_names} | {str(layout.used)}
    as_text = set()
    for j, column in enumerate(sample.T):
        is_label = str(j + 1) in wanted or (header and header[j].casefold() in wanted)
        is_cheap = text.last <= 5000 or 2 * len(set(column)) <= len(column)  # text takes time for each distinct cell
        if (is_label and is_cheap) or not holds_numbers(column):
            as_text.add(j)
    decimal = options.decimal or decimal_mark(sample.flat)
    columns, lines = _read_columns(text, layout, as_text, decimal)
    if failed := [j for j, column in enumerate(columns) if column.dtype == object and j not in as_text]:
        for j, column in zip(failed, _read_text(text, layout, failed), strict=True):
            columns[j] = column
        mark = options.decimal or decimal_mark(chain(sample.flat, *(columns[j] for j in failed)))
        if mark != decimal:  # the opening rows did not show it
            return read_delimited(text, replace(options, decimal=mark), label_names)

    filled = _filled_rows(text, layout, columns[layout.used - 1], lines)
    for j, column in enumerate(columns):
        columns[j] = column[filled]
    kind = f"a table with {'a' if header else 'no'} header{' and decimal commas' if decimal == ',' else ''}"
    notes = []
    for line, cells in layout.titles[:1]:
        title = quoted(max(cells, key=len))
        notes.append(f"Left out {counted(len(layout.titles), 'row')} above the table, from line {line}: {title}.")
    return Table(
        columns, lines[filled], header, kind, decimal, lambda j: _read_text(text, layout, [j])[0][filled], notes
    )


def _parse(text: Text, layout: Layout, **options: object) -> pd.DataFrame:
    """Read the rows of data with pandas, blank ones included."""
    with warnings.catch_warnings(action="ignore"):  # of columns of mixed type, which are read again as text
        return pd.read_csv(
            text.from_line(layout.start),
            sep=r"\s+" if layout.separator == " " else layout.separator,
            header=None,
            index_col=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            **_EXACT_FLOATS | options,
        )


def _read_text(text: Text, layout: Layout, columns: list[int]) -> list[Array]:
    frame = _parse(text, layout, names=range(layout.width), usecols=columns, dtype=object)
    return [map_cells(tidy, frame[j].to_numpy()) for j in columns]


def _read_columns(text: Text, layout: Layout, as_text: set[int], decimal: str) -> tuple[list[Array], Array]:
    """Read the columns, and find each row's line. A column that fails to be floats has the type object."""
    width = layout.width
    missing = {"", *filter(is_missing, set(layout.sample.flat))}
    options = {
        "dtype": dict.fromkeys(as_text, object),
        "na_values": {j: missing for j in range(width) if j not in as_text} | {width: {""}},
        "decimal": decimal,
    }
    try:
        frame = _parse(text, layout, names=range(width + 1), **options)  # the spare column shows a row that is too long
    except pd.errors.ParserError:
        frame = None
    lines = np.arange(layout.start, text.last + 1)
    if frame is None or frame[width].notna().any() or len(frame) != len(lines):  # or a cell holds a line break
        starts = []
        for row in _split_rows(text.from_line(layout.start), layout.separator, layout.start):
            layout.check(row)
            starts.append(row.line)
        lines = np.array(starts)
    if frame is None:  # the surplus cells were all empty
        frame = _parse(text, layout, names=range(width), usecols=range(width), **options)
    columns = [column.to_numpy() for _, column in frame.items()][:width]
    del frame
    for j, column in enumerate(columns):
        if j in as_text:
            columns[j] = map_cells(tidy, column)
        elif column.dtype != object:
            columns[j] = column.astype(float, copy=False)
    return columns, lines


def _filled_rows(text: Text, layout: Layout, last: Array, lines: Array) -> Array | slice:
    """Index the rows that are not blank, and refuse a short one. Both kinds have nothing in the `last` column."""
    in_doubt = last == "" if last.dtype == object else np.isnan(last)
    filled = ~in_doubt
    if in_doubt.any():
        heights = np.diff(lines, append=text.last + 1)
        written = compress(text.from_line(layout.start), np.repeat(in_doubt, heights).tolist())
        for i, (_, cells) in zip(np.flatnonzero(in_doubt), _split_rows(written, layout.separator, 1), strict=True):
            layout.check(Row(lines[i], cells))
            filled[i] = any(map(str.strip, cells))
    count = filled.sum()
    return slice(count) if filled[:count].all() else filled  # a slice spares a copy


def _find_layout(text: Text, options: ReadOptions) -> Layout:
    """Judge the layout from the opening rows. Where it has two readings, the error names the flag that decides."""
    separator, rows = _opening_rows(text, options)
    width = _usual_width([len(row.cells) for row in rows])
    cells = np.array([(row.cells + [""] * width)[:width] for row in rows], object)
    later = cells[[len(row.cells) == width for row in rows]]
    later = later[len(later) // 2 :]  # these rows are surely data
    numeric = np.array([holds_numbers(column) for column in later.T])
    filled = (later != "").any(axis=0)

    fits = np.array([len(row.cells) >= _extent(filled) and not any(row.cells[width:]) for row in rows])
    first = int(np.argmax(fits))
    if first and options.header is not False and _heads_row_names(rows[first - 1 :], text):
        cells[first - 1], fits[first - 1] = np.roll(cells[first - 1], 1), True
    top = _count_titles(cells, fits, filled, numeric, options)
    titles, rows, cells = rows[:top], rows[top:], cells[top:]
    is_sure = all(_is_remark(row, width, numeric) for row in titles) or _is_names(cells[0, numeric])
    if not is_sure and (numeric.any() or not _has_header(cells, rows)):
        raise ValueError(
            f"Line {titles[0].line} does not fit the table that starts on line {rows[0].line}: "
            f"{quoted(separator.join(titles[0].cells))}. If it is a title or a note, pass --skip-rows "
            f"{rows[0].line - 1}. Otherwise give it {counted(filled.sum(), 'cell')}, like the other rows, and "
            "quote any cell that holds the separator."
        )

    skip = int(_has_header(cells, rows) if options.header is None else options.header)
    if len(rows) == skip:
        raise ValueError(f"Line {rows[0].line} is a header, with no rows below it. If it is data, pass --no-header.")
    header = cells[0].tolist() if skip else None
    layout = Layout(separator, titles, header, rows[skip].line, width, _extent((cells != "").any(axis=0)), cells[skip:])
    for row in rows[skip:]:
        layout.check(row)
    return layout


def _split_rows(lines: Iterable[str], separator: str, first: int) -> Iterator[Row]:
    """Split lines into rows of cells. The first line has the number `first`."""
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = first
    try:
        for cells in reader:
            yield Row(line, cells)
            line = first + reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"Line {line} cannot be split into cells ({error}). Check its quotation marks and separators."
        ) from None


def _opening_rows(text: Text, options: ReadOptions) -> tuple[str, list[Row]]:
    """Find the separator, and split enough rows that are not blank to show the table's layout."""
    start, line = next(text.lines())
    named = _SEPARATOR_LINE.fullmatch(line)
    start += bool(named)
    separator = options.separator or (named[1] if named else _separator(text, options.decimal))
    rows: list[Row] = []
    size = 0
    for row in _split_rows(text.from_line(start), separator, start):
        if any(cells := list(map(tidy, row.cells))):
            rows.append(Row(row.line, cells))
            size += len(cells)
        if len(rows) >= 1000 or (len(rows) >= 10 and size >= 10_000):
            break
    if not rows:
        raise ValueError("Every cell is empty.")
    return separator, rows


def _separator(text: Text, decimal: str | None) -> str:
    """Choose the mark that splits the opening lines most evenly. Spaces count only if no other mark splits them."""
    lines: list[str] = []
    for _, line in text.lines():
        lines.append(line)
        if len(lines) >= 100 or (len(lines) >= 10 and len(line) * len(lines) > 100_000):
            break

    def evenness(mark: str) -> float:
        written = (" ".join(line.split()) for line in lines) if mark == " " else lines
        try:
            widths = list(map(len, csv.reader(written, delimiter=mark, skipinitialspace=True)))
        except csv.Error:  # one huge cell
            return 0
        usual = _usual_width(widths)
        return widths.count(usual) / len(widths) if usual > 1 else 0

    marks = ["\t", ";", "|"]
    if decimal != "," or any('",' in line or ',"' in line for line in lines):
        marks.append(",")
    best = max(marks, key=evenness)
    return best if evenness(best) else " " if evenness(" ") else marks[-1]


def _usual_width(widths: list[int]) -> int:
    """The commonest number of cells in the later half of the rows, since the first rows may be titles."""
    later, everywhere = Counter(widths[len(widths) // 2 :]), Counter(widths)
    return max(later, key=lambda width: (later[width], everywhere[width], width))


def _extent(filled: Array) -> int:
    """The number of columns up to the last that is filled."""
    return len(filled) - int(np.argmax(filled[::-1]))


def _heads_row_names(rows: list[Row], text: Text) -> bool:
    """Whether the first row is a header from R's write.table, which has no cell above the quoted names of the rows."""
    return (
        len(rows[0].cells) == len(rows[1].cells) - 1
        and all(map(is_text, rows[0].cells))
        and len({row.cells[0] for row in rows[1:]}) == len(rows) - 1
        and all(text.from_line(row.line).read(1) == '"' for row in rows[:2])
    )


def _count_titles(cells: Array, fits: Array, filled: Array, numeric: Array, options: ReadOptions) -> int:
    """Count the rows above the table: those of another length, and those that a spreadsheet padded with empty cells."""
    shares = (cells != "").sum(axis=1) / filled.sum()
    partial = (shares <= 0.5) | ((shares < 1) & (cells[:, _extent(filled) - 1] == ""))
    full = int(np.argmax(fits & ~partial))
    if options.header is not False and fits[full] and _is_names(cells[full, numeric]):
        return full
    padded = (shares < 0.5) & np.array([options.header is None and is_text(cell) for cell in cells[:, 0]])
    return int(np.argmax(fits & ~padded if (fits & ~padded).any() else fits))


def _is_remark(row: Row, width: int, numeric: Array) -> bool:
    """Whether a row can be neither a damaged header nor a damaged row of data."""
    first, *rest = row.cells
    return first.startswith("#") or (is_text(first) and not any(rest) and (numeric[0] or len(row.cells) < width))


def _is_names(cells: Array) -> bool:
    """Whether these cells, which stand above columns of numbers, hold text and no number."""
    return any(map(is_text, cells)) and not any(map(is_numeric, cells))


def _has_header(cells: Array, rows: list[Row]) -> bool:
    """Whether the first row is a header: it has text above the columns of numbers, and its cells do not recur below."""
    first, body = cells[0], cells[1:]
    numeric = np.array([holds_numbers(column) for column in body.T])
    recurs = ((body[(body != first).any(axis=1)] == first) & (first != "")).any(axis=0)
    above = [cell for cell in first[numeric] if not is_missing(cell)]
    if not numeric.any():
        if any(map(is_numeric, first)) or recurs.mean() > 0.5:
            return False
        if not recurs.any():
            return True
    elif not any(map(is_text, above)):
        counts_up = any(above == [str(start + k) for k in range(len(above))] for start in (0, 1))
        if not ((counts_up and len(above) > 2) or (first[0] == "" and above == ["0", "1"])):  # as pandas names columns
            return False
    elif all(map(is_text, above)) and not recurs[~numeric].any():
        if not _is_names(body[0, numeric]):
            return True
        line = rows[1].line
        raise ValueError(
            f"Lines {rows[0].line} and {line} both look like headers. Pass --skip-rows {line - 1} to take the "
            f"names from the second, or --skip-rows {line} --no-header to do without both."
        )
    raise ValueError(
        f"Line {rows[0].line} could be column names or data: {listed(map(quoted, first))}. "
        "Pass --header or --no-header."
    )
