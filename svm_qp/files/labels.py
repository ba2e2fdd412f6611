"""From a column of labels to classes, or to the targets of a regression."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from formulations.data.checks import MAX_MAGNITUDE
from formulations.numerics.arrays import Array
from svm_qp.files.cells import counted, is_missing, is_numeric, listed, map_cells, number, quoted, spelt_alike, tidy
from svm_qp.files.table import Table
from svm_qp.files.text import ReadOptions

Label = str | int | float

FEW_CLASSES = 10

_AS_TARGET = "To predict a quantity, pass --formulation regression."


@dataclass(frozen=True)
class LabelColumn:
    """Column j of a table, which holds the labels, and what messages say of it.

    Attributes:
        decimal: The decimal mark in a class that is a number.
        hints: The flags that would change which cells are the labels, in brackets.
        rival: A sentence on another column that looks more like the labels, after a space.
    """

    table: Table
    j: int
    decimal: str = "."
    hints: str = ""
    rival: str = ""

    @property
    def where(self) -> str:
        return self.table.title(self.j) + self.hints


def read_labels(column: LabelColumn, task: str, options: ReadOptions, notes: list[str]) -> tuple[Array, Array]:
    """Return each row's label, and a mask of the rows that --classes keeps.

    Classes are objects, with None for a missing one. Targets are floats, with NaN.
    """
    table, j = column.table, column.j
    if task == "regress":
        y = _targets(table, j, notes)
        chosen = np.ones(len(y), bool)
    else:
        y, wanted = _classes(table.text(j), column.decimal, options, notes)
        chosen = _in_classes(y, wanted, column, task, notes)
    if not options.dropna and (missing := pd.isna(y)).any():
        i = int(np.argmax(missing))
        cell = table.text(j)[i]
        word = (
            f" If {quoted(cell)} is a class, pass --not-missing {quoted(cell)}." if cell and task != "regress" else ""
        )
        raise ValueError(
            f"{table.place(i, j)}: the label is missing. Fill it in, or leave out such rows with "
            f"--dropna.{word}{column.rival}"
        )
    return y, chosen


def label_value(cell: str, decimal: str) -> Label:
    """The number that a cell holds, or else its text."""
    value = number(cell, decimal)
    if not math.isfinite(value) or abs(value) >= 2**53:
        return cell
    return int(value) if value.is_integer() else value


def _targets(table: Table, j: int, notes: list[str]) -> Array:
    y = table.numbers(j)
    cells = table.columns[j]
    missing = map_cells(is_missing, cells, bool) if cells.dtype == object else np.isnan(y)
    for i in np.flatnonzero(~(abs(y) <= MAX_MAGNITUDE) & ~missing)[:1]:
        if is_numeric(cell := table.text(j)[i]):
            raise table.refusal(i, j)
        raise ValueError(
            f"{table.place(i, j)}: a regression's target is a finite number, not {quoted(cell)}. "
            "Mend it, name another column with --label, or choose a --formulation that classifies."
        )
    distinct = np.unique(y[~missing])
    if 0 < len(distinct) <= min(FEW_CLASSES, len(y) / 5) and not (distinct % 1).any():
        notes.append(
            f"Warning: the targets are only {listed((f'{value:g}' for value in distinct), FEW_CLASSES)}. "
            "If these are classes, choose a --formulation that classifies."
        )
    return y


def _classes(cells: Array, decimal: str, options: ReadOptions, notes: list[str]) -> tuple[Array, list[Label] | None]:
    """Each row's label, or None if it is missing, and the labels that --classes asks for.

    If all labels are numbers they are compared as numbers. A word such as "NA" is a class where --classes or
    --not-missing names it, or where there would otherwise be only one.
    """
    asked = [tidy(name) for name in options.classes or ()]
    written = set(cells.tolist()) - {""}
    present = {cell for cell in written if not is_missing(cell) or cell in asked or cell in options.not_missing}
    if len(written) == 2 and len(present) < 2 and len({label_value(cell, decimal) for cell in written}) == 2:
        notes += [f"The label {quoted(cell)} is read as a class, not as missing." for cell in sorted(written - present)]
        present = written
    values = {cell: label_value(cell, decimal) for cell in present}
    if any(isinstance(value, str) for value in values.values()):
        values = {cell: cell for cell in present}
    wanted = [values.get(name, label_value(name, decimal)) for name in asked]
    return map_cells(values.get, cells), wanted or None


def _in_classes(y: Array, wanted: list[Label] | None, column: LabelColumn, task: str, notes: list[str]) -> Array:
    """A mask of the rows in the classes to fit. A row without a label is kept, for the caller to judge."""
    counts = Counter(y.tolist())
    del counts[None]
    found = listed(f"{quoted(label)} ({counted(count, 'row')})" for label, count in counts.most_common())
    where = column.where
    if not counts:
        raise ValueError(f"There are no labels in {where}.{column.rival}")
    if wanted is None and len(counts) == 1:
        raise ValueError(
            f"There is only one class, {found}, in {where}. A classifier needs two; --formulation one-class needs "
            f"no labels.{column.rival}"
        )
    if wanted is None and len(counts) > 2:
        _refuse_measurements(counts, column)
        if task == "binary":
            first, second, third = (label for label, _ in counts.most_common(3))
            line = column.table.lines[y.tolist().index(third)]
            raise ValueError(
                f"There are {len(counts)} classes in {where}: {found}. Line {line} "
                f"has the third, {quoted(third)}. One problem separates two, so choose them, as in "
                f"--classes {first!r} {second!r}. Only fit takes more, with a problem for each pair.{column.rival}"
            )
        notes += _class_warnings(y, counts, column)
    for label in wanted or ():
        if label not in counts:
            raise ValueError(
                f"--classes asks for {quoted(label)}, but the classes in {where} are {found}.{column.rival}"
            )
    if wanted and len(set(wanted)) != 2:
        raise ValueError("--classes needs two different classes.")
    others = {label: count for label, count in counts.items() if wanted and label not in wanted}
    if others:
        each = listed(f"{quoted(label)} ({count})" for label, count in others.items())
        notes.append(f"Left out {counted(sum(others.values()), 'row')} of other classes: {each}.")
    return np.array([label not in others for label in y]) if others else np.ones(len(y), bool)


def _refuse_measurements(counts: Counter[Label], column: LabelColumn) -> None:
    """Classes repeat. Many values that have fractions, or that are mostly seen once, are not classes."""
    fractions = any(isinstance(label, float) for label in counts)
    seldom_repeated = len(counts) > counts.total() / 2
    many = len(counts) > FEW_CLASSES
    if (many and seldom_repeated) or (fractions and (many or seldom_repeated)):
        text = isinstance(next(iter(counts)), str)
        raise ValueError(
            f"There are {len(counts)} different values in {counted(counts.total(), 'row')} of "
            f"{column.where}, such as {listed(map(quoted, list(counts)[:3]))}. They look like "
            f"{'names' if text else 'measurements'}, not classes.{column.rival}{'' if text else f' {_AS_TARGET}'}"
        )


def _class_warnings(y: Array, counts: Counter[Label], column: LabelColumn) -> list[str]:
    """What suggests that more than two classes are really a quantity, or fewer classes and a slip."""
    if not isinstance(next(iter(counts)), str):
        uneven = len(counts) > FEW_CLASSES and max(counts.values()) > 10 * min(counts.values())
        if uneven or any(isinstance(label, float) for label in counts):
            span = f"{len(counts)} numbers from {min(counts):g} to {max(counts):g}"
            return [f"Warning: the labels are {span}, and each is taken as a class. {_AS_TARGET}"]
    warnings = []
    if alike := listed(map(quoted, spelt_alike(map(str, counts)))):
        warnings.append(f"Warning: these labels are spelt almost alike, but are separate classes: {alike}.")
    if 1 in counts.values():
        lone = [f"{quoted(label)} (line {column.table.lines[i]})" for i, label in enumerate(y) if counts[label] == 1]
        warnings.append(f"Warning: a class with one row may be a slip or a header{column.hints}: {listed(lone)}.")
    return warnings
