"""Where the augmented Lagrangian method begins: a point, a first sigma, and a band for screening."""

from collections.abc import Callable

import numpy as np

from formulations.numerics.arrays import rows_at
from formulations.standard_form.feature_space import FeatureSpace
from formulations.standard_form.form import Candidate, StandardForm
from svm_qp.solvers.finish.repair import feasible_multipliers
from svm_qp.solvers.linalg.rows import Rows
from svm_qp.solvers.native.budget import Budget
from svm_qp.solvers.native.linear.coordinate_ascent import coordinate_ascent
from svm_qp.solvers.native.linear.iterate import Iterate

_SUBSAMPLING = 8
"""A subsample has one row in so many."""
_WIDE = 250
"""Sparse data with more features than this starts with coordinate ascent."""
_MOST_STIFFNESS = 1e4
"""The first sigma |a_i|^2, at most. With less, long rows spend outer steps on raising sigma while every row is free."""


def first_iterate(
    form: StandardForm, start: Candidate | None, budget: Budget, solve_subsample: Callable[[StandardForm], Candidate]
) -> Iterate:
    """From the given start, or coordinate ascent if the rows are wide, or a subsample if they are many, or 0."""
    rows = Rows(form)
    mean_square, bound, unit = _typical_sizes(rows)
    v = np.zeros(rows.size)
    alpha = np.zeros(len(form))
    sigma = min(0.9 * bound / unit, _MOST_STIFFNESS / mean_square)

    if start is not None and start.w is not None:
        sigma = 10 * max(sigma, min(bound, start.alpha.max()) / unit)
        return Iterate(rows, rows.joined(start), start.alpha.copy(), sigma, unit)
    if rows.sparse and rows.features > _WIDE:
        passes = 8 if rows.features > 4 * _WIDE else 5
        violation = max(coordinate_ascent(rows, v, alpha, passes, budget.settings), 1e-6 * unit)
        return Iterate(rows, v, alpha, sigma * unit / violation, unit, band=violation)
    if len(form) > _SUBSAMPLING * max(20 * rows.size, 400) and (subsample := _subsample(form)) is not None:
        found = solve_subsample(subsample)
        # Centred in their boxes, the multipliers smooth each hinge evenly, over about the subsample's error.
        alpha = form.hinge_weight / 2
        alpha[form.side_rows] = found.alpha[subsample.side_rows]
        sigma = bound / (0.45 * unit) if np.isfinite(bound) else 100 * sigma
        return Iterate(rows, rows.joined(found), alpha, sigma, unit, band=0.8 * unit)
    return Iterate(rows, v, alpha, sigma, unit)


def _typical_sizes(rows: Rows) -> tuple[float, float, float]:
    """Those of |a_i|^2, of u_i and of a residual, from about 200 rows."""
    form = rows.form
    some = slice(0, len(form) - len(form.side_rows), 1 + len(form) // 200)
    mean_square = float(rows.squared_lengths[some].mean()) or 1.0
    bounds = np.sort(form.u[some])
    bound = float(bounds[(len(bounds) - 1) // 2] + bounds[len(bounds) // 2]) / 2  # the median
    # A residual is as large as the targets, or without any, as the scores that the equalities force.
    forced = mean_square * (np.abs(form.q).sum() * min(bound, 1.0)) ** 0.5
    return mean_square, bound, float(np.ptp(form.p[some]) / 2 or form.target_size or forced or 1.0)


def _subsample(form: StandardForm) -> StandardForm | None:
    """Some of the samples, and every side row. None where that would not be alike."""
    if len(form.hard) > len(form.side_rows):
        return None
    kept = np.flatnonzero((np.random.default_rng(0).random(len(form)) < 1 / _SUBSAMPLING) | (form.sample < 0))
    # Weighted to stand for all, few rows overfit. But an equality's q and a side row's multiplier need the full scale.
    weight = len(form) / len(kept) if form.q.any() or len(form.side_rows) else 1.0
    subsample = StandardForm(
        space=FeatureSpace(rows_at(form.space.X, form.points(kept))),
        point=None,
        sign=form.sign[kept],
        p=form.p[kept],
        u=form.u[kept] * weight,
        d=form.d[kept] / weight,
        c=form.c[kept],
        q=form.q,
        sample=form.sample[kept],
        samples=form.samples,
    )
    if form.q.any() and feasible_multipliers(subsample, np.zeros(len(kept))) is None:
        return None
    return subsample
