"""Points known only through a kernel.

Their coordinates, where a method needs some, come from an eigendecomposition of K, or from the incomplete Cholesky
factorisation of Fine and Scheinberg, "Efficient SVM training using low-rank kernel representations" (2001).
"""

import copy
import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from formulations.gram import score_errors
from formulations.kernels import extended
from formulations.kernels.definiteness import is_psd, make_psd
from formulations.kernels.distances import by_differences
from formulations.kernels.kernel import Kernel, is_precomputed
from formulations.kernels.standard import is_plain_rbf
from formulations.numerics.arrays import EPS, Array, Index, Matrix, dense, first_copies, rows_at
from formulations.numerics.double_double import Double
from formulations.numerics.rounding import Measured
from formulations.standard_form.space import Recent, Space
from svm_qp.runtime import interrupts, limits
from svm_qp.solvers.gram.cache import GramCache, StoredGram, shared
from svm_qp.solvers.gram.evaluation import gram_of
from svm_qp.solvers.gram.tiles import SMALL, Gram, finite

MAX_FACTOR_ROWS = 4_000
MAX_TESTED_ROWS = 10_000
MAX_DIFFERENCED_ROWS = 5_000
MAX_DIFFERENCED_COLUMNS = 64


class KernelSpace(Space):
    """The images under a kernel of the rows of X at the positions `rows`.

    A kernel's values carry rounding of their own, whose worst case would leave few problems certified. The
    allowance is therefore an estimate, set out in docs/rounding.md, which treats separate roundings as independent.

    Attributes:
        values: The kernel's values, with any `diagonal_shift`. In a large space, copies of a row share theirs.
        index: Each point's position in `values`.
        copies: Whether two points share a position.
    """

    explicit = False
    _skew: Array | None = None  # (K - K') / 2, if rounding left K asymmetric

    def __init__(self, kernel: Kernel, X: Matrix, rows: Array) -> None:
        self.kernel = kernel
        self.universal = kernel.universal
        small = len(rows) <= MAX_DIFFERENCED_ROWS and X.shape[1] <= MAX_DIFFERENCED_COLUMNS
        self.precise = not (small and is_plain_rbf(kernel) and kernel.psd)
        self.count = self.dimension = n = len(rows)
        if not kernel.psd and n > MAX_TESTED_ROWS:
            raise ValueError(
                f"This kernel may not be positive semidefinite, and that is tested only up to "
                f"{MAX_TESTED_ROWS:,} rows; there are {n:,}. If you know that it is, pass "
                "kernel.assume_psd(), or as_kernel(function).assume_psd() for a function."
            )
        self._X = X
        self._rows = rows
        self._forget_passes()
        first = self._first_copies if n > 2_000 and kernel.universal else np.arange(n)
        distinct = np.flatnonzero(first == np.arange(n))
        self.copies = len(distinct) < n
        self.values: Gram
        if common := shared(kernel, X):
            self.values = common
            self.index = rows[first]
        elif self.copies:
            A = rows_at(X, rows[distinct])
            self.values = gram_of(kernel, A, A, large=n > SMALL)
            self.index = np.searchsorted(distinct, first)
        else:
            self.values = gram_of(kernel, self.X, self.landmarks, large=n > SMALL)
            self.index = first
        if len(distinct) <= SMALL or not kernel.psd:
            self.cache_rows(math.inf)
        if not kernel.psd and not is_psd(self.gram(np.arange(n))):
            self._shift_diagonal()

    def _forget_passes(self) -> None:
        self._recent_scores = Recent(keep=2)
        self._recent_square = Recent()
        self._drift = 0.0  # how far w has moved, in the 1-norm, since the scores were last computed afresh

    def _shift_diagonal(self) -> None:
        """Go over to K + shift I. The matrix is this space's own, so values that others share stay as they are."""
        points = np.arange(self.count)
        K = self.gram(points)
        if not np.array_equal(K, K.T):  # the cache takes K for symmetric, so ask the kernel which way round it is
            given = self.kernel(self.X, self.landmarks)
            self._skew = (given - given.T) / 2
        self.is_shifted = True
        self.diagonal_shift = make_psd(K, full_precision=self.kernel.full_precision)
        self.values = StoredGram(self.kernel, K)
        self.index = points
        self.copies = False

    def added_scores(self, w: Array) -> Array:
        return self.diagonal_shift * w - (0.0 if self._skew is None else self._skew @ w)

    @cached_property
    def X(self) -> Matrix:
        return self._X if self.count == self._X.shape[0] else rows_at(self._X, self._rows)

    @cached_property
    def landmarks(self) -> Matrix:
        """What stands for the points as the second argument of the kernel."""
        return self.kernel.landmarks(self._X, self._rows) if is_precomputed(self.kernel) else self.X

    def compensated(self) -> "KernelSpace":
        """An RBF kernel on small data can afford to take every distance from differences."""
        if self.precise or not is_plain_rbf(self.kernel):
            return self
        X = dense(self.X)
        space = copy.copy(self)
        space.values = Gram(self.kernel, X, X, by_differences(X, self.kernel.gamma))
        space.index = self._first_copies if self.copies else np.arange(self.count)
        space.precise = True
        space._forget_passes()
        return space

    def cache_rows(self, memory: float) -> None:
        """From now on, keep the rows of the Gram matrix that are computed, up to so many bytes."""
        if not isinstance(self.values, GramCache):
            self.values = GramCache(self.values, memory)

    def combine(self, beta: Array) -> Array:
        return beta

    def matching(self, w: Array, beta: Array) -> Array:
        return beta

    @property
    def entries(self) -> int:
        return self.count**2

    def scores(self, w: Array, at: Array | None = None) -> Array:
        return np.asarray(self._sums(w, at)[0])

    def inner(self, w: Array, v: Array, scores_of_v: Array) -> float:
        return float(w @ scores_of_v)

    def gram(self, at: Array) -> Array:
        return self.values.block(self.index[at], self.index[at])

    def diagonal(self, at: Array | None = None) -> Array:
        return self._diagonal if at is None else self._diagonal[at]

    @cached_property
    def _diagonal(self) -> Array:
        if isinstance(self.values, StoredGram):
            return self.values.rows.diagonal().copy()
        return finite(self.kernel.diagonal(self.X, self.landmarks))

    def factor(self) -> tuple[Matrix, Callable[[Array], Array]]:
        """K = U diag(lambda) U' gives L = U sqrt(lambda), less the directions that are only rounding."""
        if self.count > MAX_FACTOR_ROWS:
            raise ValueError(
                f"A kernel problem goes to cvxpy as a dense {self.count:,} x {self.count:,} factor, and the "
                f'limit is {MAX_FACTOR_ROWS:,} rows. Use solver="native", which needs no factor.'
            )
        self.cache_rows(math.inf)
        K = self.gram(np.arange(self.count))
        values, vectors = interrupts.interruptible(lambda: np.linalg.eigh(K))
        keep = values > 1e-13 * values[-1]
        if not keep.any():
            return np.zeros((self.count, 1)), lambda w: np.zeros(self.count)
        vectors, roots = vectors[:, keep], np.sqrt(values[keep])
        return vectors * roots, lambda w: vectors @ (w / roots)

    def factor_within(self, max_entries: int) -> Matrix | None:
        if self.count <= SMALL:
            return self.factor()[0]
        if (L := self._incomplete_cholesky(max_entries)) is not None:
            return L
        return self.factor()[0] if self.count <= limits.current().order(4, MAX_FACTOR_ROWS) else None

    def expansion(self, w: Array) -> tuple[Index, Matrix | None]:
        used = np.flatnonzero(w)
        return used, rows_at(self.landmarks, used)

    def _incomplete_cholesky(self, max_entries: int) -> Array | None:
        """L with L L' = K by Cholesky with pivoting, which reads a row of K for each column. None if L is too large."""
        remaining = self.diagonal().copy()
        negligible = 1e-13 * remaining.max()
        L = np.zeros((min(max_entries // self.count, self.count // 4), self.count))
        for k in range(len(L)):
            j = int(np.argmax(remaining))
            if remaining[j] <= negligible:
                return L[: max(k, 1)].T
            L[k] = (self.values.block(self.index[j : j + 1], self.index)[0] - L[:k, j] @ L[:k]) / math.sqrt(
                remaining[j]
            )
            remaining -= L[k] ** 2
        return None

    def measure_combination(self, beta: Array) -> Measured:
        return Measured(beta, np.zeros_like(beta), np.abs(beta))

    def measure_scores(self, w: Array, at: Array | None = None) -> Measured:
        return self._recent_scores.get(w, self._measure_all) if at is None else self._measure(w, at)

    def measure_square(self, w: Measured) -> Measured:
        return self._recent_square.get(w.value, self._square)

    @property
    def has_extended_scores(self) -> bool:
        return extended.values_of(self.kernel) is not None

    def extended_scores(self, w: Array, at: Array) -> tuple[Double, Array]:
        values = extended.values_of(self.kernel)
        assert values is not None
        used = np.flatnonzero(w)
        return extended.scores(values, rows_at(self.X, at), rows_at(self.X, used), w[used])

    def total(self, errors: Array) -> float:
        return min(float(errors.sum()), 3 * float(np.linalg.norm(errors)))

    def _square(self, w: Array) -> Measured:
        scores = self.measure_scores(w)
        weights = np.abs(w)
        error = self.total(weights * scores.error) + 16 * EPS * float(weights @ np.abs(scores.value))
        return Measured(max(float(np.sum(w * scores.value)), 0.0), error, float(weights @ scores.size))

    def _sums(self, w: Array, at: Array | None) -> Array:
        """K w and |K| |w| at these points."""
        used = np.flatnonzero(w)
        sources = self.index[used]
        beta = w[used]
        weights = np.abs(beta)
        targets = self.index if at is None else self.index[at]
        if not self.copies:
            return self.values.sums(sources, targets, beta, weights)
        # Add up the coefficients of copies, and compute each distinct score once.
        n = len(self.values.relative_error)
        beta = np.bincount(sources, beta, n)
        weights = np.bincount(sources, weights, n)
        sources = np.flatnonzero(weights)
        distinct = np.flatnonzero(np.bincount(targets))
        if len(sources) == 0:
            return np.zeros((2, len(targets)))
        sums = np.empty((2, n))
        sums[:, distinct] = self.values.sums(sources, distinct, beta[sources], weights[sources])
        return sums.take(targets, axis=1)

    def _measure(self, w: Array, at: Array | None = None) -> Measured:
        value, size = self._sums(w, at)
        if not w.any():
            return Measured(value, np.zeros(len(value)), size)
        of_sum = 2 * size + 2 * np.abs(finite(value))
        of_values = self._error_of_values(w, slice(None) if at is None else at, value, size)
        return Measured(value, EPS * (of_sum + of_values), size)

    def _error_of_values(self, w: Array, at: Index, value: Array, size: Array) -> Array:
        """What the rounding of the kernel's values adds to these scores, in units of eps."""
        targets = self.index[at]
        weights = np.abs(w)
        together = np.maximum(weights, np.abs(np.bincount(self._first_copies, w)[self._first_copies]))
        if errors := self.values.errors:
            used = np.flatnonzero(w)
            return score_errors.from_entries(errors, self.index[used], targets, w[used], together[used])
        if decay := self.values.decay:
            return score_errors.from_decay(decay, targets, value, size, weights.sum(), together.max())
        lengths = np.sqrt(np.abs(self.diagonal()))
        largest_term = lengths[at] * np.max(lengths * together)
        return score_errors.from_relative_error(self.values.relative_error[targets], value, size, largest_term)

    @cached_property
    def _first_copies(self) -> Array:
        """Copies of a row have the same errors, which therefore add up."""
        return first_copies(self.X)

    def _measure_all(self, w: Array) -> Measured:
        """K w. In a large space, after a small change of w, it is the latest result plus K times the change."""
        if self.count > SMALL and (latest := self._recent_scores.latest):
            earlier, scores = latest
            change = w - earlier
            length = np.abs(w).sum()
            drift = self._drift + (np.abs(change).sum() + 0.01 * length)  # each update also adds its own rounding
            if drift < length / 4 and np.count_nonzero(change) < 0.7 * np.count_nonzero(w):
                more = self._measure(change)
                value = scores.value + more.value
                self._drift = drift
                return Measured(value, scores.error + more.error + EPS * np.abs(value), scores.size + more.size)
        scores = self._measure(w)
        self._drift = 0.0
        return scores
