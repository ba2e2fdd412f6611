"""What a saved model keeps of its training file's columns, so that it reads other files in the same way."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from formulations.numerics.arrays import Array, Matrix, dense
from svm_qp.files.cells import listed, quoted

MAX_RANGES = 500

Categories = Sequence[Sequence[str] | None]


@dataclass(frozen=True)
class Schema:
    """The columns from which a model's features are made. Each list but the last has an entry for each column.

    Attributes:
        width: The number of such columns.
        names: Their names, if the file has a header.
        categories: The categories of a column that is one-hot encoded, and None for a column of numbers.
        ranges: The least and greatest value in a column of numbers. They are not kept for wide data.
        kernel_columns: Under a precomputed kernel, the column (from 0) that belongs to each training row.
    """

    width: int
    names: Sequence[Hashable] | None = None
    categories: Categories | None = None
    ranges: Sequence[Sequence[float] | None] | None = None
    kernel_columns: Sequence[int] | None = None

    @property
    def count(self) -> int:
        """The number of features."""
        if self.kernel_columns is not None:
            return len(self.kernel_columns)
        return self.width + sum(len(known) - 1 for known in self.categories or () if known)

    def feature_names(self) -> list[Hashable]:
        """The names of the features, such as "island=Dream" for a category."""
        features: list[Hashable] = []
        for name, known in zip(self.names or (), self.categories or [None] * self.width, strict=True):
            features += [f"{name}={category}" for category in known] if known else [name]
        return features

    def to_json(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if value is not None}

    @classmethod
    def from_json(cls, stored: object) -> "Schema":
        """The inverse of `to_json`. Anything else is a ValueError."""
        if not isinstance(stored, dict) or type(width := stored.get("width")) is not int:
            raise ValueError("it does not give the number of columns")
        entry_is_valid: dict[str, Callable[..., bool]] = {
            "names": lambda name: type(name) is str,
            "categories": lambda known: known is None or (_list_of(known, str) and 0 < len(known) == len(set(known))),
            "ranges": lambda ends: ends is None or (_list_of(ends, float) and len(ends) == 2),
            "kernel_columns": lambda column: type(column) is int and 0 <= column < width,
        }
        for name in stored.keys() - {"width"}:
            entries = stored[name]
            if name not in entry_is_valid or type(entries) is not list or not all(map(entry_is_valid[name], entries)):
                raise ValueError(f"{name[:60]!r} is not valid")
            if name != "kernel_columns" and len(entries) != width:
                raise ValueError(f"{name!r} has the wrong length")
        return cls(**stored)


def _list_of(value: object, kind: type) -> bool:
    return type(value) is list and all(type(item) is kind for item in value)


def column_ranges(X: Matrix, schema: Schema) -> list[list[float] | None] | None:
    """The value of `Schema.ranges` for these training rows."""
    if schema.width > MAX_RANGES or schema.kernel_columns is not None:
        return None
    low = dense(X.min(axis=0)).ravel()
    high = dense(X.max(axis=0)).ravel()
    features = _numeric_features(schema)
    return [[float(low[features[j]]), float(high[features[j]])] if j in features else None for j in range(schema.width)]


def range_notes(X: Matrix, schema: Schema, first: int = 1) -> list[str]:
    """A warning if a column's median is outside its training range, as when columns are swapped or not scaled alike.

    The median of a few rows must be outside by the range's own length. Unnamed columns count from `first`.
    """
    ranges = {j: ends for j, ends in enumerate(schema.ranges or ()) if ends and ends[0] < ends[1]}
    if not ranges:
        return []
    sample = dense(X[:: max(1, X.shape[0] // 1000)])
    median = {j: np.median(sample[:, k]) for j, k in _numeric_features(schema).items() if j in ranges}
    slack = 0.1 if len(sample) >= 10 else 1.0

    def fits(j: int, other: int) -> bool:
        low, high = ranges[other]
        return bool(low - slack * (high - low) <= median[j] <= high + slack * (high - low))

    def name(j: int) -> str:
        return quoted(schema.names[j]) if schema.names else f"feature {j + first}"

    strays = [j for j in median if not fits(j, j)]
    if not strays:
        return []
    each = (f"{name(j)} has median {median[j]:g}, against {ranges[j][0]:g} to {ranges[j][1]:g}" for j in strays)
    swaps = [(j, k) for j in strays for k in strays if j < k and fits(j, k) and fits(k, j)]
    advice = "Check that the columns have the same order, units and scaling in both files."
    if len(swaps) == 1:
        advice = f"It looks as if {name(swaps[0][0])} and {name(swaps[0][1])} are swapped."
    return [f"Warning: values are outside their range in training: {listed(each, 3)}. {advice}"]


def _numeric_features(schema: Schema) -> dict[int, int]:
    """The feature that each column of numbers becomes."""
    categories = schema.categories or [None] * schema.width
    ends: Array = np.cumsum([len(known) if known else 1 for known in categories])
    return {j: int(ends[j]) - 1 for j, known in enumerate(categories) if known is None}
