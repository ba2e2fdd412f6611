"""Run independent blocks of array work on every core."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_lock = threading.Lock()
_holders = 0
_limiter: Any = None
_cores = 1
_thread = threading.local()


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[int]:
    """Keep BLAS to one thread, and yield how many it had, which is how many cores we may use.

    NumPy and SciPy each bring a pool of spinning threads, and these halve each other's speed and ours. The
    setting is global, so the first caller in sets it and the last one out restores it.
    """
    global _holders, _limiter, _cores
    with _lock:
        if _holders == 0:
            _cores = min((library.num_threads for library in _blas().lib_controllers), default=os.cpu_count() or 1)
            _limiter = _blas().limit(limits=1)
        _holders += 1
    try:
        yield _cores
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limiter.restore_original_limits()


@cache
def _pool(process: int, cores: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(cores, thread_name_prefix="svm-qp")


def each(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """[work(item) for item in items], on several threads. The result does not depend on how many.

    The caller works too, so a helper that is slow to wake costs nothing, and Ctrl-C arrives between two items.
    """
    if len(items) < 2 or getattr(_thread, "busy", False):
        return [work(item) for item in items]
    waiting, results = deque(enumerate(items)), {}

    def share() -> None:
        _thread.busy = True
        try:
            while True:
                try:
                    k, item = waiting.popleft()
                except IndexError:
                    return
                results[k] = work(item)
        finally:
            _thread.busy = False
            waiting.clear()

    with one_blas_thread() as cores:
        helpers = [_pool(os.getpid(), cores).submit(share) for _ in range(min(cores, len(items)) - 1)]
        share()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[k] for k in range(len(items))]
