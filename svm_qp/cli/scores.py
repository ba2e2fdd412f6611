"""How well predictions match the labels or targets in a file."""

import math
from collections.abc import Iterable
from typing import Any

from svm_qp.cli import data

Scores = dict[str, float | None]


def scored(
    saved: Any, predictions: list[Any], written: Iterable[str | float] | None, decimal: str
) -> tuple[Scores, list[str]]:
    """The scores that suit the model, with None for the others, and the same in words."""
    scores: Scores = dict.fromkeys(["accuracy", "r2", "rmse"])
    if written is None or saved._contents.training.y is None:
        return scores, []
    pairs = list(zip(data.as_in_model(saved, written, decimal), predictions, strict=True))
    found, note = _of_targets(pairs) if saved.labels is None else _of_labels(pairs, saved.labels.tolist())
    return scores | found, [*_foreign_labels(saved, [label for label, _ in pairs]), note]


def _foreign_labels(saved: Any, labels: list[Any]) -> list[str]:
    """A warning that names the labels which are neither the model's nor missing."""
    from svm_qp.files.cells import counted, is_missing, listed, quoted

    if saved.labels is None:
        return []
    classes = dict.fromkeys(saved.labels.tolist())
    foreign = [label for label in labels if label not in classes and not is_missing(str(label))]
    if not foreign:
        return []
    return [
        f"Warning: the file has other labels than the model's in {counted(len(foreign), 'row')}: "
        f"{listed(map(quoted, dict.fromkeys(foreign)))}. The model's are {listed(map(quoted, classes))}."
    ]


def _of_labels(pairs: list[tuple[Any, Any]], classes: list[Any]) -> tuple[Scores, str]:
    known = set(classes)
    right = [label == guess for label, guess in pairs if label in known]
    if not right:
        return {}, "No accuracy is given, since no row has one of the model's labels."
    accuracy = sum(right) / len(right)
    which = "rows" if len(right) == len(pairs) else "rows that have one of the model's labels"
    return {"accuracy": accuracy}, f"Accuracy: {accuracy:.2%} ({sum(right)} of {len(right)} {which})."


def _of_targets(pairs: list[tuple[Any, Any]]) -> tuple[Scores, str]:
    import numpy as np

    usable = [(y, f) for y, f in pairs if isinstance(y, int | float) and math.isfinite(y)]
    if not usable:
        return {}, "No score is given, since no row has a number as its target."
    y, f = np.array(usable, dtype=float).T
    squared_error = float(np.mean((y - f) ** 2))
    rmse = math.sqrt(squared_error)
    r2 = 1 - squared_error / float(y.var()) if y.min() < y.max() else None
    fit = "undefined, as the targets are all the same" if r2 is None else f"{r2:.4g}"
    rows = f"{len(y)} rows" if len(y) == len(pairs) else f"the {len(y)} of {len(pairs)} rows that have a target"
    return {"r2": r2, "rmse": rmse}, f"R2: {fit}; RMSE: {rmse:.4g} ({rows})."
