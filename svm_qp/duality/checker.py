"""From a candidate to a certificate, by weak duality.

1. Fill in what the candidate lacks (`recovery`, `intercepts`).
2. Move each half to feasibility (`repair`).
3. Evaluate both objectives there, rounded outwards (`bounds`). The optimum lies between them.
4. Compare the gap, and how far the repairs moved the candidate, with the tolerance.
5. If a rounded Gram matrix was shifted, require that the shift hardly changes the model (`shift`).

If rounding makes up much of a gap that is too wide, all this is done again with compensated sums. For a
kernel model, the last resort is double-double arithmetic (`extended`).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from formulations.numerics.arrays import Array
from formulations.numerics.rounding import Measured
from formulations.standard_form.form import Candidate, StandardForm
from svm_qp.duality import extended, shift
from svm_qp.duality.bounds import Bound, gap_between, lower_bound, lower_bound_from, relative_gap, row_gaps, upper_bound
from svm_qp.duality.certificate import KKT, Certificate
from svm_qp.duality.intercepts import best_intercepts
from svm_qp.duality.reasons import Reason
from svm_qp.duality.recovery import fitted_multipliers, recover_w
from svm_qp.duality.repair import PrimalPoint, feasible_multipliers, feasible_point, off_the_kinks
from svm_qp.duality.stationarity import cancels


@dataclass(frozen=True, eq=False)
class Verdict:
    """A candidate with its missing parts filled in, its residuals, and its certificate."""

    form: StandardForm
    candidate: Candidate
    r: Measured
    certificate: Certificate


def judge(form: StandardForm, given: Candidate, tol: float) -> Verdict:
    """Bound the optimum from this candidate, which needs at least alpha or w."""
    if form.space.stated is not form.space:  # a solver's own space, whose numbers prove nothing
        form = replace(form, space=form.space.stated)
    with np.errstate(over="ignore", invalid="ignore"):  # an absurd candidate gets infinite bounds
        w = recover_w(form, given.alpha) if given.w is None else given.w
        b = best_intercepts(form, w) if given.b is None else given.b
        r = form.residuals(w, b)
        if given.alpha is None:
            verdict = _judge_primal(form, w, b, r, tol)
        else:
            verdict = _judge(form, Candidate(given.alpha, w, b), r, tol)
    if not is_limited_by_rounding(verdict.certificate):
        return verdict
    if not form.space.precise:
        return judge(form.compensated(), replace(given, alpha=verdict.candidate.alpha), tol)
    return _judge_extended(verdict) or verdict


def is_limited_by_rounding(certificate: Certificate) -> bool:
    """Whether a candidate that is not certified might be so in finer arithmetic."""
    return not certificate.ok and certificate.gap < 100 * certificate.allowance


def _judge_extended(verdict: Verdict) -> Verdict | None:
    """The verdict in double-double arithmetic, if that certifies the candidate."""
    form, candidate, tol = verdict.form, verdict.candidate, verdict.certificate.tol
    if not extended.is_offered(form, candidate, tol) or (alpha := feasible_multipliers(form, candidate.alpha)) is None:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        primal = extended.evaluate(form, candidate.w, candidate.b)
        w = form.combine(alpha)
        dual = primal if np.array_equal(w, candidate.w) else extended.evaluate(form, w, candidate.b)
        if not (np.isfinite(primal.r.error).all() and np.isfinite(dual.r.error).all()):
            return None
        point = extended.corrected_point(form, replace(candidate, alpha=alpha), primal)
        upper = upper_bound(form, point, alpha)
        lower = lower_bound_from(form, alpha, candidate.b, dual.cost, extended.imbalance(form, alpha))
        sharper = _verdict(form, candidate, verdict.r, tol, point, upper, alpha, lower)
    return sharper if sharper.certificate.ok else None


def _judge_primal(form: StandardForm, w: Array, b: Array, r: Measured, tol: float) -> Verdict:
    """The verdict with the first guess at the multipliers that certifies this point, or else with the best."""
    best = _judge(form, Candidate(np.zeros(len(form)), w, b), r, tol)
    if not np.isfinite(r.value).all():
        return best
    for alpha in fitted_multipliers(form, w, r):
        feasible = feasible_multipliers(form, alpha)
        trial = _judge(form, Candidate(alpha if feasible is None else feasible, w, b), r, tol)
        if trial.certificate.ok or trial.certificate.dual > best.certificate.dual:
            best = trial
        if best.certificate.ok:
            break
    return best


def _judge(form: StandardForm, candidate: Candidate, r: Measured, tol: float) -> Verdict:
    alpha = feasible_multipliers(form, candidate.alpha)
    if alpha is None:
        alpha = np.zeros(len(form))
        lower = Bound(-math.inf, 0.0)
    else:
        lower = lower_bound(form, alpha, candidate.b, candidate.w)
    point = feasible_point(form, candidate.w, candidate.b, r)
    upper = upper_bound(form, point, alpha)
    # Only worth a second evaluation if rounding at the margin makes up much of the gap.
    if upper.allowance > 1e-3 * tol * abs(upper.value) and (clear := off_the_kinks(form, point, tol)):
        other = upper_bound(form, clear, alpha)
        if other.rounded_up() < upper.rounded_up():
            point = clear
            upper = other
    return _verdict(form, candidate, r, tol, point, upper, alpha, lower)


def _verdict(
    form: StandardForm,
    candidate: Candidate,
    r: Measured,
    tol: float,
    point: PrimalPoint,
    upper: Bound,
    alpha: Array,
    lower: Bound,
) -> Verdict:
    """`point` and `alpha` are the candidate's halves after repair, and each is followed by its objective."""
    primal = upper.rounded_up()
    dual = lower.rounded_down()
    allowance = upper.allowance + lower.allowance
    gap = relative_gap(primal, dual)
    if not candidate.w.any() and _is_zero(form, alpha, upper, lower):
        gap = gap_between(max(primal, 0.0), min(dual, 0.0), allowance)
    largest = max(np.abs(candidate.alpha).max(), alpha.max())
    moved = float(np.abs(alpha - candidate.alpha).max() / largest) if largest else 0.0
    gaps = row_gaps(form, point.r.value, alpha)
    is_unmoved = moved == 0 and point.r is r
    certificate = Certificate(
        primal=primal,
        dual=dual,
        relative_gap=gap,
        allowance=allowance,
        tol=tol,
        reason="",
        kkt=_kkt(form, candidate, r, gaps if is_unmoved else row_gaps(form, r.value, candidate.alpha)),
        row_gaps=form.per_sample(gaps),
        strongly_convex=form.penalty.strongly_convex,
        shift=form.space.diagonal_shift,
    )
    if not point.feasible:
        certificate = certificate.faulted(Reason.NO_FEASIBLE_POINT)
    elif not gap <= tol:
        certificate = certificate.faulted(Reason.GAP, gap=gap, tol=tol)
        if primal - dual <= 20 * allowance < math.inf:
            certificate = certificate.faulted(Reason.ROUNDING)
    if not point.moved <= tol:
        certificate = certificate.faulted(Reason.PRIMAL_INFEASIBLE, moved=point.moved)
    if not moved <= tol:
        certificate = certificate.faulted(Reason.DUAL_INFEASIBLE, moved=moved)
    return Verdict(form, candidate, r, shift.charged(certificate, form, candidate, r.value))


def _is_zero(form: StandardForm, alpha: Array, upper: Bound, lower: Bound) -> bool:
    """Whether both bounds are 0 but for rounding, in which case no relative gap exists."""
    if not abs(upper.value) <= 4 * upper.allowance < math.inf or not math.isfinite(lower.value):
        return False
    return abs(lower.value) <= lower.allowance or (not (form.p * alpha).any() and cancels(form, alpha))


def _kkt(form: StandardForm, candidate: Candidate, r: Measured, gaps: Array) -> KKT:
    alpha = candidate.alpha
    beta = form.beta(alpha)
    residual = form.penalty.stationarity_residual(candidate.w, form.space.measure_combination(beta).value, alpha)
    square = form.space.squared_norm(residual) if residual.any() else 0.0
    violation = max(
        0.0,
        -alpha.min() if form.lower is None else (form.lower - alpha).max(),
        (alpha - form.u).max(),
        *np.abs(form.imbalance(alpha).value),
        form.penalty.dual_scaling(form.space, beta) - 1,
    )
    return KKT(
        stationarity=math.sqrt(square),
        primal_feasibility=float(r.value[form.hard].max(initial=0.0)),
        dual_feasibility=float(violation),
        complementarity=float(np.abs(gaps).max()),
    )
