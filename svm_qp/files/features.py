"""From a table's columns to a matrix of features, with text one-hot encoded and incomplete rows left out."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from formulations.data.checks import MAX_MAGNITUDE
from formulations.numerics.arrays import Array
from svm_qp.files.cells import counted, holds_numbers, is_missing, is_text, listed, map_cells, quoted, spelt_alike
from svm_qp.files.schema import Categories, Schema
from svm_qp.files.table import Table
from svm_qp.files.text import MAX_DENSE_ENTRIES, ReadOptions

MAX_CATEGORIES = 1000

_QUANTITY = r"[-+(]?[$€£¥]?\s?\d[\d.,'\s]*(%|[^\W\d]{1,3}|[$€£¥)])?"


def table_features(
    table: Table,
    columns: list[int],
    chosen: Array,
    schema: Schema | None,
    options: ReadOptions,
    notes: list[str],
    y: Array | None = None,
) -> tuple[Array, Array, Categories | None]:
    """Return the features, a mask of the rows that they come from, and the categories of the text columns.

    Only the rows in the mask `chosen` are read. A model's `schema` fixes the categories. Under --dropna a row is left
    out if a feature is missing, or its label in `y` is.
    """
    known = dict(zip(columns, schema.categories, strict=True)) if schema and schema.categories else {}
    found = [j for j in columns if _holds_text(table.columns[j], chosen)]
    if schema is None and options.one_hot:
        text = {j: table.text(j) for j in columns if j in table.nominal or j in found}
    else:
        text = {j: table.text(j) for j in columns if known.get(j)}
    _refuse_text(table, [j for j in found if j not in text], chosen, is_trained=schema is not None)
    numbers = {j: table.numbers(j) for j in columns if j not in text}

    gaps = {j: _missing_numbers(table, j, values, chosen, options) for j, values in numbers.items()}
    gaps |= {j: _missing_text(table, j, cells, chosen, options) for j, cells in text.items()}
    kept = _complete_rows(table, gaps, chosen, y, notes)
    if schema is None:
        known = {j: _categories(table, j, cells[kept], notes) for j, cells in text.items()}
        notes += [
            f"Warning: {table.title(j)} is declared nominal, but its codes are used as numbers. --one-hot encodes it."
            for j in numbers
            if len(table.nominal.get(j, ())) > 2
        ]

    widths = [len(known.get(j) or [j]) for j in columns]
    if text and kept.sum() * sum(widths) > MAX_DENSE_ENTRIES:
        raise ValueError(
            f"--one-hot would make {kept.sum():,} rows of {sum(widths):,} features, and the limit is "
            f"{MAX_DENSE_ENTRIES:,} entries. Take fewer rows, or --drop {table.name(columns[np.argmax(widths)])!r}."
        )
    features: list[Array] = []
    for j in columns:
        features += _one_hot(table, j, text[j], known[j] or (), kept, notes) if j in text else [numbers[j]]
    return _stacked(features, kept), kept, [known.get(j) for j in columns] if text else None


def note_incomplete(lines: Array, notes: list[str]) -> None:
    """Note the lines that --dropna leaves out."""
    if len(lines):
        notes.append(
            f"Left out {counted(len(lines), 'row')} with a missing value: line{'s' * (len(lines) > 1)} {listed(lines)}."
        )


def _stacked(features: list[Array], kept: Array) -> Array:
    """Put the kept rows of these columns side by side, a block of rows at a time so as to stay in the cache."""
    X = np.empty((kept.sum(), len(features)))
    step = max(2**16 // len(features), 512)
    end = 0
    for start in range(0, len(kept), step):
        block = np.array([feature[start : start + step] for feature in features]).T
        block = block if len(X) == len(kept) else block[kept[start : start + step]]
        X[end : end + len(block)] = block
        end += len(block)
    return X


def _holds_text(column: Array, chosen: Array) -> bool:
    return column.dtype == object and not holds_numbers(column[chosen]) and any(map(is_text, column[chosen]))


def _refuse_text(table: Table, columns: list[int], chosen: Array, *, is_trained: bool) -> None:
    for j in columns[:1]:
        i = next(int(i) for i in np.flatnonzero(chosen) if is_text(table.columns[j][i]))
        names = ",".join(map(table.name, columns[:20]))
        remedy = (
            f"Encode such columns with --one-hot, leave them out with --drop {names!r}, "
            "or name the one that holds the labels with --label."
        )
        if is_trained:
            remedy = "The model was fitted to numbers here. Check that the columns are those of the training file."
        raise ValueError(
            f"{table.place(i, j)}: {quoted(table.columns[j][i])} is text, and features must be numbers. {remedy}"
        )


def _missing_numbers(table: Table, j: int, values: Array, chosen: Array, options: ReadOptions) -> Array:
    """The rows in which a column of numbers has a missing value, under --dropna. Any other fault is an error."""
    faults = np.flatnonzero(chosen & ~(abs(values) <= MAX_MAGNITUDE))
    cells = table.columns[j][faults]
    missing = map_cells(is_missing, cells, bool) if cells.dtype == object else np.isnan(cells)
    for i in faults[~(missing & options.dropna)][:1]:
        raise table.refusal(i, j)
    return faults


def _missing_text(table: Table, j: int, cells: Array, chosen: Array, options: ReadOptions) -> Array:
    """The rows in which a column of text has a missing value. Without --dropna, one is an error."""
    missing = np.flatnonzero(
        chosen & map_cells(lambda cell: is_missing(cell) and cell not in options.not_missing, cells, bool)
    )
    if len(missing) and not options.dropna:
        cell = cells[missing[0]]
        word = f" If it is a category, pass --not-missing {cell!r}." if cell else ""
        raise ValueError(f"{table.refusal(missing[0], j)}{word}")
    return missing


def _complete_rows(table: Table, gaps: dict[int, Array], chosen: Array, y: Array | None, notes: list[str]) -> Array:
    """A mask of the chosen rows that have a label and are in none of the columns' `gaps`."""
    kept = chosen.copy() if y is None else chosen & pd.notna(y)
    kept[np.concatenate(list(gaps.values()))] = False
    if kept.sum() == chosen.sum():
        return kept
    worst = sorted((j for j in gaps if len(gaps[j])), key=lambda j: -len(gaps[j]))
    cause = "Fill in the labels."
    if worst:
        emptiest = [j for j in worst if 2 * len(gaps[j]) > chosen.sum()] or worst[:1]
        cause = (
            f"Values are missing in {listed((f'{table.title(j)} ({len(gaps[j])})' for j in worst), 5)}. "
            f"Try --drop {','.join(map(table.name, emptiest[:20]))!r}."
        )
    if not kept.any():
        raise ValueError(f"Every row has a missing value, so --dropna leaves none. {cause}")
    if y is not None and y.dtype == object and len(classes := set(y[kept])) == 1:
        raise ValueError(f"--dropna leaves only the class {quoted(classes.pop())}. {cause}")
    note_incomplete(table.lines[chosen & ~kept], notes)
    if worst and 2 * kept.sum() < chosen.sum():
        notes.append(f"Warning: --dropna leaves out most rows. {cause}")
    return kept


