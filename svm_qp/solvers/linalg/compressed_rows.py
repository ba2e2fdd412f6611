"""Dense rows in compressed form, so that compiled loops skip their zeros."""

import numpy as np
import scipy.sparse as sp

from formulations.numerics.arrays import Array, Matrix, dense, read_only
from svm_qp.runtime.jit import compiled


def compressed(X: Matrix, centre: Array | None = None) -> tuple[Array, Array, Array]:
    """The entries of X - centre that are not 0, their columns, and where each row starts.

    The types are always the same, so that a loop is compiled once. Unsigned positions spare numba its test for
    negative ones.
    """
    if sp.issparse(X) and centre is None:
        indices = np.ascontiguousarray(X.indices, np.int32).view(np.uint32)
        parts = np.ascontiguousarray(X.data), indices, X.indptr.astype(np.uint64)
    else:
        X = read_only(np.ascontiguousarray(dense(X)))
        parts = _compressed(X, np.zeros(X.shape[1]) if centre is None else centre)
    return read_only(parts[0]), read_only(parts[1]), read_only(parts[2])


def entries_per_row(X: Matrix) -> float:
    """About how many entries of a row are not 0."""
    if sp.issparse(X):
        return float(X.nnz / max(X.shape[0], 1))
    sample = X[:: max(1, len(X) // 64)]
    return float(np.count_nonzero(sample) / max(len(sample), 1))


@compiled
def squared_lengths(data: Array, starts: Array) -> Array:
    """|x|^2 for each compressed row."""
    lengths = np.empty(len(starts) - 1)
    for i in range(len(lengths)):
        total = 0.0
        for e in range(starts[i], starts[i + 1]):
            total += data[e] ** 2
        lengths[i] = total
    return lengths


@compiled
def _compressed(X: Array, centre: Array) -> tuple[Array, Array, Array]:
    count = 0
    for i in range(len(X)):
        for f in range(len(centre)):
            count += X[i, f] != centre[f]
    data = np.empty(count + 1)  # every entry is written, and a 0 is overwritten by the next
    indices = np.empty(count + 1, np.uint32)
    starts = np.zeros(len(X) + 1, np.uint64)
    e = np.uint64(0)
    for i in range(len(X)):
        for f in range(len(centre)):
            data[e], indices[e] = X[i, f] - centre[f], f
            e += np.uint64(X[i, f] != centre[f])
        starts[i + 1] = e
    return data[:count], indices[:count], starts
