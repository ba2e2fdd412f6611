"""Run independent blocks of array work on every core.

The threads are those of a `ThreadPoolExecutor`, threadpoolctl limits BLAS, and joblib counts the cores. Work for
other processes, which users ask for with `n_jobs`, goes to joblib and never comes here. What is written by hand is
what those libraries do not offer:

- Nesting. The folds of a cross-validation each evaluate kernel tiles. `Executor.map` deadlocks once every worker waits
  for an inner call, so in `each` the caller takes items too, and asks for only as many helpers as there are idle cores.
- Short calls. A solve makes many that last about a millisecond. `joblib.Parallel` starts a pool for each call, and
  waits for results in sleeps of 10 ms.
- Ctrl-C and limits. A helper works under its caller's deadline, and stops once its caller has gone.
- Turns. See `in_turns`.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from svm_qp.runtime import interrupts

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

_lock = threading.Lock()
_holders = 0  # calls that are inside `one_blas_thread`
_before: list[tuple[Any, int]] = []  # each BLAS and its threads, to restore when the last of them leaves
_cores = 1  # the threads that BLAS had before
_thread = threading.local()  # its `turn` is the lock that this thread holds under `in_turns`
_helping = 0  # threads at work besides the first


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _allowed_cores() -> int:
    """As many as BLAS has threads. Where no BLAS can be asked, as many as the environment allows."""
    if libraries := _blas().lib_controllers:
        return int(min(library.num_threads for library in libraries))
    from joblib import cpu_count  # it knows of CPU affinity and of a container's quota

    # OMP_NUM_THREADS may be a list, with a number for each level of nesting.
    settings = (os.environ.get(name, "").split(",")[0].strip() for name in _THREAD_VARIABLES)
    return int(min([cpu_count(), *(int(text) for text in settings if text.isdecimal() and int(text) > 0)]))


def thread_count() -> int:
    """How many threads a solve may run."""
    with one_blas_thread() as count:
        return count


@contextmanager
def one_blas_thread() -> Iterator[int]:
    """Keep BLAS to one thread, and yield how many it had, which is how many cores we may use.

    NumPy and SciPy each bring a pool of spinning threads, and these halve each other's speed and ours. The
    setting is global, so the first caller in sets it and the last one out restores it.
    """
    global _holders, _before, _cores
    with _lock:
        if _holders == 0:
            _cores = _allowed_cores()
            _before = [(library, library.num_threads) for library in _blas().lib_controllers]
            for library, _ in _before:  # threadpoolctl's own `limit` takes several times as long
                library.set_num_threads(1)
        _holders += 1
    try:
        yield _cores
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                for library, count in _before:
                    library.set_num_threads(count)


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
    The helpers are then abandoned, and the caller does not wait for them.
    """
    interrupts.check()
    if (turn := getattr(_thread, "turn", None)) is not None:
        return _out_of_turn(turn, lambda: each(work, items))
    if len(items) < 2 or not spare_core():
        return [work(item) for item in items]
    return _with_helpers(work, items)


def _with_helpers(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The caller and its helpers take items from one queue."""
    waiting = deque(enumerate(items))
    results: dict[int, Result] = {}
    stop = threading.Event()

    def share() -> None:
        try:
            while True:
                try:
                    k, item = waiting.popleft()
                except IndexError:
                    return
                interrupts.check()
                results[k] = work(item)
        except KeyboardInterrupt:  # a solver that takes over the signal raises it on any thread
            stop.set()
            raise
        finally:
            waiting.clear()
            _count_helpers(-1)

    with one_blas_thread() as cores:
        count = max(min(cores - _helping, len(items)) - 1, 0)
        _count_helpers(count)
        try:
            helpers = [_pool(os.getpid(), cores).submit(interrupts.stoppable(share, stop)) for _ in range(count)]
            interrupts.stoppable(share, stop)()  # on leaving, it lends its core to the helpers' own calls
            for helper in helpers:
                if helper.cancel():  # it never started, and the queue is empty
                    _count_helpers(-1)
                else:
                    interrupts.result_of(helper)
        finally:
            stop.set()
            _count_helpers(1)
    return [results[k] for k in range(len(items))]


def in_turns(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`each`, for whole solves: only one runs Python at a time, and it gives way during its own calls of `each`.

    Left alone, two threads hand the interpreter's lock to and fro at every small array operation, which costs
    more than the second core gains.
    """
    turn = threading.Lock()

    def take_turn(item: Item) -> Result:
        try:
            _take(turn)
            return work(item)
        finally:
            if getattr(_thread, "turn", None) is turn:
                _thread.turn = None
                turn.release()

    return each(take_turn, items)


def aside(work: Callable[..., Result], *arguments: Any) -> Result:
    """One long call that needs no interpreter, during which another solve may take its turn."""
    return each(lambda given: work(*given), [arguments])[0]


def _out_of_turn(turn: threading.Lock, work: Callable[[], Result]) -> Result:
    """Give up the turn during `work`, and then wait for it again, unless Ctrl-C has left nothing to do in it."""
    interrupted = False
    _thread.turn = None
    turn.release()
    try:
        return work()
    except KeyboardInterrupt:
        interrupted = True
        raise
    finally:
        if not interrupted:
            _take(turn)


def _take(turn: threading.Lock) -> None:
    while not turn.acquire(timeout=interrupts.POLL_SECONDS):  # on Windows, Ctrl-C does not end a wait
        pass
    _thread.turn = turn


def _count_helpers(change: int) -> None:
    global _helping
    with _lock:
        _helping += change
