"""A kernel model's residuals and objectives to 32 digits, for the answers that float64 cannot certify.

Rounding the optimal coefficients to float64 moves the free rows off the margin, and their slack can cost more than the
tolerance. So the primal point gets a correction at the level of that rounding, which is kept apart from it. The dual
needs none: its objective is flat at the optimum.
"""

from dataclasses import dataclass

import numpy as np

from formulations.numerics.arrays import EPS, Array
from formulations.numerics.double_double import ROUNDING, Double
from formulations.numerics.rounding import Measured, zero_tolerance
from formulations.standard_form.form import StandardForm
from formulations.standard_form.penalties import Penalty


def applies(form: StandardForm) -> bool:
    """Whether the form is plain, and its kernel has values in double-double arithmetic."""
    is_plain = type(form.penalty) is Penalty and form.lower is None and not form.coupled and not len(form.side_rows)
    return is_plain and form.space.has_extended_scores


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The residuals r, the scores f = K w and the cost 1/2 |w|^2 of a primal point."""

    r: Measured
    scores: Measured
    cost: Measured


def evaluate(form: StandardForm, w: Array, b: Array, deadline: float) -> Evaluation:
    """In double-double arithmetic, but for rows that are clearly beyond the margin and so cost nothing."""
    assert applies(form)
    r = form.residuals(w, b)
    rows = np.flatnonzero(form.on_rows(w != 0) | (r.value > -4 * zero_tolerance(r)))
    points, place = np.unique(form.points(rows), return_inverse=True)
    f, f_error = form.space.extended_scores(w, points, deadline)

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


def shifted_residuals(form: StandardForm, r: Measured, dw: Array, db: Array) -> Measured:
    """The residuals at (w + dw, b + db), from those at (w, b). Float64 will do, since the change is small."""
    change = form.space.measure_scores(dw)
    scores, offsets = form.sign * form.on_rows(change.value), form.offsets(db)
    adding = 2 * EPS * (np.abs(r.value) + np.abs(scores) + np.abs(offsets))
    return Measured(r.value - (scores + offsets), r.error + form.on_rows(change.error) + adding, r.size)


def corrected(
    form: StandardForm, w: Array, b: Array, dw: Array, db: Array, deadline: float
) -> tuple[Measured, Measured, Measured, float]:
    """At (w + dw, b + db): the residuals, 1/2 |w|^2, q.b, and the relative length of the correction."""
    evaluation = evaluate(form, w, b, deadline)
    r = shifted_residuals(form, evaluation.r, dw, db)

    # 1/2 |w + dw|^2 = 1/2 |w|^2 + dw.f + 1/2 |dw|^2
    square = form.space.measure_square(Measured.exact(dw))
    cross = _dot(dw, Double.of(evaluation.scores.value), evaluation.scores.error)
    terms = [evaluation.cost.value, cross.value, square.value / 2]
    adding = 2 * EPS * sum(map(abs, terms))
    cost = Measured(sum(terms), evaluation.cost.error + cross.error + square.error + adding, None)

    length = np.sqrt(max(2 * evaluation.cost.value, 1e-300))
    largest_score = length * np.sqrt(form.space.diagonal().max())
    moved_b = np.abs(db) / np.maximum(np.abs(b), largest_score / form.intercept_sizes)
    moved = float(np.max(moved_b, initial=np.sqrt(square.value + square.error) / length))
    return r, cost, _dot(form.q, Double.sum(b, db), np.zeros(len(db))), moved


def _dot(a: Array, values: Double, errors: Array) -> Measured:
    """a . values, which have these errors."""
    if len(a) == 0:
        return Measured(0.0, 0.0, 0.0)
    total, error = values[None].row_dots(Double.of(a))
    return Measured(total.high[0], error[0] + np.abs(a) @ errors + EPS * abs(total.high[0]), abs(total.high[0]))


def _replaced(plain: Measured, at: Array, value: Array, error: Array) -> Measured:
    result = Measured(plain.value.copy(), plain.error.copy(), plain.size)
    result.value[at], result.error[at] = value, error
    return result
