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
_helping = 0  # threads at work besides the first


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


def spare_core() -> bool:
    """Whether `each` would now find a core for a helper."""
    return _helping + 1 < _cores or _holders == 0


def each(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """[work(item) for item in items], on the cores that are free. The result does not depend on how many.

    The caller works too, so a helper that is slow to wake costs nothing, and Ctrl-C arrives between two items.
    """
    if (turn := getattr(_thread, "turn", None)) is not None:
        _thread.turn = None
        turn.release()
        try:
            return each(work, items)
        finally:
            turn.acquire()
            _thread.turn = turn
    if len(items) < 2 or not spare_core():
        return [work(item) for item in items]
    waiting, results = deque(enumerate(items)), {}

    def share() -> None:
        try:
            while True:
                try:
                    k, item = waiting.popleft()
                except IndexError:
                    return
                results[k] = work(item)
        finally:
            waiting.clear()
            _count_helpers(-1)

    with one_blas_thread() as cores:
        count = max(min(cores - _helping, len(items)) - 1, 0)
        _count_helpers(count)
        helpers = [_pool(os.getpid(), cores).submit(share) for _ in range(count)]
        try:
            share()  # on leaving, it lends its core to the helpers' own calls
            for helper in helpers:
                _count_helpers(-1) if helper.cancel() else helper.result()
        finally:
            _count_helpers(1)
    return [results[k] for k in range(len(items))]


def in_turns(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`each`, for whole solves: only one runs Python at a time, and it gives way during its own calls of `each`.

    Left alone, two threads hand the interpreter's lock to and fro at every small array operation, which costs
    more than the second core gains.
    """
    turn = threading.Lock()

    def take_turn(item: Item) -> Result:
        with turn:
            _thread.turn = turn
            try:
                return work(item)
            finally:
                _thread.turn = None

    return each(take_turn, items)


def aside(work: Callable[..., Result], *arguments: Any) -> Result:
    """One long call that needs no interpreter, during which another solve may take its turn."""
    return each(lambda given: work(*given), [arguments])[0]


def _count_helpers(change: int) -> None:
    global _helping
    with _lock:
        _helping += change
