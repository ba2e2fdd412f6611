"""When compiled code is worth its wait. Importing this module does not load numba.

Every compiled loop has a slower route through NumPy or LIBSVM. Choosing between them is the ski-rental problem: take
the slow route until it has lost as much time as the compiled code would take to get ready, and then get it ready. That
never costs more than twice what the better choice would have, had the future been known.

Source: Karlin, Manasse, Rudolph and Sleator (1988), Competitive snoopy caching.
"""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

_START_SECONDS = 1.0
"""To import numba and start LLVM, which the first compiled loop of a process waits for."""
_LOAD_SECONDS = 0.2
"""To read one set of loops from the disk cache."""
_CAUTION = 4.0
"""A forecast may be so many times too high. That matters only where it would start a compilation."""
_SHARE_LOST = 0.7
"""Of the time on a slow route, about so much would have been saved."""


class CompiledCode:
    """Loops that are used together, and the time that has been lost for want of them.

    Attributes:
        modules: Where the loops are defined.
        compile_seconds: About how long they all take to compile.
        is_in_use: Whether they have been chosen, which lasts. Each is then loaded or compiled at its first call.
        lost_seconds: In this process.
    """

    _any_in_use: ClassVar[bool] = False

    def __init__(self, name: str, modules: Sequence[str], compile_seconds: float) -> None:
        self.name = name
        self.modules = modules
        self.compile_seconds = compile_seconds
        self.is_in_use = False
        self.lost_seconds = 0.0
        self._recorded_seconds = 0.0

    def pays(self, forecast: float = 0.0) -> bool:
        """Whether to use the loops on a task whose slow route is forecast to take so many seconds."""
        if self.is_in_use:
            return True
        saving = _SHARE_LOST * forecast
        loading = _LOAD_SECONDS if CompiledCode._any_in_use else _LOAD_SECONDS + _START_SECONDS
        if max(self.lost_seconds, saving) < loading:  # even a look at the cache takes numba
            return False
        compiling = self._seconds_to_compile
        if saving >= loading + _CAUTION * compiling or self._lost_in_all() >= loading + compiling:
            self.use()
        return self.is_in_use

    def use(self) -> None:
        """Take the compiled route from now on."""
        self.is_in_use = CompiledCode._any_in_use = True

    def charge(self, seconds: float) -> None:
        """Count so much time on the slow route."""
        self.lost_seconds += _SHARE_LOST * seconds

    @cached_property
    def loops(self) -> list[Any]:
        """Empty if numba's compiler is switched off."""
        from svm_qp.runtime.jit import loops_in

        return [loop for module in self.modules for loop in loops_in(import_module(module))]

    @cached_property
    def _seconds_to_compile(self) -> float:
        """For the loops that the disk cache lacks."""
        if not self.loops:
            return math.inf
        return self.compile_seconds * sum(not loop.is_cached for loop in self.loops) / len(self.loops)

    def _lost_in_all(self) -> float:
        """With what earlier processes lost while the cache was empty, so that a script that is run often compiles too.

        Their total is kept in the cache's folder. If two processes write at once, some time goes uncounted.
        """
        if not 0 < self._seconds_to_compile < math.inf or (folder := self.loops[0].cache_folder) is None:
            return self.lost_seconds
        record = Path(folder, f"{self.name}.lost")
        total = self.lost_seconds - self._recorded_seconds
        with suppress(OSError, ValueError):
            total += float(record.read_text(encoding="ascii"))
        if self.lost_seconds > self._recorded_seconds:
            with suppress(OSError):
                is_paid = total >= _LOAD_SECONDS + _START_SECONDS + self._seconds_to_compile
                record.write_text("0" if is_paid else str(total), encoding="ascii")
                self._recorded_seconds = self.lost_seconds
        return max(self.lost_seconds, total)


@contextmanager
def going_without(*wanted: CompiledCode) -> Iterator[None]:
    """Charge the time that the block takes to each of these."""
    started = time.perf_counter()
    yield
    for code in wanted:
        code.charge(time.perf_counter() - started)
