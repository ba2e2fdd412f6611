"""The one cache of kernel values: rows of a Gram matrix, computed when first needed and then kept.

Unlike LIBSVM's cache it never evicts a row. Rows therefore stay where they are, and threads read them without a lock.
Problems on one data set, such as the folds of a cross-validation, use the same cache through `sharing`.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulations.kernels.blocks import Blocks, Decay
from formulations.kernels.kernel import Kernel
from formulations.numerics.arrays import Array, Matrix, spans
from svm_qp.runtime import threads
from svm_qp.runtime.limits import DEFAULT_MEMORY
from svm_qp.solvers.gram.evaluation import gram_of
from svm_qp.solvers.gram.tiles import SMALL, Gram

try:
    from svm_qp.compiled.stored_rows import gather, row_sums

    _IS_BUILT = True
except ImportError:
    _IS_BUILT = False


class SubGram(Gram):
    """The values among some of another Gram's points."""

    def __init__(self, whole: Gram, points: Array) -> None:
        self.kernel = whole.kernel
        self.whole = whole
        self.points = points
        self.relative_error = whole.relative_error[points]

    def fill(self, sources: Array, targets: Array, K: Array) -> None:
        self.whole.fill(self.points[sources], self.points[targets], K)


class GramCache(Gram):
    """Keeps rows until `memory` bytes are full, and computes any others afresh. Threads may share one."""

    cost = 10.0

    def __init__(self, inner: Gram, memory: float) -> None:
        self.kernel = inner.kernel
        self.inner = inner
        self.relative_error = inner.relative_error
        n = len(self.relative_error)
        self.rows = np.empty((int(min(n, memory / (8 * n))), n))  # untouched pages take no memory
        self.slot = np.full(n, -1)
        self.filled = 0
        self._lock = threading.Lock()

    @classmethod
    def holding(cls, K: Array, inner: Gram) -> "GramCache":
        """A cache that is already full: K is the whole matrix of `inner`, and is not copied."""
        cache = cls(inner, 0.0)
        cache.rows, cache.slot, cache.filled = np.ascontiguousarray(K, float), np.arange(len(K)), len(K)
        return cache

    @cached_property
    def decay(self) -> Decay | None:
        return self.inner.decay

    @cached_property
    def can_cancel(self) -> bool:
        return self.inner.can_cancel

    def slots(self, sources: Array) -> Array:
        """Where these rows are kept; -1 for those that found no room."""
        slots = self.slot[sources]
        if slots.min(initial=0) >= 0:
            return np.asarray(slots)
        threads.aside(self._compute, sources)  # never wait for the lock while holding a turn
        return np.asarray(self.slot[sources])

    def _compute(self, sources: Array) -> None:
        with self._lock:
            n = len(self.slot)
            new = np.arange(n) if n <= SMALL else np.flatnonzero(np.bincount(sources, minlength=n))
            new = new[self.slot[new] < 0][: len(self.rows) - self.filled]
            start, stop = self.filled, self.filled + len(new)
            self.inner.fill(new, np.arange(n), self.rows[start:stop])
            self.slot[new] = np.arange(start, stop)
            self.filled = stop

    def fill(self, sources: Array, targets: Array, K: Array) -> None:
        slots = self.slots(sources)
        if not _IS_BUILT:
            K[slots >= 0] = self.rows[np.ix_(slots[slots >= 0], targets)]
        elif len(self.rows):
            columns = np.ascontiguousarray(targets, np.intp)
            parts = spans(len(slots), len(slots) // 4 + 1 if K.size >= 1e5 else len(slots))
            threads.each(lambda part: gather(self.rows, slots[part], columns, K[part]), parts)
        if slots.min(initial=0) < 0:
            K[slots < 0] = self.inner.block(sources[slots < 0], targets)

    def sums(self, sources: Array, targets: Array, beta: Array, weights: Array) -> Array:
        slots = self.slots(sources)
        if not _IS_BUILT:
            stored = Blocks(lambda rows, columns: self.block(np.asarray(columns), np.asarray(rows)).T)
            return Gram(self.kernel, self.rows, self.rows, stored).sums(sources, targets, beta, weights)
        cached = slots >= 0
        sums = self._cached_sums(slots[cached], targets, beta[cached], weights[cached])
        if not cached.all():
            sums += self.inner.sums(sources[~cached], targets, beta[~cached], weights[~cached])
        return sums

    def _cached_sums(self, slots: Array, targets: Array, beta: Array, weights: Array) -> Array:
        """Rows are read in contiguous strips of columns, and only the strips that hold a target."""
        n = len(self.slot)
        if 4 * len(targets) < n and n > SMALL:
            width = 256
        elif len(slots) * n < 1e6:
            width = n
        else:
            width = min(n // 2 + 1, 4096)
        starts = width * np.flatnonzero(np.bincount(targets // width))
        strips_per_call = 1 if threads.spare_core() else 1 + 2**26 // (width * len(slots) + 1)
        sums = np.zeros((2, n))

        def work(part: slice) -> None:
            row_sums(self.rows, slots, beta, weights, starts[part], width, sums)

        threads.each(work, spans(len(starts), strips_per_call))
        return sums.take(targets, axis=1)


@dataclass
class _SharedCache:
    values: GramCache
    users: int = 0


_shared: dict[tuple[int, int], _SharedCache] = {}
_sharing = threading.Lock()


@contextmanager
def sharing(kernel: Kernel, X: Matrix, memory: float = DEFAULT_MEMORY) -> Iterator[GramCache | None]:
    """Meanwhile, problems on this very kernel and array compute each kernel value once, whatever their weights.

    Yields those values, or None for a kernel with explicit features, which needs none.
    """
    if kernel.features(X[:1]) is not None:
        yield None
        return
    key = (id(kernel), id(X))
    with _sharing:
        if key not in _shared:
            n = X.shape[0]
            inner = gram_of(kernel, X, kernel.landmarks(X, np.arange(n)))
            _shared[key] = _SharedCache(GramCache(inner, memory))
        entry = _shared[key]
        entry.users += 1
    try:
        yield entry.values
    finally:
        with _sharing:
            entry.users -= 1
            if entry.users == 0:
                del _shared[key]


def shared(kernel: Kernel, X: Matrix) -> GramCache | None:
    """The values that `sharing` holds for this kernel and array, if any."""
    entry = _shared.get((id(kernel), id(X)))
    return entry.values if entry else None
