"""How loops are compiled. Importing this module loads numba, so only work on large problems may do so.

numba's cache does not notice a change to another file, so after editing a compiled function that another module
calls, delete the `__pycache__` folders. There is no `parallel=True`: its thread pools do not survive both fork
and threads.
"""

from collections.abc import Callable
from typing import Any

import numba

# Sums may be reordered, so that they vectorise. Infinities keep their meaning: bounds are often infinite.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}


def compiled(function: Callable[..., Any], *, reorder: bool = True) -> Callable[..., Any]:
    """Compile on first use, and keep the result on disk if any cache folder is writable."""
    options = _OPTIONS if reorder else {**_OPTIONS, "fastmath": False}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        return numba.njit(**options)(function)


def compiled_as_written(function: Callable[..., Any]) -> Callable[..., Any]:
    """`compiled`, for code whose rounding matters."""
    return compiled(function, reorder=False)
