"""Products with chosen rows of a linear form, without copying them.

The unknowns are one vector v = (w, b), and row i is (a_i, c_i).
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations import parallel
from formulations.arrays import Array, read_only, spans
from formulations.compiling import compiled
from formulations.compressing import compressed, entries_per_row
from formulations.standard_form import Candidate, StandardForm

_NO_DENSE = read_only(np.zeros((0, 0)))
_NO_SPARSE = (read_only(np.zeros(0)), read_only(np.zeros(0, np.uint32)), read_only(np.zeros(0, np.uint64)))


class Rows:
    """The rows (a_i, c_i) of a form in an explicit space.

    Dense and sparse data go to the same compiled functions with the same types, the unused half being empty,
    so that each function is compiled once.
    """

    def __init__(self, form: StandardForm) -> None:
        X, self.form, self.used = form.space.X, form, np.arange(form.space.dimension)
        self.sparse = sp.issparse(X) or (X.shape[1] >= 64 and entries_per_row(X) < X.shape[1] / 4)
        data, indices, starts = compressed(X) if self.sparse else _NO_SPARSE
        if self.sparse and X.shape[1] > 150:
            self.used, indices = _without_empty_columns(indices, X.shape[1])
        self.d, self.size = len(self.used), len(self.used) + len(form.q)
        self.entries = len(data) / X.shape[0] if self.sparse else self.d
        self.X = _NO_DENSE if self.sparse else read_only(np.ascontiguousarray(X))
        storage = (data, read_only(indices), starts)
        point, sign, c = form.points(np.arange(len(form))), form.sign, form.c
        self.parts: Any = (self.X, *storage, *(read_only(np.ascontiguousarray(v)) for v in (point, sign, c)))

    def joined(self, point: Candidate) -> Array:
        """The v of this point."""
        return np.concatenate([point.w[self.used], point.b])

    def times(self, rows: Array, v: Array) -> Array:
        """a_i.w + c_i.b for these rows."""
        out = np.empty(len(rows))
        if len(rows) * (self.entries + 10) < 600_000:
            _times(*self.parts, rows, v, out)
        else:
            parts = spans(len(rows), min(len(rows) // 4 + 1, 2**17))
            parallel.each(lambda part: _times(*self.parts, rows[part], v, out[part]), parts)
        return out

    def add(self, rows: Array, weights: Array, total: Array) -> Array:
        """total += sum_i weights_i (a_i, c_i)"""
        _add(*self.parts, rows, weights, total)
        return total

    def block(self, rows: Array, scale: Array) -> Array:
        """A dense copy of these rows, each times its scale."""
        return _block(*self.parts, rows, scale, self.size)

    def add_squares(self, rows: Array, weights: Array, H: Array) -> None:
        """H += sum_i weights_i (a_i, c_i)(a_i, c_i)' in the upper triangle."""
        if self.entries < self.d / 6:
            _add_sparse_squares(*self.parts[1:], rows, weights, H)
            return
        if self.size <= 32 or len(rows) * self.size**2 < 500_000:
            _add_dense_squares(self.parts, rows, weights, H)
            return

        def work(part: slice) -> Array:
            total = np.zeros_like(H) if part.start else H
            for direction in (1.0, -1.0):
                chosen = part.start + np.flatnonzero(direction * weights[part] > 0)
                for piece in spans(len(chosen), max(512, 2**16 // self.size)):
                    block = self.block(rows[chosen[piece]], np.sqrt(direction * weights[chosen[piece]]))
                    (np.add if direction > 0 else np.subtract)(total, block.T @ block, out=total)
            return total

        halves = len(rows) > 200 and len(rows) * self.size * (self.size + 50) > 1e7
        for total in parallel.each(work, spans(len(rows), (len(rows) + 1) // (1 + halves) + 1))[1:]:
            H += total

    def gram(self, rows: Array, others: Array) -> Array:
        """a_i . a_j"""
        points, sign = self.form.points, self.form.sign
        if self.sparse:
            products = _sparse_products(*self.parts[1:4], points(rows), points(others), self.d)
        else:
            products = self.X[points(rows)] @ self.X[points(others)].T
        return np.asarray(products * np.outer(sign[rows], sign[others]))


@compiled
def _without_empty_columns(indices: Array, width: int) -> tuple[Array, Array]:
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


@compiled
def _sparse_products(data: Array, indices: Array, indptr: Array, points: Array, others: Array, d: int) -> Array:
    """Four of the points at a time are spread out, side by side, and the others look their entries up."""
    out, spread = np.empty((len(points), len(others))), np.zeros((d, 4))
    for first in range(0, len(points), 4):
        group = points[first : first + 4]
        for k, j in enumerate(group):
            for e in range(indptr[j], indptr[j + 1]):
                spread[indices[e], k] = data[e]
        for m, j in enumerate(others):
            s0 = s1 = s2 = s3 = 0.0
            for e in range(indptr[j], indptr[j + 1]):
                f, x = indices[e], data[e]
                s0, s1, s2, s3 = (
                    s0 + x * spread[f, 0],
                    s1 + x * spread[f, 1],
                    s2 + x * spread[f, 2],
                    s3 + x * spread[f, 3],
                )
            for k in range(len(group)):
                out[first + k, m] = (s0, s1, s2, s3)[k]
        for k, j in enumerate(group):
            for e in range(indptr[j], indptr[j + 1]):
                spread[indices[e], k] = 0.0
    return out


@compiled
def _times(
    X: Array,
    data: Array,
    indices: Array,
    indptr: Array,
    point: Array,
    sign: Array,
    c: Array,
    rows: Array,
    v: Array,
    out: Array,
) -> None:
    d = len(v) - c.shape[1]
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


@compiled
def _add(
    X: Array,
    data: Array,
    indices: Array,
    indptr: Array,
    point: Array,
    sign: Array,
    c: Array,
    rows: Array,
    weights: Array,
    total: Array,
) -> None:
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
def _block(
    X: Array,
    data: Array,
    indices: Array,
    indptr: Array,
    point: Array,
    sign: Array,
    c: Array,
    rows: Array,
    scale: Array,
    size: int,
) -> Array:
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
def _add_dense_squares(parts: Any, rows: Array, weights: Array, H: Array) -> None:
    """For matrices so small that a call of BLAS costs more than it saves."""
    n = len(H)
    for first in range(0, len(rows), 128):
        some, weight = rows[first : first + 128], weights[first : first + 128]
        M, weighted = _block(*parts, some, np.ones(len(some)), n).T.copy(), np.empty(len(some))
        for f in range(n):
            for k in range(len(some)):
                weighted[k] = weight[k] * M[f, k]
            for g in range(f, n):
                total = 0.0
                for k in range(len(some)):
                    total += weighted[k] * M[g, k]
                H[f, g] += total


@compiled
def _add_sparse_squares(
    data: Array,
    indices: Array,
    indptr: Array,
    point: Array,
    sign: Array,
    c: Array,
    rows: Array,
    weights: Array,
    H: Array,
) -> None:
    d = len(H) - c.shape[1]
    for k in range(len(rows)):
        i = rows[k]
        start, stop = indptr[point[i]], indptr[point[i] + 1]
        for e in range(start, stop):
            row, weight = indices[e], weights[k] * data[e]
            for other in range(e, stop):
                H[row, indices[other]] += weight * data[other]
        for f in range(c.shape[1]):
            H[d + f, d + f] += weights[k] * c[i, f] ** 2
            weight = weights[k] * c[i, f] * sign[i]
            for e in range(start, stop):
                H[indices[e], d + f] += weight * data[e]
