"""Where each row goes on the page."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from formulations.base.formulation import Formulation
from formulations.data.dataset import Dataset
from formulations.kernels.kernel import Kernel, blocks_of
from formulations.kernels.standard import Linear
from formulations.numerics.arrays import Array, dense, used_columns
from svm_qp.core.solution import Solution
from svm_qp.solvers.gram.evaluation import expand

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHAPE = np.array([4.0, 3.0])
_SAMPLE = 400


@dataclass(frozen=True, eq=False)
class Window:
    """A rectangle of the plane, and whether a unit is as long across as it is up."""

    low: Array
    high: Array
    true_angles: bool

    @classmethod
    def around(cls, P: Array, unit: Array | None = None) -> "Window":
        """A 4:3 window on these points, with true angles in the given units unless that would flatten them."""
        unit = np.ones(2) if unit is None else unit
        middle = (P.max(axis=0) + P.min(axis=0)) / 2
        extent = np.ptp(P, axis=0) / unit
        extent = np.where(extent > 1e-6 * extent.max(), extent, extent.max() or 1.0)
        true_angles = bool(extent.max() <= 10 * extent.min())
        half = 0.62 * unit * (SHAPE * (extent / SHAPE).max() if true_angles else extent)
        return cls(middle - half, middle + half, true_angles)

    def frame(self, ax: "Axes") -> None:
        """Make the axes show this window."""
        ax.set(xlim=(self.low[0], self.high[0]), ylim=(self.low[1], self.high[1]))
        if self.true_angles:
            across, up = (self.high - self.low) / SHAPE
            ax.set_aspect(across / up)


def raw_rows(data: Dataset) -> Array:
    """The rows of a narrow data set in the user's own units."""
    X = dense(data.X)
    columns = data.columns
    return np.asarray(X if columns.mean is None else X * columns.scale + columns.mean)


def feature_names(data: Dataset) -> list[str]:
    """The names of the first two columns."""
    return [str(name) for name in data.columns.names[:2]] if data.columns.names else ["x₁", "x₂"]


def decisions(solution: Solution) -> Array:
    """f(x_i) for each training row."""
    return np.asarray(solution.to_frame()["decision"], dtype=float)


def targets(data: Dataset) -> Array:
    """y, as the numbers that a regression fits."""
    return np.asarray(data.y, dtype=float)


def has_direction(solution: Solution, f: Array) -> bool:
    """Whether w differs from 0 by more than rounding, judged by the decision values f."""
    unit = max(abs(solution.b), float(solution.formulation.task == "classify"))  # only margins set a scale
    return math.isfinite(solution.margin) and bool(np.abs(f - solution.b).max() > 1e-12 * unit)


def in_own_columns(formulation: Formulation) -> bool:
    """Whether the rows are points with one or two coordinates. A precomputed kernel's landmarks are positions."""
    X = formulation.data.X
    return X.shape[1] <= 2 and formulation.kernel.landmarks(X, np.arange(1)).dtype.kind == "f"


def projection(data: Dataset, kernel: Kernel, along: Array | None = None) -> Array:
    """Each row's coordinates on two orthonormal directions of the kernel's feature space.

    `along` holds the rows' coordinates on the first direction, if one is prescribed. The others are those in
    which a sample of the rows spreads most. The map is linear, so it takes hulls to hulls and means to means.
    """
    X = data.X
    linear = kernel == Linear()
    at = np.sort(np.random.default_rng(0).permutation(data.kept)[:_SAMPLE])
    given = np.zeros((len(data), 0)) if along is None else along[:, None]
    if linear:
        X = used_columns(X)[0]
        sample = X[at] if sp.issparse(X) else X[at] - X[at].mean(axis=0)
        K = dense(sample @ sample.T)
    else:
        sample = kernel.landmarks(X, at)
        K = blocks_of(kernel, X[at], sample).at(slice(None), slice(None))

    K = K - K.mean(axis=0) - K.mean(axis=1, keepdims=True) + K.mean()
    G = given[at] - given[at].mean(axis=0)
    values, vectors = np.linalg.eigh(K - G @ G.T)
    columns = list(given.T)
    for k in range(1, 3 - len(columns)):
        if len(values) < k or values[-k] <= 1e-10 * np.trace(K):
            columns.append(np.zeros(len(data)))
            continue
        beta = (vectors[:, -k] - vectors[:, -k].mean()) / math.sqrt(values[-k])
        beta *= np.sign(beta[np.argmax(np.abs(beta))])
        scores = X @ (sample.T @ beta) if linear else expand(kernel, X, sample, beta)
        columns.append(scores - given @ (beta @ G))
    return np.column_stack(columns)
