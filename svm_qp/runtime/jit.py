"""How loops are compiled. Importing this module loads numba, so `compiling.py` says when that may happen.

numba's cache does not notice a change to another file, so after editing a compiled function that another module
calls, delete the `__pycache__` folders. There is no `parallel=True`: its thread pools do not survive both fork
and threads.
"""

import gc
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher

from svm_qp.runtime import interrupts

JIT_ENABLED = not numba.config.DISABLE_JIT
"""False under NUMBA_DISABLE_JIT=1, where the loops run as Python."""

# Sums may be reordered, so that they vectorise. Infinities keep their meaning: bounds are often infinite.
_OPTIONS = {"nopython": True, "nogil": True, "fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}


class _Cache(FunctionCache):
    """A cache whose damaged or unwritable files cost a compilation and no more."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


class _Loop(CPUDispatcher):
    """A compiled function that passes Ctrl-C on as KeyboardInterrupt."""

    @property
    def is_cached(self) -> bool:
        """Whether it is in memory, or the disk holds a version of its present source."""
        try:
            return bool(self.overloads or self._cache._cache_file._load_index())
        except Exception:  # there is no cache, or its index is damaged
            return False

    @property
    def cache_folder(self) -> str | None:
        return self._cache.cache_path or None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            result = _call(self, *arguments, **keywords)
        except SystemError as error:
            # numba runs Python code to return an array. In a tuple, it overlooks what a signal raises there.
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__ is not None:
                cause = cause.__cause__
            raise cause from None
        # In a first call it even loses that exception. The tuple then has a hole, and reading it would crash Python.
        if type(result) is tuple and len(gc.get_referents(result)) < len(result):
            raise KeyboardInterrupt
        return result

    def _compile_for_args(self, *arguments: Any) -> Any:
        """Compile on another thread: LLVM's calls are long, and its callbacks swallow exceptions."""
        return interrupts.interruptible(partial(super()._compile_for_args, *arguments))


_call = CPUDispatcher.__call__


def compiled(function: Callable[..., Any], *, reorder: bool = True) -> Callable[..., Any]:
    """Compile on first use, and keep the result on disk if any cache folder is writable."""
    if not JIT_ENABLED:
        return function
    loop = _Loop(function, targetoptions=dict(_OPTIONS) if reorder else {**_OPTIONS, "fastmath": False})
    with suppress(RuntimeError):
        loop._cache = _Cache(function)
    return loop


def loops_in(module: ModuleType) -> list[_Loop]:
    """The compiled functions that this module defines."""
    return [each for each in vars(module).values() if isinstance(each, _Loop) and each.__module__ == module.__name__]


def compiled_as_written(function: Callable[..., Any]) -> Callable[..., Any]:
    """`compiled`, for code whose rounding matters."""
    return compiled(function, reorder=False)
