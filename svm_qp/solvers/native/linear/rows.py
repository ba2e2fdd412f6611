"""Products with chosen rows of a linear form, without copying them.

The unknowns are one vector v = (w, b), and row i is (a_i, c_i).
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import blas

from formulations.arrays import Array, dense, read_only, spans, used_columns
from formulations.standard_form import StandardForm
from formulations.compiling import compiled

_NO_DENSE = read_only(np.zeros((0, 0)))
_NO_SPARSE = (read_only(np.zeros(0)), read_only(np.zeros(0, np.uint32)), read_only(np.zeros(0, np.uint64)))


class Rows:
    """The rows (a_i, c_i) of a form in an explicit space.

    Dense and sparse data go to the same compiled functions with the same types, the unused half being empty,
    so that each function is compiled once.
    """

    def __init__(self, form: StandardForm) -> None:
        X, self.form, self.used = form.space.X, form, np.arange(form.space.dimension)
        self.sparse = sp.issparse(X)
        if self.sparse and X.shape[1] > X.nnz // 8:
            X, self.used = used_columns(X)
        self.X = X if self.sparse else read_only(np.ascontiguousarray(X))
        self.d, self.size = X.shape[1], X.shape[1] + len(form.q)
        storage = _NO_SPARSE
        if self.sparse:  # unsigned indices spare numba its test for negative ones
            indices = np.ascontiguousarray(X.indices, np.int32).view(np.uint32)
            storage = (read_only(np.ascontiguousarray(X.data)), read_only(indices), read_only(X.indptr.astype(np.uint64)))
        point, sign, c = form.points(np.arange(len(form))), form.sign, form.c
        self.parts: Any = (_NO_DENSE if self.sparse else self.X, *storage, *(read_only(np.ascontiguousarray(v)) for v in (point, sign, c)))

    def times(self, rows: Array, v: Array) -> Array:
        """a_i.w + c_i.b for these rows."""
        return _times(*self.parts, rows, v)

    def add(self, rows: Array, weights: Array, total: Array) -> Array:
        """total += sum_i weights_i (a_i, c_i)"""
        _add(*self.parts, rows, weights, total)
        return total

    def block(self, rows: Array, live: Array | slice, scale: Array) -> Array:
        """A dense copy of these rows on the live columns, each times its scale."""
        block = _block(*self.parts, rows, scale, self.size)
        return block if isinstance(live, slice) else block.take(live, axis=1)

    def live_columns(self) -> Array | slice:
        """The columns that are not all 0, where leaving out the others is worth it."""
        if self.sparse or self.size < 100 or self.X[:: max(1, len(self.X) // 50)].any(axis=0).all():
            return slice(None)
        return np.flatnonzero(np.append(self.X.any(axis=0), np.ones(self.size - self.d)))

    def add_squares(self, rows: Array, weights: Array, H: Array, live: Array | slice) -> None:
        """H += sum_i weights_i (a_i, c_i)(a_i, c_i)' on the live columns, in the lower triangle."""
        if self.sparse:
            _add_sparse_squares(*self.parts[1:], rows, weights, H)
            return
        for direction in (1.0, -1.0):
            chosen = np.flatnonzero(direction * weights > 0)
            for part in spans(len(chosen), max(512, 2**16 // self.size)):
                block = self.block(rows[chosen[part]], live, np.sqrt(direction * weights[chosen[part]]))
                blas.dsyrk(direction, block.T, 1.0, H.T, overwrite_c=True)

    def gram(self, rows: Array, others: Array) -> Array:
        """a_i . a_j"""
        points, sign = self.form.points, self.form.sign
        return np.asarray(dense(self.X[points(rows)] @ self.X[points(others)].T) * np.outer(sign[rows], sign[others]))


@compiled
def _times(X: Array, data: Array, indices: Array, indptr: Array, point: Array, sign: Array, c: Array, rows: Array, v: Array) -> Array:
    out, d = np.empty(len(rows)), len(v) - c.shape[1]
    for k in range(len(rows)):
        i, total = np.uint64(rows[k]), 0.0
        j = np.uint64(point[i])
        if len(indptr):
            for e in range(indptr[j], indptr[j + np.uint64(1)]):
                total += data[e] * v[indices[e]]
        else:
            for f in range(d):
                total += X[j, f] * v[f]
        total *= sign[i]
        if c.shape[1] == 1:
            total += c[i, 0] * v[d]
        else:
            for f in range(c.shape[1]):
                total += c[i, f] * v[d + f]
        out[k] = total
    return out


@compiled
def _add(X: Array, data: Array, indices: Array, indptr: Array, point: Array, sign: Array, c: Array, rows: Array, weights: Array, total: Array) -> None:
    d = len(total) - c.shape[1]
    for k in range(len(rows)):
        if weights[k] == 0:
            continue
        i = np.uint64(rows[k])
        j, weight = np.uint64(point[i]), weights[k] * sign[i]
        if len(indptr):
            for e in range(indptr[j], indptr[j + np.uint64(1)]):
                total[indices[e]] += weight * data[e]
        else:
            for f in range(d):
                total[f] += weight * X[j, f]
        for f in range(c.shape[1]):
            total[d + f] += weights[k] * c[i, f]


@compiled
def _block(X: Array, data: Array, indices: Array, indptr: Array, point: Array, sign: Array, c: Array, rows: Array, scale: Array, size: int) -> Array:
    out, d = np.zeros((len(rows), size)), size - c.shape[1]
    for k in range(len(rows)):
        i = rows[k]
        j, s = point[i], sign[i] * scale[k]
        if len(indptr):
            for e in range(indptr[j], indptr[j + 1]):
                out[k, indices[e]] = s * data[e]
        else:
            for f in range(d):
                out[k, f] = s * X[j, f]
        for f in range(c.shape[1]):
            out[k, d + f] = c[i, f] * scale[k]
    return out


@compiled
def _add_sparse_squares(data: Array, indices: Array, indptr: Array, point: Array, sign: Array, c: Array, rows: Array, weights: Array, H: Array) -> None:
    d, one = len(H) - c.shape[1], np.uint64(1)
    for k in range(len(rows)):
        i = rows[k]
        start, stop = indptr[point[i]], indptr[point[i] + 1]
        for e in range(start, stop):
            row, weight = indices[e], weights[k] * data[e]
            for other in range(start, e + one):
                H[row, indices[other]] += weight * data[other]
        for f in range(c.shape[1]):
            H[d + f, d + f] += weights[k] * c[i, f] ** 2
            weight = weights[k] * c[i, f] * sign[i]
            for e in range(start, stop):
                H[d + f, indices[e]] += weight * data[e]
