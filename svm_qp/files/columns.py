"""Which column of a table holds the labels, which hold features, and which only look like features."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from svm_qp.files.cells import counted, holds_numbers, is_missing, listed, numbers, quoted
from svm_qp.files.labels import FEW_CLASSES, LabelColumn
from svm_qp.files.schema import Schema
from svm_qp.files.table import Table
from svm_qp.files.text import ReadOptions

LABEL_NAMES = ("label", "class", "target")
WEKA_CLASS = "@@class@@"  # a name that no word of a text can have

_DECLARED = "as the file declares"
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])id([\W_]|$)|^(index|row|unnamed: 0)$)|[a-z]I[dD]$")


@dataclass(frozen=True)
class Roles:
    """The columns of the features; the label column's name, why it was chosen, and its cells if the task uses them."""

    features: list[int]
    label: str | None = None
    reason: str | None = None
    labels: LabelColumn | None = None


def training_columns(table: Table, options: ReadOptions, task: str, like: Schema | None, notes: list[str]) -> Roles:
    """What each column of a training file is for. With `like`, the features are those of a model."""
    named = _model_features(table, like.names) if like and like.names and table.header else None
    if named:
        columns = sorted(set(_remaining(table, (), [])).difference(named))
    else:
        columns = _remaining(table, options.drop, notes)
    label, reason = _label_column(table, columns, options, task)
    features = named or [j for j in columns if j != label]
    if not features:
        beside = "" if label is None else f" beside the label, {table.title(label)}"
        raise ValueError(f"There is no feature{beside}. Check --drop and --separator.")
    if like and len(features) != like.width:
        raise ValueError(f"There are {counted(len(features), 'column')} of features, and the model has {like.width}.")
    if repeated := [name for name, count in Counter(map(table.name, features)).items() if count > 1]:
        same = listed(j + 1 for j in features if table.name(j) == repeated[0])
        raise ValueError(f"Columns {same} are all {quoted(repeated[0])}. Rename one, or give its number to --drop.")
    if label is None:
        notes += [
            f"Warning: {table.title(j)} may hold labels, but is a feature. To leave it out: --drop {table.name(j)!r}."
            for j in _ends_with_classes(table, features)
        ]
        return Roles(features)
    if task == "outliers":
        notes.append(f"Left out {table.title(label)} ({reason}): a one-class model uses no labels, and fits every row.")
        return Roles(features, table.name(label), reason)
    hints = []
    if options.label is None:
        hints.append("--label names another column")
    if table.header is None and options.header is None:
        hints.append(f"--header takes line {table.lines[0]} as names")
    is_settled = options.label is not None or reason == _DECLARED
    rival = "" if is_settled else _rival(table, label, features, task)
    # A class such as 1,10 is a number only if the features have decimal commas too.
    has_commas = table.decimal == "," and any((x > np.floor(x)).any() for x in map(table.numbers, features))
    decimal = options.decimal or ("," if has_commas else ".")
    labels = LabelColumn(table, label, decimal, f" ({'; '.join(hints)})" if hints else "", rival)
    return Roles(features, table.name(label), reason, labels)


def _remaining(table: Table, drop: Sequence[str], notes: list[str]) -> list[int]:
    """The columns other than those dropped, unnamed ones with nothing in them, and unnamed row names."""
    names = [part for name in drop for part in ([name] if table.named(name) else name.split(","))]
    dropped = {table.find(name.strip(), "--drop") for name in names}
    header = table.header or [""] * len(table.columns)
    if table.header and not header[0] and 0 not in dropped and table.is_identifier(0):
        notes.append("Left out column 1, which has no name and holds row names.")
        dropped.add(0)
    blank = [j for j, column in enumerate(table.columns) if column.dtype == object and not (header[j] or any(column))]
    last = len(header) - 1  # empty wherever a separator ends each line, which needs no remark
    if inner := [j + 1 for j in blank if j != last and j not in dropped]:
        notes.append(f"Left out empty columns: {listed(inner)}.")
    return sorted(set(range(last + 1)).difference(dropped, blank))


def _label_column(table: Table, columns: list[int], options: ReadOptions, task: str) -> tuple[int | None, str | None]:
    """The column of labels, and the reason for taking it."""
    if options.label is not None:
        return table.find(options.label, "--label"), "named by --label"
    declared = [j for j in table.named(WEKA_CLASS) or table.declared_labels if j in columns]
    if task == "regress":
        declared = [j for j in declared if j not in table.nominal]
    if len(declared) > 1:
        raise ValueError(
            f"The file declares several labels: {listed(quoted(table.name(j)) for j in declared)}. "
            "A model takes one, so leave out the others with --drop."
        )
    if declared:
        return declared[0], _DECLARED
    if named := _named_like_labels(table, columns):
        return columns[-1] if columns[-1] in named else named[0], "by its name"
    if task == "outliers":
        return None, None
    if not columns:
        raise ValueError("No column is left for the labels. Check --drop, or name one with --label.")
    last = np.empty(0) if task == "regress" else numbers(pd.unique(table.columns[columns[-1]]), table.decimal)
    last = np.unique(last[np.isfinite(last)])
    if len(last) > 2 and (last % 1).any():
        texts = [j for j in columns if not holds_numbers(table.columns[j])]
        if len(texts) == 1:
            return texts[0], "the only column of text, as the last has fractions"
    return columns[-1], "the last column"


