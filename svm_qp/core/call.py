"""The arguments of `solve`, checked once and then in force for the whole call."""

import math
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from formulations.data import checks
from svm_qp.runtime import limits, threads
from svm_qp.runtime.limits import DEFAULT_MEMORY
from svm_qp.solvers import registry
from svm_qp.solvers.base import Settings
from svm_qp.text.progress import gap_bar


@dataclass(frozen=True)
class Call:
    """See `solve`."""

    solver: str = "auto"
    tol: float = 1e-9
    refine: bool = True
    time_limit: float | None = None
    options: Mapping[str, Any] | None = None
    warm_start: Any = None
    progress: bool = False
    memory: float | None = None
    started: float = field(default_factory=time.perf_counter, init=False)

    @property
    def is_automatic(self) -> bool:
        return isinstance(self.solver, str) and self.solver.lower() == "auto"

    @property
    def seconds(self) -> float:
        """Since the call began."""
        return time.perf_counter() - self.started

    @contextmanager
    def in_force(self) -> Iterator[Settings]:
        """Set the limits on time, memory and threads, and show the progress bar if it was asked for."""
        if self.options is not None and not isinstance(self.options, Mapping):
            raise ValueError(f"options must be a dict of the solver's keywords, not {self.options!r}.")
        if self.is_automatic and self.options:
            raise ValueError('options are a solver\'s own keywords, so name the solver: solver="osqp", for example.')
        tol = checks.positive("tol", self.tol)
        limit = math.inf if self.time_limit is None else checks.positive("time_limit", self.time_limit, infinite=True)
        memory = DEFAULT_MEMORY if self.memory is None else checks.positive("memory", self.memory, infinite=True)
        named = None if self.is_automatic else registry.require(self.solver)
        if named and math.isfinite(limit) and not named.keeps_time:
            warnings.warn(f"{named.name} cannot stop at a time limit; only the finish will.", stacklevel=5)

        object.__setattr__(self, "started", time.perf_counter())  # importing the solver is not counted
        allowed = limits.Limits(self.started + limit, memory)
        with limits.within(allowed), threads.one_blas_thread(), gap_bar(tol, self.progress) as report:
            yield Settings(tol, allowed.deadline, self.options or {}, None, memory, report)