def _categories(table: Table, j: int, cells: Array, notes: list[str]) -> list[str]:
    """The sorted categories of a column of text. One that looks like an ID is refused."""
    known = sorted(set(cells))
    size = f"{table.title(j)} has {len(known):,} categories in {counted(len(cells), 'row')}"
    remedy = f"Leave it out with --drop {table.name(j)!r}"
    if j not in table.nominal and len(known) > 2 and pd.Index(known).str.fullmatch(_QUANTITY).all():
        units = f"{table.title(j)} looks like numbers with units or separators, such as {quoted(known[-1])}"
        if len(known) > MAX_CATEGORIES or len(known) >= 0.9 * len(cells) >= 9:
            raise ValueError(f"The {units}. Write them as plain numbers. If it is an ID or a date: {remedy}.")
        notes.append(
            f"Warning: {units}, but each is taken as a category. Write them as plain numbers to keep their order."
        )
    if len(known) > MAX_CATEGORIES:
        raise ValueError(f"The {size}, and --one-hot takes {MAX_CATEGORIES:,}. {remedy}, or merge the rare ones.")
    if len(known) >= 0.9 * len(cells) >= 9:
        raise ValueError(
            f"The {size}, such as {quoted(known[0])}. It looks like an ID, a date, free text or numbers with "
            f"units, from which --one-hot learns nothing. {remedy}, or write it as numbers."
        )
    notes.append(f"One-hot: {table.title(j)} gives {counted(len(known), 'feature')}: {listed(map(quoted, known))}.")
    if len(known) > len(cells) / 2 >= 5:
        notes.append(f"Warning: {size}, so most are seen only once. {remedy} if it is an ID or free text.")
    if alike := listed(map(quoted, spelt_alike(known))):
        notes.append(f"Warning: in {table.title(j)}, these are spelt almost alike, but are kept apart: {alike}.")
    return known


def _one_hot(table: Table, j: int, cells: Array, known: Sequence[str], kept: Array, notes: list[str]) -> list[Array]:
    """A mask of the rows in each known category."""
    codes = pd.Index(known, dtype=object).get_indexer(cells)
    if (unseen := kept & (codes < 0)).any():
        notes.append(
            f"Warning: {table.title(j)} has a category that the training file lacks in "
            f"{counted(unseen.sum(), 'row')}, first on line {table.lines[unseen][0]}: "
            f"{listed(map(quoted, sorted(set(cells[unseen]))))}. Its one-hot features are all zeros there."
        )
    return [codes == k for k in range(len(known))]
