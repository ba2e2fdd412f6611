"""Complete a candidate and move it to feasibility, because only feasible points bound the optimum.

`judge` fills in what a candidate for one problem lacks, proposes a `Repair`, and has the checker test and evaluate it.
A primal point is scaled up until its hard margins hold, or projected if there are side constraints. Multipliers are
clipped to their box, rebalanced, and scaled into the domain of the penalty's conjugate.

If rounding makes up much of a gap that is too wide, all this is done again with compensated sums. For a kernel model,
the last resort is double-double arithmetic. Nothing here is trusted: a poor repair gives weak bounds, never false ones.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from formulations.numerics.arrays import EPS, Array
from formulations.numerics.rounding import Measured, zero_tolerance
from formulations.standard_form.form import Candidate, StandardForm
from formulations.standard_form.forms import Forms
from svm_qp.duality import extended
from svm_qp.duality.certificate import Certificate
from svm_qp.duality.checker import Repair, Verdict, check, finite_part, inflated, meets_hard_rows
from svm_qp.runtime import interrupts, limits
from svm_qp.solvers.finish.intercepts import best_intercepts
from svm_qp.solvers.finish.recovery import fitted_multipliers, recover_w
from svm_qp.solvers.linalg.coupling import balance
from svm_qp.solvers.linalg.projection import project, scaled_rows

LEAST_TOLERANCE = 1e-14
"""The objectives are still added up in float64, so a smaller relative gap is out of reach."""
_MAX_VALUES = 2e8
"""The most kernel values in one pass."""
_LONG_ORDER = 1_500


def judge(form: StandardForm, given: Candidate, tol: float) -> Verdict:
    """The checker's verdict on this candidate, completed and repaired. It needs at least alpha or w."""
    if form.space.stated is not form.space:  # a repair must allow for the checker's rounding, not a solver's
        form = replace(form, space=form.space.stated)
    given = finite_part(given)
    with np.errstate(over="ignore", invalid="ignore"):  # an absurd candidate gets infinite bounds
        w = recover_w(form, given.alpha) if given.w is None else given.w
        b = best_intercepts(form, w) if given.b is None else given.b
        if given.alpha is None:
            verdict = _judge_primal(form, w, b, tol)
        else:
            verdict = _judge_repaired(form, Candidate(given.alpha, w, b), tol)
        if not is_limited_by_rounding(verdict.certificate):
            return verdict
        if not form.space.precise:
            return judge(form.compensated(), replace(given, alpha=verdict.candidate.alpha), tol)
        return _judge_extended(verdict) or verdict


def is_limited_by_rounding(certificate: Certificate) -> bool:
    """Whether a candidate that is not certified might be so in finer arithmetic."""
    return not certificate.ok and certificate.gap < 100 * certificate.allowance


def _judge_repaired(form: StandardForm, candidate: Candidate, tol: float) -> Verdict:
    forms = Forms.of(form)
    alpha = feasible_multipliers(form, candidate.alpha)
    w, b, r, inflation = candidate.w, candidate.b, None, 0.0
    if len(form.side_rows):
        w, b, r = projected(form, w, b, form.residuals(w, b))
    elif len(form.hard):
        inflation = _inflation_for_margins(form, form.residuals(w, b))
    repair = Repair(candidate.alpha if alpha is None else alpha, w, b, inflation)
    verdict = check(forms, candidate, tol, repair)[0]

    # With a large C, a slack of 1e-16 that is only rounding can cost more than the tolerance.
    certificate = verdict.certificate
    noticeable = 1e-3 * tol * abs(certificate.primal)
    if inflation or not certificate.allowance > noticeable:
        return verdict
    if not certificate.ok or (form.space.entries <= 1e6 and _charge_at_kinks(form, r or verdict.r) > noticeable):
        inflation = _inflation_off_kinks(form, r or verdict.r)
        if inflation <= tol:
            other = check(forms, candidate, tol, replace(repair, inflation=inflation))[0]
            if other.certificate.primal < certificate.primal:
                return other
    return verdict


def _charge_at_kinks(form: StandardForm, r: Measured) -> float:
    """The part of the allowance that an inflation could remove: the losses that are only rounding."""
    at_kink = np.flatnonzero(np.abs(r.value) <= r.error)
    return float(form.hinge_weight[at_kink] @ (r.value[at_kink] + r.error[at_kink]))


def _judge_primal(form: StandardForm, w: Array, b: Array, tol: float) -> Verdict:
    """The verdict with the first guess at the multipliers that certifies this point, or else with the best."""
    best = _judge_repaired(form, Candidate(np.zeros(len(form)), w, b), tol)
    r = best.r
    if not np.isfinite(r.value).all():
        return best
    for alpha in fitted_multipliers(form, w, r):
        feasible = feasible_multipliers(form, alpha)
        trial = _judge_repaired(form, Candidate(alpha if feasible is None else feasible, w, b), tol)
        if trial.certificate.ok or trial.certificate.dual > best.certificate.dual:
            best = trial
        if best.certificate.ok:
            break
    return best


