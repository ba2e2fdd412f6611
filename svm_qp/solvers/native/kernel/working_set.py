"""Measure the KKT violations of the kernel dual, and choose a working set from them.

The working set takes, in each group, equally many of the worst violators that can rise and that can fall. It also
keeps free rows of the last set, against zigzagging. `state` is (x, g, low, high, group, b), as in `dual.py`. Indices
are viewed as unsigned, which spares numba its test for negative ones.

Source: Joachims (1999), Making large-scale SVM learning practical, for the choice by violation.
"""

from typing import Any

import numpy as np

from formulations.numerics.arrays import Array
from svm_qp.runtime.jit import compiled

_LEAST_SIZE = 200
_GREATEST_SIZE = 512


@compiled
def update_intercepts(state: Any, active: Array) -> float:
    """Put each group's b at its free rows' mean gradient, or without any, in the middle of its interval.

    Returns the violation of the maximal violating pair, which LIBSVM writes m - M.
    """
    x, g, low, high, group, b = state
    worst = 0.0
    for k in range(len(b)):
        no_equality = k == len(b) - 1
        rising = 0.0 if no_equality else -np.inf  # the greatest gradient of a row that can rise
        falling = 0.0 if no_equality else np.inf  # the least of one that can fall
        total = 0.0
        free = 0
        for i in active.view(np.uint64):
            if group[i] == k:
                rising = max(rising, g[i] if x[i] < high[i] else -np.inf)
                falling = min(falling, g[i] if x[i] > low[i] else np.inf)
                inside = (x[i] > low[i]) & (x[i] < high[i])
                total += g[i] * inside
                free += inside
        worst = max(worst, rising - falling)
        if free and not no_equality:
            b[k] = total / free
        elif np.isfinite(rising) and np.isfinite(falling):
            b[k] = 0.0 if no_equality else (rising + falling) / 2
        elif np.isfinite(rising) or np.isfinite(falling):
            b[k] = rising if np.isfinite(rising) else falling
    return worst


@compiled
def kkt_violations(state: Any, rows: Array) -> Array:
    """By how much each row violates its KKT condition. Below 0, it is at a bound with so much to spare."""
    x, g, low, high, group, b = state
    violations = np.empty(len(rows))
    for m, i in enumerate(rows.view(np.uint64)):
        r = g[i] - b[np.uint64(group[i])]
        violations[m] = max(r if x[i] < high[i] else -np.inf, -r if x[i] > low[i] else -np.inf)
    return violations


@compiled
def working_set_size(moved: int, rows: int) -> int:
    """Room for some multiple of the rows that the last step moved, in a matrix that stays in the processor's cache."""
    return min(max(5 * moved // 2 + rows // 50, _LEAST_SIZE), _GREATEST_SIZE)


@compiled
def select_working_set(state: Any, active: Array, last: Array, size: int) -> Array:
    """About `size` rows, of which up to half are free rows of the `last` set. All active rows, if they are few."""
    if len(active) <= 2 * size:
        return active
    x, g, low, high, group, b = state
    taken = np.zeros(len(x), np.bool_)
    kept = 0
    free = [i for i in last if low[i] < x[i] < high[i]]
    for i in free:
        # Of too many, a hash keeps a different part each time, and the same part in every run.
        draw = (i * 40503 + int(1e6 * abs(b[0] + g[i]))) % 1024
        taken[i] = draw < 512 * size / len(free)
        kept += taken[i]
    group_is_active = np.zeros(len(b), np.bool_)
    for i in active.view(np.uint64):
        group_is_active[np.uint64(group[i])] = True
    share = max(size - kept, size // 4) // (2 * group_is_active.sum())
    violations = np.empty(len(active))
    for k in np.flatnonzero(group_is_active):
        for direction, bound in ((1.0, high), (-1.0, low)):
            for m, i in enumerate(active.view(np.uint64)):
                eligible = (group[i] == k) & (x[i] != bound[i]) & (not taken[i])
                violations[m] = direction * (g[i] - b[k]) if eligible else -np.inf
            for m in _greatest(violations, share):
                taken[active[m]] = True
    return np.flatnonzero(taken)


@compiled
def _greatest(values: Array, count: int) -> Array:
    """The positions of about the `count` greatest finite values, by bisection on the threshold."""
    top, bottom = -np.inf, np.inf
    for value in values:
        top = max(top, value)
        bottom = min(bottom, value if value > -np.inf else np.inf)
    for _ in range(24):
        middle = (top + bottom) / 2
        above = 0
        for m in range(len(values)):
            above += values[m] > middle
        if above > count:
            bottom = middle
        else:
            top = middle
        if 0.95 * count <= above <= count or not top > bottom:
            break
    chosen = np.empty(count, np.int64)
    found = 0
    for ties in (False, True):
        for m in range(len(values)):
            if found < count and (bottom <= values[m] <= top if ties else values[m] > top):
                chosen[found] = m
                found += 1
    return chosen[:found]
