"""The loops over the working rows of the augmented Lagrangian method: its line search, its step and its screening.

`svm_qp.solvers.native.linear.iterate` has the notation. Where rows are sifted, a loop writes always and counts
sometimes, because a branch could not be predicted.

Source: Nocedal and Wright (2006), Numerical Optimization, chapter 3. The line search ends by its curvature condition.
"""

cimport cython
from libc.math cimport INFINITY, fabs, sqrt

from svm_qp.compiled.dispatch cimport vectorised, vectorised_index, vectorised_real

import numpy as np

ctypedef Py_ssize_t Index

cdef double SLOPE_TOLERANCE = 1e-3  # the share of the first slope that may be left at a root
cdef double WORKING = -INFINITY  # the clearance of a working row


cdef inline double clip(double z, double u) noexcept nogil:
    return min(max(z, 0.0), u)


cdef inline Index crosses(double z, double end, double u) noexcept nogil:
    return 1 if ((z > 0) ^ (end > 0)) | ((z < u) ^ (end < u)) else 0


@cython.final
@cython.auto_pickle(False)
cdef class WorkingRows:
    """The loops of an `Iterate`, on arrays that it shares. Each array has room for every row.

    Args:
        indices: Two lines, which begin with the working rows and with the positions of the free ones among them.
        values: Six lines, which begin with the working rows' r, z, alpha, centre, u and rate.
    """

    cdef Index[::1] working, free, scratch
    cdef double[::1] r, z, alpha, centre, u, rate, r_screened
    cdef const double[::1] all_u, all_d
    cdef double[::1] v, all_r, all_alpha, all_centre
    cdef Index features, near_count
    cdef double[::1] clearance  # at most the change in a screened-out row's residual that would free it
    cdef unsigned char[::1] never_screen  # the rows that were once screened out wrongly
    cdef readonly Index count, free_count
    cdef readonly double drift, squared_move

    def __init__(self, indices, values, v, features, all_r, all_alpha, all_centre, all_u, all_d):
        """`all_d` is empty if no row is curved. Every row starts as near, so `select` comes first."""
        self.working, self.free = indices
        self.r, self.z, self.alpha, self.centre, self.u, self.rate = values
        self.v, self.features = v, features
        self.all_r, self.all_alpha, self.all_centre, self.all_u, self.all_d = all_r, all_alpha, all_centre, all_u, all_d
        self.near_count = n = len(all_r)
        self.scratch = np.arange(n, dtype=np.intp)
        self.r_screened, self.clearance = np.empty(n), np.full(n, WORKING)
        self.never_screen = np.zeros(n, np.uint8)

    def advance(self, const double[::1] direction, const double[::1] gradient, double[::1] change, double band):
        """Move to the minimum along a direction that lowers the working residuals by `change`.

        `change` is overwritten with that of alpha. Returns the decrement, the residuals' root mean square change, and
        whether the step left its quadratic piece or was cut short; None if no step descends.
        """
        cdef Index f, crossings
        cdef double slope = 0, curvature = 0, speed, t
        cdef bint is_cut_short
        for f in range(self.v.shape[0]):
            slope += gradient[f] * direction[f]
        for f in range(self.features):
            curvature += direction[f] * direction[f]
        if not slope < 0:
            return None
        with nogil:
            speed = vectorised_real(root_mean_square, change)
            t = vectorised_real(step_length, self.z, self.u, self.rate, change, slope, curvature, self.scratch)
            is_cut_short = t * speed > band  # the band is a trust region, beyond which screened-out rows would matter
            if is_cut_short:
                t = band / speed
            for f in range(self.v.shape[0]):
                self.v[f] += t * direction[f]
            self.drift = vectorised_real(lower_residuals, self.r, self.r_screened, change, t)
            crossings = vectorised_index(lower_unclipped, self.z, self.u, self.rate, change, t)
            self.take_multipliers(change)
        return -slope, t * speed, crossings > 0 or is_cut_short

    def update_multipliers(self, double sigma):
        """Compute the rates, z and alpha from the centre and the residuals. Returns the change of alpha."""
        cdef Index k
        cdef double damping
        result = np.empty(self.count)
        cdef double[::1] dalpha = result
        with nogil:
            for k in range(self.count):
                self.rate[k] = sigma
                self.z[k] = self.centre[k] + sigma * self.r[k]
            if self.all_d.shape[0]:
                for k in range(self.count):
                    damping = 1 + sigma * self.all_d[self.working[k]]
                    self.rate[k] /= damping
                    self.z[k] /= damping
            self.take_multipliers(dalpha)
        return result

    cdef void take_multipliers(self, double[::1] dalpha) noexcept nogil:
        """Set alpha from z, write its change, and list the free rows."""
        cdef Index k, count = 0
        self.squared_move = vectorised_real(clip_multipliers, self.z, self.u, self.centre, self.alpha, dalpha)
        for k in range(dalpha.shape[0]):
            self.free[count] = k
            count += (self.alpha[k] > 0) & (self.alpha[k] < self.u[k])
        self.free_count = count

    def recentre(self):
        """Make alpha the centre. Returns the largest move."""
        cdef Index k
        cdef double largest = 0
        for k in range(self.count):
            largest = max(largest, fabs(self.alpha[k] - self.centre[k]))
            self.centre[k] = self.alpha[k]
        return largest

    def write_back(self):
        """Copy the working rows' residuals, multipliers and centres into the arrays of all rows."""
        cdef Index k, i
        for k in range(self.count):
            i = self.working[k]
            self.all_r[i], self.all_alpha[i], self.all_centre[i] = self.r[k], self.alpha[k], self.centre[k]

    def find_near(self, const double[::1] lengths, double distance, double band, bint with_working):
        """Lower each clearance by the most that a move of v by `distance` could, and note the rows within the band.

        Returns those whose residuals `select` needs afresh, which includes the working rows only on request.
        """
        cdef Index i, is_near, near = 0, count = 0
        result = np.empty(lengths.shape[0], np.intp)
        cdef Index[::1] stale = result
        with nogil:
            for i in range(lengths.shape[0]):
                self.clearance[i] -= distance * lengths[i]
                is_near = not self.clearance[i] > band
                self.scratch[near] = stale[count] = i
                near += is_near
                count += is_near & (with_working | (self.clearance[i] > -INFINITY))
        self.near_count = near
        return result[:count]

    def select(self, double sigma, double band):
        """Choose the working rows among the near ones. Returns the worst violation among those screened out before."""
        cdef Index i, k, stays, count = 0
        cdef double a, z, gradient, violation, missed = 0, reach = sigma * band
        cdef double either[2]
        with nogil:
            for k in range(self.near_count):
                i = self.scratch[k]
                a, gradient = self.all_alpha[i], self.all_r[i]
                if self.all_d.shape[0]:
                    gradient -= self.all_d[i] * a
                z = self.all_centre[i] + sigma * gradient
                stays = 1 - (((a == 0) & (z < -reach)) | ((a == self.all_u[i]) & (z - reach > self.all_u[i])))
                stays |= self.never_screen[i]
                violation = gradient * ((2 * (a == 0) - 1) * (self.clearance[i] > -INFINITY))
                missed = max(missed, violation)
                self.never_screen[i] |= violation > 0
                either[0], either[1] = a, self.all_centre[i]
                self.all_centre[i] = either[stays]
                either[0], either[1] = fabs(gradient), WORKING
                self.clearance[i] = either[stays]
                self.working[count] = i
                count += stays
            self.gather(count)
        return missed

    def keep_free(self):
        """Work on the free rows alone, after `write_back`. The others are read again at the next screening."""
        cdef Index i, k, count = 0
        for k in range(self.count):
            i = self.working[k]
            if 0 < self.all_alpha[i] < self.all_u[i]:
                self.working[count] = i
                count += 1
            else:
                self.clearance[i] = 0
        self.gather(count)

    cdef void gather(self, Index count) noexcept nogil:
        cdef Index i, k
        self.count, self.free_count, self.drift = count, 0, 0
        for k in range(count):
            i = self.working[k]
            self.r[k] = self.r_screened[k] = self.all_r[i]
            self.alpha[k], self.centre[k], self.u[k] = self.all_alpha[i], self.all_centre[i], self.all_u[i]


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
        for i in range(change.shape[0]):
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
    for i in range(change.shape[0]):  # from flags to positions, in place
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


cdef double lower_residuals(
    double[::1] r, const double[::1] r_screened, const double[::1] change, double t
) noexcept nogil:
    cdef Index i
    cdef double drift = 0
    for i in range(change.shape[0]):
        r[i] -= t * change[i]
        drift += (r[i] - r_screened[i]) * (r[i] - r_screened[i])
    return sqrt(drift / max(change.shape[0], 1))


cdef Index lower_unclipped(
    double[::1] z, const double[::1] u, const double[::1] rate, const double[::1] change, double t
) noexcept nogil:
    cdef Index i, crossings = 0
    cdef double end
    for i in range(change.shape[0]):
        end = z[i] - t * (rate[i] * change[i])
        crossings += crosses(z[i], end, u[i])
        z[i] = end
    return crossings


cdef double clip_multipliers(
    const double[::1] z, const double[::1] u, const double[::1] centre, double[::1] alpha, double[::1] dalpha
) noexcept nogil:
    cdef Index i
    cdef double clipped, squared_move = 0
    for i in range(dalpha.shape[0]):
        clipped = clip(z[i], u[i])
        squared_move += (clipped - centre[i]) * (clipped - centre[i])
        dalpha[i] = clipped - alpha[i]
        alpha[i] = clipped
    return squared_move
