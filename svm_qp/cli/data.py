"""The flags that say how to read a data file, the account of what was read, and what a saved model keeps of both."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from svm_qp.cli import values

if TYPE_CHECKING:
    from formulations.data.dataset import Columns
    from svm_qp.files import Labelled, ReadOptions, Schema, Unlabelled
    from svm_qp.saved.model import SavedModel

EXAMPLE = "scikit-learn's breast cancer data (Wolberg, Street and Mangasarian)"


def add_data_flags(parser: ArgumentParser, *, classes: bool = True) -> None:
    """Without `classes`, the flags for rows that need no label."""
    flag = parser.add_argument_group("reading the file").add_argument
    flag("--label", metavar="COLUMN", help="the column of labels, by name or by position from 1")
    flag("--drop", metavar="COLUMN", nargs="+", action="extend", help="columns to leave out; commas work too")
    if classes:
        flag("--classes", metavar=("A", "B"), nargs=2, help="keep these two classes; the greater is the positive one")
        flag(
            "--one-hot", action="store_true", default=None, help="make a 0/1 feature of each category in a text column"
        )
    flag("--not-missing", metavar="WORD", action="append", help="a word such as None or NA that is a class or category")
    flag("--dropna", action="store_true", default=None, help="leave out rows with a missing value")
    flag("--header", action=BooleanOptionalAction, help="whether the first row holds the names of the columns")
    flag("--skip-rows", metavar="N", type=values.count, help="pass over the first N lines")
    flag("--separator", metavar="MARK", type=values.separator, help="one character, or tab or space")
    flag(
        "--decimal",
        metavar="MARK",
        choices=[".", ","],
        help="the decimal mark, '.' or ',' (default: from the contents)",
    )
    flag("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (default: utf-8)")
    flag("--format", type=str.lower, choices=["csv", "tsv", "arff", "libsvm"], help="default: judged from the contents")


def read_options(arguments: Namespace, defaults: "ReadOptions | None" = None) -> "ReadOptions":
    from svm_qp.files import ReadOptions

    given = {field.name: getattr(arguments, field.name, None) for field in fields(ReadOptions)}
    if getattr(arguments, "kernel", None) == "precomputed":
        given["precomputed"] = True
    if arguments.format == "tsv":
        given["separator"] = arguments.separator or "\t"
    return replace(defaults or ReadOptions(), **{name: value for name, value in given.items() if value is not None})


def load(arguments: Namespace, task: str = "binary") -> "Labelled":
    """The file `arguments.file`; if that is None, the example. The task is as for `read_labelled`."""
    from svm_qp.files import ReadOptions, read_labelled

    options = read_options(arguments)
    if arguments.file is not None:
        return read_labelled(arguments.file, options, task=task)
    for name, value in vars(options).items():
        if value != getattr(ReadOptions, name):
            flag = "kernel precomputed" if name == "precomputed" else name.replace("_", "-")
            raise ValueError(f"--{flag} needs a FILE. Put the FILE before the flags.")
    if task == "regress":
        raise ValueError("The built-in data has classes, not targets. Give a FILE for a regression.")
    return _example(task)


def rows_to_predict(arguments: Namespace, reading: Mapping[str, Any], columns: "Columns") -> "Unlabelled":
    """The file `arguments.file`, for a model with these columns and this `remembered` reading."""
    from svm_qp.files import read_unlabelled

    trained, first_index, schema = _restored(reading, columns)
    options = read_options(arguments)
    first_index = 1 if first_index is None else first_index
    return read_unlabelled(
        arguments.file, columns.count, columns.names, options, first_index=first_index, trained=trained, schema=schema
    )


def training_rows(arguments: Namespace, reading: Mapping[str, Any], columns: "Columns", task: str) -> "Labelled":
    """The file `arguments.file`, read as the fit of such a model read it, unless a flag says otherwise."""
    from svm_qp.files import read_labelled

    trained, first_index, schema = _restored(reading, columns)
    options = read_options(arguments, trained)
    return read_labelled(arguments.file, options, task=task, like=schema or columns, first_index=first_index)


def summary(file: str | None, read: "Labelled") -> dict[str, Any]:
    """What was read, for JSON and for `describe`. Only two classes have a positive one."""
    data = read.data
    classes = data.classes.tolist() if read.task in ("binary", "classify") else None
    return {
        "file": file,
        "layout": read.layout,
        "rows": len(data),
        "features": data.columns.count,
        "feature_names": data.columns.names,
        "label": read.label,
        "label_reason": read.label_reason,
        "classes": classes,
        "class_rows": classes and [int((data.y == label).sum()) for label in classes],
        "positive": classes[1] if classes and len(classes) == 2 else None,
        "target_range": [data.y.min(), data.y.max()] if read.task == "regress" and data.y is not None else None,
        "notes": read.notes,
    }


def describe(facts: dict[str, Any]) -> list[str]:
    from svm_qp.files.cells import counted, quoted

    size = f"{counted(facts['rows'], 'row')}, {counted(facts['features'], 'feature')}"
    column = "" if facts["label"] is None else f"column {quoted(facts['label'])} ({facts['label_reason']}); "
    return [
        f"Data:    {facts['file'] or EXAMPLE}, {facts['layout']}: {size}",
        f"Labels:  {column}{_labels(facts)}",
        *(f"         {note}" for note in facts["notes"]),
    ]


def _labels(facts: dict[str, Any]) -> str:
    from svm_qp.files.cells import counted, listed, quoted

    if facts["target_range"]:
        return "targets from {:g} to {:g}".format(*facts["target_range"])
    if facts["classes"] is None:
        return "none are used"
    sizes = zip(facts["classes"], facts["class_rows"], strict=True)
    each = [f"{quoted(label)} ({counted(rows, 'row')})" for label, rows in sizes]
    return f"positive {each[1]}, negative {each[0]}" if len(each) == 2 else f"{len(each)} classes: {listed(each)}"


def _example(task: str) -> "Labelled":
    import numpy as np
    from sklearn.datasets import load_breast_cancer

    from formulations import Dataset
    from svm_qp.files import Labelled

    cancer = load_breast_cancer(as_frame=True)
    data = Dataset(cancer.data, None if task == "outliers" else cancer.target_names[cancer.target])
    return Labelled(data, np.arange(1, len(data) + 1), "built in", None, task=task)


_KINDS: dict[str, type] = {
    **dict.fromkeys(["skip_rows", "first_index"], int),
    **dict.fromkeys(["header", "dropna", "one_hot", "precomputed"], bool),
    **dict.fromkeys(["drop", "classes", "not_missing"], list),
}


def remembered(options: "ReadOptions", read: "Labelled") -> dict[str, Any]:
    """The options that are not at their defaults, and what was judged from the contents, for JSON."""
    given = vars(replace(options, label=read.label))
    kept = {name: value for name, value in given.items() if value != getattr(type(options), name)}
    return kept | {"first_index": read.first_index} | ({"schema": read.schema.to_json()} if read.schema else {})


def _restored(stored: Mapping[str, Any], columns: "Columns") -> tuple["ReadOptions", int | None, "Schema | None"]:
    """The inverse of `remembered`. A model that was saved from Python has no first index and no schema."""
    from svm_qp.files import ReadOptions, Schema

    reading = dict(stored)
    try:
        schema = Schema.from_json(reading.pop("schema")) if "schema" in reading else None
        if schema and schema.count != columns.count:
            raise ValueError("it does not give the model's features")
    except ValueError as error:
        raise ValueError(f"The model is damaged: in its account of the columns, {error}. Fit it again.") from None
    for name, value in reading.items():
        known = name in (*vars(ReadOptions()), "first_index") and type(value) is _KINDS.get(name, str)
        if not known or (isinstance(value, list) and not all(isinstance(item, str) for item in value)):
            raise ValueError(f"The model is damaged: its reading option {name[:60]!r} is not valid. Fit it again.")
    first_index = reading.pop("first_index", None)
    return ReadOptions(**reading), first_index, schema


def as_in_model(saved: "SavedModel", written: Iterable[Any], decimal: str) -> list[Any]:
    """Each label as the model's own if it is spelt the same, or else as a number if it is one."""
    from svm_qp.files.labels import label_value

    own = {} if saved.labels is None else {str(label): label for label in saved.labels.tolist()}
    cells = list(map(str, written))
    values = {cell: own.get(cell, label_value(cell, decimal)) for cell in set(cells)}
    return [values[cell] for cell in cells]