# The primal point.


def _inflation_for_margins(form: StandardForm, r: Measured) -> float:
    """The t for which (1 + t) (w, b) surely meets every hard row. 0 if none is needed, or none will do."""
    hard = form.hard
    violated = hard[r.value[hard] + r.error[hard] > 0]
    if len(violated) == 0 or not math.isfinite(inflation := _inflation_for(form, r, violated)):
        return 0.0
    after = inflated(form, r, inflation)
    return inflation if np.all(after.value[hard] + after.error[hard] <= 0) else 0.0


def _inflation_off_kinks(form: StandardForm, r: Measured) -> float:
    """The t for which the rows that lie on the margin surely have no slack at (1 + t) (w, b). Infinite if none do."""
    close = np.flatnonzero(np.abs(r.value) <= zero_tolerance(r))
    close = close[(r.value[close] + r.error[close] > 0) & (form.p[close] > 0) & (form.sample[close] >= 0)]
    return _inflation_for(form, r, close) if len(close) else math.inf


def _inflation_for(form: StandardForm, r: Measured, rows: Array) -> float:
    """The least with which these rows surely hold. Infinite if one has no positive score to scale."""
    short = r.value[rows] + r.error[rows]
    score = form.p[rows] - short - 16 * EPS * np.abs(form.p[rows] - r.value[rows] + np.abs(short))
    return float(np.max(short / score)) * (1 + 32 * EPS) if score.min() > 0 else math.inf


def within_bounds(form: StandardForm, w: Array, alpha: Array | None = None) -> Array:
    """w clipped to the side rows that bound a single weight, and put on those of them that have a multiplier."""
    A = sp.csr_array(form.vectors(form.side_rows))
    single = np.flatnonzero((np.diff(A.indptr) == 1) & ~form.c[form.side_rows].any(axis=1))
    rows = form.side_rows[single]
    columns = A.indices[A.indptr[single]]
    entries = A.data[A.indptr[single]]
    bounds = form.p[rows] / entries + 0.0  # the addition turns -0.0 into 0.0
    w = w.copy()
    if alpha is not None:
        w[columns[alpha[rows] > 0]] = bounds[alpha[rows] > 0]
    np.maximum.at(w, columns[entries > 0], bounds[entries > 0])
    np.minimum.at(w, columns[entries < 0], bounds[entries < 0])
    return w


def projected(form: StandardForm, w: Array, b: Array, r: Measured) -> tuple[Array, Array, Measured]:
    """The nearest point that meets every hard row to rounding, or else the last try, and its residuals."""
    for attempt in range(5):
        clipped = within_bounds(form, w)
        if attempt or not np.array_equal(clipped, w):
            w = clipped
            r = form.residuals(w, b)
        short = r.value[form.hard]
        if meets_hard_rows(Forms.of(form), w, b, r).all():
            break
        if attempt == 4 or not np.isfinite(short).all() or limits.current().overdue:
            break
        step = project(scaled_rows(form, form.hard, form.column_sizes), short)[0]
        w = w + step[: len(w)] / form.column_sizes
        b = b + step[len(w) :]
    return w, b, r


def with_best_prices(form: StandardForm, alpha: Array) -> Candidate:
    """The samples' multipliers as they are, and for the side rows those that make the dual objective greatest.

    They are the multipliers of the projection of sum_i alpha_i a_i onto the side constraints, which is w.
    """
    rows = form.side_rows
    alpha = np.where(form.sample < 0, 0.0, alpha)
    with np.errstate(over="ignore", invalid="ignore"):
        w = form.space.measure_combination(form.beta(alpha)).value
        imbalance = form.imbalance(alpha)
        short = form.residuals(w, np.zeros(len(form.q)), rows).value
        length = float(np.sqrt(form.space.diagonal().mean())) or 1.0  # b is measured as |x| w is
        q = np.where(np.abs(imbalance.value) > imbalance.error, imbalance.value, 0.0) * length**2
        M = scaled_rows(form, rows, np.full(len(w), length))
        step, multipliers = project(M, short, q)
        alpha[rows] = multipliers / length**2
        w = w + step[: len(w)] / length
        b = step[len(w) :]
        w = w + project(M, form.residuals(w, b, rows).value, 0 * q)[0][: len(w)] / length  # what cancellation left
        return Candidate(alpha, within_bounds(form, w))


# The multipliers.


