"""The time and the memory that the call in progress may use.

They bind every step of a solve, down to the checker's repairs, so they are set once around the whole call.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from svm_qp.runtime import interrupts

DEFAULT_MEMORY = 2**30
LEAST_MEMORY = 2**23
"""A smaller limit counts as this one."""
GRACE_SECONDS = 0.25
"""How long the checker may go on repairing a point once it finds that time is up, so that its bounds are finite."""


@dataclass(frozen=True)
class Limits:
    """When to stop, on `time.perf_counter`, and the bytes that matrices of the solver's own may take."""

    deadline: float = math.inf
    memory: float = DEFAULT_MEMORY
    _grace_ends: list[float] = field(default_factory=list, init=False, repr=False, compare=False)

    @property
    def expired(self) -> bool:
        """Whether the deadline has passed."""
        return passed(self.deadline)

    @property
    def overdue(self) -> bool:
        """Whether the checker's grace has passed too. It starts when this is first asked after the deadline."""
        if not self.expired:
            return False
        if not self._grace_ends:
            self._grace_ends.append(time.perf_counter() + GRACE_SECONDS)
        return passed(self._grace_ends[0])

    def entries(self, matrices: float, most: float) -> int:
        """The most entries, up to `most`, at which so many float64 matrices fit in the memory."""
        return int(min(max(self.memory, LEAST_MEMORY) / 8 / matrices, most))

    def order(self, matrices: float, most: float = 2**20) -> int:
        """The largest order, up to `most`, at which so many square matrices fit in the memory."""
        return math.isqrt(self.entries(matrices, most**2))


def passed(deadline: float) -> bool:
    """Whether the deadline has passed. Every long loop asks, so this is also where abandoned work ends."""
    interrupts.check()
    return time.perf_counter() > deadline


_current: ContextVar[Limits | None] = ContextVar("limits", default=None)


def current() -> Limits:
    """The limits of the enclosing `within` in this thread, or else the defaults."""
    return _current.get() or Limits()


@contextmanager
def within(limits: Limits) -> Iterator[None]:
    """Make these the current limits."""
    token = _current.set(limits)
    try:
        yield
    finally:
        _current.reset(token)
