"""From a judged candidate, in the terms of the standard form, to a solution in the user's."""

import math

import numpy as np

from formulations.base.formulation import Formulation
from formulations.kernels.standard import Linear
from formulations.numerics.arrays import Array, checksum, read_only
from formulations.numerics.rounding import zero_tolerance
from svm_qp.core.model import Model
from svm_qp.core.solution import ROLES, Solution
from svm_qp.duality.checker import Verdict
from svm_qp.duality.intercepts import coupled_intervals, intercept_intervals
from svm_qp.duality.shift import require_small_effect, residual_changes
from svm_qp.stats import Stats

_BEYOND, _ON, _INSIDE, _MISCLASSIFIED = (
    np.int8(ROLES.index(role)) for role in ("beyond", "on", "inside", "misclassified")
)


def assemble(formulation: Formulation, verdict: Verdict, stats: Stats) -> Solution:
    """Translate a judged candidate into the user's rows, labels and units, on the Gram matrix as it was given."""
    require_small_effect(verdict.certificate, formulation.easier())
    form = verdict.form
    point = verdict.candidate
    unit, centred_b = formulation.model_from_form(point.b)
    shift = form.shift_of_b(point.w)
    b = formulation.model_from_form(point.b - shift)[1]
    used, landmarks = form.space.expansion(point.w)
    weights = read_only(point.w / unit)[used]
    data = formulation.data
    model = Model(data.columns, formulation.kernel, weights, centred_b, landmarks, form.shift, formulation.labels)

    exact = stats.finish == "settled"
    slack, roles = _slack_and_roles(formulation, verdict, unit, exact)
    square = form.space.squared_norm(point.w)
    if form.space.is_shifted:
        square -= float(point.w @ form.space.added_scores(point.w))
    return Solution(
        formulation,
        verdict.certificate,
        stats,
        w=weights if formulation.kernel == Linear() else None,
        b=b,
        b_interval=_b_interval(formulation, verdict, shift, exact) or (b, b),
        margin=unit / math.sqrt(square) if square > 0 else math.inf,
        alpha=read_only(formulation.alpha_from_form(form, point.alpha)),
        slack=read_only(form.per_sample(slack, np.maximum)),
        _roles=form.per_sample(roles, np.maximum),
        _model=model,
        _point=point,
        _residuals=verdict.r.value,
        _checksum=checksum(data.X),
    )


def _slack_and_roles(formulation: Formulation, verdict: Verdict, unit: float, exact: bool) -> tuple[Array, Array]:
    """For each row of the form. Short of the `exact` optimum, a residual is known only to about sqrt(gap)."""
    form = verdict.form
    changes = residual_changes(form, verdict.candidate.w) / unit
    r = verdict.r.value / unit + changes
    tolerance = zero_tolerance(verdict.r) / unit
    if not exact:
        tolerance += min(verdict.certificate.relative_gap**0.5, 1e-3)
    slack = np.maximum(r, 0.0)
    if exact:
        slack[np.abs(r) <= tolerance] = 0.0
    on_margin = np.abs(r) <= tolerance + np.minimum(np.abs(changes), 1e-3 * (form.target_size or 1.0))

    boundary = formulation.misclassified_above + form.penalty.tightening(verdict.candidate.w)
    violating = np.where(r > boundary + tolerance, _MISCLASSIFIED, _INSIDE)
    roles = np.where(on_margin, _ON, np.where(r < 0, _BEYOND, violating))
    margin_rows = formulation.margin_rows(form)
    return slack * margin_rows, roles * margin_rows


def _b_interval(formulation: Formulation, verdict: Verdict, shift: Array, exact: bool) -> tuple[float, float] | None:
    """The least and the greatest optimal b; None where they are the same. A free multiplier fixes its intercept."""
    form, point, r = verdict.form, verdict.candidate, verdict.r.value
    if form.lower is not None:
        form, point, r = form.excess, form.point_in_excess(point), r - form.d * form.lower
    if form.coupled:
        if not exact:
            return None
        low, high = coupled_intervals(form, point.alpha, point.b, r).T
        if high[0] - low[0] <= np.median(zero_tolerance(verdict.r)):
            return None
        return formulation.model_from_form(low - shift)[1], formulation.model_from_form(high - shift)[1]
    fixed = form.c[(point.alpha > 0) & (point.alpha < form.u)].any(axis=0) & exact
    if fixed.all():
        return None
    ends = np.where(fixed[:, None], point.b[:, None], np.array(intercept_intervals(form, point.w)))
    if np.all(ends[:, 1] - ends[:, 0] <= np.median(zero_tolerance(verdict.r))):
        return None
    corners = np.array(np.meshgrid(*ends)).reshape(len(ends), -1).T
    values = [formulation.model_from_form(corner - shift)[1] for corner in corners]
    return min(values), max(values)
