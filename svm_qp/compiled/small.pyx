"""Solve the duals of many small standard forms to rounding level. `solvers/native/small.py` describes the method.

In the variables x_i = c_i alpha_i, each equality says that a group of them has a fixed sum:

    maximise    linear.x - 1/2 x' Q x
    subject to  low <= x <= high,     sum_(i in group k) x_i = q_k

The intercept b_k is the multiplier of group k's equality. With g the gradient, x is optimal when g_i <= b_k wherever
x_i can rise, and g_i >= b_k wherever it can fall. Rows without an intercept form a last group, whose b is 0.
"""

cimport cython
from libc.float cimport DBL_EPSILON as EPS
from libc.math cimport INFINITY, fabs, hypot, isfinite, sqrt
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t
from libc.string cimport memcpy
from scipy.linalg.cython_lapack cimport dpstrf

from svm_qp.compiled.dispatch cimport vectorised, vectorised_index

import numpy as np

ctypedef Py_ssize_t Index

cpdef enum Outcome:
    UNSOLVED  # the work limit was reached, or the dual seems infeasible or unbounded
    STOPPED  # by the caller, or by the limit on iterations
    DEGENERATE  # optimal, but w or a multiplier may differ from 0 only by rounding
    SETTLED

cdef double SINGULAR = 1e-12  # a pivot below this share of its diagonal entry counts as 0
cdef double NEGLIGIBLE = 1e-12  # a variable this near a bound, beside the largest, is tried on it
cdef double SWEEPS = 2  # SMO takes at most so many steps for each row
cdef double DOUBTFUL_ROWS = 2  # and ends once its tolerance times the number of free rows is less
cdef Index STEPS_IN_AN_ITERATION = 32
cdef double WORK_LIMIT = 3e9  # multiplications, for one problem
cdef double WORK_BETWEEN_CALLS = 3e7


# Loops over the rows.

cdef inline int64_t ranked(double value, Index i) noexcept nogil:
    """An integer that sorts as `value` does, with i in its last 16 bits. Unlike an argmax, a maximum vectorises."""
    cdef int64_t bits
    memcpy(&bits, &value, 8)
    return ((bits ^ INT64_MAX if bits < 0 else bits) & ~(<int64_t>0xFFFF)) | i


cdef Index steepest(
    const double[::1] g, const double[::1] barred, double origin, double sign, Index start, Index stop
) noexcept nogil:
    """The row with the greatest sign (g_i - origin), of those where `barred` is 0 and not infinite."""
    cdef int64_t best = INT64_MIN
    cdef Index i
    for i in range(start, stop):
        best = max(best, ranked(sign * (g[i] - origin) - barred[i], i))
    return best & 0xFFFF


cdef Index best_partner(
    const double[::1] g, const double[::1] barred, const double[::1] diagonal, const double[:, ::1] Q, Index slot,
    Index i, double least, Index start, Index stop,
) noexcept nogil:
    """The row j whose fall gains most beside the rise of i: (g_i - g_j)^2 / curvature. Q[slot] is row i."""
    cdef int64_t best = INT64_MIN
    cdef double slope, top = g[i], own = diagonal[i]
    cdef Index j
    for j in range(start, stop):
        slope = top - g[j] - barred[j]
        best = max(best, ranked(slope * fabs(slope) / max(own + diagonal[j] - 2 * Q[slot, j], least), j))
    return best & 0xFFFF


cdef void subtract_two(
    double[::1] g, const double[:, ::1] Q, Index one, double a, Index other, double b, Index n
) noexcept nogil:
    cdef Index i
    for i in range(n):
        g[i] -= a * Q[one, i] + b * Q[other, i]


