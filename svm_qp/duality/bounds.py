"""The two objectives at feasible points, each with an allowance for its own rounding.

By weak duality the optimum lies between them. docs/rounding.md derives the allowances.
"""

import math
from dataclasses import dataclass

import numpy as np

from formulations.numerics.arrays import EPS, Array
from formulations.numerics.rounding import Measured, sum_error
from formulations.standard_form.form import StandardForm
from svm_qp.duality.repair import PrimalPoint


@dataclass(frozen=True)
class Bound:
    """An objective as computed, and how far rounding may have moved it."""

    value: float
    allowance: float

    def rounded_up(self) -> float:
        """A number that is surely no less than the objective."""
        value = self.value + self.allowance
        return value if math.isfinite(value) else math.inf

    def rounded_down(self) -> float:
        """A number that is surely no greater than the objective."""
        value = self.value - self.allowance
        return value if math.isfinite(value) else -math.inf


def upper_bound(form: StandardForm, point: PrimalPoint, alpha: Array) -> Bound:
    """1/2 |w|^2 + q.b + sum_i loss_i(r_i). The multipliers only price what rounding leaves of a violation."""
    if not point.feasible:
        return Bound(math.inf, 0.0)
    r, error = point.r.value, point.r.error
    if form.lower is not None:  # the loss is then evaluated at r - d lower
        error = error + EPS * (np.abs(r) + form.d * form.lower)
    cost = point.cost or form.penalty.cost(form.space, point.w)
    scale = 1 + point.inflation
    growth = form.penalty.growth(scale)
    q_b = point.q_b or Measured.exact(form.q * point.b)
    terms = [growth * cost.value, *(scale * np.atleast_1d(q_b.value)), float(form.loss(r).sum())]

    # Away from its kink a loss follows its slope, so errors of either sign add up. Near it, assume the worst.
    slope = form.slope(r + error)
    kink = np.flatnonzero(np.abs(r) <= error)
    worst = slope[kink] @ (r[kink] + error[kink])
    slope[kink] = 0.0
    unmet = alpha[form.hard] @ np.maximum(r[form.hard] + error[form.hard], 0.0)
    allowance = growth * cost.error + scale * q_b.error + form.space.total(slope * error) + worst + unmet
    if form.lower is not None:  # a loss may then be negative, so the losses may cancel, and it slopes left of its kink
        size = form.lower @ (np.abs(r) + form.d * form.lower)
        allowance += 2 * (sum_error(len(form)) + 2 * EPS) * size + form.lower[kink] @ error[kink]
    return _bound(form, terms, allowance)


def lower_bound(form: StandardForm, alpha: Array, b: Array, w: Array | None = None) -> Bound:
    """p.alpha - 1/2 |w(alpha)|^2 - 1/2 sum_i d_i alpha_i^2. b and w only price the constraints' rounding."""
    v = form.space.measure_combination(form.beta(alpha))
    return lower_bound_from(form, alpha, b, form.penalty.conjugate(form.space, v, alpha, w), form.imbalance(alpha))


def lower_bound_from(form: StandardForm, alpha: Array, b: Array, conjugate: Measured, imbalance: Measured) -> Bound:
    """The same, given the penalty's conjugate at alpha and the residuals of the equalities."""
    gains = form.p * alpha
    curvature = float(np.sum(form.d[form.curved] * alpha[form.curved] ** 2))
    terms = [float(gains.sum()), -conjugate.value, -curvature / 2]
    unbalanced = np.abs(b) @ (np.abs(imbalance.value) + imbalance.error)
    return _bound(form, terms, conjugate.error + unbalanced + sum_error(len(form)) * np.abs(gains).sum())


def _bound(form: StandardForm, terms: list[float], allowance: float) -> Bound:
    adding = (sum_error(max(len(form), form.space.dimension)) + 2 * EPS) * sum(map(abs, terms))
    return Bound(float(sum(terms)), float(allowance + adding))


def row_gaps(form: StandardForm, r: Array, alpha: Array) -> Array:
    """loss_i(r_i) - alpha_i r_i + 1/2 d_i alpha_i^2, written so that no term is negative or cancels."""
    if form.lower is not None:
        return row_gaps(form.excess, r - form.d * form.lower, alpha - form.lower)
    short, spare = np.maximum(r, 0.0), np.maximum(-r, 0.0)
    gaps = (form.hinge_weight - alpha) * short
    gaps[form.hard] = 0.0
    curved = form.curved
    gaps[curved] = (short[curved] - form.d[curved] * alpha[curved]) ** 2 / (2 * form.d[curved])
    linear = form.on_linear_piece(r)
    room = form.u[linear] - alpha[linear]
    gaps[linear] = room * (r[linear] - form.d[linear] * form.u[linear]) + form.d[linear] * room**2 / 2
    return np.asarray(gaps + alpha * spare)


def relative_gap(upper: float, lower: float) -> float:
    """The gap over the larger magnitude of the bounds."""
    if not (math.isfinite(upper) and math.isfinite(lower)):
        return math.inf
    return abs(upper - lower) / max(abs(upper), abs(lower)) if upper != lower else 0.0


def gap_between(upper: float, lower: float, allowance: float) -> float:
    """The gap that is held against the tolerance. It is the relative gap, unless the bounds enclose 0.

    Then it is their distance, in the objective's own units. Where the terms that make up the bounds are smaller than
    1, it is divided by their size, which is read from the allowance for their rounding.
    """
    if not -math.inf < lower <= 0 <= upper < math.inf or lower == upper:
        return relative_gap(upper, lower)
    return (upper - lower) / min(1.0, max(allowance / EPS, upper, -lower))
