"""Ctrl-C during work that Python cannot break into.

Python raises KeyboardInterrupt only in the main thread, and only between two of its own instructions. So a long
foreign call runs on another thread while the caller waits. Work whose caller has gone is abandoned, and ends at
its next `check`.
"""

import _thread
import atexit
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

Result = TypeVar("Result")

POLL_SECONDS = 0.05
_EXIT_SECONDS = 0.2

_stops: ContextVar[tuple[threading.Event, ...]] = ContextVar("stops", default=())
_running: set[Future[Any]] = set()


def abandoned() -> bool:
    """Whether nobody waits any longer for the work in progress."""
    return any(map(threading.Event.is_set, _stops.get()))


def check() -> None:
    """End the work in progress if it is abandoned."""
    if abandoned():
        raise KeyboardInterrupt


def stoppable(work: Callable[[], Result], stop: threading.Event) -> Callable[[], Result]:
    """`work`, for one call on any thread. It has the caller's limits, and is abandoned once `stop` is set."""
    context = copy_context()
    context.run(_stops.set, (*_stops.get(), stop))
    return lambda: context.run(work)


def interruptible(work: Callable[[], Result]) -> Result:
    """`work()` on a new thread, so that Ctrl-C reaches the caller at once.

    The work must release the interpreter's lock. `numpy.linalg` and SuperLU do; `scipy.linalg` does not.
    After Ctrl-C it runs on to its next `check`, so it must write to nothing that outlives the call.
    """
    check()
    stop = threading.Event()
    try:
        return result_of(started(stoppable(work, stop)))
    finally:
        stop.set()


def started(work: Callable[[], Result]) -> Future[Result]:
    """Start `work` on a new thread, which does not keep the process alive."""
    future: Future[Result] = Future()
    # Not a `threading.Thread`, whose disposal runs a callback that swallows a KeyboardInterrupt.
    _thread.start_new_thread(_fulfil, (future, work))
    return future


def is_done(future: Future[Any], seconds: float) -> bool:
    """Whether it ends within so many seconds."""
    with suppress(TimeoutError):
        future.exception(seconds)
    return future.done()


def result_of(future: Future[Result]) -> Result:
    """`future.result()`, in short waits, since on Windows Ctrl-C does not end a long one."""
    while not is_done(future, POLL_SECONDS):
        check()
    return future.result()


def _fulfil(future: Future[Any], task: Callable[[], Any]) -> None:
    _running.add(future)
    try:
        future.set_result(task())
    except BaseException as error:
        future.set_exception(error)
    finally:
        _running.discard(future)


@atexit.register
def _let_abandoned_work_end() -> None:
    """A thread that comes back from foreign code while the interpreter shuts down can abort the process."""
    deadline = time.monotonic() + _EXIT_SECONDS
    for future in _running.copy():
        is_done(future, max(deadline - time.monotonic(), 0.0))
