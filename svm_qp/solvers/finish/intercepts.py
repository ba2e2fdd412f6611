"""The intercepts that are best for a given w.

Where each row involves one intercept, the primal objective is a sum of convex, piecewise quadratic functions of one
variable. Each is minimised exactly, by sorting its breakpoints and bisecting on the slope. Coupled intercepts are found
together, by the method of multipliers.
"""

import math
from bisect import bisect_left

import numpy as np

from formulations.numerics.arrays import EPS, Array
from formulations.standard_form.form import Candidate, StandardForm
from svm_qp.solvers.linalg.coupling import InterceptBasis, balance


def best_intercepts(form: StandardForm, w: Array) -> Array:
    """The b that is best for this w: the middle of each interval of best values, unless they are coupled."""
    if form.lower is not None:
        return best_intercepts(form.excess, form.point_in_excess(Candidate(w=w)).w)
    if form.coupled:
        return _best_together(form, form.residuals(w, np.zeros(len(form.q))).value)
    return np.array([_middle(*interval) for interval in intercept_intervals(form, w)])


def intercept_intervals(form: StandardForm, w: Array) -> list[tuple[float, float]]:
    """For each intercept, the least and the greatest value that are best for this w. They must not be coupled."""
    if len(form.q) == 0:
        return []
    r = form.residuals(w, np.zeros(len(form.q))).value
    return [_interval(form, r, k) for k in range(len(form.q))]


def coupled_intervals(form: StandardForm, alpha: Array, b: Array, r: Array) -> Array:
    """The least and the greatest optimal value of each coupled intercept, given an optimum and its residuals.

    Complementary slackness lets b move in the directions that the free rows leave flat, until a row at a bound reaches
    its margin. Each end is a linear program over those directions.
    """
    from scipy.optimize import linprog

    ends = np.column_stack([b, b])
    flat = InterceptBasis(form, (alpha > 0) & (alpha < form.u)).flat
    inward = (alpha == 0).astype(float) - (alpha == form.u)
    room = np.maximum(-inward * (r - form.d * alpha), 0.0)
    unit = np.abs(r).max() or 1.0
    A = -inward[:, None] * (form.c @ flat)
    for k in np.flatnonzero(flat.any(axis=1)):
        for end, direction in enumerate((-1.0, 1.0)):
            cost = -direction * flat[k] * form.intercept_sizes[k]
            found = linprog(cost, A, room / unit, bounds=(None, None), options={"presolve": False})
            ends[k, end] += unit * flat[k] @ found.x if found.success else direction * math.inf
    return ends


def _best_together(form: StandardForm, r: Array) -> Array:
    """The proximal point method on  max r.alpha - 1/2 sum_i d_i alpha_i^2  over the dual's feasible set."""
    b = np.zeros(len(form.q))
    unit = np.abs(r).max() or 1.0
    if not math.isfinite(unit):
        return b
    alpha = np.zeros(len(form))
    first_sigma = (form.slope(np.full(len(form), unit)).mean() or 1.0) / unit
    for sigma in first_sigma * np.logspace(0, 14, 15):
        rate = sigma / (1 + sigma * form.d)
        centre = alpha
        step, alpha = balance(form, rate * (centre / sigma + r - form.offsets(b)), rate)
        b += step
        if np.abs(alpha - centre).max() <= EPS * sigma * unit:
            break
    return b


def _middle(low: float, high: float) -> float:
    ends = [end for end in (low, high) if math.isfinite(end)]
    return sum(ends) / max(len(ends), 1)


def _interval(form: StandardForm, r: Array, k: int) -> tuple[float, float]:
    """Row i pays below its breakpoint r_i / c_i if c_i > 0, and above it if not. The slope rises at each.

    Huber's loss has a second breakpoint. There its quadratic piece ends, and a hinge of weight u_i takes over.
    """
    rows = np.flatnonzero(form.c[:, k])
    if len(rows) == 0:
        return -math.inf, math.inf
    huber = form.huber[form.c[form.huber, k] != 0]
    c = form.c[np.concatenate([rows, huber]), k]
    breakpoints = np.concatenate([r[rows], r[huber] - form.d[huber] * form.u[huber]]) / c
    hard = np.flatnonzero(np.isinf(form.u[rows]) & (form.d[rows] == 0))
    floor = np.max(breakpoints[hard[c[hard] > 0]], initial=-math.inf)
    ceiling = np.min(breakpoints[hard[c[hard] < 0]], initial=math.inf)
    if floor >= ceiling:  # no b satisfies the hard rows, and this one comes nearest
        nearest = float(floor + ceiling) / 2
        return nearest, nearest

    order = np.argsort(breakpoints)
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    breakpoints = breakpoints[order]
    weights = (c * np.concatenate([form.hinge_weight[rows], form.u[huber]]))[order]
    rising = np.maximum(-weights, 0)
    falling = np.maximum(weights, 0)

    # Each quadratic piece runs between two places in the sorted breakpoints, or from one to the end of the line.
    curved = np.flatnonzero(form.d[rows])
    starts = place[curved]
    ends = np.where(c[curved] > 0, -1, len(order))
    ends[np.isfinite(form.u[rows[curved]])] = place[len(rows) :]
    curvatures = c[curved] ** 2 / form.d[rows[curved]]

    def quadratic(j: int) -> Array:
        """Which curved rows are on their quadratic piece, at a b that has the first j breakpoints on its left."""
        return np.asarray((starts < j) != (ends < j))

    def slope(j: int, b: float) -> float:
        """At such a b; 0 if only rounding says otherwise."""
        up = rising[:j].sum() + form.q[k]
        down = falling[j:].sum()
        inside = quadratic(j)
        smooth = curvatures[inside] @ (breakpoints[starts[inside]] - b)
        flat = abs(up - down - smooth) <= 16 * EPS * (abs(up) + abs(form.q[k]) + down)
        return 0.0 if flat else float(up - down - smooth)

    def crossing(strictly: bool) -> float:
        """The least b from which the slope is above 0, or at least 0."""

        def passed(j: int, b: float) -> bool:
            return slope(j, b) > 0 if strictly else slope(j, b) >= 0

        j = bisect_left(range(len(breakpoints)), True, key=lambda j: passed(j + 1, breakpoints[j]))
        if j < len(breakpoints) and not passed(j, breakpoints[j]):
            return float(breakpoints[j])
        # The crossing is inside the piece that has j breakpoints on its left, where the slope is linear.
        curvature = curvatures[quadratic(j)].sum()
        end = breakpoints[min(j, len(breakpoints) - 1)]
        if curvature == 0:
            if j == len(breakpoints):
                return math.inf
            return float(breakpoints[j - 1]) if j else -math.inf
        return float(end - slope(j, end) / curvature)

    low, high = (float(np.clip(crossing(strictly), floor, ceiling)) for strictly in (False, True))
    return min(low, high), max(low, high)
