"""Solvers that put their own Ctrl-C handler in the place of Python's while they run.

Their handler only sets a flag, which they read between iterations. They lose a signal that comes during their
setup or their last iteration. So Python's handler is put back as soon as theirs is seen, and theirs is called
by hand once the solve is abandoned.
"""

import ctypes
import importlib
import os
import signal
import threading
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from svm_qp.runtime import interrupts

Result = TypeVar("Result")

_FIRST_WAIT, _LONGEST_WAIT = 1e-5, 2e-3  # seconds between two looks at the handler
_Handler = ctypes.PYFUNCTYPE(None, ctypes.c_int)
_get_handler = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_handler = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_int, ctypes.c_size_t)(("PyOS_setsig", ctypes.pythonapi))

_one_at_a_time = threading.Lock()
"""Held while a solver may swap the handler, so that the right one comes back."""


@cache
def interrupt_flag(module: str, symbol: str) -> Callable[[], int] | None:
    """The C function by which a solver asks whether its handler was called. None if the library hides it."""
    try:
        function: Callable[[], int] = getattr(ctypes.CDLL(importlib.import_module(module).__file__), symbol)
    except (ImportError, OSError, AttributeError):
        return None
    return function


def run_with_own_handler(solve: Callable[[], Result], flag: Callable[[], int] | None = None) -> Result:
    """Run such a solver. Its `flag` tells of a signal that came before Python's handler was back."""

    def exclusively() -> Result:
        with _one_at_a_time:
            interrupts.check()
            result = _watched(solve)
            if flag is not None and flag():
                raise KeyboardInterrupt
            return result

    return interrupts.interruptible(exclusively)


def _watched(solve: Callable[[], Result]) -> Result:
    ours = _handler()
    if ours is None:
        return solve()
    theirs = None
    future = interrupts.started(solve)
    wait = _FIRST_WAIT
    while not interrupts.is_done(future, wait):
        wait = min(1.1 * wait, _LONGEST_WAIT)
        if (present := _handler()) not in (ours, None):
            _set_handler(signal.SIGINT, ours)
            theirs = present
        if theirs is not None and interrupts.abandoned():
            _Handler(theirs)(signal.SIGINT)
    return future.result()


def _handler() -> int | None:
    """The address of the function that handles Ctrl-C. None if there is none, or on Windows, where none is swapped."""
    if os.name == "nt":
        return None
    address = _get_handler(signal.SIGINT)
    return None if address in (signal.SIG_DFL, signal.SIG_IGN) else int(address)
