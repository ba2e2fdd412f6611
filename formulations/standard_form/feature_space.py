"""Points given by their coordinates: linear models, and polynomial kernels of small dimension."""

import operator
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from formulations.naming.pickling import Named
from formulations.numerics import compensated
from formulations.numerics.arrays import (
    EPS,
    Array,
    Index,
    Matrix,
    column_maxima,
    dense,
    leading_rows,
    rows_at,
    shifted,
    spans,
    squared_norms,
    stored,
)
from formulations.numerics.rounding import Measured
from formulations.standard_form.space import Space

ALWAYS_PRECISE = 10_000  # entries; below this, accurate sums cost about a millisecond


class FeatureSpace(Named, Space):
    """The rows of X. Rounding is bounded for the worst case: k eps / 2 of the size of a sum of k terms.

    `relative_error` is the relative error of the entries of X themselves, in units of eps.
    """

    explicit = True

    def __init__(self, X: Matrix, relative_error: float = 0.0, precise: bool = False) -> None:
        self.X = X
        self.relative_error = relative_error
        self.count, self.dimension = X.shape
        self.precise = precise or stored(X).size <= ALWAYS_PRECISE

    def subspace(self, at: Array) -> "FeatureSpace":
        is_whole = np.array_equal(at, np.arange(self.count))  # as for one class against the rest, so nothing is copied
        return FeatureSpace(self.X if is_whole else rows_at(self.X, at), self.relative_error)

    def compensated(self) -> "FeatureSpace":
        return FeatureSpace(self.X, self.relative_error, precise=True)

    def combine(self, beta: Array) -> Array:
        return np.asarray(beta @ self.X)

    def matching(self, w: Array, beta: Array) -> Array:
        return w

    @property
    def entries(self) -> int:
        return int(stored(self.X).size)

    def scores(self, w: Array, at: Array | None = None) -> Array:
        return np.asarray((self.X if at is None else rows_at(self.X, at)) @ w)

    def inner(self, w: Array, v: Array, scores_of_v: Array) -> float:
        return float(w @ v)

    def gram(self, at: Array) -> Array:
        rows = rows_at(self.X, at)
        return dense(rows @ rows.T)

    def diagonal(self, at: Array | None = None) -> Array:
        return self._diagonal if at is None else squared_norms(rows_at(self.X, at))

    @cached_property
    def _diagonal(self) -> Array:
        return squared_norms(self.X)

    def measure_scores(self, w: Matrix, at: Array | None = None, columns: Array | None = None) -> Measured:
        if w.ndim == 2:
            return self._scores_of_several(dense(w), np.arange(self.count) if at is None else at, columns)
        if at is not None:
            return self._product(rows_at(self.X, at), w)
        return _joined(self._each(lambda block: self._product(self._rows(block), w), self._blocks))

    def _scores_of_several(self, W: Array, at: Array, columns: Array | None) -> Measured:
        """Each point times its column of W. A sparse point's entries are moved along W's columns, laid end to end."""
        if columns is None:
            k = W.shape[1]
            f = self._scores_of_several(W, np.repeat(at, k), np.tile(np.arange(k), len(at)))
            return Measured(f.value.reshape(-1, k), f.error.reshape(-1, k), f.size.reshape(-1, k))
        parts, lines = [], np.ascontiguousarray(W.T)
        if sp.issparse(self.X):
            for block in spans(len(at), 2**20 * self.count // (self.entries + 1) + 1) or [slice(0)]:
                M = sp.csr_array(self.X[at[block]])
                indices = M.indices + self.dimension * np.repeat(columns[block], np.diff(M.indptr))
                moved = sp.csr_array((M.data, indices, M.indptr), (M.shape[0], W.size))
                parts.append(self._product(moved, lines.ravel()))
        else:
            terms = np.count_nonzero(self.X, axis=1)[at]
            for block in spans(len(at), 2**13 // self.dimension + 64) or [slice(0)]:
                parts.append(self._product(rows_at(self.X, at[block]), rows_at(lines, columns[block]), terms[block]))
        return _joined(parts)

    def measure_combination(self, beta: Matrix) -> Measured:
        if beta.ndim == 1:
            return self._combination(beta)
        lines = beta.T.tocsr() if sp.issparse(beta) else beta.T
        terms = np.diff(lines.indptr) if sp.issparse(beta) else np.count_nonzero(lines, axis=1)
        size = dense(abs(lines) @ abs(self.X)).T
        return Measured(dense(lines @ self.X).T, ((terms + 1) / 2 + self.relative_error) * EPS * size, size)

    def measure_square(self, w: Measured, scores: Measured | None = None) -> Measured:
        square = float(np.sum(w.value**2))
        return Measured(square, float(np.sum((2 * np.abs(w.value) + w.error) * w.error)), square)

    def total(self, errors: Array) -> float:
        return float(errors.sum())

    def is_zero(self, v: Measured, safety: float = 1.0) -> bool:
        return bool(np.all(np.abs(v.value) <= v.error + 8 * safety * EPS * v.size))

    def is_zero_within(self, v: Measured, at: Array, perturbation: float) -> bool:
        return bool(np.all(np.abs(v.value) <= v.error + perturbation * column_maxima(rows_at(self.X, at))))

    def exact_offset(self, count: int) -> Array | None:
        return exact_offset(leading_rows(self.X, count))

    def mean(self, count: int) -> Array | None:
        return None if sp.issparse(self.X) else self.X[:count].mean(axis=0)

    def translated(self, shift: Array, count: int) -> "FeatureSpace":
        X = shifted(leading_rows(self.X, count), shift)
        relative_error = self.relative_error
        if relative_error:  # the entries' errors stay as large as they were, while the entries shrink
            spread = np.abs(X).max(axis=0)
            relative_error *= 1 + np.max(np.abs(shift[spread > 0]) / spread[spread > 0], initial=0.0)
        if count < self.count:
            blocks = [X, self.X[count:]]
            X = sp.vstack(blocks, format="csr") if sp.issparse(X) else np.vstack(blocks)
        return FeatureSpace(X, relative_error)

    def can_reuse(self, w: Array) -> bool:
        return len(w) == self.dimension

    @cached_property
    def _blocks(self) -> list[slice]:
        if sp.issparse(self.X):
            return spans(self.count, 2**16)
        return spans(self.count, min(4096, max(64, 2**16 // self.dimension)))

    @cached_property
    def _is_unsigned(self) -> bool:
        return bool(stored(self.X).min(initial=0.0) >= 0)

    def _rows(self, block: Index) -> Matrix:
        if not isinstance(block, slice):
            return rows_at(self.X, block)
        return self.X if len(self._blocks) == 1 else self.X[block]

    def _each(self, work: Callable[[Index], Measured], blocks: Sequence[Index]) -> list[Measured]:
        return [work(block) for block in blocks]

    def _combination(self, beta: Array) -> Measured:
        def work(rows: Index) -> Measured:
            return self._product(self._rows(rows).T, beta[rows], int(np.count_nonzero(beta[rows])))

        pieces: Sequence[Index] = self._blocks
        support = np.flatnonzero(beta != 0)
        if not sp.issparse(self.X) and 0 < len(support) < self.count / 2:  # the other rows add exactly 0
            pieces = [support[part] for part in spans(len(support), self._blocks[0].stop)]
        parts = self._each(work, pieces)
        if len(parts) == 1:
            return parts[0]
        value, error, _ = compensated.product(np.array([part.value for part in parts]).T, np.ones(len(parts)))
        return Measured(value, error + sum(part.error for part in parts), sum(part.size for part in parts))

    def _product(self, M: Matrix, v: Array, terms: Array | int | None = None) -> Measured:
        """M v, where each entry is a sum of so many `terms`; by default, those that M stores in its row.

        Beside a dense M, v may have a line for each row.
        """
        if self.precise:
            value, error, size = compensated.product(M, v)
            return Measured(value, error + self.relative_error * EPS * size, size)
        if terms is None:
            terms = np.diff(M.indptr) if sp.issparse(M) else M.shape[1]
        unsigned = sp.issparse(M) and self._is_unsigned
        times = np.vecdot if v.ndim == 2 else operator.matmul
        value, size = times(M, v), times(M if unsigned else abs(M), np.abs(v))
        return Measured(value, ((terms + 1) / 2 + self.relative_error) * EPS * size, size)


def _joined(parts: list[Measured]) -> Measured:
    """The results for consecutive blocks of rows, as one."""
    if len(parts) == 1:
        return parts[0]
    return Measured(*np.concatenate([(part.value, part.error, part.size) for part in parts], axis=1))


def exact_offset(X: Matrix) -> Array | None:
    """The middle of each column that lies far from 0 for its spread, and 0 for the others; None if none does.

    Such a column is within a factor of two of its middle, so by Sterbenz's lemma the subtraction is exact.
    """

    def narrow(block: Array) -> tuple[Array, Array]:
        low, high = block.min(axis=0), block.max(axis=0)
        return high - low < np.minimum(np.abs(low), np.abs(high)) / 4, (low + high) / 2

    columns = X.indices[: X.indptr[1]] if sp.issparse(X) else np.arange(X.shape[1])
    sample = X[:: max(1, X.shape[0] // 64)]
    columns = columns[narrow(dense(sample[:, columns]))[0]]
    if len(columns) == 0:
        return None
    far, middle = narrow(dense(X[:, columns]))
    return np.bincount(columns[far], middle[far], X.shape[1]) if far.any() else None
