"""When the native solver must stop, and how it reports its progress."""

import math
from collections.abc import Callable

from formulations.standard_form.form import StandardForm
from svm_qp.solvers.base import Settings, Status
from svm_qp.solvers.finish.infeasibility import find_witness


class StopError(Exception):
    """Unwinds a method, which then returns the point that it has reached."""

    def __init__(self, status: Status) -> None:
        self.status = status


class Budget:
    """Counts steps against `max_iter` and the clock. Every loop of the solver passes through `spend`."""

    def __init__(self, settings: Settings, max_iter: float = math.inf) -> None:
        self.settings = settings
        self.max_iter = max_iter
        self.steps = 0
        self._infeasibility_checked = False

    def spend(self) -> None:
        """Take one more step, if there is room for it."""
        if self.settings.expired:
            raise StopError("time_limit")
        if self.steps >= self.max_iter:
            raise StopError("iteration_limit")
        self.steps += 1

    def report(self, gap: Callable[[], float]) -> None:
        """Estimate the relative gap, but only if progress is being shown."""
        if self.settings.report:
            self.settings.report(gap())

    def check_infeasibility(self, form: StandardForm) -> None:
        """Stop if the hard rows contradict each other. The test is costly, so it runs once, when progress is slow."""
        if len(form.hard) and not self._infeasibility_checked:
            self._infeasibility_checked = True
            if find_witness(form, self.settings.deadline):
                raise StopError("infeasible")
