"""Minimise the augmented Lagrangian along a direction, where it is a convex piecewise quadratic.

The root of the slope is bracketed, and found by safeguarded Newton steps on the few rows that cross a bound within the
bracket. `finish.proximal` has an exact search in NumPy, at the cost of sorting all the breakpoints in each step.

Source: Nocedal and Wright (2006), Numerical Optimization, chapter 3. The tests for ending are its curvature condition.
"""

import numpy as np

from formulations.numerics.arrays import Array
from svm_qp.runtime.jit import compiled

_SLOPE_TOLERANCE = 1e-3
"""The share of the first slope that may be left at a root."""


@compiled
def step_length(z: Array, u: Array, rate: Array, change: Array, slope: float, curvature: float) -> float:
    """The t at which the slope  slope + t curvature + sum_i change_i (alpha_i(0) - alpha_i(t))  reaches 0.

    alpha_i(t) = clip(z_i - t rate_i change_i, 0, u_i), so the slope is piecewise linear and rising.
    """
    n = len(z)
    crosses = np.empty(n, np.bool_)
    low, high = 0.0, 1.0
    while True:
        count = 0
        fixed_curvature = curvature  # with that of the rows that are free all the way
        slope_at_high = slope + high * curvature
        for i in range(n):
            end = z[i] - high * rate[i] * change[i]
            crosses[i] = ((z[i] > 0) != (end > 0)) | ((z[i] < u[i]) != (end < u[i]))
            slope_at_high += change[i] * (min(max(z[i], 0.0), u[i]) - min(max(end, 0.0), u[i]))
            fixed_curvature += rate[i] * change[i] ** 2 * ((z[i] > 0) & (z[i] < u[i]) & (end > 0) & (end < u[i]))
            count += crosses[i]
        if count == 0 and high == 1.0 and abs(slope_at_high) <= 0.5 * -slope:
            return 1.0
        if slope_at_high >= 0.1 * slope or high > 1e18:
            break
        low, high = high, high * 4
    if slope_at_high <= 0:
        return high

    crossing = np.empty(count + 1, np.int64)
    count = 0
    for i in range(n):
        crossing[count] = i
        count += crosses[i]
    t = high * slope / (slope - slope_at_high)
    for _ in range(60):
        slope_at_t = slope + t * fixed_curvature
        curvature_at_t = fixed_curvature
        for k in range(count):
            i = crossing[k]
            end = z[i] - t * rate[i] * change[i]
            slope_at_t += change[i] * (min(max(z[i], 0.0), u[i]) - min(max(end, 0.0), u[i]))
            curvature_at_t += rate[i] * change[i] ** 2 * ((end > 0) & (end < u[i]))
        if abs(slope_at_t) <= _SLOPE_TOLERANCE * -slope:
            break
        if slope_at_t < 0:
            low = t
        else:
            high = t
        t -= slope_at_t / curvature_at_t
        if not low < t < high:
            t = (low + high) / 2
    return t
