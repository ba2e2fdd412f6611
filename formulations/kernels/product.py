"""The kernel product K(A, B) @ V, with an allowance for its rounding. Every kernel certificate rests on it.

The values come from the kernel's own formula, a tile at a time, and none is kept. Each entry f_i = sum_j v_j K_ij is
charged for the summation and for the errors e_ij of the values. The worst case of those would leave few problems
certified, so the charge is an estimate that treats separate roundings as independent. docs/rounding.md sets it out.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from formulations.kernels.blocks import LAST_EXPONENT, Blocks, Decay
from formulations.kernels.distances import by_differences
from formulations.kernels.kernel import Kernel, blocks_of
from formulations.kernels.standard import is_plain_rbf
from formulations.numerics.arrays import EPS, Array, Index, Matrix, dense, first_copies, rows_at, spans
from formulations.numerics.rounding import Measured

_TILE_WIDTH = 768
_RUN = 32
_PEAK = 0.75  # exp(-t) relative(t)^2 <= relative(0.75)^2, for any sum of a constant, sqrt(t) and t
_UNBOUNDED = float(np.finfo(float).max)


def kernel_product(
    kernel: Kernel, A: Matrix, B: Matrix, V: Matrix, entries: tuple[Array, Array] | None = None, precise: bool = False
) -> Measured:
    """K(A, B) @ V, with its rounding and with |K| @ |V| as its size. Each kernel value is computed once.

    Args:
        V: A vector, or a dense or sparse matrix. Only the rows of B that have a coefficient are read.
        entries: Positions (rows, columns). If given, the result is the vector of just these entries of the product.
        precise: Take an RBF kernel's distances from differences, which is slower but does not cancel.
    """
    shape = (A.shape[0], *V.shape[1:]) if entries is None else (len(entries[0]),)
    V = sp.csr_array(V) if sp.issparse(V) else V[:, None] if V.ndim == 1 else V
    support = np.flatnonzero(np.diff(V.indptr) if sp.issparse(V) else V.any(axis=1))
    if len(support) == 0 or 0 in shape:
        return Measured(*np.zeros((3, *shape)))
    B, V = rows_at(B, support), V[support]
    copies = first_copies(B)
    height = 512 if sp.issparse(A) or A.shape[1] > 200 else max(128, 2**16 // len(support))

    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        if precise and is_plain_rbf(kernel):
            blocks = by_differences(dense(A), dense(B), kernel.gamma)
        else:
            blocks = blocks_of(kernel, A, B)
        if entries is None:
            V = dense(V).T
            strips = [_strip(blocks, rows, V, copies) for rows in spans(A.shape[0], height)]
            value, error, size = np.concatenate(strips, axis=2).transpose(0, 2, 1).reshape(3, *shape)
        else:
            value, error, size = result = np.empty((3, *shape))
            V = V.T.tocsr() if sp.issparse(V) else V.T
            for wanted in _strips_of_entries(*entries, height):
                (rows, i), (columns, k) = (np.unique(part[wanted], return_inverse=True) for part in entries)
                result[:, wanted] = _strip(blocks, rows, dense(V[columns]), copies)[:, k, i]
    return Measured(finite(value), error, size)


def _strips_of_entries(rows: Array, columns: Array, height: int) -> Iterator[Array]:
    """The entries in groups of `height` rows. Rows that want the same columns, as those of a class do, go together."""
    order = np.lexsort((rows, np.bincount(rows, columns)[rows]))
    row_starts = np.flatnonzero(np.diff(rows[order], prepend=-1))
    yield from np.split(order, row_starts[height::height])


def _strip(blocks: Blocks, rows: Index, V: Array, copies: Array) -> Array:
    """The value, error and size of the product in these rows of K, for each row of V, in one pass over the values."""
    weights = np.abs(V)
    together = _weights_with_copies(V, copies)
    largest = together.max(axis=1, keepdims=True)
    decay = None if blocks.entrywise else blocks.decay
    is_exact = not (blocks.entrywise or np.any(blocks.relative_error))
    value = size = worst = common = scatter = np.zeros(())
    for part in spans(V.shape[1], _TILE_WIDTH):
        if decay or is_exact:
            K = blocks.at(rows, part)
        else:
            K, E = blocks.with_errors(rows, part)
            E = np.fmin(E, _UNBOUNDED).T
            worst = worst + weights[:, part] @ E
            common = common + V[:, part] @ E
            scatter = np.hypot(scatter, _root_sum_of_squares(weights[:, part], together[:, part], E))
        value = value + weighted_sum(V[:, part], K.T)
        size = size + weights[:, part] @ (K if decay else np.abs(K)).T
    if decay:
        of_values = exponential_error(decay, rows, value, size, weights.sum(axis=1, keepdims=True), largest)
    else:
        of_values = estimate(worst, scatter, np.abs(common))
    return np.array([value, EPS * (2 * size + 2 * np.abs(value) + of_values), size])


def _weights_with_copies(V: Array, copies: Array) -> Array:
    """|v_j|, or the magnitude of the sum over the copies of row j if that is more: copies have the same errors."""
    if np.array_equal(copies, np.arange(len(copies))):
        return np.abs(V)
    return np.maximum(np.abs(V), np.abs([np.bincount(copies, v)[copies] for v in V]))


def _root_sum_of_squares(weights: Array, together: Array, E: Array) -> Array:
    """sqrt(sum_j weights_j together_j E_ji^2), scaled so that no square leaves the range of float64."""
    unit = np.maximum(together.max(axis=1, keepdims=True), 1e-300)
    scale = np.maximum(E.max(axis=0), 1e-300)
    squares = np.maximum((weights / unit) * (together / unit), 1e-200 * (weights > 0))
    return np.asarray(unit * scale * np.sqrt(squares @ (E / scale) ** 2))


def estimate(worst: Array, scatter: Array, common: Array) -> Array:
    """The charge for the errors of the kernel's values, in units of eps, from three sums of the terms v_j e_ij.

    Args:
        worst: The sum of their magnitudes, which is a bound.
        scatter: Their root sum of squares, for errors that are independent.
        common: The magnitude of their sum, for an error that a whole row shares, as that of |x_i|^2.
    """
    return np.asarray(np.minimum(worst, 1.5 * scatter + common / 2))


def exponential_error(
    decay: Decay, rows: Index, value: Array, size: Array, total: Array | float, largest: Array | float
) -> Array:
    """`estimate` for K_ij = exp(-t_ij), without the e_ij. The |v_j| have this total and this largest.

    By Jensen's inequality, the mean of t_ij under the weights |v_j| K_ij is at most log(total / size_i).
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = decay.relative(rows, np.fmax(np.fmin(np.log(total) - np.log(size), LAST_EXPONENT), 0.0))
    scatter = decay.relative(rows, _PEAK) * np.sqrt(size) * np.sqrt(largest)
    return np.asarray(estimate(mean * size, scatter, mean * np.abs(value)) + decay.absolute[rows] * total)


def weighted_sum(V: Array, K: Array) -> Array:
    """V @ K in short runs, since the rounding of one long running sum grows with its length."""
    runs = len(K) // _RUN
    if runs < 2:
        return np.asarray(V @ K)
    whole = runs * _RUN
    parts = V[..., :whole].reshape(-1, runs, _RUN).transpose(1, 0, 2) @ K[:whole].reshape(runs, _RUN, K.shape[1])
    return np.asarray(parts.sum(axis=0).reshape(*V.shape[:-1], K.shape[1]) + V[..., whole:] @ K[whole:])


def finite(values: Array) -> Array:
    """The kernel's values, or sums of them, which are refused unless all are finite."""
    if not np.isfinite(values).all():
        raise ValueError("The kernel gives NaN or infinity on this data. Scale the features, or mend the kernel.")
    return values
