"""Solve the standard form exactly, given a good guess of which multipliers are at a bound.

The method is a primal-dual active-set method: solve the KKT equations for the free rows, exchange every row whose
multiplier or residual has the wrong sign, and repeat. It converges only from nearby, so it gives up early.

Source: Hintermüller, Ito and Kunisch (2002), The primal-dual active set strategy as a semismooth Newton method.
"""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from formulations.numerics.arrays import EPS, Array
from formulations.numerics.rounding import zero_tolerance
from formulations.standard_form.form import Candidate, StandardForm
from svm_qp.duality.checker import cancels
from svm_qp.runtime import limits
from svm_qp.solvers.finish.intercepts import best_intercepts
from svm_qp.solvers.finish.repair import feasible_multipliers
from svm_qp.solvers.linalg.kkt import margin_system

_MAX_REFINEMENTS = 8
_SNAP_DISTANCES = (1e-9, 1e-13)
"""Relative distances from a bound within which a multiplier is tried on it."""

_last_optimum: WeakKeyDictionary[StandardForm, Array] = WeakKeyDictionary()
"""The last point to pass `is_optimal`. The native solver stops on that test, and the finish starts with it."""


@dataclass(frozen=True)
class Search:
    """The optimum if it was found, which is what `settled` says, and otherwise the last point tried."""

    point: Candidate
    settled: bool
    steps: int


def free_rows(form: StandardForm, alpha: Array) -> Array:
    """Which multipliers are strictly inside their box."""
    return np.asarray((alpha > 0) & (alpha < form.u))


def violating_rows(form: StandardForm, point: Candidate) -> Array:
    """The rows whose residual has a sign that complementary slackness forbids, by more than rounding."""
    r = form.residuals(point.w, point.b)
    gradient = r.value - form.d * point.alpha
    tolerance = zero_tolerance(r)
    if not form.p.all():  # all the terms of such a row may be 0
        tolerance = np.where(form.p == 0, np.maximum(tolerance, EPS * r.size.mean()), tolerance)
    should_rise = (gradient > tolerance) & (point.alpha < form.u)
    should_fall = (gradient < -tolerance) & (point.alpha > 0)
    return np.flatnonzero(should_rise | should_fall)


def is_stationary(form: StandardForm, point: Candidate) -> bool:
    """Whether w = w(alpha) and the equalities hold to rounding."""
    imbalance = form.imbalance(point.alpha)
    if np.any(np.abs(imbalance.value) > imbalance.error):
        return False
    beta = form.beta(point.alpha)
    if not np.array_equal(point.w, form.space.matching(point.w, beta)):
        # Coefficients other than beta will do in one case: both stand for the zero vector.
        return not point.w.any() and cancels(form, point.alpha)
    w = form.space.measure_combination(beta)
    return bool(np.all(np.abs(point.w - w.value) <= 2 * w.error + 32 * EPS * (w.size + np.abs(point.w).max())))


def is_optimal(form: StandardForm, point: Candidate) -> bool:
    """Whether every KKT condition holds to rounding."""
    unknowns = np.concatenate([point.alpha, point.w, point.b])
    if form in _last_optimum and np.array_equal(_last_optimum[form], unknowns):
        return True
    in_box = bool(np.all((point.alpha >= 0) & (point.alpha <= form.u)))
    if not in_box or len(violating_rows(form, point)) or not is_stationary(form, point):
        return False
    _last_optimum[form] = unknowns
    return True


def settle(form: StandardForm, point: Candidate, rounds: int) -> Candidate | None:
    """The optimum, if it has the free rows of this point or so many rounds of exchanges reach it."""
    free = free_rows(form, point.alpha)
    last_exchanged = len(form)
    for _ in range(rounds):
        if limits.current().expired:
            return None
        point = _solve_on_free_rows(form, point, np.flatnonzero(free))
        exchanged = np.flatnonzero((point.alpha < 0) | (point.alpha > form.u))
        if len(exchanged):  # these multipliers left their box, and are fixed at the bound
            negligible = free & (np.abs(point.alpha) <= 8 * EPS * np.minimum(point.alpha.max(), form.u))
            free[exchanged] = False
            free[negligible] = False
            point = Candidate(np.clip(point.alpha * ~negligible, 0, form.u), point.w, point.b)
        else:
            point = with_best_intercepts(form, point)
            if optimum := at_zero(form, point):
                return optimum
            exchanged = violating_rows(form, point)
            if len(exchanged) == 0:
                return point if is_stationary(form, point) else None
            if free[exchanged].any():  # the free rows cannot all lie on the margin
                return None
            free[exchanged] = True
        if len(exchanged) > 2 * last_exchanged + 2:  # diverging
            return None
        last_exchanged = len(exchanged)
    return None


