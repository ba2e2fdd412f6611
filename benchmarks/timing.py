"""How a time is taken."""

import multiprocessing
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import svm_qp
from formulations.formulation import Formulation


@dataclass(frozen=True)
class Timed:
    """Seconds on the clock, and what the call returned. A run that was cut off has only its limit."""

    seconds: float
    result: Any = None
    cut_off: bool = False


def timed(call: Callable[[], Any], warm_up: bool = False) -> Timed:
    """The median of up to seven runs, stopping once they have taken two seconds."""
    if warm_up:
        call()
    times: list[float] = []
    while len(times) < 7 and sum(times) < 2:
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
    return Timed(statistics.median(times), result)


def peer(call: Callable[[], Any]) -> Timed:
    """`timed`, without a peer's warnings that it has not converged. Its true gap says that better."""
    with warnings.catch_warnings(action="ignore"):
        return timed(call)


def ours(state: Callable[[], Formulation]) -> Timed:
    """From arrays to a solution that is certified at 1e-9."""
    with warnings.catch_warnings(action="error", category=svm_qp.NotCertifiedWarning):
        return timed(lambda: svm_qp.solve(state()), warm_up=True)


def apart(function: Callable[..., Any], *arguments: Any, limit: float | None = None) -> Any:
    """The function's result from a fresh process, or None if that takes more than `limit` seconds."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(_import_solvers if limit else int)
        try:
            return pool.apply_async(function, arguments).get(limit)
        except multiprocessing.TimeoutError:
            return None


def _import_solvers() -> None:
    import benchmarks.linear  # noqa: F401
