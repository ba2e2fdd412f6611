"""The checker's last stage: a kernel model's residuals to 32 digits, and the repair that they make possible.

Rounding the optimal coefficients to float64 moves the free rows off the margin, and their slack can cost more than the
tolerance. So the primal point gets a correction at the level of that rounding, which is kept apart from it. The dual
needs none: its objective is flat at the optimum.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from formulations.numerics.arrays import EPS, Array
from formulations.numerics.double_double import ROUNDING, Double
from formulations.numerics.rounding import Measured, zero_tolerance
from formulations.standard_form.form import Candidate, StandardForm
from formulations.standard_form.penalties import Penalty
from svm_qp.duality.repair import PrimalPoint, feasible_point
from svm_qp.runtime import interrupts, limits

LEAST_TOLERANCE = 1e-14
"""The objectives are still added up in float64, so a smaller relative gap is out of reach."""
_MAX_VALUES = 2e8
"""The most kernel values in one pass."""
_LONG_ORDER = 1_500


def is_offered(form: StandardForm, point: Candidate, tol: float) -> bool:
    """Whether this stage takes the form, and a complete candidate of this size."""
    is_plain = type(form.penalty) is Penalty and form.lower is None and not form.coupled and not len(form.side_rows)
    if not (is_plain and form.space.has_extended_scores and tol >= LEAST_TOLERANCE):
        return False
    fits = np.count_nonzero((point.alpha > 0) & (point.alpha < form.u)) <= limits.current().order(2.5)
    return bool(fits) and 0 < int(np.count_nonzero(point.w)) ** 2 <= _MAX_VALUES and not limits.current().expired


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The residuals r, the scores f = K w and the cost 1/2 |w|^2 of a primal point."""

    r: Measured
    scores: Measured
    cost: Measured


def evaluate(form: StandardForm, w: Array, b: Array) -> Evaluation:
    """In double-double arithmetic, but for rows that are clearly beyond the margin and so cost nothing."""
    r = form.residuals(w, b)
    rows = np.flatnonzero(form.on_rows(w != 0) | (r.value > -4 * zero_tolerance(r)))
    points, place = np.unique(form.points(rows), return_inverse=True)
    f, f_error = form.space.extended_scores(w, points, limits.current().deadline)

    terms = np.column_stack([form.p[rows], -form.c[rows]])
    targets, target_error = Double.of(terms).row_dots(Double.of(np.append(1.0, b)))
    sharp = (targets - f[place] * Double.of(form.sign[rows])).high
    adding = 2 * ROUNDING * (np.abs(targets.high) + np.abs(f.high[place])) + EPS * np.abs(sharp)
    r = _replaced(r, rows, sharp, f_error[place] + target_error + adding)
    scores = _replaced(form.space.measure_scores(w), points, f.high, f_error + EPS * np.abs(f.high))
    return Evaluation(r, scores, _dot(w[points] / 2, f, f_error))


def imbalance(form: StandardForm, alpha: Array) -> Measured:
    """q - sum_i alpha_i c_i, to about its last bit."""
    h, error = Double.of(np.column_stack([form.q, -form.c.T])).row_dots(Double.of(np.append(1.0, alpha)))
    return Measured(h.high, error + EPS * np.abs(h.high), None)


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


def shifted_residuals(form: StandardForm, r: Measured, dw: Array, db: Array) -> Measured:
    """The residuals at (w + dw, b + db), from those at (w, b). Float64 will do, since the change is small."""
    change = form.space.measure_scores(dw)
    scores, offsets = form.sign * form.on_rows(change.value), form.offsets(db)
    adding = 2 * EPS * (np.abs(r.value) + np.abs(scores) + np.abs(offsets))
    return Measured(r.value - (scores + offsets), r.error + form.on_rows(change.error) + adding, r.size)


def corrected_point(form: StandardForm, point: Candidate, evaluation: Evaluation) -> PrimalPoint:
    """The feasible point next to this one whose free rows lie on the margin. `moved` is in the kernel's norm."""
    alpha = point.alpha
    free = np.flatnonzero((alpha > 0) & (alpha < form.u))
    dalpha, db = newton_step(form, free, evaluation.r.value - form.d * alpha, imbalance(form, alpha).value)
    dw = form.combine(dalpha)
    r = shifted_residuals(form, evaluation.r, dw, db)

    # 1/2 |w + dw|^2 = 1/2 |w|^2 + dw.f + 1/2 |dw|^2
    square = form.space.measure_square(Measured.exact(dw))
    cross = _dot(dw, Double.of(evaluation.scores.value), evaluation.scores.error)
    terms = [evaluation.cost.value, cross.value, square.value / 2]
    adding = 2 * EPS * sum(map(abs, terms))
    cost = Measured(sum(terms), evaluation.cost.error + cross.error + square.error + adding, None)

    length = np.sqrt(max(2 * evaluation.cost.value, 1e-300))
    largest_score = length * np.sqrt(form.space.diagonal().max())
    moved_b = np.abs(db) / np.maximum(np.abs(point.b), largest_score / form.intercept_sizes)
    moved = float(np.max(moved_b, initial=np.sqrt(square.value + square.error) / length))
    q_b = _dot(form.q, Double.sum(point.b, db), np.zeros(len(db)))
    repaired = feasible_point(form, point.w, point.b, r)
    return replace(repaired, cost=cost, q_b=q_b, moved=repaired.moved + moved)


def _dot(a: Array, values: Double, errors: Array) -> Measured:
    """a . values, which have these errors."""
    if len(a) == 0:
        return Measured.exact(0.0)
    total, error = values[None].row_dots(Double.of(a))
    return Measured(total.high[0], error[0] + np.abs(a) @ errors + EPS * abs(total.high[0]), None)


def _replaced(plain: Measured, at: Array, value: Array, error: Array) -> Measured:
    result = Measured(plain.value.copy(), plain.error.copy(), plain.size)
    result.value[at], result.error[at] = value, error
    return result
