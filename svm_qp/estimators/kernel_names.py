"""scikit-learn's kernel parameters as a kernel."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.arrays import Array, Matrix, spans, stored, with_entries
from formulations.dataset import Dataset
from formulations.kernels import RBF, Kernel, Linear, Polynomial, Precomputed, Sigmoid


def is_function(kernel: Any) -> bool:
    """Whether this is a user's k(A, B), which scikit-learn hands the rows untouched, whatever they are."""
    return callable(kernel) and not isinstance(kernel, Kernel | type)


def kernel_of(kernel: Any, gamma: Any, degree: Any, coef0: Any, data: Dataset) -> Kernel:
    """The kernel on this data. For a function, the data is already its Gram matrix."""
    match kernel:
        case Kernel():
            return kernel
        case "linear":
            return Linear()
        case "rbf":
            return RBF(_gamma(gamma, data))
        case "poly":
            return Polynomial(degree, _gamma(gamma, data), coef0)
        case "sigmoid":
            return Sigmoid(_gamma(gamma, data), coef0)
        case _ if kernel == "precomputed" or is_function(kernel):
            return Precomputed()
    raise ValueError(
        f'kernel must be "linear", "poly", "rbf", "sigmoid", "precomputed", a function k(A, B) or a kernel '
        f"from formulations, not {kernel!r}."
    )


def _gamma(gamma: Any, data: Dataset) -> Any:
    if not isinstance(gamma, str):
        return gamma
    if gamma not in ("scale", "auto"):
        raise ValueError(f'gamma must be "scale", "auto" or a number above 0, not {gamma!r}.')
    spread = _variance(data.X, data.sample_weight) if gamma == "scale" else 1.0
    return 1 / (data.X.shape[1] * spread) if spread else 1.0


def _variance(X: Matrix, weights: Array) -> float:
    """The variance of all the entries, with each row counted as often as its weight says."""
    shares, ones = weights / (weights.sum() * X.shape[1]), np.ones(X.shape[1])
    mean = shares @ (X @ ones)
    if sp.issparse(X):
        squares = with_entries(X, (stored(X) - mean) ** 2) @ ones + (len(ones) - np.diff(X.indptr)) * mean**2
    else:
        squares = np.concatenate([(X[rows] - mean) ** 2 @ ones for rows in spans(len(X), 2**20 // len(ones))])
    variance = float(shares @ squares)
    return variance if variance > (1e-14 * mean) ** 2 else 0.0  # below that, constant entries but for rounding
