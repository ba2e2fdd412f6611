"""What the checker does about side constraints, which no scaling of w and b need satisfy."""

import math

import numpy as np
import scipy.sparse as sp

from formulations.numerics.arrays import Array, Matrix
from formulations.numerics.rounding import Measured, zero_tolerance
from formulations.standard_form.form import Candidate, StandardForm
from svm_qp.duality.projection import project
from svm_qp.runtime import limits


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


def feasibility_tolerance(form: StandardForm, w: Array, b: Array, r: Measured) -> Array:
    """The violation of each hard row that is put down to rounding. Floats seldom meet an equality exactly."""
    rows = form.side_rows
    scores = form.space.measure_scores(w, form.points(rows))
    size = r.size.copy()
    size[rows] = scores.size + np.abs(form.c[rows] @ b) + np.abs(form.p[rows]) + form.target_size
    tolerance = zero_tolerance(Measured(r.value, r.error, size))
    return np.asarray(np.minimum(tolerance, 1e-3 * form.target_size)[form.hard])


def projected(form: StandardForm, w: Array, b: Array, r: Measured) -> tuple[Array, Array, Measured] | None:
    """The nearest point that meets every hard row to rounding, and its residuals. None if none is found."""
    for attempt in range(5):
        clipped = within_bounds(form, w)
        if attempt or not np.array_equal(clipped, w):
            w = clipped
            r = form.residuals(w, b)
        short = r.value[form.hard]
        if np.all(short <= feasibility_tolerance(form, w, b, r)):
            return w, b, r
        if not np.isfinite(short).all() or limits.current().overdue:
            break
        step = project(scaled_rows(form, form.hard, form.column_sizes), short)[0]
        w = w + step[: len(w)] / form.column_sizes
        b = b + step[len(w) :]
    return None


def distance(form: StandardForm, one: Candidate, other: Candidate) -> float:
    """How far apart two primal points are, relatively, with each weight counted by its effect on the scores."""
    if one.w is other.w or (np.array_equal(one.w, other.w) and np.array_equal(one.b, other.b)):
        return 0.0
    first, second = (np.concatenate([point.w * form.column_sizes, point.b]) for point in (one, other))
    apart = float(np.abs(first - second).max() / max(np.abs(first).max(), np.abs(second).max()))
    return apart if math.isfinite(apart) else math.inf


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


def scaled_rows(form: StandardForm, rows: Array, sizes: Array) -> Matrix:
    """The rows (a_i, c_i), for the unknowns (sizes w, b)."""
    A = sp.csr_array(form.vectors(rows)) @ sp.diags_array(1 / sizes)
    return sp.hstack([A, sp.csr_array(form.c[rows])], format="csr")
