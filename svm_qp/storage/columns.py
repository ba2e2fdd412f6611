"""How raw rows become a saved model's, and the sections of a file that say so."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from formulations.data import checks
from formulations.data.dataset import Columns
from formulations.numerics.arrays import Array, Matrix
from svm_qp.storage.values import Json, Name, read_names, read_optional, typed, write_names, write_vector


@dataclass(frozen=True, eq=False)
class OneHotColumns(Columns):
    """Those of a table with text, which the command line encoded. A frame may have that text, or its encoding."""

    categories: dict[str, list[Name]] = field(default_factory=dict)

    def prepare(self, X: Any) -> Matrix:
        if checks.is_frame(X):
            import pandas as pd

            columns = {name: np.asarray(X[name]) for name in X.columns}
            for name in self.categories.keys() & columns.keys():
                columns |= _one_hot(name, columns[name], self.categories[name])
            X = pd.DataFrame(columns)
        return super().prepare(X)


def _one_hot(name: str, cells: Array, known: list[Name]) -> dict[str, Array]:
    import pandas as pd

    if (missing := pd.isna(cells)).any():
        raise ValueError(
            f"Column {name!r} has a missing value at position {missing.argmax()}. Fill it in or drop its row."
        )
    text = np.char.strip(cells.astype(str))
    if unseen := sorted(set(text.tolist()) - set(known)):
        warnings.warn(
            f"Column {name!r} has categories that the training file lacks, such as {unseen[0]!r}. Its one-hot features "
            "are all zeros there.",
            stacklevel=2,
        )
    return {f"{name}={category}": 1.0 * (text == category) for category in known}


def write_columns(columns: Columns) -> dict[str, Json]:
    """Write the columns' count and names, and any standardising."""
    return {
        "count": columns.count,
        "names": None if columns.names is None else write_names("column name", columns.names),
        "mean": write_vector(columns.mean),
        "scale": write_vector(columns.scale),
    }


def read_columns(section: Json, reading: Mapping[str, Json]) -> Columns:
    """Read what `write_columns` wrote, with any one-hot categories that the command line recorded in `reading`."""
    count = typed("count", typed("columns", section, dict)["count"], int)
    names = section["names"]
    if not 0 < count <= checks.MAX_FEATURES:
        raise ValueError(f"count must be from 1 to {checks.MAX_FEATURES}.")
    mean, scale = read_optional(section, "mean", count), read_optional(section, "scale", count)
    if (mean is None) != (scale is None) or (scale is not None and scale.min() <= 0):
        raise ValueError("mean and scale must come together, with every scale above 0.")
    names = None if names is None else tuple(read_names("names", names, count))
    schema = typed("schema", reading.get("schema", {}), dict)
    if not (schema.get("names") and schema.get("categories")):
        return Columns(count, names, mean, scale)
    pairs = zip(typed("names", schema["names"], list), typed("categories", schema["categories"], list), strict=True)
    categories = {name: read_names("categories", known, len(known)) for name, known in pairs if known is not None}
    return OneHotColumns(count, names, mean, scale, categories)
