"""The loops over the working rows of the augmented Lagrangian method: its line search, its step and its screening.

`svm_qp.solvers.native.linear.iterate` has the notation. Where rows are sifted, a loop writes always and counts
sometimes, because a branch could not be predicted.

Source: Nocedal and Wright (2006), Numerical Optimization, chapter 3. The line search ends by its curvature condition.
"""

from libc.math cimport INFINITY, fabs, sqrt

from svm_qp.compiled.dispatch cimport vectorised, vectorised_index, vectorised_real

import numpy as np

ctypedef Py_ssize_t Index

cdef double SLOPE_TOLERANCE = 1e-3  # the share of the first slope that may be left at a root
WORKING = -INFINITY  # the clearance of a working row


cdef inline double clip(double z, double u) noexcept nogil:
    return min(max(z, 0.0), u)


cdef inline bint crosses(double z, double end, double u) noexcept nogil:
    return ((z > 0) != (end > 0)) | ((z < u) != (end < u))


def step(
    double[::1] v, const double[::1] direction, const double[::1] gradient, Index features,
    const double[::1] z, const double[::1] u, const double[::1] rate, const double[::1] change, double band,
):
    """Move v to the minimum along a direction that lowers the working residuals by `change`.

    Returns the decrement, the step's length, the residuals' root mean square change, and whether the band cut it short.
    """
    cdef Index f
    cdef double slope = 0, curvature = 0, speed, t
    cdef bint is_cut_short
    for f in range(v.shape[0]):
        slope += gradient[f] * direction[f]
    for f in range(features):
        curvature += direction[f] * direction[f]
    if not slope < 0:
        return 0.0, 0.0, 0.0, False
    cdef Index[::1] crossing = np.empty(z.shape[0], np.intp)
    with nogil:
        speed = vectorised_real(root_mean_square, change)
        t = vectorised_real(step_length, z, u, rate, change, slope, curvature, crossing)
        is_cut_short = t * speed > band  # the band is a trust region, beyond which screened-out rows would matter
        if is_cut_short:
            t = band / speed
        for f in range(v.shape[0]):
            v[f] += t * direction[f]
    return -slope, t, t * speed, is_cut_short


cdef double root_mean_square(const double[::1] x) noexcept nogil:
    cdef Index i
    cdef double square = 0
    for i in range(x.shape[0]):
        square += x[i] * x[i]
    return sqrt(square / max(x.shape[0], 1))


cdef double step_length(
    const double[::1] z, const double[::1] u, const double[::1] rate, const double[::1] change,
    double slope, double curvature, Index[::1] crossing,
) noexcept nogil:
    """The t at which the slope  slope + t curvature + sum_i change_i (alpha_i(0) - alpha_i(t))  reaches 0.

    alpha_i(t) = clip(z_i - t rate_i change_i, 0, u_i), so the slope is piecewise linear and rising. Its root is
    bracketed, and found by safeguarded Newton steps on the few rows that cross a bound within the bracket.
    """
    cdef Index i, k, count, flag, _
    cdef double low = 0, high = 1, t, end, own, fixed_curvature, slope_at_high, slope_at_t, curvature_at_t
    while True:
        count = 0
        fixed_curvature = curvature  # with that of the rows that are free all the way
        slope_at_high = slope + high * curvature
        for i in range(z.shape[0]):
            end = z[i] - high * (rate[i] * change[i])
            own = rate[i] * change[i] * change[i]
            crossing[i] = flag = crosses(z[i], end, u[i])
            count += flag
            slope_at_high += change[i] * (clip(z[i], u[i]) - clip(end, u[i]))
            fixed_curvature += own if (min(z[i], end) > 0) & (max(z[i], end) < u[i]) else 0.0
        if count == 0 and high == 1 and fabs(slope_at_high) <= 0.5 * -slope:
            return 1
        if slope_at_high >= 0.1 * slope or high > 1e18:
            break
        low, high = high, high * 4
    if slope_at_high <= 0:
        return high

    count = 0
    for i in range(z.shape[0]):  # from flags to positions, in place
        flag = crossing[i]
        crossing[count] = i
        count += flag
    t = high * slope / (slope - slope_at_high)
    for _ in range(60):
        slope_at_t = slope + t * fixed_curvature
        curvature_at_t = fixed_curvature
        for k in range(count):
            i = crossing[k]
            end = z[i] - t * (rate[i] * change[i])
            own = rate[i] * change[i] * change[i]
            slope_at_t += change[i] * (clip(z[i], u[i]) - clip(end, u[i]))
            curvature_at_t += own if (end > 0) & (end < u[i]) else 0.0
        if fabs(slope_at_t) <= SLOPE_TOLERANCE * -slope:
            break
        if slope_at_t < 0:
            low = t
        else:
            high = t
        t -= slope_at_t / curvature_at_t
        if not low < t < high:
            t = (low + high) / 2
    return t


