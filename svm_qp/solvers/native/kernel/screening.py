"""Test the rows that shrinking has dropped, with a pass over the data in float32.

Most of them meet their KKT condition with much to spare, so six digits settle it. Only the others need float64. The
checker makes its own pass in float64, so a wrong estimate here can cost time, but cannot reach a certificate.
"""

import numpy as np

from formulations.standard_form.form import Candidate
from svm_qp.solvers.finish.active_set import is_optimal
from svm_qp.solvers.native.kernel.dual import Dual

_SAFETY = 10
"""The error that an estimate is allowed, as a multiple of `Dual.noise`."""


class Screening:
    """Keeps its last estimate of every point's score, so that the next needs only the coefficients that changed."""

    def __init__(self, dual: Dual) -> None:
        self.dual = dual
        self.w, self.scores = np.zeros((2, dual.space.count))

    def pays(self) -> bool:
        """Whether most rows are dropped, estimates are close, and free rows fix the intercepts without those rows."""
        dual = self.dual
        if not dual.space.values.has_estimates or 3 * len(dual.active) > len(dual.x):
            return False
        has_free_rows = np.bincount(dual.group[dual.free()], minlength=len(dual.b))[:-1].all()
        return bool(has_free_rows and _SAFETY * dual.noise() < 0.02 * dual.gradient_scale())

    def revives(self, band: float) -> bool:
        """Whether a dropped row violates its condition. If so, the rows within `band` of doing so are active again."""
        dual = self.dual
        self._estimate(dual.candidate())
        is_dropped = np.ones(len(dual.x), bool)
        is_dropped[dual.active] = False
        estimate = dual.linear - dual.Q.e * self.scores[dual.Q.point] - dual.Q.curvature * dual.x
        dual.g[is_dropped] = estimate[is_dropped]
        violations = dual.iterate.kkt_violations(np.arange(len(dual.x)))
        worst = violations[is_dropped].max()
        if not worst > dual.noise():
            return False
        revived = np.flatnonzero(is_dropped & (violations > -max(band, worst)))
        dual.activate(revived)
        return True

    def optimum(self) -> Candidate | None:
        """The present point, if it is optimal. `revives` has just found no violation."""
        dual, point = self.dual, self.dual.candidate()
        error = _SAFETY * dual.noise()
        is_near = dual.iterate.kkt_violations(np.arange(len(dual.x))) > -4 * error * np.abs(dual.Q.e)
        is_near[dual.free()] = True
        dual.space.assume_scores(
            point.w, self.scores, error, np.unique(dual.form.points(np.flatnonzero(is_near[dual.variable])))
        )
        if is_optimal(dual.form, point):
            return point
        dual.space.forget_scores()
        return None

    def _estimate(self, point: Candidate) -> None:
        self.scores += self.dual.space.estimate_scores(point.w - self.w)
        self.w = point.w
