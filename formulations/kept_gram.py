"""Rows of a Gram matrix, computed when first needed and then kept, and shared between problems on one data set."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from formulations import parallel
from formulations.arrays import Array, Matrix, spans
from formulations.gram import SMALL, Gram, gram_of
from formulations.kernels import Kernel

DEFAULT_MEMORY = 2**30


class KeptGram(Gram):
    """Keeps rows until `memory` bytes are full, and computes any others afresh. Threads may share one."""

    cost = 10.0

    def __init__(self, inner: Gram, memory: float) -> None:
        self.kernel, self.A, self.inner, self.roughness = inner.kernel, inner.A, inner, inner.roughness
        n = inner.A.shape[0]
        self.rows = np.empty((int(min(n, memory / (8 * n))), n))  # untouched pages take no memory
        self.slot, self.filled, self._lock = np.full(n, -1), 0, threading.Lock()

    def slots(self, sources: Array) -> Array:
        """Where these rows are kept; -1 for those that found no room."""
        slots = self.slot[sources]
        if slots.min(initial=0) >= 0:
            return np.asarray(slots)
        with self._lock:
            n = len(self.slot)
            new = np.arange(n) if n <= SMALL else np.unique(sources)
            new = new[self.slot[new] < 0][: len(self.rows) - self.filled]
            start, stop = self.filled, self.filled + len(new)
            self.inner.fill(new, np.arange(n), self.rows[start:stop])
            self.slot[new], self.filled = np.arange(start, stop), stop
        return np.asarray(self.slot[sources])

    def block(self, sources: Array, targets: Array) -> Array:
        slots = self.slots(sources)
        if len(self.slot) <= SMALL:
            return np.take(self.rows[slots], targets, axis=1)
        from formulations.row_sums import gathered

        K = gathered(self.rows, slots, np.array(targets))
        if slots.min(initial=0) < 0:
            K[slots < 0] = self.inner.block(sources[slots < 0], targets)
        return K

    def sums(self, sources: Array, targets: Array, beta: Array, weights: Array) -> Array:
        slots = self.slots(sources)
        if len(self.slot) <= SMALL:
            K = self.rows[slots]
            return np.array([beta @ K, weights @ (K if self.kernel.nonnegative else np.abs(K))]).take(targets, axis=1)
        from formulations.row_sums import row_sums

        kept, n = slots >= 0, len(self.slot)
        terms, sums = (slots[kept], beta[kept], weights[kept]), np.zeros((2, n))
        parts = spans(n, n if len(slots) * n < 1e6 else min(n // 2 + 1, 4096))
        parallel.each(lambda part: row_sums(self.rows, *terms, part.start, part.stop, sums), parts)
        sums = sums.take(targets, axis=1)
        return sums if kept.all() else sums + self.inner.sums(sources[~kept], targets, beta[~kept], weights[~kept])


_shared: dict[tuple[int, int], list[Any]] = {}
_sharing = threading.Lock()


@contextmanager
def sharing(kernel: Kernel, X: Matrix, memory: float = DEFAULT_MEMORY) -> Iterator[KeptGram]:
    """Meanwhile, problems on this very kernel and array compute each kernel value once, whatever their weights."""
    key = (id(kernel), id(X))
    with _sharing:
        if key not in _shared:
            n = X.shape[0]
            inner = gram_of(kernel, X, kernel.landmarks(X, np.arange(n)), large=n > SMALL)
            _shared[key] = [KeptGram(inner, memory), 0]
        entry = _shared[key]
        entry[1] += 1
    try:
        yield entry[0]
    finally:
        with _sharing:
            entry[1] -= 1
            if entry[1] == 0:
                del _shared[key]


def shared(kernel: Kernel, X: Matrix) -> KeptGram | None:
    """The values that `sharing` holds for this kernel and array, if any."""
    return _shared.get((id(kernel), id(X)), [None])[0]
