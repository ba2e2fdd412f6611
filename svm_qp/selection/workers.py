"""Share independent fits among threads, processes or a cluster.

joblib does this whenever it is asked for. Otherwise the fits run on `threads.in_turns`, where they share one matrix
of kernel values and do not compete for the interpreter's lock, as they would on joblib's threads.
"""

import numbers
import warnings
from collections.abc import Callable, Sequence, Sized
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from svm_qp.duality.reasons import NotCertifiedWarning
from svm_qp.runtime import threads

Task = TypeVar("Task")
Result = TypeVar("Result", bound=Sized)


def require_n_jobs(n_jobs: Any) -> None:
    """Refuse what joblib would misread."""
    if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None, a number of workers, or -1 for all cores, not {n_jobs!r}.")


def stays_here(n_jobs: int | None) -> bool:
    """Whether neither the caller nor an enclosing `joblib.parallel_config` asks for joblib's workers."""
    return n_jobs is None and effective_n_jobs(None) == 1


def spread(work: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None, bar: Any) -> list[Result]:
    """[work(task) for task in tasks], on this process's threads or joblib's workers. The bar counts their items."""

    def counted(result: Result) -> Result:
        bar.update(len(result))
        return result

    if stays_here(n_jobs):
        return threads.in_turns(lambda task: counted(work(task)), tasks)
    streams = get_active_backend()[0].supports_return_generator
    results = Parallel(n_jobs, return_as="generator" if streams else "list")(map(delayed(work), tasks))
    return [counted(result) for result in results]


def warn_of(complaints: Sequence[str], fits: int) -> None:
    """One warning for the caller's caller, since a worker's own would be lost."""
    if complaints:
        message = f"{len(complaints):,} of {fits:,} fits are in doubt. The first: {complaints[0]}"
        warnings.warn(message, NotCertifiedWarning, stacklevel=3)
