"""The kernel product K(A, B) @ V, with an allowance for its rounding. Every kernel certificate rests on it.

The values come from the kernel's own formula, a tile at a time, and none is kept. Each entry f_i = sum_j v_j K_ij is
charged for the summation and for the errors e_ij of the values. The worst case of those would leave few problems
certified, so the charge is an estimate that treats separate roundings as independent. docs/rounding.md sets it out.

Under the RBF kernel, `compiled.py` computes the same sooner, if its loop was built.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from formulations.kernels.blocks import LAST_EXPONENT, Blocks, Decay
from formulations.kernels.compiled import compiled_product
from formulations.kernels.distances import by_differences
from formulations.kernels.kernel import Kernel, blocks_of
from formulations.kernels.standard import is_plain_rbf
from formulations.numerics.arrays import EPS, Array, Index, Matrix, dense, first_copies, rows_at, spans
from formulations.numerics.rounding import Measured

_TILE = 512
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
    found = None if precise else compiled_product(kernel, A, B, V, entries)
    value, error, size = _by_tiles(kernel, A, B, V, entries, precise) if found is None else found
    return Measured(finite(value).reshape(shape), error.reshape(shape), size.reshape(shape))


def _by_tiles(
    kernel: Kernel, A: Matrix, B: Matrix, V: Matrix, entries: tuple[Array, Array] | None, precise: bool
) -> Array:
    """The product's values, allowances and sizes, in NumPy."""
    shape = (A.shape[0], *V.shape[1:]) if entries is None else (len(entries[0]),)
    V = sp.csr_array(V) if sp.issparse(V) else V[:, None] if V.ndim == 1 else V
    support = np.flatnonzero(np.diff(V.indptr) if sp.issparse(V) else V.any(axis=1))
    if len(support) == 0 or 0 in shape:
        return np.zeros((3, *shape))
    V, copies = V[support].T, first_copies(rows_at(B, support))

    def tiles(strip: Matrix) -> Iterator[tuple[slice, Blocks]]:
        for part in spans(len(support), _TILE):
            landmarks = rows_at(B, support[part])
            if precise and is_plain_rbf(kernel):
                yield part, by_differences(dense(strip), dense(landmarks), kernel.gamma)
            else:
                yield part, blocks_of(kernel, strip, landmarks)

    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        if entries is None:
            V = dense(V)
            strips = [_strip(tiles(A[rows]), V, copies) for rows in spans(A.shape[0], _TILE)]
            return np.concatenate(strips, axis=2).transpose(0, 2, 1)
        result = np.empty((3, *shape))
        V = V.tocsr() if sp.issparse(V) else V
        for wanted in _strips_of_entries(*entries):
            (rows, i), (columns, k) = (np.unique(part[wanted], return_inverse=True) for part in entries)
            result[:, wanted] = _strip(tiles(rows_at(A, rows)), dense(V[columns]), copies)[:, k, i]
        return result


def _strips_of_entries(rows: Array, columns: Array) -> list[Array]:
    """The entries in groups of some rows each. Rows that want the same columns, as those of a class do, go together."""
    order = np.lexsort((rows, np.bincount(rows, columns)[rows]))
    row_starts = np.flatnonzero(np.diff(rows[order], prepend=-1))
    return np.split(order, row_starts[_TILE // 2 :: _TILE // 2])


def _strip(tiles: Iterator[tuple[slice, Blocks]], V: Array, copies: Array) -> Array:
    """The value, error and size of the product in some rows of K, given as tiles, for each row of V."""
    everything = slice(None)
    all_together = _weights_with_copies(V, copies)
    value = size = worst = scatter = common = absolute = np.zeros(())
    is_exponential = False
    for part, blocks in tiles:
        v, weights, together = V[:, part], np.abs(V[:, part]), all_together[:, part]
        if blocks.decay and not blocks.entrywise:  # the values are positive, and their sum bounds their errors
            is_exponential = True
            K = blocks.at(everything, everything).T
            tile_size, total = weights @ K, weights.sum(axis=1, keepdims=True)
            largest = together.max(axis=1, keepdims=True)
            tile_worst, tile_scatter = exponential_errors(blocks.decay, everything, tile_size, total, largest)
            absolute = absolute + blocks.decay.absolute * total
        else:
            K, E = blocks.with_errors(everything, everything)
            K, E = K.T, np.fmin(E, _UNBOUNDED).T
            tile_size = weights @ np.abs(K)
            tile_worst, tile_scatter = weights @ E, _root_sum_of_squares(weights, together, E)
            common = common + v @ E
        value = value + weighted_sum(v, K)
        size, worst, scatter = size + tile_size, worst + tile_worst, np.hypot(scatter, tile_scatter)
    if is_exponential:
        common = worst * (value / np.where(size > 0, size, 1.0))
    return np.array([value, charge(value, size, worst, scatter, common) + EPS * absolute, size])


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


def charge(value: Array, size: Array, worst: Array, scatter: Array, common: Array) -> Array:
    """The allowance for a sum of this value and size, from three sums of the terms v_j e_ij, in units of eps.

    Args:
        worst: The sum of their magnitudes, which is a bound.
        scatter: Their root sum of squares, for errors that are independent.
        common: Their sum, for an error that a whole row shares, as that of |x_i|^2.
    """
    of_summation = 2 * size + 2 * np.abs(value)
    return np.asarray(EPS * (of_summation + np.minimum(worst, 1.5 * scatter + np.abs(common) / 2)))


def exponential_errors(
    decay: Decay, rows: Index, size: Array, total: Array | float, largest: Array | float
) -> tuple[Array, Array]:
    """Bounds on `worst` and `scatter` for K_ij = exp(-t_ij). The |v_j| have this total and this largest.

    By Jensen's inequality, the mean of t_ij under the weights |v_j| K_ij is at most log(total / size_i).
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = decay.relative(rows, np.fmax(np.fmin(np.log(total) - np.log(size), LAST_EXPONENT), 0.0))
    return mean * size, decay.relative(rows, _PEAK) * np.sqrt(size) * np.sqrt(largest)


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