def _named_like_labels(table: Table, columns: list[int]) -> list[int]:
    return [j for name in LABEL_NAMES for j in table.named(name) if j in columns]


def _rival(table: Table, label: int, features: list[int], task: str) -> str:
    """Advice to take another column as the labels, if its name or its values suggest so."""
    named = _named_like_labels(table, [label, *features])
    others = [j for j in [*named, *table.named("y"), *table.named("outcome")] if j in features]
    if others and (label not in named or len(named) > 1):
        return f" The name of {table.title(others[0])} suggests labels: try --label {table.name(others[0])!r}."
    if label in named or task == "regress":
        return ""
    first = next((j for j in features[:2] if not table.is_identifier(j)), features[0])
    alike = [j for j in features if _has_classes(table, j)]
    if _has_measurements(table, label) or table.is_identifier(label):
        candidates = [first] if first in alike else alike[-3:]
    elif first < label and first in alike and len(alike) <= max(1, len(features) / 2):
        # Both ends could be classes. Text beside a numeric first column is taken to settle it.
        settled = holds_numbers(table.columns[first]) and not holds_numbers(table.columns[label])
        candidates = [] if settled else [first]
    else:
        candidates = []
    return "".join(
        f" The values of {table.title(j)} look like classes: try --label {table.name(j)!r}." for j in candidates
    )


def _has_classes(table: Table, j: int) -> bool:
    """Whether a column repeats a few words or whole numbers."""
    column = table.columns[j]
    most = min(3 * FEW_CLASSES, len(column) / 5)
    if len(pd.unique(column[:200])) > most or len(distinct := pd.unique(column)) > most:
        return False
    present = distinct[[not is_missing(str(cell)) for cell in distinct]]
    with np.errstate(invalid="ignore"):  # of infinity
        return len(present) >= 2 and not (numbers(present, table.decimal) % 1 > 0).any()


def _has_measurements(table: Table, j: int) -> bool:
    """Whether a column holds many different numbers, and they do not look like classes."""
    column = table.columns[j]
    return holds_numbers(column) and not _has_classes(table, j) and len(pd.unique(column)) > FEW_CLASSES


def _ends_with_classes(table: Table, features: list[int]) -> list[int]:
    """The first or last of the features, if it alone looks like classes."""
    alike = [j for j in features if _has_classes(table, j)]
    return alike if len(alike) == 1 and alike[0] in (features[0], features[-1]) else []


def _model_features(table: Table, names: Sequence[Hashable]) -> list[int]:
    """Where the header has each of a model's features."""
    found = [table.named(str(name)) or _unnamed(table, str(name)) for name in names]
    if lacking := [quoted(name) for name, places in zip(names, found, strict=True) if not places]:
        raise ValueError(f"The header lacks columns that the model needs: {listed(lacking)}.")
    columns = [j for places in found for j in places]
    if not len(set(columns)) == len(columns) == len(names):
        twice = next(j for places in found for j in places if len(places) > 1 or columns.count(j) > 1)
        raise ValueError(f"The name of {table.title(twice)} does not pick out one feature. Give each its exact name.")
    return columns


def _unnamed(table: Table, name: str) -> list[int]:
    """A feature that had no name in the training file's header goes by its position."""
    return [j for j in range(len(table.columns)) if table.name(j) == name]


def model_columns(
    table: Table, schema: Schema, options: ReadOptions, trained: ReadOptions, notes: list[str]
) -> tuple[list[int], int | None]:
    """The columns of a model's features, and that of the labels if it is known."""
    label = None if options.label is None else table.find(options.label, "--label")
    count = schema.width
    if schema.names is not None and table.header:
        columns = _model_features(table, schema.names)
        known = table.named(trained.label) if trained.label else []
        return columns, next((j for j in known if j not in columns), None) if label is None else label
    columns = [j for j in _remaining(table, options.drop, notes) if j != label]
    if len(columns) > count and label is None and not options.drop and trained.label:
        with suppress(ValueError):
            found = model_columns(table, Schema(count), trained, ReadOptions(), [])
            notes.append(f"As in the training file, the labels are in column {quoted(trained.label)}.")
            return found
    if len(columns) != count:
        raise ValueError(
            f"There are {counted(len(columns), 'column')}, and the model has {counted(count, 'feature')}. "
            "Leave out any others with --label or --drop."
        )
    if schema.names is not None:
        notes.append(
            f"The file has no header, so its columns are taken in order as {listed(map(quoted, schema.names))}."
        )
    elif table.header:
        taken = listed(quoted(table.name(j)) for j in columns)
        notes.append(f"The model has no names for its features, so it takes these columns in order: {taken}.")
    return columns, label


def identifier_notes(table: Table, features: list[int]) -> list[str]:
    """A warning for each feature that is named like an ID, or comes first and numbers the rows."""
    return [
        f"Warning: {table.title(j)} looks like an ID, but is used as a feature. To leave it out: --drop {name!r}."
        for j, name in zip(features, map(table.name, features), strict=True)
        if _IDENTIFIER.search(name) or (j == 0 and len(table.lines) >= 10 and table.is_identifier(j))
    ]
