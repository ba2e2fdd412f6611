"""How far the errors e_ij of a kernel's values can move the scores sum_j beta_j K_ij, in units of eps.

These are estimates of the project's own, set out in docs/rounding.md, and never more than the worst case. There is one
for each way in which `Blocks` can describe its errors.
"""

import numpy as np

from formulations.kernels.blocks import LAST_EXPONENT, Decay
from formulations.numerics.arrays import Array, spans
from svm_qp.solvers.gram.tiles import Gram

_PEAK = 0.75  # exp(-t) relative(t)^2 <= relative(0.75)^2, for any sum of a constant, sqrt(t) and t


def from_relative_error(relative_error: Array, value: Array, size: Array, largest_term: Array) -> Array:
    """For e_ij = relative_error_i |K_ij|. `size` is sum_j |beta_j K_ij|."""
    return np.asarray(relative_error * _estimate(size, np.sqrt(size) * np.sqrt(largest_term), np.abs(value)))


def mean_relative_error(decay: Decay, targets: Array, size: Array, total: Array | float) -> Array:
    """For K_ij = exp(-t_ij), a bound on the mean relative error of a score's terms. `total` is sum_j |beta_j|.

    By Jensen's inequality, the mean of t_ij under the weights |beta_j| K_ij is at most log(total / size_i).
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        return decay.relative(targets, np.fmax(np.fmin(np.log(total) - np.log(size), LAST_EXPONENT), 0.0))


def from_decay(decay: Decay, targets: Array, value: Array, size: Array, total: float, largest: float) -> Array:
    """For K_ij = exp(-t_ij), where the |beta_j| have this total and this largest."""
    mean = mean_relative_error(decay, targets, size, total)
    scatter = decay.relative(targets, _PEAK) * np.sqrt(size) * np.sqrt(largest)
    return np.asarray(_estimate(mean * size, scatter, mean * np.abs(value)) + decay.absolute[targets] * total)


def from_entries(errors: Gram, sources: Array, targets: Array, beta: Array, together: Array) -> Array:
    """By a pass over the e_ij. `together` is |beta_j|, or more where copies of row j share its errors."""
    worst, scatter, common = np.zeros((3, len(targets)))
    weights = np.abs(beta)
    unit = together.max()
    squares = np.maximum((weights / unit) * (together / unit), 1e-200)
    for rows in spans(len(targets), 1024):
        for part in spans(len(sources), 256):
            E = errors.block(sources[part], targets[rows])
            worst[rows] += weights[part] @ E
            common[rows] += beta[part] @ E
            scale = np.maximum(E.max(axis=0), 1e-300)  # so that no square leaves the range of float64
            E /= scale
            E *= E
            scatter[rows] = np.hypot(scatter[rows], unit * scale * np.sqrt(squares[part] @ E))
    return _estimate(worst, scatter, np.abs(common))


def _estimate(worst: Array, scatter: Array, common: Array) -> Array:
    """The estimate from three sums of the terms beta_j e_ij.

    Args:
        worst: The sum of their magnitudes, which is a bound.
        scatter: Their root sum of squares, for errors that are independent.
        common: The magnitude of their sum, for an error that a whole row shares, as that of |x_i|^2.
    """
    return np.asarray(np.minimum(worst, 1.5 * scatter + common / 2))
