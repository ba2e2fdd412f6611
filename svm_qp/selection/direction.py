"""How the optimum moves as C grows.

Write v for the rate of change of alpha. A row inside the margin keeps alpha_i = C s_i, so v_i = s_i, and a row
beyond it keeps v_i = 0. The rates of the rows on the margin solve a small problem of their own:

    minimise    1/2 |sum_i v_i a_i|^2
    subject to  sum_i v_i c_i = 0,    v_i >= 0 where alpha_i = 0,    v_i <= s_i where alpha_i = C s_i

Its multiplier is the rate of b. It always has an answer, however many rows tie or repeat, because it is bounded
below by 0 and v = alpha / C is feasible. A primal active-set method (Nocedal and Wright, 2006, "Numerical
Optimization") starts there, and mostly ends after one solve.
"""

from dataclasses import dataclass, replace

import numpy as np

from formulations.numerics.arrays import Array
from formulations.numerics.rounding import Measured, zero_tolerance
from formulations.standard_form.form import Candidate, StandardForm
from svm_qp.duality.checker import cancels
from svm_qp.solvers.finish.active_set import free_rows
from svm_qp.solvers.linalg.kkt import margin_system


@dataclass(frozen=True, eq=False)
class Direction:
    """The rates of alpha, w and b, and of the residuals, with 0 for those that only rounding moves."""

    rate: Candidate
    r: Array


def direction(form: StandardForm, s: Array, alpha: Array, on: Array, moving: Array) -> Direction:
    """The direction from an optimum at which the rows `on` are on the margin.

    `moving` is a guess at the rows whose multipliers are about to leave a bound.
    """
    rates = replace(form, p=np.zeros(len(form)))
    at_lower = alpha == 0
    at_upper = alpha == form.u
    if not at_upper.any():  # no bound binds, so this is the hard margin, and nothing moves any more
        return Direction(Candidate(0 * s, np.zeros(form.space.dimension), 0 * form.q), 0 * s)
    low, high = np.where(at_lower, 0.0, -np.inf), np.where(at_upper, s, np.inf)
    v = alpha / form.u * s
    F = free_rows(form, alpha) | moving
    for _ in range(20 + 4 * np.count_nonzero(on)):
        target, r = _least_norm(rates, v, np.flatnonzero(F))
        outside = np.flatnonzero((target.alpha < low) | (target.alpha > high))
        if len(outside):  # go as far as the bounds allow, and hold the rows that stop us
            bound = np.clip(target.alpha, low, high)[outside]
            shares = (bound - v[outside]) / (target.alpha - v)[outside]
            v = np.clip(v + shares.min() * (target.alpha - v), low, high)
            first = shares == shares.min()
            v[outside[first]] = bound[first]
            F[outside[first]] = False
            continue
        v = target.alpha
        crossing = np.where(on & ~F, np.where(at_lower, r.value, -r.value) - zero_tolerance(r), 0.0)
        if crossing.max() <= 0 or cancels(rates, v):  # nothing is shorter than 0
            break
        F[np.argmax(crossing)] = True
    return Direction(target, np.where(F | (np.abs(r.value) <= zero_tolerance(r)), 0.0, r.value))


def _least_norm(rates: StandardForm, v: Array, F: Array) -> tuple[Candidate, Measured]:
    """Change v on the rows F so that they stay on the margin. The second pass removes the first one's rounding."""
    system = margin_system(rates, F, np.zeros(len(F)))
    v = v.copy()
    w = rates.combine(v)
    b = np.zeros(len(rates.q))
    for _ in range(2 if len(F) else 0):
        t = -rates.sign[F] * rates.space.scores(w, F) - rates.c[F] @ b
        step = system.solve(w - rates.combine(v), rates.imbalance(v).value, t)
        v[F] += step.alpha
        w = rates.matching_w(w + step.w, v)
        b = b + step.b
    return Candidate(v, w, b), rates.residuals(w, b)
