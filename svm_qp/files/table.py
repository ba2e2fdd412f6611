"""A table that has been read: its columns, their names, and the line of each row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from formulations.data.checks import MAX_MAGNITUDE
from formulations.numerics.arrays import Array
from svm_qp.files.cells import has_two_readings, is_missing, is_numeric, is_text, listed, numbers, quoted, tidy


@dataclass(frozen=True)
class Table:
    """Columns of a delimited or ARFF file. One without a name is called by its position, counted from 1.

    Attributes:
        columns: Each is an array of text, or of floats with NaN where a value is missing.
        lines: The line of the file on which each row starts.
        header: The columns' names, if the file has them.
        layout: The kind of file, in words.
        decimal: The decimal mark.
        read_text: Reads a column of floats from the file again, as text.
        notes: What the reader left out.
        nominal: The categories of each column for which the file declares them.
        declared_labels: The columns that the file itself gives as its labels.
    """

    columns: list[Array]
    lines: Array
    header: list[str] | None
    layout: str
    decimal: str = "."
    read_text: Callable[[int], Array] | None = None
    notes: Sequence[str] = ()
    nominal: dict[int, list[str]] = field(default_factory=dict)
    declared_labels: Sequence[int] = ()

    def text(self, j: int) -> Array:
        """Column j as it is written."""
        return self.read_text(j) if self.read_text and self.columns[j].dtype != object else self.columns[j]

    def numbers(self, j: int) -> Array:
        """Column j as numbers, with NaN for a cell that is none."""
        return numbers(self.columns[j], self.decimal)

    def name(self, j: int) -> str:
        return (self.header and self.header[j]) or str(j + 1)

    def title(self, j: int) -> str:
        return f"column {quoted(self.header[j]) if self.header and self.header[j] else j + 1}"

    def place(self, i: int, j: int) -> str:
        return f"Line {self.lines[i]}, {self.title(j)}"

    def named(self, name: str) -> list[int]:
        """The columns of this name; if there is none, those that differ from it only in letter case."""
        name = tidy(name)
        alike = self._positions.get(name.casefold(), [])
        return [j for j in alike if self.name(j) == name] or alike

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for j, name in enumerate(self.header or ()):
            if name:
                positions.setdefault(name.casefold(), []).append(j)
        return positions

    def find(self, name: str, flag: str) -> int:
        """The column with this name, or at this position."""
        found = self.named(name)
        width = len(self.columns)
        if len(found) > 1:
            raise ValueError(f"Columns {listed(j + 1 for j in found)} are all {quoted(name)}. Give {flag} a number.")
        if found or (name.isdecimal() and 1 <= int(name) <= width):
            return found[0] if found else int(name) - 1
        known = f"The columns are {listed(map(quoted, self.header), 40)}" if self.header else "The file has no header"
        raise ValueError(f"There is no column {quoted(name)} for {flag}. {known}; positions run from 1 to {width}.")

    def is_identifier(self, j: int) -> bool:
        """Whether every row has a different whole number or text."""
        column = self.columns[j]
        if not (pd.Index(column[:200]).is_unique and pd.Index(column).is_unique):
            return False
        if column.dtype == object:
            return all(cell.isdecimal() or is_text(cell) for cell in column)
        return bool(np.all((column >= 0) & (column == np.floor(column))))

    def refusal(self, i: int, j: int) -> ValueError:
        """The error that says why the cell in row i and column j is no usable number, and what to do."""
        cell = self.text(j)[i]
        mark, word = (",", "comma") if self.decimal == "." else (".", "point")
        if is_missing(cell):
            cause = f"the value is missing{f' ({cell!r})' if cell else ''}. "
            cause += "Fill it in, or leave out such rows with --dropna, or the column with --drop."
        elif not np.isnan(self.numbers(j)[i]):
            cause = (
                f"{quoted(cell)} is infinite or too large (the limit is {MAX_MAGNITUDE:g}). Mend it or delete the row."
            )
        elif is_numeric(cell):
            other = "if it groups thousands, remove it" if has_two_readings(cell) else "use one mark throughout"
            cause = f"{quoted(cell)} has a {word}. If that is the decimal mark, pass --decimal '{mark}'; {other}."
        else:
            cause = f"{quoted(cell)} is not a number. Mend it, or leave the column out with --drop."
        return ValueError(f"{self.place(i, j)}: {cause}")
