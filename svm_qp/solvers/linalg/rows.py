"""Products with chosen rows of a linear form, without copying them.

The unknowns are one vector v = (w, b), and row i is (a_i, c_i).
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.numerics.arrays import Array, read_only, spans
from formulations.standard_form.form import Candidate, StandardForm
from svm_qp.runtime import threads
from svm_qp.solvers.linalg import row_loops, squares
from svm_qp.solvers.linalg.compressed_rows import compressed, entries_per_row

_NO_DENSE = read_only(np.zeros((0, 0)))
_NO_SPARSE = (read_only(np.zeros(0)), read_only(np.zeros(0, np.uint32)), read_only(np.zeros(0, np.uint64)))
_THREADED_WORK = 600_000  # multiplications, below which threads cost more than they save
_SHORT_ROW = 128  # entries, up to which a compiled loop sums squares sooner than BLAS


class Rows:
    """The rows (a_i, c_i) of a form in an explicit space.

    Dense and sparse data go to the same compiled functions with the same types, the unused half being empty,
    so that each function is compiled once.

    Attributes:
        used: The columns of the data that are kept. Wide sparse data loses its empty ones.
        features: How many those are, which is the length of w.
        size: The length of v.
        entries: The mean number of stored entries in a row.
        parts: What the compiled loops take: dense rows, the three arrays of compressed rows, point, sign and c.
    """

    def __init__(self, form: StandardForm) -> None:
        X = form.space.X
        self.form = form
        self.used = np.arange(form.space.dimension)
        self.sparse = sp.issparse(X) or (X.shape[1] >= 64 and entries_per_row(X) < X.shape[1] / 4)
        data, indices, starts = compressed(X) if self.sparse else _NO_SPARSE
        if self.sparse and X.shape[1] > 150:
            self.used, indices = row_loops.without_empty_columns(indices, X.shape[1])
        self.features = len(self.used)
        self.size = self.features + len(form.q)
        self.entries = len(data) / X.shape[0] if self.sparse else self.features
        self.X = _NO_DENSE if self.sparse else read_only(np.ascontiguousarray(X))
        storage = (data, read_only(indices), starts)
        point = np.arange(0) if form.point is None else form.point
        self.parts: Any = (self.X, *storage, *(read_only(np.ascontiguousarray(v)) for v in (point, form.sign, form.c)))

    def joined(self, point: Candidate) -> Array:
        """The v of this point."""
        return np.concatenate([point.w[self.used], point.b])

    def times(self, rows: Array, v: Array) -> Array:
        """a_i.w + c_i.b for these rows."""
        out = np.empty(len(rows))
        if len(rows) * (self.entries + 10) < _THREADED_WORK:
            row_loops.times(self.parts, rows, v, out)
        else:
            parts = spans(len(rows), min(len(rows) // 4 + 1, 2**17))
            threads.each(lambda part: row_loops.times(self.parts, rows[part], v, out[part]), parts)
        return out

    def add(self, rows: Array, weights: Array, total: Array) -> Array:
        """total += sum_i weights_i (a_i, c_i)"""
        row_loops.add(self.parts, rows, weights, total)
        return total

    def block(self, rows: Array, scale: Array) -> Array:
        """A dense copy of these rows, each times its scale."""
        out = np.empty((len(rows), self.size))
        row_loops.fill_block(self.parts, rows, scale, self.size, out)
        return out

    @cached_property
    def lengths(self) -> Array:
        """|(a_i, c_i)| for every row."""
        return np.asarray(row_loops.lengths(self.parts))

    def add_squares(self, rows: Array, weights: Array, H: Array) -> None:
        """H += sum_i weights_i (a_i, c_i)(a_i, c_i)' in the upper triangle."""
        if self.entries < self.features / 6:
            row_loops.add_sparse_squares(self.parts, rows, weights, H)
            return
        if self.size <= _SHORT_ROW:
            squares.add_dense_squares(self.parts, rows, weights, H)
            return

        def work(part: slice) -> Array:
            total = np.zeros_like(H) if part.start else H
            for direction, accumulate in ((1.0, np.add), (-1.0, np.subtract)):
                chosen = part.start + np.flatnonzero(direction * weights[part] > 0)
                for piece in spans(len(chosen), max(512, 2**16 // self.size)):
                    block = self.block(rows[chosen[piece]], np.sqrt(direction * weights[chosen[piece]]))
                    accumulate(total, block.T @ block, out=total)
            return total

        shares = 2 if len(rows) > 200 and len(rows) * self.size * (self.size + 50) > 1e7 else 1
        for total in threads.each(work, spans(len(rows), (len(rows) + 1) // shares + 1))[1:]:
            H += total

    def gram(self, rows: Array, others: Array) -> Array:
        """a_i . a_j"""
        points, sign = self.form.points, self.form.sign
        if self.sparse:
            products = row_loops.sparse_products(*self.parts[1:4], points(rows), points(others), self.features)
        else:
            products = self.X[points(rows)] @ self.X[points(others)].T
        return np.asarray(products * np.outer(sign[rows], sign[others]))
