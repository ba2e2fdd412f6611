"""Follow the soft margin's optimum from one value of C to another, a straight piece at a time.

This is the homotopy of Hastie, Rosset, Tibshirani and Zhu (2004), "The entire regularization path for the support
vector machine", with C as its parameter in place of 1 / C. A piece ends at an event: a multiplier reaches a bound,
or a row reaches the margin. `direction.py` gives the next piece's direction.

Two safeguards are this project's own. Each end is solved again to machine precision, so errors never add up, and
duality confirms that the line between two ends is optimal all along.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from formulations.numerics.arrays import Array
from formulations.numerics.rounding import Measured, zero_tolerance
from formulations.standard_form.form import Candidate, StandardForm
from svm_qp.duality.checker import row_gaps
from svm_qp.selection.direction import direction
from svm_qp.solvers.finish.active_set import free_rows, is_optimal, settle, with_best_intercepts
from svm_qp.solvers.finish.proximal import find_optimum
from svm_qp.solvers.finish.repair import judge

_SHORTEST_STEP = 1e-12  # in C, relatively
_STALLED_STEP = 1e-9  # a relative step that makes no headway
_GAP_BETWEEN_ENDS = 1e-11  # the relative gap that may open between two ends


@dataclass(frozen=True, eq=False)
class Knot:
    """A point of the path. `unit` is the form at C = 1, whose bounds are the weights s."""

    unit: StandardForm
    C: float
    point: Candidate

    @cached_property
    def form(self) -> StandardForm:
        return replace(self.unit, u=self.C * self.unit.u)

    @cached_property
    def r(self) -> Measured:
        return self.form.residuals(self.point.w, self.point.b)

    @cached_property
    def on(self) -> Array:
        """Which rows are on the margin."""
        alpha = self.point.alpha
        r = self.r.value
        tolerance = zero_tolerance(self.r)
        return np.asarray(((alpha > 0) | (r >= -tolerance)) & ((alpha < self.form.u) | (r <= tolerance)))

    def settled(self) -> "Knot":
        """The optimum near this point. Rows that all but repeat may have no exact one, and a tiny gap must do."""
        form = self.form
        point = self.point
        if not is_optimal(form, point):
            point = settle(form, point, rounds=4) or point
        search = find_optimum(form, point, gap=0.0, deadline=0.0)  # with no time to search, this only tidies
        if (
            not search.settled
            and (gap := judge(form, point, _GAP_BETWEEN_ENDS).certificate.relative_gap) > _GAP_BETWEEN_ENDS
        ):
            search = find_optimum(form, point, gap)
        return replace(self, point=search.point)


def between(start: Knot, end: Knot, C: float) -> Knot:
    """The point at C on the line from start to end, with b in the middle of its interval if it has one."""
    t = (C - start.C) / (end.C - start.C)
    one = start.point
    other = end.point
    unit = start.unit
    if t in (0, 1):
        return end if t else start
    at_upper = (one.alpha == start.form.u) & (other.alpha == end.form.u)
    u = C * unit.u
    alpha = np.where(at_upper, u, np.clip(one.alpha + t * (other.alpha - one.alpha), 0, u))
    w = one.w + t * (other.w - one.w)
    if w.any():
        w = unit.matching_w(w, alpha)
    point = Candidate(alpha, w, one.b + t * (other.b - one.b))
    return Knot(unit, C, with_best_intercepts(replace(unit, u=u), point))


def follow(knot: Knot, C_max: float) -> Iterator[Knot]:
    """The ends of the pieces after this optimum, up to C_max.

    Rows that differ by little more than rounding can crowd events together without end. While they do, ever
    longer strides are tried, which stand only if they are straight.
    """
    stride = _SHORTEST_STEP
    on_before = knot.on
    while C_max > knot.C:
        C_shortest = min(knot.C * (1 + _SHORTEST_STEP), C_max)
        C_stride = min(knot.C * (1 + stride), C_max)
        end = _advance_with_no_free_row(knot, C_shortest, C_max) or _advance(knot, knot.on & ~on_before, C_max)
        stalled = max(C_stride, knot.C * (1 + _STALLED_STEP)) > end.C
        if C_stride > end.C:
            end = _scaled(end, C_stride)
        end = end.settled()
        while C_shortest < end.C and not _straight(knot, end):  # backtrack
            C_nearer = min(2 * knot.C, (knot.C + end.C) / 2)
            end = between(knot, end, max(C_shortest, C_nearer)).settled()
        stride = max(8 * (end.C / knot.C - 1), _SHORTEST_STEP) if stalled and C_stride <= end.C else _SHORTEST_STEP
        on_before = knot.on
        knot = end
        yield knot


def _advance(knot: Knot, entering: Array, C_max: float) -> Knot:
    """Along the direction to the first event, which a ratio test finds."""
    form = knot.form
    s = knot.unit.u
    point = knot.point
    move = direction(form, s, point.alpha, knot.on, entering)
    v = move.rate.alpha
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        to_lower = np.where((v < 0) & (point.alpha > 0), point.alpha / -v, math.inf)
        to_upper = np.where((v > s) & (point.alpha < form.u), (form.u - point.alpha) / (v - s), math.inf)
        to_margin = np.where(~knot.on & (knot.r.value * move.r < 0), -knot.r.value / move.r, math.inf)
    t = float(min(to_lower.min(), to_upper.min(), to_margin.min()))
    C = min(knot.C + t, C_max)
    t = min(t, C_max - knot.C)
    at_upper = (to_upper <= t) | ((point.alpha == form.u) & (v == s))
    alpha = np.where(at_upper, C * s, np.where(to_lower <= t, 0.0, np.clip(point.alpha + t * v, 0, C * s)))
    w = form.matching_w(point.w + t * move.rate.w, alpha)
    return Knot(knot.unit, C, Candidate(alpha, w, point.b + t * move.rate.b))


def _scaled(knot: Knot, C: float) -> Knot:
    """Feasible multipliers at another C, with alpha and w in proportion to it."""
    unit = knot.unit
    point = knot.point
    alpha = point.alpha / knot.form.u * (C * unit.u)
    w = point.w * (C / knot.C)
    if point.w.any():
        w = unit.matching_w(w, alpha)
    return Knot(unit, C, Candidate(alpha, w, point.b))


def _advance_with_no_free_row(knot: Knot, least: float, C_max: float) -> Knot | None:
    """With every multiplier at a bound, alpha and w grow in proportion to C until no b fits any more.

    Each row bounds b on one side by y_i - w.x_i, which is linear in C. Starting from C_max, move back to where
    the two rows that conflict most just agree, until none conflict.
    """
    form = knot.form
    point = knot.point
    if len(form.q) == 0 or free_rows(form, point.alpha).any():
        return None
    y = form.sign
    C = C_max
    scores = form.space.measure_scores(point.w)
    slope = scores.value / knot.C
    bounds_b_below = (y > 0) == (point.alpha == 0)
    tolerance = zero_tolerance(scores) / knot.C
    while least <= C:
        i = np.argmax(np.where(bounds_b_below, y - C * (slope + tolerance), -math.inf))
        j = np.argmin(np.where(bounds_b_below, math.inf, y - C * (slope - tolerance)))
        conflict = y[i] - y[j] > C * (slope[i] + tolerance[i] - slope[j] + tolerance[j])
        agree = float((y[i] - y[j]) / (slope[i] - slope[j])) if conflict and slope[i] != slope[j] else 0.0
        if not conflict or agree == C:
            return _scaled(replace(knot, point=replace(point, b=np.array([y[i] - C * slope[i]]))), C)
        C = agree if agree < C else 0.0
    return None


def _straight(start: Knot, end: Knot) -> bool:
    """Whether every point between two optima is optimal.

    At a share t of the way, the duality gap is at most t (1 - t) times the two gaps that come of pairing one
    end's multipliers with the other's residuals. The optimum is concave in C, and at least half the sum of alpha.
    """

    def gap(multipliers: Knot, residuals: Knot) -> float:
        r = np.where(np.abs(residuals.r.value) <= zero_tolerance(residuals.r), 0.0, residuals.r.value)
        return float(row_gaps(multipliers.form, r, multipliers.point.alpha).sum())

    size = sum(math.sqrt(knot.point.alpha.sum() / 2) for knot in (start, end)) ** 2
    return gap(start, end) + gap(end, start) <= _GAP_BETWEEN_ENDS * size + 4 * (gap(start, start) + gap(end, end))