cdef void add_rows(
    double[::1] total, double[::1] size, const double[:, ::1] A, const Index[::1] rows, const double[::1] weights,
    Index count, Index n, double[::1] run,
) noexcept nogil:
    """total += weights @ A[rows] and size += |weights| @ |A[rows]|, in short runs, which round less than a long one."""
    cdef Index first, k, i, r0, r1, r2, r3
    cdef double w0, w1, w2, w3, t0, t1, t2, t3
    for first in range(0, count, 64):
        for i in range(n):
            run[i] = 0
        for k in range(first, min(first + 64, count), 4):
            r0, w0 = rows[k], weights[k]
            r1, w1 = rows[min(k + 1, count - 1)], weights[k + 1] if k + 1 < count else 0
            r2, w2 = rows[min(k + 2, count - 1)], weights[k + 2] if k + 2 < count else 0
            r3, w3 = rows[min(k + 3, count - 1)], weights[k + 3] if k + 3 < count else 0
            for i in range(n):
                t0, t1, t2, t3 = w0 * A[r0, i], w1 * A[r1, i], w2 * A[r2, i], w3 * A[r3, i]
                run[i] += (t0 + t1) + (t2 + t3)
                size[i] += (fabs(t0) + fabs(t1)) + (fabs(t2) + fabs(t3))
        for i in range(n):
            total[i] += run[i]


cdef void combine_rows(
    double[:, ::1] out, Index slot, const double[:, ::1] A, const Index[::1] rows, const double[::1] weights,
    Index count, Index n,
) noexcept nogil:
    """out[slot] = weights @ A[rows]"""
    cdef Index k, i, r0, r1, r2, r3
    cdef double w0, w1, w2, w3
    for i in range(n):
        out[slot, i] = 0
    for k in range(0, count, 4):
        r0, w0 = rows[k], weights[k]
        r1, w1 = rows[min(k + 1, count - 1)], weights[k + 1] if k + 1 < count else 0
        r2, w2 = rows[min(k + 2, count - 1)], weights[k + 2] if k + 2 < count else 0
        r3, w3 = rows[min(k + 3, count - 1)], weights[k + 3] if k + 3 < count else 0
        for i in range(n):
            out[slot, i] += w0 * A[r0, i] + w1 * A[r1, i] + w2 * A[r2, i] + w3 * A[r3, i]


cdef void gather_row(
    double[:, ::1] out, Index slot, const double[:, ::1] K, Index row, const Index[::1] columns, double factor,
    const double[::1] factors, Index n,
) noexcept nogil:
    cdef Index j
    for j in range(n):
        out[slot, j] = factor * factors[j] * K[row, columns[j]]


# The triangular factor U, of order m.

cdef void solve_transposed(const double[:, ::1] U, double[:, ::1] Y, Index count, Index m) noexcept nogil:
    """Overwrite each of the first rows y of Y with the solution of U' z = y."""
    cdef Index i, j, k
    cdef double z
    for i in range(m):
        for k in range(count):
            z = Y[k, i] = Y[k, i] / U[i, i]
            for j in range(i + 1, m):
                Y[k, j] -= z * U[i, j]


cdef void solve_upper(const double[:, ::1] U, double[::1] y, Index m) noexcept nogil:
    """Overwrite y with the solution of U z = y."""
    cdef Index i, j
    cdef double total
    for i in range(m - 1, -1, -1):
        total = 0
        for j in range(i + 1, m):
            total += U[i, j] * y[j]
        y[i] = (y[i] - total) / U[i, i]


cdef void delete_column(double[:, ::1] U, Index column, Index m) noexcept nogil:
    """Delete a column, and make U triangular again by Givens rotations."""
    cdef Index i, j
    cdef double length, cosine, sine, upper, lower
    for i in range(m):
        for j in range(max(column, i - 1), m - 1):
            U[i, j] = U[i, j + 1]
    for i in range(column, m - 1):
        length = hypot(U[i, i], U[i + 1, i])
        cosine, sine = U[i, i] / length, U[i + 1, i] / length
        for j in range(i, m - 1):
            upper, lower = U[i, j], U[i + 1, j]
            U[i, j], U[i + 1, j] = cosine * upper + sine * lower, cosine * lower - sine * upper