def feasible_multipliers(form: StandardForm, alpha: Array) -> Array | None:
    """Clip alpha to its box, then restore the equalities. None if no feasible point of the dual is found."""
    if form.lower is not None:
        alpha = np.clip(alpha, form.lower, form.u)
        imbalance = form.imbalance(alpha)
        if np.all(np.abs(imbalance.value) <= imbalance.error):
            return alpha
        excess = feasible_multipliers(form.excess, alpha - form.lower)
        return None if excess is None else form.from_excess(excess)
    balanced = (_balanced_together if form.coupled else _balanced_in_turn)(form, np.clip(alpha, 0.0, form.u))
    return None if balanced is None else balanced / form.penalty.dual_scaling(form.space, form.beta(balanced))


def _balanced_together(form: StandardForm, alpha: Array) -> Array | None:
    """By a projection that leaves multipliers at their bounds where they are, or failing that, by the Euclidean one."""
    for rate in (np.minimum(alpha, form.u - alpha), np.ones(len(form))):
        moved = balance(form, alpha, rate)[1]
        imbalance = form.imbalance(moved)
        if np.all(np.abs(imbalance.value) <= 2 * imbalance.error):
            return moved
    return None


def _balanced_in_turn(form: StandardForm, alpha: Array) -> Array | None:
    """Each equality's surplus is taken from the multipliers in proportion to their size, which keeps zeros at zero.

    Only if that is not enough are others raised.
    """
    imbalance = form.imbalance(alpha)
    for k in np.flatnonzero(np.abs(imbalance.value) > imbalance.error):
        sign = np.sign(imbalance.value[k])  # with it, c.alpha falls short of q
        c = sign * form.c[:, k]
        q = sign * form.q[k]
        along, against = c > 0, c < 0
        supplied = np.sum(c[along] * alpha[along])
        opposed = -np.sum(c[against] * alpha[against])
        if supplied >= q and opposed > 0:
            alpha[against] *= min(1.0, (supplied - q) / opposed)
            continue
        alpha[against] = 0.0
        room = np.minimum(form.u[along] - alpha[along], (q - supplied) / c[along])
        available = np.sum(c[along] * room)
        if available + 2 * imbalance.error[k] < q - supplied:
            return None
        if available > 0:
            alpha[along] = np.minimum(alpha[along] + room * ((q - supplied) / available), form.u[along])
    return alpha


# Double-double arithmetic.


def offers_extended(form: StandardForm, point: Candidate, tol: float) -> bool:
    """Whether double-double arithmetic applies to the form, and is affordable for a complete candidate of this size."""
    if not (extended.applies(form) and tol >= LEAST_TOLERANCE):
        return False
    fits = np.count_nonzero((point.alpha > 0) & (point.alpha < form.u)) <= limits.current().order(2.5)
    return bool(fits) and 0 < int(np.count_nonzero(point.w)) ** 2 <= _MAX_VALUES and not limits.current().expired


def _judge_extended(verdict: Verdict) -> Verdict | None:
    """The verdict with a correction that puts the free rows on the margin, if that certifies the candidate."""
    form, candidate, tol = verdict.form, verdict.candidate, verdict.certificate.tol
    if not offers_extended(form, candidate, tol) or (alpha := feasible_multipliers(form, candidate.alpha)) is None:
        return None
    deadline = limits.current().deadline
    r = extended.evaluate(form, candidate.w, candidate.b, deadline).r
    if not np.isfinite(r.error).all():
        return None
    free = np.flatnonzero((alpha > 0) & (alpha < form.u))
    dalpha, db = newton_step(form, free, r.value - form.d * alpha, extended.imbalance(form, alpha).value)
    dw = form.combine(dalpha)
    inflation = _inflation_for_margins(form, extended.shifted_residuals(form, r, dw, db))
    repair = Repair(alpha, candidate.w, candidate.b, inflation, (dw, db), deadline)
    sharper = check(Forms.of(form), candidate, tol, repair)[0]
    return sharper if sharper.certificate.ok else None


def newton_step(form: StandardForm, free: Array, gradient: Array, h: Array) -> tuple[Array, Array]:
    """The changes of alpha and b that cancel the dual's gradient on the free rows, and the imbalance h.

    A ridge at the level of rounding keeps the system regular. An intercept that no free row involves stays as it is.
    """
    dalpha, db = np.zeros(len(form)), np.zeros(len(h))
    if len(free) == 0:
        return dalpha, db
    intercepts = np.flatnonzero(form.c[free].any(axis=0))
    c = form.c[free][:, intercepts]
    K = form.gram(free)
    np.fill_diagonal(K, K.diagonal() + (form.d[free] + 4 * EPS * (K.diagonal().max() or 1.0)))
    K = np.block([[K, c], [c.T, np.zeros((len(intercepts), len(intercepts)))]])
    right = np.concatenate([gradient[free], h[intercepts]])
    solve = partial(np.linalg.solve, K, right)
    try:
        step = interrupts.interruptible(solve) if len(K) > _LONG_ORDER else solve()
    except np.linalg.LinAlgError:
        return dalpha, db
    dalpha[free], db[intercepts] = step[: len(free)], step[len(free) :]
    return dalpha, db
