"""Improve the kernel dual over one working set, by sequential minimal optimisation (SMO).

Each step raises one variable and lowers another of the same group. The first has the greatest gradient, and the
second gives the greatest gain by the second-order model, as in LIBSVM.

The matrix and the gradient are float32, in units in which both are near 1. That only guides the search, since
the caller works out the true gradient of each result in float64.

Sources: Platt (1998), Sequential minimal optimization: a fast algorithm for training support vector machines; Fan,
Chen and Lin (2005), Working set selection using second order information for training support vector machines.
"""

from typing import Any

import numpy as np

from formulations.numerics.arrays import Array
from svm_qp.runtime.jit import compiled

_POSITION_MASK = 4095
"""The low bits of a key, which hold a position. A working set can have no more rows."""
_TAU = 1e-7
"""The least curvature along a pair."""
_EXCLUDED = 1e15
_NO_FLOOR = -1e6


@compiled
def solve_subproblem(
    block: Array, working: Array, state: Any, unit: float, violation: float, goal: float, all_active: bool
) -> tuple[Array, Array, int, bool]:
    """The rows that SMO moves, their new values, its number of steps, and whether it reached its iteration limit.

    `block` is Q on the working set, and `unit` is the size of its diagonal. Unless the working set is `all_active`
    rows, one digit of the violation is all that is worth gaining on it. A dummy variable is added, with no effect and
    no bounds. Paired with it, a row without an equality moves alone.
    """
    all_x, all_g, all_low, all_high, all_group, b = state
    n = len(working)
    scale = 1 / unit
    Q = np.empty((n + 1, n + 1), np.float32)
    g = np.zeros(n + 1, np.float32)
    x = np.zeros(n + 1)
    low = np.full(n + 1, -np.inf)
    high = np.full(n + 1, np.inf)
    group = np.full(n + 1, len(b) - 1)
    for m, i in enumerate(working):
        x[m], low[m], high[m], group[m] = all_x[i], all_low[i], all_high[i], all_group[i]
        g[m] = (all_g[i] - b[group[m]]) / violation
        target, source = Q[m], block[m]
        for k in range(n):
            target[k] = source[k] * scale + 1e-20  # subnormal numbers are slow
        Q[m, n] = Q[n, m] = Q[n, n] = 0.0
    tolerance = max(0.7 * goal / violation, 0.01 if all_active else 0.1)
    max_steps = 100 + (12 if all_active else 4) * n
    steps = _smo(Q, g, x, low, high, group, violation / unit, tolerance, max_steps)
    moved = np.empty(n, np.int64)
    count = 0
    for m, i in enumerate(working):
        moved[count] = i
        x[count] = x[m]
        count += x[m] != all_x[i]
    return moved[:count], x[:count], steps, steps == max_steps


@compiled
def _smo(
    Q: Array, g: Array, x: Array, low: Array, high: Array, group: Array, unit: float, tolerance: float, max_steps: int
) -> int:
    """Improve x in place until no pair's gradients differ by `tolerance`. A step of t changes x by t unit.

    A best row is found as the greatest `_key`, because a maximum of integers vectorises and a search for a position
    does not. Keys order only positive numbers, and by their leading bits. So each group's gradients are measured from
    a floor just below those that mattered on its last turn, and if none is above it, the search is made without one.
    """
    n = len(x)
    groups = group.max() + 1
    diagonal = np.empty(n, np.float32)
    for i in range(n):
        diagonal[i] = Q[i, i]
    # Added to g, these shut out the rows that cannot rise, or cannot fall, within each group.
    rise_masks = np.empty((groups, n), np.float32)
    fall_masks = np.empty((groups, n), np.float32)
    for k in range(groups):
        for i in range(n):
            rise_masks[k, i] = 0.0 if group[i] == k and x[i] < high[i] else -_EXCLUDED
            fall_masks[k, i] = 0.0 if group[i] == k and x[i] > low[i] else _EXCLUDED
    present = [k for k in range(groups) if (group[:-1] == k).any()]
    floors = np.full(groups, -2.0, np.float32)
    steps = converged_groups = turn = i = j = 0
    t = np.float32(0.0)  # the last step, which g does not reflect yet
    while steps < max_steps and converged_groups < len(present):
        k = present[turn % len(present)]
        turn += 1
        up, down = rise_masks[k], fall_masks[k]
        floor = floors[k]

        # Update the gradient, and in the same pass choose i.
        Qi, Qj = Q[i], Q[j]
        best = np.int32(-1)
        for m in range(n):
            g[m] -= t * (Qi[m] - Qj[m])
            best = max(best, _key(g[m] + up[m] - floor, m))
        t = np.float32(0.0)
        if best < 0:
            converged_groups += floor == _NO_FLOOR
            floors[k] = _NO_FLOOR
            continue
        i = int(best & _POSITION_MASK)

        # Choose j by its gain, and measure the group's violation.
        Qi, gi, Qii = Q[i], g[i], diagonal[i]
        best = steepest = np.int32(-1)
        for m in range(n):
            slope = max(gi - (g[m] + down[m]), np.float32(0.0))
            curvature = max(Qii + diagonal[m] - np.float32(2.0) * Qi[m], np.float32(_TAU))
            steepest = max(steepest, _key(slope, m))
            best = max(best, _key(slope * slope / curvature, m))
        j = int(best & _POSITION_MASK)
        violation = np.int32(steepest).view(np.float32)
        floors[k] = gi - max(violation, np.float32(tolerance))
        if violation < tolerance:
            converged_groups += floor > _NO_FLOOR
            continue

        # Take the Newton step along the pair, clipped to the box.
        room_i, room_j = high[i] - x[i], x[j] - low[j]
        step = min(unit * (gi - g[j]) / max(Qii + diagonal[j] - 2.0 * Qi[j], _TAU), room_i, room_j)
        x[i], x[j] = (high[i] if step == room_i else x[i] + step), (low[j] if step == room_j else x[j] - step)
        for m in (i, j):
            up[m] = 0.0 if x[m] < high[m] else -_EXCLUDED
            down[m] = 0.0 if x[m] > low[m] else _EXCLUDED
        t = np.float32(step / unit)
        converged_groups = 0
        steps += 1
    return steps


@compiled
def _key(value: float, position: int) -> np.int32:
    """An integer that holds a float's leading bits, and then a position."""
    return np.int32((np.float32(value).view(np.int32) & np.int32(~_POSITION_MASK)) | np.int32(position))