@cython.final
cdef class Dual:
    """One problem at a time, with its rows sorted by group, in arrays that have room for the largest.

    Q_ij = e_i e_j K(point_i, point_j), plus `curvature` on the diagonal. Its rows are computed when first needed.
    On the rows of the basis, M = Q + rho [i and j share an equality] is positive definite, and equals U'U.
    """

    cdef const double[:, ::1] points  # the Gram matrix, or the features if `explicit`
    cdef bint explicit
    cdef object keep_going
    cdef Index n, groups, m, filled, iterations
    cdef double rho, work, next_call, max_iter
    cdef double[::1] x, g, linear, low, high, e, scale, curvature, diagonal, cannot_rise, cannot_fall
    cdef double[::1] pending  # the change of x that g and w do not yet show
    cdef double[::1] size  # the sum of the magnitudes of each gradient's terms
    cdef double[::1] q, b, lack, w, w_size, step, weights, entries, scratch
    cdef const double[:, ::1] Q  # either `computed` or the Gram matrix itself
    cdef double[:, ::1] computed, U, Y, S, columns
    cdef Index[::1] row, point, group, slot, basis, chosen, used, edge
    cdef int[::1] pivots

    def __init__(self, const double[:, ::1] points, bint explicit, Index n, Index groups, double max_iter, keep_going):
        cdef Index dimension = points.shape[1] if explicit else 0, longest = max(2 * n, dimension, groups + 2)
        cdef double[:, ::1] reals = np.empty((22, longest))
        cdef Index[:, ::1] indices = np.empty((8, longest), np.intp)
        self.points, self.explicit, self.groups = points, explicit, groups
        self.max_iter, self.keep_going, self.next_call = max_iter, keep_going, WORK_BETWEEN_CALLS
        self.x, self.g, self.linear, self.low, self.high = reals[0], reals[1], reals[2], reals[3], reals[4]
        self.e, self.scale, self.curvature, self.diagonal = reals[5], reals[6], reals[7], reals[8]
        self.cannot_rise, self.cannot_fall, self.pending, self.size = reals[9], reals[10], reals[11], reals[12]
        self.q, self.b, self.lack, self.w, self.w_size = reals[13], reals[14], reals[15], reals[16], reals[17]
        self.step, self.weights, self.entries, self.scratch = reals[18], reals[19], reals[20], reals[21]
        self.row, self.point, self.group, self.slot = indices[0], indices[1], indices[2], indices[3]
        self.basis, self.chosen, self.used, self.edge = indices[4], indices[5], indices[6], indices[7]
        self.computed, self.U = np.empty((n, n)), np.empty((n, n))  # pages that are never touched take no memory
        self.Y, self.S = np.empty((groups + 1, n)), np.empty((groups + 1, groups + 1))
        self.columns, self.pivots = np.empty((dimension + 1, n)), np.empty(n, np.intc)

    # The problem.

    cdef void load(
        self, Index first, Index last, const Index[:] point, const double[:] sign, const double[:] p,
        const double[:] u, const double[:] d, const double[:, :] c, const double[::1] alpha,
    ) noexcept nogil:
        """Take these rows of a standard form, and start from alpha, clipped to its box."""
        cdef Index i = 0, j, k, r, own, at
        cdef double scale, e, entry, square
        cdef bint is_gram = not self.explicit
        for k in range(self.groups + 1):
            self.edge[k], self.b[k] = i, 0
            for r in range(first, last):
                own = 0
                while own < self.groups and c[r, own] == 0:
                    own += 1
                if own != k:
                    continue
                scale = c[r, k] if k < self.groups else 1
                self.row[i], self.point[i], self.group[i], self.slot[i] = r, point[r], k, -1
                self.scale[i], self.e[i], self.linear[i] = scale, sign[r] / scale, p[r] / scale
                self.low[i], self.high[i] = min(u[r] * scale, 0), max(u[r] * scale, 0)
                self.diagonal[i] = self.curvature[i] = d[r] / (scale * scale)
                if self.explicit:
                    at, e, square = point[r], self.e[i], 0
                    for j in range(self.points.shape[1]):
                        self.columns[j, i] = entry = e * self.points[at, j]
                        square += entry * entry
                    self.diagonal[i] += square
                else:
                    self.diagonal[i] += self.e[i] * self.e[i] * self.points[point[r], point[r]]
                self.place(i, scale * alpha[r])
                i += 1
        self.n = self.edge[self.groups + 1] = i
        for i in range(self.n):
            is_gram = is_gram and self.point[i] == i and self.e[i] == self.e[0] and self.curvature[i] == 0
        is_gram = is_gram and fabs(self.e[0]) == 1
        for i in range(self.n if is_gram else 0):
            self.slot[i] = i
        if is_gram:
            self.Q = self.points
        else:
            self.Q = self.computed
        self.next_call -= self.work
        self.m = self.filled = self.iterations = 0
        self.work = 0

    cdef inline void place(self, Index i, double x) noexcept nogil:
        """Set x_i, within its bounds."""
        self.x[i] = min(max(x, self.low[i]), self.high[i])
        self.cannot_rise[i] = 0 if x < self.high[i] and self.low[i] < self.high[i] else INFINITY
        self.cannot_fall[i] = 0 if x > self.low[i] and self.low[i] < self.high[i] else INFINITY

    cdef inline bint is_free(self, Index i) noexcept nogil:
        return self.low[i] < self.x[i] < self.high[i]

    cdef inline double room(self, Index i, double direction) noexcept nogil:
        return self.high[i] - self.x[i] if direction > 0 else self.x[i] - self.low[i]

    cdef inline void move(self, Index i, double change) noexcept nogil:
        """Add to x_i. A change that takes up all the room ends exactly on the bound."""
        if change != 0:
            self.place(i, change * INFINITY if fabs(change) >= self.room(i, change) else self.x[i] + change)

    cdef Index row_of(self, Index i) noexcept nogil:
        """Where row i of Q is kept."""
        cdef Index j, count = 0, slot = self.slot[i], point = self.point[i]
        cdef double e = self.e[i]
        if slot >= 0:
            return slot
        slot = self.slot[i] = self.filled
        self.filled += 1
        if self.explicit:
            for j in range(self.points.shape[1]):
                self.used[count], self.entries[count] = j, e * self.points[point, j]
                count += self.entries[count] != 0
            vectorised(combine_rows, self.computed, slot, self.columns, self.used, self.entries, count, self.n)
            self.work += self.n * count
        else:
            vectorised(gather_row, self.computed, slot, self.points, point, self.point, e, self.e, self.n)
        self.computed[slot, i] = self.diagonal[i]
        return slot

    cdef double imbalance(self, Index k) noexcept nogil:
        """What group k's sum lacks, or 0 if that is only rounding."""
        cdef double total = 0, size = 0, run
        cdef Index first, i
        for first in range(self.edge[k], self.edge[k + 1], 16):
            run = 0
            for i in range(first, min(first + 16, self.edge[k + 1])):
                run += self.x[i]
                size += fabs(self.x[i])
            total += run
        return self.q[k] - total if fabs(self.q[k] - total) > 2 * EPS * size else 0

    cdef bint make_feasible(self) noexcept nogil:
        """Meet the equalities by moving rows, free ones first, each as far as it can go."""
        cdef Index i, k, turn
        cdef double lack, change
        for k in range(self.groups):
            lack = self.imbalance(k)
            for turn in range(2):
                for i in range(self.edge[k], self.edge[k + 1]):
                    if lack != 0 and (turn or self.is_free(i)):
                        change = min(fabs(lack), self.room(i, lack)) * (1 if lack > 0 else -1)
                        self.move(i, change)
                        lack -= change
            if fabs(lack) > NEGLIGIBLE * fabs(self.q[k]):
                return False
        return True

    cdef void update_gradient(self, bint afresh) noexcept nogil:
        """Bring g and `size` up to date, from x itself or from its pending change.

        With features g comes from w, which takes in even the changes that are too small to alter x.
        """
        cdef Index i, count = 0, n = self.n, dimension = self.points.shape[1]
        cdef double change
        for i in range(n):
            change, self.pending[i] = self.x[i] if afresh else self.pending[i], 0
            if change != 0:
                self.chosen[count] = self.point[i] if self.explicit else self.row_of(i)
                self.weights[count] = change * self.e[i] if self.explicit else -change
                count += 1
            if afresh or self.explicit:
                self.g[i], self.size[i] = self.linear[i], fabs(self.linear[i])
        if not self.explicit:
            vectorised(add_rows, self.g, self.size, self.Q, self.chosen, self.weights, count, n, self.scratch)
            self.work += count * n
            return
        for i in range(dimension if afresh else 0):
            self.w[i] = self.w_size[i] = 0
        vectorised(
            add_rows, self.w, self.w_size, self.points, self.chosen, self.weights, count, dimension, self.scratch
        )
        for i in range(dimension):
            self.chosen[i], self.weights[i] = i, -self.w[i]
        vectorised(add_rows, self.g, self.size, self.columns, self.chosen, self.weights, dimension, n, self.scratch)
        for i in range(n):
            self.g[i] -= self.curvature[i] * self.x[i]
        self.work += (count + n) * dimension

    cdef int must_stop(self, bint new_iteration) except -1 nogil:
        """Count an iteration if one begins, and now and then ask the caller, who may also raise an exception."""
        if new_iteration:
            if self.iterations >= self.max_iter:
                return True
            self.iterations += 1
        if self.work < self.next_call:
            return False
        self.next_call = self.work + WORK_BETWEEN_CALLS
        with gil:
            if not self.keep_going():
                self.max_iter = 0  # which also stops the problems that follow
        return self.max_iter == 0

    # Sequential minimal optimisation.

    cdef bint smo_step(self, Index k, double tolerance, double least) noexcept nogil:
        """Optimise the best pair of group k, unless its gradients differ by no more than the tolerance."""
        cdef Index i, j, one, other, start = self.edge[k], stop = self.edge[k + 1]
        cdef double slope, change
        if start == stop:
            return False
        i = vectorised_index(steepest, self.g, self.cannot_rise, self.b[k], 1.0, start, stop)
        if k == self.groups:  # without an equality, a row moves alone
            j = vectorised_index(steepest, self.g, self.cannot_fall, 0.0, -1.0, start, stop)
            slope = max(self.g[i] - self.cannot_rise[i], -self.g[j] - self.cannot_fall[j])
            if not slope > tolerance:
                return False
            i = i if slope == self.g[i] - self.cannot_rise[i] else j
            change = min(slope / max(self.diagonal[i], least), self.room(i, self.g[i])) * (1 if self.g[i] > 0 else -1)
            one = self.row_of(i)
            vectorised(subtract_two, self.g, self.Q, one, change, one, 0.0, self.n)
            self.move(i, change)
            return True
        one = self.row_of(i)
        j = vectorised_index(best_partner, self.g, self.cannot_fall, self.diagonal, self.Q, one, i, least, start, stop)
        slope = self.g[i] - self.cannot_rise[i] - self.g[j] - self.cannot_fall[j]
        if not slope > tolerance:
            return False
        change = slope / max(self.diagonal[i] + self.diagonal[j] - 2 * self.Q[one, j], least)
        change = min(change, self.room(i, 1), self.room(j, -1))
        other = self.row_of(j)
        vectorised(subtract_two, self.g, self.Q, one, change, other, -change, self.n)
        self.move(i, change)
        self.move(j, -change)
        self.b[k] = (self.g[i] + self.g[j]) / 2
        return True

    cdef int run_smo(self) except -1 nogil:
        """Guess the free rows. The more there are, the dearer an exchange is, and the longer SMO goes on.

        Returns whether it was stopped.
        """
        cdef Index i, k, moved, steps = 0, rounds = 0
        cdef double free, unit, tolerance = 1e-1, least = 0, lowest = INFINITY, highest = -INFINITY
        for i in range(self.n):
            least = max(least, EPS * self.diagonal[i])
            lowest, highest = min(lowest, self.linear[i]), max(highest, self.linear[i])
        least = least or EPS
        while steps < SWEEPS * self.n:
            if self.must_stop(rounds % STEPS_IN_AN_ITERATION == 0):
                return True
            rounds += 1
            unit = (highest - lowest) / 2 or fabs(highest) or fabs(self.b[0])  # the size of a gradient
            moved = 0
            for k in range(self.groups + 1):
                moved += self.smo_step(k, tolerance * unit, least)
            steps += moved
            self.work += 6 * moved * self.n
            if not moved:
                free = 0
                for i in range(self.n):
                    free += self.is_free(i)
                if tolerance * free < DOUBTFUL_ROWS:
                    break
                tolerance /= 3
        return False

    # The active-set method.

    cdef inline double entry(self, Index slot, Index i, Index j) noexcept nogil:
        """M_ij, where Q[slot] is row i."""
        return self.Q[slot, j] + (self.rho if self.group[i] == self.group[j] < self.groups else 0)

    cdef void factorise(self) noexcept nogil:
        """Make a basis of as many free rows as are independent, by Cholesky's method with pivoting."""
        cdef int count = 0, rank = 0, stride = self.U.shape[1], info
        cdef Index i, j, slot
        cdef double total = 0, everywhere = 0, largest = 0, tolerance
        for i in range(self.n):
            everywhere += self.diagonal[i]
            if self.is_free(i):
                self.chosen[count] = i
                count += 1
                total += self.diagonal[i]
        self.rho = (total / count if total > 0 else everywhere / self.n) or 1
        for i in range(count):
            slot = self.row_of(self.chosen[i])
            for j in range(i, count):
                self.U[i, j] = self.entry(slot, self.chosen[i], self.chosen[j])
            largest = max(largest, self.U[i, i])
        if largest > 0:
            tolerance = 10 * SINGULAR * largest
            dpstrf("L", &count, &self.U[0, 0], &stride, &self.pivots[0], &rank, &tolerance, &self.scratch[0], &info)
        self.m = rank
        for i in range(rank):
            self.basis[i] = self.chosen[self.pivots[i] - 1]

    cdef bint enter(self, Index j) noexcept nogil:
        """Add row j to the basis, unless it depends on the rows there."""
        cdef Index i, m = self.m, slot = self.row_of(j)
        cdef double own = self.entry(slot, j, j), pivot = own
        for i in range(m):
            self.Y[0, i] = self.entry(slot, j, self.basis[i])
        vectorised(solve_transposed, self.U, self.Y, 1, m)
        for i in range(m):
            self.U[i, m] = self.Y[0, i]
            pivot -= self.Y[0, i] * self.Y[0, i]
        if not pivot > SINGULAR * own:
            return False
        self.U[m, m], self.basis[m] = sqrt(pivot), j
        self.m += 1
        return True

    cdef void leave(self, Index place) noexcept nogil:
        cdef Index i
        vectorised(delete_column, self.U, place, self.m)
        self.m -= 1
        for i in range(place, self.m):
            self.basis[i] = self.basis[i + 1]

    cdef void solve_on_basis(self) noexcept nogil:
        """Solve Q z + E t = `step`, E' z = `lack`, where E marks the groups. z and t overwrite `step` and `lack`."""
        cdef Index i, j, k, members, only = 0, m = self.m, G = self.groups
        cdef double total
        for i in range(m):
            for k in range(G):
                self.Y[k, i] = self.group[self.basis[i]] == k
            self.Y[G, i] = self.step[i]
        vectorised(solve_transposed, self.U, self.Y, G + 1, m)
        for k in range(G):  # the Schur complement E' M^-1 E, with the right-hand side as a last column
            for j in range(G + 1):
                total = 0
                for i in range(m):
                    total += self.Y[k, i] * self.Y[j, i]
                self.S[k, j] = total
            if self.S[k, k] == 0:  # the group has no row in the basis
                self.S[k, k], self.lack[k] = 1, 0
            self.S[k, G] -= self.lack[k]
        for k in range(G):  # Gauss-Jordan elimination
            for i in range(G):
                total = self.S[i, k] / self.S[k, k] if i != k else 0
                for j in range(k, G + 1):
                    self.S[i, j] -= total * self.S[k, j]
        for i in range(m):
            self.step[i] = self.Y[G, i]
        for k in range(G):
            total = self.S[k, G] = self.S[k, G] / self.S[k, k]
            for i in range(m):
                self.step[i] -= total * self.Y[k, i]
        vectorised(solve_upper, self.U, self.step, m)
        for k in range(G):
            members = 0
            for i in range(m):
                if self.group[self.basis[i]] == k:
                    members, only = members + 1, i
            if members == 1:  # rounding must not push it against a bound
                self.step[only] = self.lack[k]
            self.lack[k] = self.S[k, G] + self.rho * self.lack[k]
        self.work += (G + 4) * m * m

    cdef Index advance(self, double* length) noexcept nogil:
        """Move the basis by `length` times `step`, or to the first bound. Returns the place of that row, or -1."""
        cdef Index i, j, blocking = -1
        for i in range(self.m):
            if self.step[i] != 0 and self.room(self.basis[i], self.step[i]) < length[0] * fabs(self.step[i]):
                blocking, length[0] = i, self.room(self.basis[i], self.step[i]) / fabs(self.step[i])
        for i in range(self.m if isfinite(length[0]) else 0):
            j = self.basis[i]
            self.pending[j] += length[0] * self.step[i]
            self.move(j, self.step[i] * INFINITY if i == blocking else length[0] * self.step[i])
        return blocking

    cdef void optimise_basis(self) noexcept nogil:
        """Take Newton steps until one meets no bound. A row that meets one leaves the basis."""
        cdef Index i, k, blocking
        cdef double length
        while self.m:
            for i in range(self.m):
                self.step[i] = self.g[self.basis[i]] - self.b[self.group[self.basis[i]]]
            for k in range(self.groups):
                self.lack[k] = self.imbalance(k)
            self.solve_on_basis()
            for k in range(self.groups):
                self.b[k] += self.lack[k]
            length = 1
            blocking = self.advance(&length)
            if blocking < 0:
                break
            self.leave(blocking)
            self.update_gradient(False)
        self.update_gradient(False)

    cdef bint exchange(self, Index j) noexcept nogil:
        """Move a row that depends on the basis, along the direction of no curvature. False if nothing stops it."""
        cdef Index i, k, blocking, slot = self.row_of(j), own = self.group[j]
        cdef double slope = self.g[j] - self.b[own], sign = 1 if slope > 0 else -1, curvature = self.diagonal[j], length
        for i in range(self.m):
            self.step[i] = -sign * self.Q[slot, self.basis[i]]
        for k in range(self.groups):
            self.lack[k] = -sign if k == own else 0
        self.solve_on_basis()
        for i in range(self.m):
            curvature += sign * self.step[i] * self.Q[slot, self.basis[i]]
        if own < self.groups:
            curvature += sign * self.lack[own]
        length = self.room(j, sign)
        if curvature > 16 * EPS * self.diagonal[j]:  # it is small, but need not be 0
            length = min(length, fabs(slope) / curvature)
        blocking = self.advance(&length)
        if not isfinite(length):
            return False
        self.pending[j] += sign * length
        self.move(j, sign * length)
        if blocking >= 0:
            self.leave(blocking)
            self.enter(j)
        self.update_gradient(False)
        return True

    cdef void centre_intercepts(self) noexcept nogil:
        """Put each intercept that no row of the basis fixes in the middle of the interval that its rows allow."""
        cdef Index i, k
        cdef double lowest, highest
        for k in range(self.groups):
            for i in range(self.m):
                if self.group[self.basis[i]] == k:
                    break
            else:
                lowest, highest = -INFINITY, INFINITY
                for i in range(self.edge[k], self.edge[k + 1]):
                    lowest = max(lowest, self.g[i] - self.cannot_rise[i])
                    highest = min(highest, self.g[i] + self.cannot_fall[i])
                if isfinite(lowest) and isfinite(highest):
                    self.b[k] = (lowest + highest) / 2
                else:
                    self.b[k] = lowest if isfinite(lowest) else highest if isfinite(highest) else 0

    cdef Index most_violating(self) noexcept nogil:
        """The row that is furthest from its KKT condition, or -1 if all meet theirs to rounding."""
        cdef Index i, k, worst = -1
        cdef double b, violation, greatest = 0
        self.centre_intercepts()
        for k in range(self.groups + 1):
            b = self.b[k]
            for i in range(self.edge[k], self.edge[k + 1]):
                violation = max(self.g[i] - b - self.cannot_rise[i], b - self.g[i] - self.cannot_fall[i])
                if violation > greatest and violation > 8 * EPS * (self.size[i] + fabs(b)):
                    worst, greatest = i, violation
        self.work += 8 * self.n
        return worst

    cdef bint is_basic(self, Index j) noexcept nogil:
        cdef Index i
        for i in range(self.m):
            if self.basis[i] == j:
                return True
        return False

    cdef bint snap_to_bounds(self) noexcept nogil:
        """Put on its bound, and out of the basis, each row that only rounding may keep off it. Returns whether any."""
        cdef Index i, j, before = self.m
        cdef double largest = 0, change
        cdef bint moved = False
        for j in range(self.n):
            largest = max(largest, fabs(self.x[j]))
        for j in range(self.n):
            change = self.room(j, 1) if self.room(j, 1) < self.room(j, -1) else -self.room(j, -1)
            if 0 < fabs(change) <= NEGLIGIBLE * min(largest, self.high[j] - self.low[j]):
                self.pending[j] += change
                self.move(j, change)
                moved = True
        for i in range(self.m - 1, -1, -1):
            if not self.is_free(self.basis[i]):
                self.leave(i)
        return moved or self.m < before

    cdef bint w_vanishes(self) noexcept nogil:
        """Whether sum_i alpha_i a_i may be 0 but for rounding."""
        cdef double square = 0, size = 0
        cdef Index i
        if self.explicit:
            for i in range(self.points.shape[1]):
                square, size = square + fabs(self.w[i]), size + self.w_size[i]
        else:
            for i in range(self.n):
                square += self.x[i] * (self.linear[i] - self.g[i] - self.curvature[i] * self.x[i])
                size += fabs(self.x[i]) * self.size[i]
        return not square > NEGLIGIBLE * size

    cdef int solve(self) except -1 nogil:
        """Returns the `Outcome`. An optimum counts once it has withstood a gradient computed afresh."""
        cdef Index j, steps, refinements = 0, checks = 0
        cdef bint is_fresh = False, has_snapped
        if not self.make_feasible():
            return UNSOLVED
        self.update_gradient(True)
        if self.run_smo() or self.must_stop(True):
            return STOPPED
        self.update_gradient(True)
        self.factorise()
        for steps in range(1, 10 * self.n + 100):
            if self.must_stop(steps % STEPS_IN_AN_ITERATION == 0):
                return STOPPED
            if self.work > WORK_LIMIT or refinements > 5:
                break
            self.optimise_basis()
            j = self.most_violating()
            if j < 0:
                has_snapped = self.snap_to_bounds()
                if is_fresh and not has_snapped:
                    return DEGENERATE if self.w_vanishes() else SETTLED
                if checks == 4:
                    return DEGENERATE
                self.update_gradient(True)
                is_fresh, refinements, checks = True, 0, checks + 1
            elif self.is_basic(j):
                refinements += 1
            elif self.enter(j) or self.exchange(j):
                is_fresh, refinements = False, 0
            else:
                break
        return UNSOLVED


