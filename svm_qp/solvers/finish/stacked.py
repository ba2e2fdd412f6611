"""The finish for a `Stack`: the active-set method of `active_set.py`, on every problem at once.

It is meant for answers whose free rows are right, or nearly. It gives up on any other after a few rounds.
"""

import numpy as np

from formulations.gram.whole import like_widths, packed
from formulations.numerics.arrays import Array
from formulations.numerics.rounding import zero_tolerance
from formulations.standard_form.stack import Stack
from svm_qp.runtime import interrupts
from svm_qp.solvers.linalg.stacked import solve_bordered

_ROUNDS = 16
_NEAR_BOUND = 1e-11  # of the largest multiplier
_RIDGE = 1e-13  # of the largest diagonal entry


def settle_stack(stack: Stack, alpha: Array) -> tuple[Array, Array, Array]:
    """The multipliers, the intercepts, and whether each problem's KKT conditions hold to rounding."""
    alpha = _snapped(stack, alpha)
    return _settle(stack, alpha, (alpha > 0) & (alpha < stack.u), _ROUNDS)


def _settle(stack: Stack, alpha: Array, free: Array, rounds: int) -> tuple[Array, Array, Array]:
    """A step for every problem, and then further rounds for those that it does not settle."""
    interrupts.check()
    alpha, stopped = _moved(stack, alpha, _newton_step(stack, alpha, free))
    scores = stack.scores(alpha)
    b = _best_intercepts(stack, alpha, stack.p - scores.value + _clearance(alpha, stack.u, scores.error))
    r = stack.residuals(scores, b)
    imbalance = stack.imbalance(alpha)
    violating = np.where(r.value > 0, alpha < stack.u, alpha > 0) & (np.abs(r.value) > zero_tolerance(r))
    is_settled = ~violating.any(axis=1) & (np.abs(imbalance.value) <= imbalance.error).all(axis=0)
    if rounds > 1 and not is_settled.all():
        # No row is freed until a whole step has been taken.
        free = np.where(stopped.any(axis=1, keepdims=True), free & ~stopped, free | violating)
        rest = np.flatnonzero(~is_settled)
        others = stack[rest] if len(rest) < len(stack) else stack
        alpha[rest], b[:, rest], is_settled[rest] = _settle(others, alpha[rest], free[rest], rounds - 1)
    return alpha, b, is_settled


def _clearance(alpha: Array, u: Array, error: Array) -> Array:
    """How far beyond the margin to put a row. Doubt about which side it is on costs u, but going past it only alpha."""
    return np.asarray(1.5 * error * (64 * alpha < u))


def _snapped(stack: Stack, alpha: Array) -> Array:
    """Inside the box, and on any bound that only rounding keeps a multiplier off."""
    near = _NEAR_BOUND * np.minimum(alpha.max(axis=1, keepdims=True), stack.u)
    return np.where(alpha <= near, 0.0, np.where(alpha >= stack.u - near, stack.u, alpha))


def _best_intercepts(stack: Stack, alpha: Array, r: Array) -> Array:
    """The middle of the interval that complementary slackness allows, given the residuals at b = 0."""
    is_positive, is_negative = stack.c > 0, stack.c < 0
    can_rise, can_fall = alpha < stack.u, alpha > 0
    breakpoints = stack.c * r
    low = np.where(is_positive & can_rise | is_negative & can_fall, breakpoints, -np.inf).max(axis=2)
    high = np.where(is_positive & can_fall | is_negative & can_rise, breakpoints, np.inf).min(axis=2)
    is_free = (stack.c != 0) & can_rise & can_fall
    count = is_free.sum(axis=2)
    middle = (np.where(low > -np.inf, low, high) + np.where(high < np.inf, high, low)) / 2
    return np.where(count, (breakpoints * is_free).sum(axis=2) / np.maximum(count, 1), middle)


def _newton_step(stack: Stack, alpha: Array, free: Array) -> Array:
    """The change of the free multipliers that puts their rows on the margin and restores the equalities."""
    step = np.zeros(free.shape)
    lines, rows, is_real = packed(free)
    if not rows.size:
        return step
    sign = stack.sign[lines, rows] * is_real
    points = stack.points[lines, rows % stack.points.shape[1]]
    scores = stack.gram.scores(stack.points, stack.per_point(stack.sign * alpha), points)
    aim = stack.p[lines, rows] + _clearance(alpha[lines, rows], stack.u[lines, rows], scores.error)

    # In terms of beta = sign alpha, the matrix is K itself, and the rows of c hold 0 and 1.
    c = sign * stack.c[:, lines, rows]
    r = sign * aim - is_real * scores.value
    r -= (c * ((c * r).sum(axis=2) / np.maximum(c.sum(axis=2), 1))[:, :, None]).sum(axis=0)  # the intercepts' share
    imbalance = stack.q - (stack.c * alpha).sum(axis=2)
    beta = np.zeros(r.shape)
    for part, width in like_widths(np.maximum(is_real.sum(axis=1), 1)):
        K = _system(stack, points[part, :width], is_real[part, :width])
        beta[part, :width] = solve_bordered(K, c[:, part, :width], r[part, :width], imbalance[:, part])
    step[lines, rows] = sign * beta
    return step


def _system(stack: Stack, points: Array, is_real: Array) -> Array:
    """K on the free rows, with a ridge against dependent ones, and the identity on the padding."""
    K = stack.gram.among(points, points)
    if not is_real.all():
        K *= is_real[:, :, None] & is_real[:, None, :]
    diagonal = K.reshape(len(K), -1)[:, :: points.shape[1] + 1]
    diagonal += np.where(is_real, _RIDGE * diagonal.max(axis=1, keepdims=True), 1.0)
    return K


def _moved(stack: Stack, alpha: Array, step: Array) -> tuple[Array, Array]:
    """The multipliers after the step, and those that a bound has stopped.

    A short step is taken whole, and clipped. A long one comes from dependent rows, and stops at the first bound.
    """
    target = alpha + step
    outside = (target < 0) | (target > stack.u)
    if outside.any():
        room = np.where(outside, np.where(step < 0, -alpha, stack.u - alpha) / step, 1.0)
        is_short = np.abs(step).max(axis=1, keepdims=True) <= 0.2 * alpha.max(axis=1, keepdims=True)
        length = np.where(is_short, 1.0, room.min(axis=1, keepdims=True))
        outside &= room <= length
        target = np.where(outside, np.where(step < 0, 0.0, stack.u), alpha + length * step)
    return _snapped(stack, target), outside