def with_best_intercepts(form: StandardForm, point: Candidate) -> Candidate:
    """The point with each intercept that no free row fixes put in the middle of its interval. Coupled ones stay."""
    fixed = form.c[free_rows(form, point.alpha)].any(axis=0)
    if fixed.all() or form.coupled:
        return point
    return Candidate(point.alpha, point.w, np.where(fixed, point.b, best_intercepts(form, point.w)))


def at_zero(form: StandardForm, point: Candidate) -> Candidate | None:
    """The point with w exactly 0, if that is optimal."""
    if form.coupled and not form.q.any() and np.max(form.p - form.offsets(point.b)) <= 1e-9 * form.target_size:
        trial = Candidate(np.zeros(len(form)), np.zeros_like(point.w), point.b)  # the intercepts alone meet each target
        if is_optimal(form, trial):
            return trial
    if not point.w.any() or not cancels(form, point.alpha):
        return None
    zero = np.zeros_like(point.w)
    trial = Candidate(point.alpha, zero, point.b if form.coupled else best_intercepts(form, zero))
    return trial if is_optimal(form, trial) else None


def at_origin(form: StandardForm) -> Candidate | None:
    """w = 0 and b = 0, if that is optimal with evenly spread multipliers, which cancel on a tube's two walls."""
    alpha = feasible_multipliers(form, np.zeros(len(form)))
    if alpha is None or form.beta(alpha).any():
        return None
    trial = Candidate(alpha, np.zeros(form.space.dimension), np.zeros(len(form.q)))
    return trial if is_optimal(form, trial) else None


def snap_to_bounds(form: StandardForm, optimum: Candidate) -> Candidate:
    """The optimum without multipliers that only rounding keeps off a bound.

    A multiplier near a bound moves onto it only if the KKT conditions then hold again.
    """
    alpha = optimum.alpha
    free = free_rows(form, alpha)
    last_count = 0
    for distance in _SNAP_DISTANCES:
        near_zero = free & (alpha <= distance * alpha.max()) & (alpha < form.u / 2)
        near_upper = free & (alpha >= form.u * (1 - distance))
        count = int(np.count_nonzero(near_zero | near_upper))
        if count not in (0, last_count):
            snapped = np.where(near_zero, 0.0, np.where(near_upper, form.u, alpha))
            if better := settle(form, Candidate(snapped, optimum.w, optimum.b), rounds=3):
                return better
        last_count = count
    return optimum


def _solve_on_free_rows(form: StandardForm, point: Candidate, free: Array) -> Candidate:
    """Put these rows on the margin, by iterative refinement of alpha, w and b. g, h and t are as in `linalg.kkt`."""
    system = margin_system(form, free, form.d[free])
    alpha, w, b = point.alpha.copy(), point.w, point.b
    last_error = np.inf
    for refinement in range(_MAX_REFINEMENTS):
        beta = form.beta(alpha)
        combination = form.space.measure_combination(beta)
        w = form.space.matching(w, beta)
        r = form.residuals(w, b, free)
        g = w - combination.value
        h = form.imbalance(alpha)
        t = r.value - form.d[free] * alpha[free]
        error = max(
            _times_rounding(t, r.error + EPS * r.size),
            _times_rounding(g, combination.error + EPS * (combination.size + np.abs(w).max())),
            _times_rounding(h.value, 4 * EPS * h.size),
        )
        if error <= 1 or (refinement > 2 and error > last_error / 2):
            break
        last_error = error
        step = system.solve(g, h.value, t)
        alpha[free] += step.alpha
        w = w + step.w
        b = b + step.b
    return Candidate(alpha, form.matching_w(w, alpha), b)


def _times_rounding(residual: Array, rounding: Array) -> float:
    """The largest ratio of a residual to its rounding. The tiny terms keep it finite where that is 0."""
    return float(np.max(np.abs(residual) / (rounding + 1e-290 + 1e-30 * np.abs(residual)), initial=0.0))