def solve_duals(
    const double[:, ::1] points, bint explicit, const Index[:] starts, const Index[:] ends, const Index[:] point,
    const double[:] sign, const double[:] p, const double[:] u, const double[:] d, const double[:, :] c,
    const double[:, :] q, const Index[:] problems, double max_iter, keep_going,
    double[::1] alpha, double[:, ::1] w, double[:, ::1] b, Index[::1] outcomes, Index[::1] iterations,
):
    """Solve these problems of a set, starting from alpha. The last five arguments receive the results."""
    cdef Index i, j, k, largest = 2
    for j in range(problems.shape[0]):
        largest = max(largest, ends[problems[j]] - starts[problems[j]])
    if largest > 0xFFFF:
        raise ValueError("A row's number must fit in 16 bits.")
    cdef Dual dual = Dual(points, explicit, largest, q.shape[1], max_iter, keep_going)
    with nogil:
        for j in range(problems.shape[0]):
            k = problems[j]
            for i in range(dual.groups):
                dual.q[i] = q[k, i]
            dual.load(starts[k], ends[k], point, sign, p, u, d, c, alpha)
            outcomes[k] = dual.solve()
            iterations[k] = dual.iterations
            for i in range(dual.n):
                if dual.x[i] == (dual.high[i] if dual.scale[i] > 0 else dual.low[i]):
                    alpha[dual.row[i]] = u[dual.row[i]]
                else:
                    alpha[dual.row[i]] = min(fabs(dual.x[i] / dual.scale[i]), u[dual.row[i]])
            for i in range(dual.groups):
                b[k, i] = dual.b[i]
            for i in range(w.shape[1]):
                w[k, i] = dual.w[i]
