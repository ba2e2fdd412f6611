"""What a saved model remembers of its training file, and labels in a file as the model has them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from svm_qp.files import Labelled, ReadOptions
    from svm_qp.storage.saved import SavedModel

_KINDS = {"skip_rows": int, "first_index": int, "header": bool, "dropna": bool, "drop": list, "classes": list}


def remembered(options: "ReadOptions", read: "Labelled") -> dict[str, Any]:
    """The options that are not at their defaults, and what was judged from the contents."""
    given = vars(replace(options, label=read.label))
    kept = {name: value for name, value in given.items() if value != getattr(type(options), name)}
    return kept | {"first_index": read.first_index}


def recalled(saved: "SavedModel") -> tuple["ReadOptions", int | None]:
    """The inverse of `remembered`. A model that was saved from Python has no first index."""
    from svm_qp.files import ReadOptions

    reading = dict(saved._record.reading)
    for name, value in reading.items():
        known = name in (*vars(ReadOptions()), "first_index") and type(value) is _KINDS.get(name, str)
        if not known or (isinstance(value, list) and not all(isinstance(item, str) for item in value)):
            raise ValueError(f"The model is damaged: its reading option {name[:60]!r} is not valid. Fit it again.")
    first_index = reading.pop("first_index", None)
    return ReadOptions(**reading), first_index


def as_in_model(saved: "SavedModel", written: Iterable[Any], decimal: str) -> list[Any]:
    """Each label as the model's own if it is spelt the same, or else as a number if it is one."""
    from svm_qp.files.labels import label_value

    own = {} if saved.labels is None else {str(label): label for label in saved.labels.tolist()}
    cells = list(map(str, written))
    values = {cell: own.get(cell, label_value(cell, decimal)) for cell in set(cells)}
    return [values[cell] for cell in cells]
