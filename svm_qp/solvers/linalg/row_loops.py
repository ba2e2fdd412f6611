"""The compiled loops behind `Rows`. Most take its `parts` first: dense rows, compressed rows, point, sign and c.

The sparse products are kept from being vectorised, because many processors gather more slowly than they load.
Rows are read in an order that the processor cannot foresee, so each loop asks for them some way ahead.
"""

from typing import Any

import numpy as np

from formulations.numerics.arrays import Array
from svm_qp.runtime.jit import compiled, compiled_as_written
from svm_qp.solvers.linalg.simd import prefetch

# Unsigned indices spare numba its test for negative ones.
_ONE, _TWO = np.uint64(1), np.uint64(2)
_ENTRIES_IN_CACHE = 2**17
_AHEAD = 8
"""How many rows ahead a loop asks for."""


@compiled
def without_empty_columns(indices: Array, width: int) -> tuple[Array, Array]:
    """The columns that have an entry, and the indices renumbered among them."""
    place = np.zeros(width, np.uint32)
    for column in indices:
        place[column] = 1
    place[0] |= len(indices) == 0
    used = np.flatnonzero(place)
    if len(used) == width:
        return used, indices
    for k, column in enumerate(used):
        place[column] = k
    return used, place[indices]


@compiled_as_written
def sparse_products(data: Array, indices: Array, indptr: Array, points: Array, others: Array, d: int) -> Array:
    """Inner products of sparse rows. Four points at a time are scattered densely, and the others gather from them."""
    out = np.empty((len(points), len(others)))
    spread = np.zeros((d, 4))
    for first in range(0, len(points), 4):
        group = points[first : first + 4]
        for k, j in enumerate(group):
            for e in range(indptr[j], indptr[j + 1]):
                spread[indices[e], k] = data[e]
        for m, j in enumerate(others):
            s0 = s1 = s2 = s3 = 0.0
            for e in range(indptr[j], indptr[j + 1]):
                f, x = indices[e], data[e]
                s0 += x * spread[f, 0]
                s1 += x * spread[f, 1]
                s2 += x * spread[f, 2]
                s3 += x * spread[f, 3]
            for k in range(len(group)):
                out[first + k, m] = (s0, s1, s2, s3)[k]
        for k, j in enumerate(group):
            for e in range(indptr[j], indptr[j + 1]):
                spread[indices[e], k] = 0.0
    return out


@compiled
def point_of(point: Array, i: int) -> Any:
    """Row i's point. An empty array says that each row is its own, which saves a read from memory."""
    return np.uint64(point[np.uint64(i)]) if len(point) else np.uint64(i)


@compiled
def _prefetch_dense(X: Array, j: Any) -> None:
    """The start of a row; if it is long, the processor goes on by itself."""
    for f in range(0, min(X.shape[1] + 7, 72), 8):
        prefetch(X, np.int64(j) * X.shape[1] + f)


@compiled
def prefetch_sparse(data: Array, indices: Array, start: Any) -> None:
    """The same for the compressed row whose entries begin at `start`."""
    e = np.int64(start)
    prefetch(indices, e)
    prefetch(indices, e + 15)
    prefetch(data, e)
    prefetch(data, e + 8)
    prefetch(data, e + 15)


@compiled
def times(parts: Any, rows: Array, v: Array, out: Array) -> None:
    """`Rows.times`, into `out`."""
    X, data, indices, indptr, point, sign, c = parts
    d = len(v) - c.shape[1]
    last = len(rows) - 1
    if len(indptr):
        for k in range(len(rows)):
            prefetch_sparse(data, indices, indptr[point_of(point, rows[np.uint64(min(k + _AHEAD, last))])])
            prefetch(sign, rows[k])
            j = point_of(point, rows[k])
            e, stop = indptr[j], indptr[j + _ONE]
            even = odd = 0.0
            while e + _ONE < stop:
                even += data[e] * v[indices[e]]
                odd += data[e + _ONE] * v[indices[e + _ONE]]
                e += _TWO
            if e < stop:
                even += data[e] * v[indices[e]]
            out[k] = even + odd
    else:
        prefetched = len(rows) if X.size > _ENTRIES_IN_CACHE and 3 * len(rows) < 2 * len(X) else 0
        for k in range(0, len(rows), 4):  # memory serves four rows at once sooner than one after another
            for ahead in range(k + _AHEAD, min(k + _AHEAD + 4, prefetched)):
                i = rows[np.uint64(ahead)]
                _prefetch_dense(X, point_of(point, i))
                prefetch(sign, i)
            k1, k2, k3 = min(k + 1, last), min(k + 2, last), min(k + 3, last)
            j0, j1 = point_of(point, rows[k]), point_of(point, rows[k1])
            j2, j3 = point_of(point, rows[k2]), point_of(point, rows[k3])
            s0 = s1 = s2 = s3 = 0.0
            for f in range(d):
                s0, s1, s2, s3 = s0 + X[j0, f] * v[f], s1 + X[j1, f] * v[f], s2 + X[j2, f] * v[f], s3 + X[j3, f] * v[f]
            out[k], out[k1], out[k2], out[k3] = s0, s1, s2, s3
    for k in range(len(rows)):
        i = np.uint64(rows[k])
        total = out[k] * sign[i]
        if c.shape[1] == 1:
            total += c[i, 0] * v[d]
        else:
            for f in range(c.shape[1]):
                total += c[i, f] * v[d + f]
        out[k] = total


