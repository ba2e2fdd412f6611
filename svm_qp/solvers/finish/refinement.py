"""Find the free rows where the residuals' rounding in float64 hides them, by iterative refinement of the whole program.

Each round takes the residuals in double-double arithmetic. It then solves for the change of the multipliers by a
primal active-set method in float64, whose errors are in proportion to that change and so shrink from round to round.

Sources: Weber, Sager and Gleixner (2019), Solving quadratic programs to high precision using scaled iterative
refinement; Nocedal and Wright (2006), Numerical Optimization, section 16.5.
"""

import numpy as np

from formulations.numerics.arrays import Array
from formulations.numerics.rounding import Measured
from formulations.standard_form.form import Candidate, StandardForm
from svm_qp.duality import extended
from svm_qp.duality.checker import Verdict, cancels
from svm_qp.runtime import limits
from svm_qp.solvers.finish.active_set import free_rows, with_best_intercepts
from svm_qp.solvers.finish.repair import feasible_multipliers, judge, newton_step, offers_extended

_MAX_ROUNDS = 12
_MAX_VERDICTS = 3
_MAX_STEPS = 200
"""In one round. There are fewer where their factorisations would take more than `_MAX_WORK` multiplications."""
_MAX_WORK = 1e10


def refined(verdict: Verdict, deadline: float) -> Verdict | None:
    """A certified answer near this one, or multipliers which show that there is no margin. None if neither is found."""
    form, tol = verdict.form, verdict.certificate.tol
    if not offers_extended(form, verdict.candidate, tol):
        return None
    alpha, b = feasible_multipliers(form, verdict.candidate.alpha), verdict.candidate.b
    if alpha is None:
        return None
    verdicts = 0
    for _ in range(_MAX_ROUNDS):
        w = form.combine(alpha)
        if not form.target_size and cancels(form, alpha):
            # One class has a model at w = 0, which the search in float64 finds. Two classes have none.
            return judge(form, Candidate(alpha, w, b), tol) if form.sign.min() < 0 else None
        r = extended.evaluate(form, w, b, deadline).r
        if not np.isfinite(r.error).all():
            break
        alpha, b, is_stationary = _round(form, alpha, b, r, deadline)
        if is_stationary:
            trial = judge(form, with_best_intercepts(form, Candidate(alpha, form.combine(alpha), b)), tol)
            if trial.certificate.ok:
                return trial
            verdicts += 1
        if verdicts == _MAX_VERDICTS or limits.passed(deadline):
            break
    return None


def _round(form: StandardForm, alpha: Array, b: Array, r: Measured, deadline: float) -> tuple[Array, Array, bool]:
    """The new alpha and b, and whether the free rows stayed as they were."""
    free = free_rows(form, alpha)
    h = extended.imbalance(form, alpha).value
    gradient = Measured(r.value - form.d * alpha, r.error, r.size)
    work = 0.0
    for step in range(_MAX_STEPS):
        dalpha, db = newton_step(form, np.flatnonzero(free), gradient.value, h)
        work += float(free.sum()) ** 3 / 3

        # The ratio test: how far each multiplier can go before it reaches a bound.
        bound = np.where(dalpha > 0, form.u, 0.0)
        with np.errstate(over="ignore"):
            room = np.divide(bound - alpha, dalpha, out=np.full(len(form), np.inf), where=dalpha != 0)
        blocking = np.argmin(room)
        t = min(room[blocking], 1.0)
        alpha = np.clip(alpha + t * dalpha, 0.0, form.u)
        b = b + t * db
        h = (1 - t) * h
        gradient = extended.shifted_residuals(form, gradient, form.combine(t * dalpha), t * db)
        gradient.value[:] -= form.d * (t * dalpha)

        if t < 1:
            alpha[blocking] = bound[blocking]
            free[blocking] = False
        else:
            violations = np.where(alpha > 0, -gradient.value, gradient.value) - gradient.error
            violations[free] = 0.0
            if violations.max() <= 0:
                return alpha, b, step == 0
            free[np.argmax(violations)] = True
        if work > _MAX_WORK or limits.passed(deadline):
            break
    return alpha, b, False
