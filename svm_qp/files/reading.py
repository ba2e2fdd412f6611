"""A file as a data set to train on, or as rows for a model to predict."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from formulations import Dataset
from formulations.data.dataset import Columns
from formulations.numerics.arrays import Array, Matrix
from svm_qp.files import precomputed
from svm_qp.files.arff import is_arff, read_arff
from svm_qp.files.cells import is_missing, listed, quoted
from svm_qp.files.columns import LABEL_NAMES, identifier_notes, model_columns, training_columns
from svm_qp.files.delimited import read_delimited
from svm_qp.files.features import note_incomplete, table_features
from svm_qp.files.labels import LabelColumn, read_labels
from svm_qp.files.libsvm import is_libsvm, read_libsvm, split_unseen
from svm_qp.files.schema import Schema, column_ranges, range_notes
from svm_qp.files.table import Table
from svm_qp.files.text import ReadOptions, Text, open_text


@dataclass(frozen=True)
class Labelled:
    """A data set to train on, and how it was read.

    Attributes:
        data: Its columns have names if the file has a header.
        lines: The line of the file on which each row starts.
        layout: The kind of file, in words.
        label: The name or position of the label column; None for LIBSVM text, or if there is none.
        notes: Whatever was left out or is in doubt.
        first_index: The index that LIBSVM text gives to the first feature.
        schema: What it takes to read another file in the same way.
        label_reason: Why that column was taken as the labels.
        task: What the labels were read as.
    """

    data: Dataset
    lines: Array
    layout: str
    label: str | None
    notes: tuple[str, ...] = ()
    first_index: int = 1
    schema: Schema | None = None
    label_reason: str | None = None
    task: str = "binary"


@dataclass(frozen=True)
class Unlabelled:
    """Rows in the order of a model's features, the line of each, and notes on whatever was left out or is in doubt.

    Attributes:
        labels: Each row's label as it is written, or a target as a float, if it is known where the file has them.
        unseen: The features of LIBSVM text beyond the model's, which were 0 in every training row.
        decimal: The decimal mark in the labels.
    """

    X: Matrix
    lines: Array
    notes: tuple[str, ...] = ()
    labels: Array | None = None
    unseen: Matrix | None = None
    decimal: str = "."


def read_labelled(
    path: str | Path,
    options: ReadOptions | None = None,
    *,
    task: str = "binary",
    like: Columns | Schema | None = None,
    first_index: int | None = None,
) -> Labelled:
    """The training rows in a file. A fault is a ValueError that names its place.

    The labels are two classes under the task "binary", two or more under "classify", and numbers under "regress".
    Under "outliers" there are none. With `like`, the features are those of a model.
    """
    options = options or ReadOptions()
    schema = Schema(like.count, like.names) if isinstance(like, Columns) else like
    with _opened(path, options) as text:
        if options.classes and task in ("regress", "outliers"):
            raise ValueError("--classes chooses between classes, and this formulation has none. Leave the flag out.")
        if options.one_hot and options.precomputed:
            raise ValueError("A precomputed kernel has no text for --one-hot to encode. Leave the flag out.")
        if (table := _read_table(text, options, options.label)) is None:
            read = _labelled_libsvm(text, options, task, schema, first_index)
        else:
            read = _labelled_table(table, options, task, schema)
    assert read.schema is not None
    return replace(read, schema=replace(read.schema, ranges=column_ranges(read.data.X, read.schema)), task=task)


def read_unlabelled(
    path: str | Path,
    count: int,
    names: Sequence[Hashable] | None = None,
    options: ReadOptions | None = None,
    *,
    first_index: int = 1,
    trained: ReadOptions | None = None,
    schema: Schema | None = None,
) -> Unlabelled:
    """The rows of a file, for a model of `count` features. The training file's `schema` replaces `count` and `names`.

    Where the model has names and the table a header, columns are matched by name and the rest are ignored.
    Otherwise they are taken in order, less --label and --drop; if that leaves too many, less those that the
    training file was `trained` without. LIBSVM text must number its features from the same `first_index` as the
    training file did.
    """
    options = options or ReadOptions()
    trained = trained or ReadOptions()
    schema = schema or Schema(count, names)
    with _opened(path, options) as text:
        if (table := _read_table(text, options, options.label or trained.label)) is None:
            read = _unlabelled_libsvm(text, options, schema, first_index)
        else:
            read = _unlabelled_table(table, options, trained, schema)
        if schema.kernel_columns is not None:
            return replace(read, X=precomputed.kernel_values(read.X, np.array(schema.kernel_columns)))
    return replace(read, notes=(*read.notes, *range_notes(read.X, schema, first_index)))


@contextmanager
def _opened(path: str | Path, options: ReadOptions) -> Iterator[Text]:
    """Open the file, and put its name before the message of any ValueError."""
    try:
        with open_text(Path(path), options) as text:
            yield text
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _read_table(text: Text, options: ReadOptions, label: str | None) -> Table | None:
    """Read an ARFF or delimited file, as --format or the contents say. LIBSVM text gives None."""
    kind = options.format or ("arff" if is_arff(text) else "libsvm" if is_libsvm(text) else "csv")
    if kind == "libsvm":
        return None
    return (
        read_arff(text, options) if kind == "arff" else read_delimited(text, options, [label] if label else LABEL_NAMES)
    )


def _with_categories(options: ReadOptions, table: Table, schema: Schema | None) -> ReadOptions:
    """The options under which no category that the file or the model declares counts as missing."""
    declared = [*table.nominal.values(), *((schema and schema.categories) or ())]
    return replace(
        options,
        not_missing=[*options.not_missing, *(name for known in declared for name in known or () if is_missing(name))],
    )


def _labelled_table(table: Table, options: ReadOptions, task: str, like: Schema | None) -> Labelled:
    options = _with_categories(options, table, None)
    notes = list(table.notes)
    roles = training_columns(table, options, task, like, notes)
    y, chosen = None, np.ones(len(table.lines), bool)
    if roles.labels is not None:
        y, chosen = read_labels(roles.labels, task, options, notes)
        if roles.labels.rival:
            notes.append(f"Warning: the labels may be in another column.{roles.labels.rival}")
    X, kept, categories = table_features(table, roles.features, chosen, like, options, notes, y)
    schema = Schema(len(roles.features), list(map(table.name, roles.features)) if table.header else None, categories)
    layout = table.layout
    if options.precomputed:
        precomputed.require_square(len(table.lines), schema.width)
        X = precomputed.kernel_values(X, np.flatnonzero(kept))
        schema = replace(schema, kernel_columns=np.flatnonzero(kept).tolist())
        layout = f"a precomputed kernel in {layout}"
    else:
        notes += identifier_notes(table, roles.features)
        if len(X) >= 3 and precomputed.is_gram(X):
            notes.append("Warning: the features are a symmetric matrix. If it is a kernel, pass --kernel precomputed.")
    data = _dataset(X, y, kept)
    if table.header and not options.precomputed:  # as a frame would give them, but with no copy of X
        names = pd.Index(schema.feature_names())
        if names.has_duplicates:
            raise ValueError(f"Two features would be called {quoted(names[names.duplicated()][0])}. Rename a column.")
        data.columns, data.index = Columns(len(names), tuple(names)), pd.Index(table.lines[kept])
    return Labelled(data, table.lines[kept], layout, roles.label, tuple(notes), 1, schema, roles.reason)


def _labelled_libsvm(
    text: Text, options: ReadOptions, task: str, like: Schema | None, first_index: int | None
) -> Labelled:
    notes: list[str] = []
    if options.precomputed:
        read, serials = precomputed.read_kernel(text, options, like.width if like else None)
    else:
        read = read_libsvm(text, options, first_index, like.width if like else 0)
        if like and read.X.shape[1] > like.width:
            raise ValueError(f"The rows have {read.X.shape[1]} features, and the model has {like.width}.")
        if like is None and read.first_index == 0 and precomputed.has_serial_numbers(read.X):
            raise ValueError(
                "This is a precomputed kernel: index 0 holds each row's serial number, and the rest is a symmetric "
                "matrix. Pass --kernel precomputed. To use the values as features, remove the entries at index 0."
            )
    y, kept = None, np.ones(len(read.lines), bool)
    if task != "outliers":
        if not any(read.labels):
            raise ValueError("The rows have no labels. Put one before each row's features, as in '+1 1:0.5 3:2'.")
        y, chosen = read_labels(LabelColumn(Table([read.labels], read.lines, None, "LIBSVM"), 0), task, options, notes)
        kept = chosen & pd.notna(y)
        note_incomplete(read.lines[chosen & ~kept], notes)
    elif len({float(label) for label in set(read.labels) if label}) > 1:
        notes.append("The rows have different labels, which a one-class model ignores: it is fitted to every row.")
    X = read.X if kept.all() else read.X[np.flatnonzero(kept)]
    schema = Schema(X.shape[1])
    layout = f"LIBSVM text, indices from {read.first_index}"
    if options.precomputed:
        columns = precomputed.own_columns(serials, schema.width, read.lines)[kept]
        X = precomputed.kernel_values(X, columns)
        schema = replace(schema, kernel_columns=columns.tolist())
        layout = "a precomputed kernel in LIBSVM text"
    data = _dataset(X, y, kept)
    return Labelled(data, read.lines[kept], layout, None, tuple(notes), read.first_index, schema)


def _dataset(X: Matrix, y: Array | None, kept: Array) -> Dataset:
    """The labels of the kept rows get the type that they share: text, whole numbers or floats."""
    return Dataset(X, None if y is None else np.array(y[kept].tolist()))


def _unlabelled_table(table: Table, options: ReadOptions, trained: ReadOptions, schema: Schema) -> Unlabelled:
    options = _with_categories(options, table, schema)
    notes = list(table.notes)
    columns, label = model_columns(table, schema, options, trained, notes)
    X, kept, _ = table_features(table, columns, np.ones(len(table.lines), bool), schema, options, notes)
    labels = None if label is None else table.columns[label][kept]
    return Unlabelled(X, table.lines[kept], tuple(notes), labels, decimal=table.decimal)


def _unlabelled_libsvm(text: Text, options: ReadOptions, schema: Schema, first_index: int) -> Unlabelled:
    if schema.categories:
        raise ValueError("This is LIBSVM text, but the model was fitted to a table with text columns. Give it a table.")
    notes: list[str] = []
    if schema.kernel_columns is not None:
        read, _ = precomputed.read_kernel(text, options, schema.width)
        X, unseen = read.X, None
    else:
        read = read_libsvm(text, options, first_index, schema.width)
        if schema.names is not None:
            notes.append(f"LIBSVM text has no names, so its features are taken as {listed(map(quoted, schema.names))}.")
        X, unseen = split_unseen(read, schema.width, notes)
    if any(read.labels):
        return Unlabelled(X, read.lines, tuple(notes), read.labels, unseen)
    for line in read.lines[:-1][np.diff(read.lines) > 1][:1]:
        notes.append(f"Warning: line {line + 1} has no features and gets no prediction. Write a row of zeros as 1:0.")
    return Unlabelled(X, read.lines, tuple(notes), None, unseen)
