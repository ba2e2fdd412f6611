"""How new rows are brought into the columns and units of the training data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from formulations import checks
from formulations.arrays import Array, Matrix, dense


@dataclass(frozen=True, eq=False)
class Columns:
    """The number of features, their names if they had any, and the mean and scale if standardised."""

    count: int
    names: tuple[Any, ...] | None = None
    mean: Array | None = None
    scale: Array | None = None

    def prepare(self, X: Any) -> Matrix:
        """Raw rows as the model sees them. A frame's columns are matched by name."""
        if self.names is not None and checks.is_frame(X):
            missing = [name for name in self.names if name not in X.columns]
            if missing:
                raise ValueError(f"The frame lacks columns that the model was fitted on: {missing}.")
            X = X[list(self.names)]
        X = checks.matrix(X, allow_empty=True)
        if X.shape[1] != self.count:
            raise ValueError(f"X has {X.shape[1]} columns, but the model was fitted on {self.count}.")
        return X if self.mean is None else (dense(X) - self.mean) / self.scale

    def standardizing(self, X: Array, weights: Array) -> "Columns":
        """These columns with the mean and standard deviation of X; a constant column becomes 0."""
        counted = X[weights > 0]
        constant = counted.min(axis=0) == counted.max(axis=0)
        mean = np.where(constant, counted[0], np.average(X, axis=0, weights=weights))
        scale = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weights))
        return Columns(self.count, self.names, mean, np.where(scale > 0, scale, 1.0))