def move(
    double[::1] r, double[::1] z, double[::1] alpha, const double[::1] centre, const double[::1] u,
    const double[::1] rate, const double[::1] r_screened, double[::1] change, double t,
):
    """Lower r by t change, and update z and alpha, in place. `change` is overwritten with the change of alpha.

    Returns the free positions, how many z crossed a bound, the drift, and |alpha - centre|^2.
    """
    cdef Index i, n = z.shape[0], count = 0, crossings
    cdef double drift, squared_move
    positions = np.empty(n, np.intp)
    cdef Index[::1] free = positions
    with nogil:
        drift = vectorised_real(lower_residuals, r, r_screened, change, t)
        crossings = vectorised_index(lower_unclipped, z, u, rate, change, t)
        squared_move = vectorised_real(clip_multipliers, z, u, centre, alpha, change)
        for i in range(n):
            free[count] = i
            count += (alpha[i] > 0) & (alpha[i] < u[i])
    return positions[:count], crossings, sqrt(drift / max(n, 1)), squared_move


cdef double lower_residuals(
    double[::1] r, const double[::1] r_screened, const double[::1] change, double t
) noexcept nogil:
    cdef Index i
    cdef double drift = 0
    for i in range(r.shape[0]):
        r[i] -= t * change[i]
        drift += (r[i] - r_screened[i]) * (r[i] - r_screened[i])
    return drift


cdef Index lower_unclipped(
    double[::1] z, const double[::1] u, const double[::1] rate, const double[::1] change, double t
) noexcept nogil:
    cdef Index i, crossings = 0
    cdef double end
    for i in range(z.shape[0]):
        end = z[i] - t * (rate[i] * change[i])
        crossings += crosses(z[i], end, u[i])
        z[i] = end
    return crossings


cdef double clip_multipliers(
    const double[::1] z, const double[::1] u, const double[::1] centre, double[::1] alpha, double[::1] dalpha
) noexcept nogil:
    cdef Index i
    cdef double clipped, squared_move = 0
    for i in range(z.shape[0]):
        clipped = clip(z[i], u[i])
        squared_move += (clipped - centre[i]) * (clipped - centre[i])
        dalpha[i] = clipped - alpha[i]
        alpha[i] = clipped
    return squared_move


def near_rows(double[::1] clearance, const double[::1] lengths, double distance, double band):
    """Lower each clearance by the most that a move of v so far could, and return the rows now within the band."""
    cdef Index i, count = 0
    rows = np.empty(clearance.shape[0], np.intp)
    cdef Index[::1] near = rows
    with nogil:
        for i in range(clearance.shape[0]):
            clearance[i] -= distance * lengths[i]
            near[count] = i
            count += not clearance[i] > band
    return rows[:count]


def screen(
    const Index[::1] near, const double[::1] r, const double[::1] alpha, double[::1] centre, const double[::1] u,
    double[::1] clearance, unsigned char[::1] never_screen, double sigma, double band,
):
    """Return the positions in `near` of the new working rows, and the worst violation among those screened out before.

    r is the dual's gradient on `near`, which for a row at a bound is its residual less d alpha. Updates `centre`,
    `clearance` and `never_screen`.
    """
    cdef Index i, k, count = 0, stays
    cdef double a, z, violation, missed = 0, reach = sigma * band
    cdef double either[2]
    positions = np.empty(near.shape[0], np.intp)
    cdef Index[::1] kept = positions
    with nogil:
        for k in range(near.shape[0]):
            i = near[k]
            a = alpha[i]
            z = centre[i] + sigma * r[k]
            stays = (1 - (((a == 0) & (z < -reach)) | ((a == u[i]) & (z - reach > u[i])))) | never_screen[i]
            violation = r[k] * ((2 * (a == 0) - 1) * (clearance[i] > -INFINITY))
            missed = max(missed, violation)
            never_screen[i] |= violation > 0
            either[0], either[1] = a, centre[i]
            centre[i] = either[stays]
            either[0], either[1] = fabs(r[k]), -INFINITY
            clearance[i] = either[stays]
            kept[count] = k
            count += stays
    return positions[:count], missed