@compiled
def add(parts: Any, given_rows: Array, given_weights: Array, total: Array) -> None:
    """`Rows.add`. Rows of weight 0 are not read."""
    X, data, indices, indptr, point, sign, c = parts
    d = len(total) - c.shape[1]
    rows = np.empty(len(given_rows) + 4, np.uint64)
    weights = np.empty(len(given_rows) + 4)
    count = 0
    for k in range(len(given_rows)):  # write always and count sometimes, which needs no branch
        rows[np.uint64(count)] = given_rows[k]
        weights[np.uint64(count)] = given_weights[k]
        count += given_weights[k] != 0
    if len(indptr):
        for k in range(count):
            prefetch_sparse(data, indices, indptr[point_of(point, rows[min(k + _AHEAD, count - 1)])])
            j = point_of(point, rows[k])
            weight = weights[k] * sign[rows[k]]
            for e in range(indptr[j], indptr[j + _ONE]):
                total[indices[e]] += weight * data[e]
    else:
        for k in range(count, count + 3):
            rows[k] = 0
            weights[k] = 0.0
        for k in range(0, count, 4):  # four rows at once, the last four made up with weights of 0
            for ahead in range(k + _AHEAD, min(k + _AHEAD + 4, count)):
                _prefetch_dense(X, point_of(point, rows[ahead]))
            i0, i1, i2, i3 = rows[k], rows[k + 1], rows[k + 2], rows[k + 3]
            j0, j1, j2, j3 = point_of(point, i0), point_of(point, i1), point_of(point, i2), point_of(point, i3)
            s0, s1 = weights[k] * sign[i0], weights[k + 1] * sign[i1]
            s2, s3 = weights[k + 2] * sign[i2], weights[k + 3] * sign[i3]
            for f in range(d):
                total[f] += s0 * X[j0, f] + s1 * X[j1, f] + s2 * X[j2, f] + s3 * X[j3, f]
    for f in range(c.shape[1]):
        column_sum = 0.0
        for k in range(count):
            column_sum += weights[k] * c[rows[k], f]
        total[d + f] += column_sum


@compiled
def fill_block(parts: Any, rows: Array, scale: Array, size: int, out: Array) -> None:
    """`Rows.block`, into the first `size` columns of `out`."""
    X, data, indices, indptr, point, sign, c = parts
    d = size - c.shape[1]
    for k in range(len(rows)):
        i = rows[k]
        j = point_of(point, i)
        s = sign[i] * scale[k]
        if len(indptr):
            for f in range(d):
                out[k, f] = 0.0
            for e in range(indptr[j], indptr[j + 1]):
                out[k, indices[e]] = s * data[e]
        else:
            _prefetch_dense(X, point_of(point, rows[min(k + _AHEAD, len(rows) - 1)]))
            for f in range(d):
                out[k, f] = s * X[j, f]
        for f in range(c.shape[1]):
            out[k, d + f] = c[i, f] * scale[k]


@compiled
def lengths(parts: Any) -> Array:
    """`Rows.lengths`"""
    X, data, _, indptr, point, _, c = parts
    out = np.empty(len(c))
    for i in range(len(c)):
        j = point_of(point, i)
        square = 0.0
        if len(indptr):
            for e in range(indptr[j], indptr[j + _ONE]):
                square += data[e] ** 2
        else:
            for f in range(X.shape[1]):
                square += X[j, f] ** 2
        for f in range(c.shape[1]):
            square += c[i, f] ** 2
        out[i] = np.sqrt(square)
    return out


@compiled
def add_sparse_squares(parts: Any, rows: Array, weights: Array, H: Array) -> None:
    """`Rows.add_squares`, for rows with few entries."""
    _, data, indices, indptr, point, sign, c = parts
    d = len(H) - c.shape[1]
    for k in range(len(rows)):
        prefetch_sparse(data, indices, indptr[point_of(point, rows[min(k + _AHEAD, len(rows) - 1)])])
        i = rows[k]
        j = point_of(point, i)
        start, stop = indptr[j], indptr[j + _ONE]
        for e in range(start, stop):
            row = indices[e]
            weight = weights[k] * data[e]
            for other in range(e, stop):
                H[row, indices[other]] += weight * data[other]
        for f in range(c.shape[1]):
            for g in range(f, c.shape[1]):
                H[d + f, d + g] += weights[k] * (c[i, f] * c[i, g])
            weight = weights[k] * c[i, f] * sign[i]
            for e in range(start, stop):
                H[indices[e], np.uint64(d + f)] += weight * data[e]
