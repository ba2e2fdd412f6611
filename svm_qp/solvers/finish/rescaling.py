"""The finish for the robust margin, where each target is raised by rho |w|.

Let (w, b, alpha) solve the plain problem with every bound u multiplied by s. Then (w, b) / (1 - rho |w|) and
alpha / s meet every optimality condition of the robust problem but one, on the length of w. That one reads

    (1 - rho sum_i alpha_i / |w|) (1 - rho |w|) = s.

Its root is bracketed in log s, and then found by Brent's method. If it has no root, the optimal w is 0. This
reduction is the project's own.
"""

import math
from dataclasses import replace

import numpy as np

from formulations.numerics.arrays import EPS, Array
from formulations.standard_form.form import Candidate, StandardForm
from formulations.standard_form.penalties import Penalty
from svm_qp.runtime import limits
from svm_qp.solvers.finish.active_set import Search, violating_rows
from svm_qp.solvers.finish.intercepts import best_intercepts
from svm_qp.solvers.finish.proximal import find_optimum

_MAX_BRACKETING_STEPS = 40


def find_rescaled(form: StandardForm, start: Candidate, gap: float, deadline: float) -> Search:
    """Search from a complete candidate whose relative gap is about `gap`."""
    from scipy.optimize import brentq

    path = _Path(form, start, gap, deadline)
    here = path.log_s
    stride = float(np.clip(gap, 1e-12, 1.0)) ** 0.5
    upwards = path.excess(here) > 0

    def excess_in_time(log_s: float) -> float:
        return 0.0 if limits.passed(deadline) else path.excess(log_s)  # a root ends the search

    for _ in range(_MAX_BRACKETING_STEPS):
        if optimum := path.at_zero():
            return Search(optimum, True, len(path.found))
        if path.excess(here) == 0:
            return path.robust_solution(here)
        if limits.passed(deadline):
            break
        there = min(here + stride, 0.0) if upwards else here - stride
        if (path.excess(there) > 0) != upwards:
            return path.robust_solution(brentq(excess_in_time, here, there, xtol=4 * EPS, rtol=4 * EPS, disp=False))
        here = there
        stride = min(30 * stride, 2.0)
    return Search(start, False, len(path.found))


class _Path:
    """Solutions of the plain problem by log s. Each is started from the one before, which is `last`, at `log_s`."""

    def __init__(self, form: StandardForm, start: Candidate, gap: float, deadline: float) -> None:
        self.form = form
        self.deadline = deadline
        self.found: dict[float, Search] = {}
        self.rho = form.penalty.tightening(np.ones(1))
        alpha = np.clip(start.alpha, 0, form.u)
        length = float(np.linalg.norm(start.w))
        growth = 1 + form.penalty.tightening(start.w)
        s = length / (length + self.rho * alpha.sum()) / growth if length else 0.0
        # Below this s no score reaches 1/4, and the plain solution only shrinks in proportion.
        least = min(1.0, 0.25 / (form.u.sum() * form.space.diagonal().max() or 0.25))
        self.log_s = math.log(max(s, least))
        self.gap = gap if s >= least else 0.1
        self.last = Candidate(alpha * math.exp(self.log_s), start.w / growth, start.b / growth)

    def excess(self, log_s: float) -> float:
        """The left side of the equation less the right, kept negative where either factor is."""
        point = self._solve(log_s).point
        length = float(np.linalg.norm(point.w))
        factors = (1 - self.rho * point.alpha.sum() / length if length else -1.0, 1 - self.rho * length)
        return float(math.prod(factors) if min(factors) > 0 else min(factors)) - math.exp(log_s)

    def robust_solution(self, log_s: float) -> Search:
        """The solution at s, in the terms of the robust problem."""
        search = self._solve(log_s)
        plain = search.point
        shrinkage = 1 - self.form.penalty.tightening(plain.w)
        divisor = max(shrinkage, EPS)
        point = Candidate(self._rescaled(plain.alpha, log_s, 0.0), plain.w / divisor, plain.b / divisor)
        return Search(point, search.settled and shrinkage > 0, len(self.found))

    def at_zero(self) -> Candidate | None:
        """w = 0, if the latest multipliers prove it optimal."""
        if not self.found[self.log_s].settled or np.linalg.norm(self.last.w) > self.rho * self.last.alpha.sum():
            return None
        zero = np.zeros_like(self.last.w)
        trial = Candidate(self._rescaled(self.last.alpha, self.log_s, 0.0), zero, best_intercepts(self.form, zero))
        return None if len(violating_rows(self.form, trial)) else trial

    def _solve(self, log_s: float) -> Search:
        if log_s not in self.found:
            if self.found:
                self.gap = max(abs(log_s - self.log_s) / 100, 1e-5)
            start = replace(self.last, alpha=self._rescaled(self.last.alpha, self.log_s, log_s))
            plain = replace(self.form, penalty=Penalty(), u=self.form.u * math.exp(log_s))
            self.found[log_s] = find_optimum(plain, start, self.gap, self.deadline)
            self.log_s = log_s
            self.last = self.found[log_s].point
        return self.found[log_s]

    def _rescaled(self, alpha: Array, old: float, new: float) -> Array:
        """Multipliers in proportion to s. Those at their bound stay exactly on it."""
        return np.asarray(alpha / (self.form.u * math.exp(old)) * (self.form.u * math.exp(new)))
