"""The method of multipliers with Newton steps on (w, b). svm_qp/solvers/native/primal.py states it, with its sources.

The unknowns are x = (w, b), and row i of the matrix A is (a_i, c_i). Square matrices are stored by rows, of which the
lower triangle is used. That is the upper triangle to BLAS and LAPACK.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, copysign, fabs, hypot, sqrt
from scipy.linalg.cython_blas cimport daxpy, dgemv, dsyrk, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf

from svm_qp.compiled.dispatch cimport vectorised, vectorised_real

import numpy as np

cdef extern from "<algorithm>" nogil:
    void nth_element "std::nth_element"(double* first, double* nth, double* last)

cdef enum:
    BLOCK = 128  # rows in one update of the Hessian
    FEW = 32  # columns that may always join the working set
    MANY = 150  # columns, from which on coordinate descent is tried on sparse rows
    STEPS_BETWEEN_SUMS = 8  # of all the rows; in between, the gradient is updated
    PATIENCE = 4  # steps without progress, once only rounding is left

cdef double ROUNDING = 4 * DBL_EPSILON
cdef double LEAST_DAMPING = 1e-14, MOST_DAMPING = 0.03  # as shares of one row's curvature
cdef double LONGEST_SEARCH = 3e9  # multiplications, after which a model's minimum is left inexact


cdef inline double clip(double value, double top) noexcept nogil:
    value = value if value > 0 else 0.0
    return value if value < top else top


cdef void dense_scores(
    const double[:, ::1] X, const Py_ssize_t[::1] point, const double[::1] sign, const double[::1] w,
    double[::1] scores,
) noexcept nogil:
    """a_i . w, where the rows are only some of the points."""
    cdef Py_ssize_t i, j, at
    cdef double total
    for i in range(point.shape[0]):
        at, total = point[i], 0.0
        for j in range(X.shape[1]):
            total += X[at, j] * w[j]
        scores[i] = sign[i] * total


cdef void add_dense_rows(
    const double[:, ::1] X, const Py_ssize_t[::1] point, const double[::1] sign, const double[::1] alpha,
    double[::1] summed, double[::1] total, double[::1] size,
) noexcept nogil:
    """`total` is sum_i summed_i a_i, and `size` the sum of its terms' magnitudes. Bring all three up to alpha."""
    cdef Py_ssize_t i, j, at
    cdef double change, beta
    for i in range(point.shape[0]):
        if alpha[i] != summed[i]:
            at, change, summed[i] = point[i], alpha[i] - summed[i], alpha[i]
            beta = sign[i] * change
            for j in range(X.shape[1]):
                total[j] += beta * X[at, j]
                size[j] += change * fabs(X[at, j])


cdef double rise_of_slope(
    const double[::1] z, const double[::1] u, const double[::1] weight, const double[::1] scores, double t
) noexcept nogil:
    """How much the slope of the smoothed losses grows over a step of length t."""
    cdef Py_ssize_t i
    cdef double total = 0.0
    for i in range(u.shape[0]):
        total += (clip(z[i], u[i]) - clip(z[i] - t * weight[i] * scores[i], u[i])) * scores[i]
    return total


cdef double move_rows(
    double[::1] z, double[::1] r, double[::1] alpha, const double[::1] u, const double[::1] weight,
    const double[::1] scores, double t,
) noexcept nogil:
    """Take a step of length t, and count the times that a row passes to another piece of its loss."""
    cdef Py_ssize_t i
    cdef double before, after, changes = 0.0
    for i in range(u.shape[0]):
        before, after = z[i], z[i] - t * weight[i] * scores[i]
        changes += fabs((1.0 if after > 0 else 0.0) - (1.0 if before > 0 else 0.0))
        changes += fabs((1.0 if after < u[i] else 0.0) - (1.0 if before < u[i] else 0.0))
        z[i] = after
    for i in range(u.shape[0]):
        alpha[i] = clip(z[i], u[i])
    for i in range(u.shape[0]):
        r[i] -= t * scores[i]
    return changes


cdef void smooth_rows(
    double[::1] z, double[::1] weight, double[::1] alpha, const double[::1] r, const double[::1] u,
    const double[::1] d, double least,
) noexcept nogil:
    """The multipliers that maximise the dual with a proximal term about alpha, which raises each d_i to `least`."""
    cdef Py_ssize_t i
    for i in range(u.shape[0]):
        weight[i] = 1 / (d[i] if d[i] > least else least)
    for i in range(u.shape[0]):
        z[i] = alpha[i] + weight[i] * (r[i] - d[i] * alpha[i])
        alpha[i] = clip(z[i], u[i])


cdef double proximal_term(
    const double[::1] alpha, const double[::1] centre, const double[::1] d, double least
) noexcept nogil:
    """Twice the proximal term, which raises each d_i to `least`."""
    cdef Py_ssize_t i
    cdef double total = 0.0
    for i in range(d.shape[0]):
        total += clip(least - d[i], least) * (alpha[i] - centre[i]) * (alpha[i] - centre[i])
    return total


@cython.final
cdef class Newton:
    """Solves the problems of a set in turn. The results are in `alphas`, `points`, `steps` and `converged`.

    X is a dense matrix or a CSR array. `ends` says where each problem's rows end, and q has a line for each problem.
    A Hessian has at most `largest_order` rows, and a problem gets at most `most_steps` steps.
    """

    cdef readonly object alphas, points, steps, converged
    cdef readonly Py_ssize_t solved
    cdef readonly double error

    # The set.
    cdef bint is_sparse, is_l1, has_begun
    cdef const double[:, ::1] X, all_c, q
    cdef const double[::1] data, all_sign, all_p, all_u, all_d
    cdef const Py_ssize_t[::1] indices, indptr, all_point, ends
    cdef double[::1] all_alpha
    cdef double[:, ::1] all_x
    cdef Py_ssize_t[::1] all_steps, all_converged
    cdef Py_ssize_t features, unknowns, largest_order, most_steps

    # The present problem. z is alpha before it is clipped, and `weight` is the curvature of a row's smoothed loss.
    cdef Py_ssize_t n, steps_in_round, idle_steps
    cdef const Py_ssize_t[::1] point
    cdef const double[::1] sign, p, u, d
    cdef const double[:, ::1] c
    cdef double[::1] x, alpha, centre, z, r, weight, scores, gradient, size, cost, mean_square, direction
    cdef double[::1] summed, v, v_size, point_scores  # v is A' summed, and `summed` is alpha as it last was
    cdef double sigma, largest_sigma, damping, target_size, least_error, work

    # The model, on the k columns of the working set. `place` is each column's position there, or -1.
    cdef Py_ssize_t k, order
    cdef bint is_exact  # whether delta minimises the model over all the columns
    cdef Py_ssize_t[::1] columns, place, active, starts, entry_rows, free_rows
    cdef double[::1] H, L, block, delta, slope, side, ridge, first, second, entries

    def __init__(self, X, point, ends, sign, p, u, d, c, q, is_l1, largest_order, most_steps):
        self.all_point, self.ends, self.all_sign, self.all_p, self.all_u, self.all_d = point, ends, sign, p, u, d
        self.all_c, self.q, self.is_l1, self.largest_order, self.most_steps = c, q, is_l1, largest_order, most_steps
        self.features, self.unknowns = X.shape[1], X.shape[1] + self.q.shape[1]
        cdef Py_ssize_t j, count = self.ends.shape[0], n = self.ends[0]
        for j in range(1, count):
            n = max(n, self.ends[j] - self.ends[j - 1])
        self.all_alpha = self.alphas = np.zeros(len(point))
        self.all_x = self.points = np.zeros((count, self.unknowns))
        self.all_steps = self.steps = np.zeros(count, np.intp)
        self.all_converged = self.converged = np.zeros(count, np.intp)

        cdef double[:, ::1] lines = np.zeros((7, n))
        self.centre, self.z, self.r, self.weight, self.scores = lines[0], lines[1], lines[2], lines[3], lines[4]
        self.summed, self.point_scores = lines[5], lines[6]
        lines = np.zeros((13, self.unknowns))
        self.gradient, self.size, self.mean_square, self.direction = lines[0], lines[1], lines[2], lines[3]
        self.delta, self.slope, self.side, self.ridge = lines[4], lines[5], lines[6], lines[7]
        self.first, self.second, self.cost, self.v, self.v_size = lines[8], lines[9], lines[10], lines[11], lines[12]
        cdef Py_ssize_t[:, ::1] lists = np.zeros((4, self.unknowns + 2), np.intp)
        self.columns, self.place, self.active, self.starts = lists[0], lists[1], lists[2], lists[3]
        self.free_rows = np.empty(n, np.intp)

        self.is_sparse = not isinstance(X, np.ndarray)
        if not self.is_sparse:
            self.X = X
            return
        self.data = np.ascontiguousarray(X.data)
        self.indices, self.indptr = np.ascontiguousarray(X.indices, np.intp), np.ascontiguousarray(X.indptr, np.intp)
        lengths = np.diff(self.indptr)[point] + self.q.shape[1]
        stored = np.add.reduceat(lengths, np.append(0, ends[:count - 1]))
        self.entries, self.entry_rows = np.empty(stored.max()), np.empty(stored.max(), np.intp)

    def advance(self, double work):
        """Take steps, until all the problems are done or about so many multiplications have been spent."""
        self.work = 0.0
        with nogil:
            while self.solved < self.ends.shape[0] and self.work < work:
                if not self.has_begun:
                    self.begin()
                    self.has_begun = True
                if not self.step():
                    self.solved += 1
                    self.has_begun = False

    # The method of multipliers.

    cdef void begin(self) noexcept nogil:
        """Start the next problem from 0."""
        cdef Py_ssize_t i, j, e, start = self.ends[self.solved - 1] if self.solved else 0, end = self.ends[self.solved]
        cdef double squares = 0.0, targets = 0.0, costs = 0.0
        self.n, self.x, self.alpha = end - start, self.all_x[self.solved], self.all_alpha[start:end]
        self.point, self.sign, self.c = self.all_point[start:end], self.all_sign[start:end], self.all_c[start:end]
        self.p, self.u, self.d = self.all_p[start:end], self.all_u[start:end], self.all_d[start:end]
        self.mean_square[:] = 0.0
        self.target_size = 0.0
        for i in range(self.n):
            if self.is_sparse:
                for e in range(self.indptr[self.point[i]], self.indptr[self.point[i] + 1]):
                    self.mean_square[self.indices[e]] += self.data[e] * self.data[e]
            else:
                for j in range(self.features):
                    self.mean_square[j] += self.X[self.point[i], j] * self.X[self.point[i], j]
            for j in range(self.c.shape[1]):
                self.mean_square[self.features + j] += self.c[i, j] * self.c[i, j]
            self.r[i] = self.p[i]
            targets += fabs(self.p[i]) / self.n
            self.target_size = max(self.target_size, fabs(self.p[i]))
        for j in range(self.unknowns):
            self.mean_square[j] /= self.n
            squares += self.mean_square[j] if j < self.features else 0.0
        targets, squares = targets if targets > 0 else 1.0, squares if squares > 0 else 1.0
        for i in range(self.n):
            costs += min(self.u[i] / targets, 1 / self.d[i] if self.d[i] > 0 else INFINITY) / self.n

        # The smoothed kinks start as wide as the targets, or wider where the penalty keeps alpha far below its bound.
        self.sigma = min(costs, 10 / (sqrt(squares) * targets) if self.is_l1 else 1000 / squares)
        self.largest_sigma = 1e13 * costs if self.is_l1 else max(1e11 / squares, 1e4 * costs)
        self.damping, self.least_error, self.idle_steps = 1e-4, INFINITY, 0
        self.begin_round()

    cdef void begin_round(self) noexcept nogil:
        """Centre the proximal term at alpha. It raises each row's d to 1 / sigma, if that is more."""
        cdef Py_ssize_t i
        for i in range(self.n):
            self.centre[i] = self.alpha[i]
        vectorised(smooth_rows, self.z, self.weight, self.alpha, self.r, self.u, self.d, 1 / self.sigma)
        self.steps_in_round = 0

    cdef bint step(self) except -1 nogil:
        """Take one Newton step, and perhaps end the round. Returns whether the problem needs another."""
        cdef bint afresh = self.all_steps[self.solved] % STEPS_BETWEEN_SUMS == 0
        self.find_gradient(afresh)
        cdef double stationarity = self.stationarity_error(), complementarity = stationarity
        if stationarity < 1e-6:
            if not afresh:
                self.find_gradient(True)
                stationarity = self.stationarity_error()
            complementarity = self.complementarity_error()
        self.error = max(stationarity, complementarity)
        self.idle_steps = 0 if self.error < self.least_error / 2 or self.error > 100 * ROUNDING else self.idle_steps + 1
        self.least_error = min(self.least_error, self.error)
        if self.error <= ROUNDING or self.idle_steps >= PATIENCE:
            self.round_to_bounds()
            self.all_converged[self.solved] = True
            return False
        if self.all_steps[self.solved] >= self.most_steps:
            return False
        self.all_steps[self.solved] += 1
        self.steps_in_round += 1

        self.is_exact = self.choose_columns()
        if not self.minimise_model():
            self.damping *= 100
            return self.damping < 1e6
        cdef double descent = self.find_direction()
        if not fabs(descent) < INFINITY:
            return False
        cdef double t = self.step_length(descent), damped = 0.0, changes
        changes = vectorised_real(move_rows, self.z, self.r, self.alpha, self.u, self.weight, self.scores, t)
        cdef Py_ssize_t a
        for a in range(self.k):
            self.x[self.columns[a]] += t * self.delta[a]
        if t == 1:
            self.damping = max(self.damping / (3 if changes else 30), LEAST_DAMPING)
        elif t < 0.3:
            self.damping = min(self.damping * min(1 / t, 100.0), MOST_DAMPING)

        # The round ends when little descent is left beside the move of alpha, and the damping has hidden none.
        cdef double progress = vectorised_real(proximal_term, self.alpha, self.centre, self.d, 1 / self.sigma)
        for a in range(self.k):
            if self.is_l1 or self.columns[a] >= self.features:
                damped += self.ridge[a] * self.delta[a] ** 2
        cdef bint is_minimum = (t == 1 and self.is_exact and changes == 0) or (t > 0.5 and descent <= 0.1 * progress)
        if (is_minimum and damped <= 0.01 * descent) or stationarity <= ROUNDING:
            if complementarity > ROUNDING:
                self.sigma = min(self.sigma * (10 if self.steps_in_round <= 2 else 3), self.largest_sigma)
            self.begin_round()
        return True

    cdef void find_gradient(self, bint afresh) noexcept nogil:
        """The gradient in x of all but |w|_1, the size of each entry's terms, and each weight's `cost` in |w|_1.

        That is 1, or a few roundings less where the terms are large, so that |sum_i alpha_i a_ij| is surely at most 1.
        Unless the sums are formed afresh, only the rows whose multipliers have changed are read.
        """
        cdef Py_ssize_t i, j, e, f = self.features
        cdef double change
        if afresh:
            self.summed[:self.n] = 0.0
            self.v[:] = 0.0
            self.v_size[:] = 0.0
        for j in range(self.c.shape[1]):
            self.v[f + j] = self.v_size[f + j] = 0.0
            for i in range(self.n):
                self.v[f + j] += self.alpha[i] * self.c[i, j]
                self.v_size[f + j] += fabs(self.alpha[i] * self.c[i, j])
        if self.is_sparse:
            for i in range(self.n):
                change, self.summed[i] = self.alpha[i] - self.summed[i], self.alpha[i]
                for e in range(self.indptr[self.point[i]], self.indptr[self.point[i] + 1] if change else 0):
                    self.v[self.indices[e]] += self.sign[i] * change * self.data[e]
                    self.v_size[self.indices[e]] += change * fabs(self.data[e])
        else:
            vectorised(add_dense_rows, self.X, self.point, self.sign, self.alpha, self.summed, self.v, self.v_size)
        for j in range(self.unknowns):
            self.gradient[j] = self.q[self.solved, j - f] if j >= f else 0.0 if self.is_l1 else self.x[j]
            self.size[j] = fabs(self.gradient[j]) + self.is_kinked(j) + fabs(self.v_size[j])
            self.gradient[j] -= self.v[j]
        for j in range(f if self.is_l1 else 0):
            self.cost[j] = 1.0 if self.size[j] < 1e3 else max(1 - 3 * ROUNDING * self.size[j], 0.5)
        self.work += 30 * self.n + 30 * self.unknowns + (10 * self.data.shape[0] if self.is_sparse else 3 * self.n * f)

    cdef inline bint is_kinked(self, Py_ssize_t j) noexcept nogil:
        return self.is_l1 and j < self.features

    cdef inline double violation(self, Py_ssize_t j, double x, double slope) noexcept nogil:
        """The least magnitude of a subgradient in the j-th unknown, at this value of it."""
        if not self.is_kinked(j):
            return fabs(slope)
        return fabs(slope + copysign(self.cost[j], x)) if x != 0 else max(fabs(slope) - self.cost[j], 0.0)

    cdef double stationarity_error(self) noexcept nogil:
        """The largest violation, relative to the size of its terms."""
        cdef Py_ssize_t j
        cdef double worst = 0.0, violation, length = 0.0
        for j in range(self.n):
            length += self.alpha[j] * self.alpha[j]
        length = sqrt(length)
        for j in range(self.unknowns):
            if (violation := self.violation(j, self.x[j], self.gradient[j])) > 0:
                worst = max(worst, violation / (self.size[j] + length * sqrt(self.mean_square[j])))
        return worst

    cdef double size_of_residuals(self) noexcept nogil:
        cdef Py_ssize_t j
        cdef double size = self.target_size
        for j in range(self.unknowns):
            if self.x[j] != 0:
                size += fabs(self.x[j]) * sqrt(self.mean_square[j])
        return size

    cdef double complementarity_error(self) noexcept nogil:
        """The largest entry of the dual's projected gradient, relative to the size of a residual's terms."""
        cdef Py_ssize_t i
        cdef double worst = 0.0, slope
        for i in range(self.n):
            slope = self.r[i] - self.d[i] * self.alpha[i]
            worst = max(worst, slope * (self.alpha[i] < self.u[i]), -slope * (self.alpha[i] > 0))
        return worst / self.size_of_residuals() if worst > 0 else 0.0

    cdef void round_to_bounds(self) noexcept nogil:
        """At a degenerate optimum, some multipliers and weights only tend to their bounds. Put them there."""
        cdef Py_ssize_t i, j
        cdef double near = 0.0, least_residual = ROUNDING * self.target_size
        for i in range(self.n):
            near = max(near, 4 * ROUNDING * self.alpha[i])
        for i in range(self.n):
            if self.alpha[i] <= min(near, 1e-9 * self.u[i]) and self.d[i] * self.alpha[i] <= least_residual:
                self.alpha[i] = 0.0
            elif self.alpha[i] >= (1 - 4 * ROUNDING) * self.u[i]:
                self.alpha[i] = self.u[i]
        near = 4 * ROUNDING * self.size_of_residuals()
        for j in range(self.features):
            if self.is_l1 and fabs(self.x[j]) * sqrt(self.mean_square[j]) <= near:
                self.x[j] = 0.0

    # The line search.

    cdef double find_direction(self) noexcept nogil:
        """Spread delta over all the unknowns, and find its scores. Returns the descent to first order."""
        cdef Py_ssize_t j, a
        cdef double descent = 0.0, x, delta
        self.direction[:] = 0.0
        for a in range(self.k):
            j = self.columns[a]
            x, delta = self.x[j], self.delta[a]
            self.direction[j] = delta
            if not self.is_kinked(j):
                descent -= self.gradient[j] * delta
            elif x * (x + delta) > 0:  # the difference of the two norms would cancel
                descent -= (self.gradient[j] + copysign(self.cost[j], x)) * delta
            else:
                descent -= self.gradient[j] * delta + self.cost[j] * (fabs(x + delta) - fabs(x))
        self.find_scores()
        return descent

    cdef void find_scores(self) noexcept nogil:
        """The product of A with the direction."""
        cdef Py_ssize_t i, j, e
        cdef int features = self.features, points, unit = 1
        cdef double total, one = 1.0, zero = 0.0
        if self.is_sparse:
            for i in range(self.n):
                total = 0.0
                for e in range(self.indptr[self.point[i]], self.indptr[self.point[i] + 1]):
                    total += self.data[e] * self.direction[self.indices[e]]
                self.scores[i] = self.sign[i] * total
        elif self.X.shape[0] <= self.n:
            points = self.X.shape[0]
            dgemv(
                "T", &features, &points, &one, <double*>&self.X[0, 0], &features, &self.direction[0], &unit, &zero,
                &self.point_scores[0], &unit,
            )
            for i in range(self.n):
                self.scores[i] = self.sign[i] * self.point_scores[self.point[i]]
        else:
            vectorised(dense_scores, self.X, self.point, self.sign, self.direction, self.scores)
        for j in range(self.c.shape[1]):
            for i in range(self.n):
                self.scores[i] += self.c[i, j] * self.direction[self.features + j]

    cdef double step_length(self, double descent) noexcept nogil:
        """The step of at most 1 at which the slope is near 0, by regula falsi. |w|_1 counts by its chord."""
        cdef Py_ssize_t j, tries
        cdef double square = 0.0, low = 0.0, high = 1.0, below = -descent, above = 0.0, t = 1.0, slope
        if descent <= 0:
            return 1.0  # the step is rounding
        for j in range(0 if self.is_l1 else self.features):
            square += self.direction[j] * self.direction[j]
        for tries in range(100):
            slope = t * square - descent + vectorised_real(rise_of_slope, self.z, self.u, self.weight, self.scores, t)
            if fabs(slope) <= 0.02 * descent or (tries == 0 and slope < 0):
                break
            if slope < 0:
                low, below = t, slope
            else:
                high, above = t, slope
            t = low + (high - low) * below / (below - above) if tries % 2 == 0 else sqrt(low * high) if low else t / 4
        return t

    # The model: gradient.delta + 1/2 delta'H delta, plus |w + delta|_1 under that penalty.

    cdef bint choose_columns(self) noexcept nogil:
        """The working set has the unknowns that are off their kink, and the worst of those that should leave it.

        Returns whether it has all of those.
        """
        cdef Py_ssize_t j, used = 0, waiting = 0
        cdef double threshold = 0.0
        for j in range(self.unknowns):
            self.first[j] = 0.0
            if self.x[j] != 0 or not self.is_kinked(j):
                self.first[j] = INFINITY
                used += 1
            elif fabs(self.gradient[j]) - self.cost[j] > ROUNDING / 2 * self.size[j]:
                self.first[j] = (fabs(self.gradient[j]) - self.cost[j]) / sqrt(self.mean_square[j])
                self.second[waiting] = self.first[j]
                waiting += 1
        cdef Py_ssize_t room = max(FEW, used // 2)
        if waiting > room:
            nth_element(&self.second[0], &self.second[waiting - room], &self.second[0] + waiting)
            threshold = self.second[waiting - room]
        self.k = 0
        for j in range(self.unknowns):
            self.place[j] = -1
            if self.first[j] > threshold or (self.first[j] == threshold > 0 and self.k < used + 2 * room):
                self.place[j], self.columns[self.k], self.delta[self.k] = self.k, j, 0.0
                self.k += 1
        return waiting <= room

    cdef bint minimise_model(self) except -1 nogil:
        """Find delta. Returns False if the Hessian is too large, or singular to working precision."""
        cdef Py_ssize_t a, j
        cdef double curvature = 0.0
        for j in range(self.n if self.is_l1 or self.c.shape[1] else 0):
            curvature += self.weight[j]
        curvature /= self.n
        for a in range(self.k):
            j = self.columns[a]
            if j < self.features and not self.is_l1:
                self.ridge[a] = 1.0
            else:
                self.ridge[a] = self.damping * curvature * self.mean_square[j] if self.mean_square[j] > 0 else 1.0
        if self.k == 0:
            return True
        if self.is_sparse and self.k >= min(MANY, self.largest_order):
            if self.descend_by_coordinates():
                return True
            if self.k > self.largest_order:
                self.is_exact = False
                return True
        if self.k > self.largest_order:
            return False
        if self.k > self.order:
            self.order = min(max(self.k + self.k // 4, 2 * FEW), self.unknowns, self.largest_order)
            with gil:
                self.H = self.L = None
                self.H, self.L = np.empty(self.order**2), np.empty(self.order**2)
                self.block = np.empty(BLOCK * self.order)
        self.form_hessian()
        return self.search_active_sets()

    cdef inline bint is_free(self, Py_ssize_t i) noexcept nogil:
        return (self.z[i] > 0) & (self.z[i] < self.u[i])

    cdef Py_ssize_t read_sparse_row(self, Py_ssize_t i) noexcept nogil:
        """List a row's entries in the working set, times sqrt(weight), in `first`, and their places in `active`."""
        cdef Py_ssize_t e, j, count = 0
        cdef double root = sqrt(self.weight[i])
        for e in range(self.indptr[self.point[i]], self.indptr[self.point[i] + 1]):
            if self.place[self.indices[e]] >= 0:
                self.active[count], self.first[count] = self.place[self.indices[e]], root * self.sign[i] * self.data[e]
                count += 1
        for j in range(self.c.shape[1]):
            self.active[count], self.first[count] = self.place[self.features + j], root * self.c[i, j]
            count += 1
        return count

    cdef inline void read_dense_row(self, Py_ssize_t i, Py_ssize_t start) noexcept nogil:
        """Put a row's entries in the working set, times sqrt(weight), in `block` from `start` on."""
        cdef Py_ssize_t a, at = self.point[i], own = self.k - self.c.shape[1]
        cdef double root = sqrt(self.weight[i]), factor = root * self.sign[i]
        if own == self.features:
            for a in range(own):
                self.block[start + a] = factor * self.X[at, a]
        else:
            for a in range(own):
                self.block[start + a] = factor * self.X[at, self.columns[a]]
        for a in range(own, self.k):
            self.block[start + a] = root * self.c[i, a - own]

    cdef void form_hessian(self) noexcept nogil:
        """H is the ridge, plus the weighted outer products of the rows whose multipliers are free."""
        cdef Py_ssize_t i, f, a, b, at, count, free = 0, k = self.k
        cdef int order = k, filled
        cdef double one = 1.0
        self.H[:k * k] = 0.0
        for i in range(self.n):
            self.free_rows[free] = i
            free += self.is_free(i)
        if self.is_sparse:
            for f in range(free):
                count = self.read_sparse_row(self.free_rows[f])
                for a in range(count):
                    for b in range(a + 1):
                        at = max(self.active[a], self.active[b]) * k + min(self.active[a], self.active[b])
                        self.H[at] += self.first[a] * self.first[b]
                self.work += count * count
        else:
            for b in range((free + BLOCK - 1) // BLOCK):
                f = b * BLOCK
                filled = min(free - f, <Py_ssize_t>BLOCK)
                for a in range(filled):
                    self.read_dense_row(self.free_rows[f + a], a * k)
                dsyrk("U", "N", &order, &filled, &one, &self.block[0], &order, &one, &self.H[0], &order)
            self.work += free * k * k / 4.0
        for a in range(k):
            self.H[a * k + a] = self.H[a * k + a] * (1 + 2 * ROUNDING) + self.ridge[a]
            for b in range(a):
                self.H[b * k + a] = self.H[a * k + b]

    cdef bint descend_by_coordinates(self) noexcept nogil:
        """Cyclic coordinate descent, for about as long as a factorisation would take. Returns whether that sufficed."""
        cdef Py_ssize_t i, j, a, e, sweep, k = self.k
        cdef double slope, x, change, error, first_error = 0.0
        self.starts[:k + 2] = 0
        for i in range(self.n):
            self.scores[i] = 0.0
            for e in range(self.read_sparse_row(i) if self.is_free(i) else 0):
                self.starts[self.active[e] + 2] += 1
        for a in range(k):
            self.starts[a + 2] += self.starts[a + 1]
            self.second[a] = self.ridge[a]  # the diagonal of H
        for i in range(self.n):
            for e in range(self.read_sparse_row(i) if self.is_free(i) else 0):
                a = self.active[e]
                self.entries[self.starts[a + 1]], self.entry_rows[self.starts[a + 1]] = self.first[e], i
                self.second[a] += self.first[e] * self.first[e]
                self.starts[a + 1] += 1

        cdef double cost = 2.0 * self.starts[k] + 20.0 * k
        for sweep in range(<Py_ssize_t>(min(<double>k * k * k / 40, LONGEST_SEARCH) / cost) + 5):
            error = 0.0
            self.work += cost
            for a in range(k):
                j = self.columns[a]
                x, slope = self.x[j] + self.delta[a], self.gradient[j] + self.ridge[a] * self.delta[a]
                for e in range(self.starts[a], self.starts[a + 1]):
                    slope += self.entries[e] * self.scores[self.entry_rows[e]]
                if not self.is_kinked(j):
                    change = -slope / self.second[a]
                elif fabs(x * self.second[a] - slope) > self.cost[j]:
                    change = -(slope + copysign(self.cost[j], x * self.second[a] - slope)) / self.second[a]
                else:
                    change = -x
                if change != 0:
                    error += self.second[a] * change * change
                    self.delta[a] = -self.x[j] if change == -x else self.delta[a] + change
                    for e in range(self.starts[a], self.starts[a + 1]):
                        self.scores[self.entry_rows[e]] += change * self.entries[e]
            first_error = max(first_error, error)
            if error <= 1e-4 * first_error:
                return True
        return False

    cdef bint search_active_sets(self) noexcept nogil:
        """Minimise the model from the present delta, with the Cholesky factor L of H on the `active` unknowns.

        Each keeps to its `side` of 0, and leaves when it gets there. At their minimum, the worst other one joins.
        """
        cdef Py_ssize_t a, b, j, blocking, joining = -1, k = self.k
        cdef int count = 0, order = k, unit = 1, failed = 0
        cdef double t, x, worst, excess
        for a in range(k):
            self.slope[a] = self.gradient[self.columns[a]]
        for a in range(k):
            j = self.columns[a]
            x = self.x[j] + self.delta[a]
            self.side[a] = copysign(self.cost[j], x) if self.is_kinked(j) and x != 0 else 0.0
            if x != 0 or not self.is_kinked(j):
                self.active[count] = a
                count += 1
            daxpy(&order, &self.delta[a], &self.H[a * k], &unit, &self.slope[0], &unit)
        for a in range(count):
            for b in range(a + 1):
                self.L[a * k + b] = self.H[self.active[a] * k + self.active[b]]
        dpotrf("U", &count, &self.L[0], &order, &failed)
        self.work += <double>k * k * k / 10
        if failed:
            return False

        for _ in range(<Py_ssize_t>min(4.0 * k, LONGEST_SEARCH / (2.0 * k * k) + 1)):
            self.work += 2.0 * k * k
            for b in range(count):
                self.first[b] = -(self.slope[self.active[b]] + self.side[self.active[b]])
            dtrsv("U", "T", "N", &count, &self.L[0], &order, &self.first[0], &unit)
            dtrsv("U", "N", "N", &count, &self.L[0], &order, &self.first[0], &unit)
            t, blocking = 1.0, -1
            for b in range(count):
                a = self.active[b]
                x = self.x[self.columns[a]] + self.delta[a]
                if self.side[a] * self.first[b] < 0 and self.side[a] * (x + t * self.first[b]) <= 0:
                    t, blocking = max(-x / self.first[b], 0.0), b
            for b in range(count):
                a, x = self.active[b], t * self.first[b]
                self.delta[a] += x
                if self.is_l1:
                    daxpy(&order, &x, &self.H[a * k], &unit, &self.slope[0], &unit)
            if blocking >= 0:
                a = self.active[blocking]
                self.delta[a], self.side[a] = -self.x[self.columns[a]], 0.0
                if a == joining and t == 0:  # only rounding made it join
                    return True
                count -= 1
                self.remove_from_factor(blocking, count)
                continue

            worst, joining = 0.0, -1
            for a in range(k):
                j = self.columns[a]
                excess = fabs(self.slope[a]) - self.cost[j]
                if self.side[a] == 0 and self.is_kinked(j) and excess > ROUNDING / 2 * self.size[j]:
                    if excess * excess > worst * self.H[a * k + a]:
                        worst, joining = excess * excess / self.H[a * k + a], a
            if joining < 0:
                return True
            self.side[joining] = -copysign(self.cost[self.columns[joining]], self.slope[joining])
            self.append_to_factor(joining, count)
            count += 1
        self.is_exact = False
        return True

    cdef void append_to_factor(self, Py_ssize_t a, int count) noexcept nogil:
        """Border L, which has `count` rows, with the a-th unknown of the working set."""
        cdef Py_ssize_t b, k = self.k
        cdef int order = k, unit = 1
        cdef double pivot = self.H[a * k + a]
        for b in range(count):
            self.L[count * k + b] = self.H[a * k + self.active[b]]
        dtrsv("U", "T", "N", &count, &self.L[0], &order, &self.L[count * k], &unit)
        for b in range(count):
            pivot -= self.L[count * k + b] * self.L[count * k + b]
        self.L[count * k + count] = sqrt(max(pivot, self.ridge[a], ROUNDING * self.H[a * k + a]))
        self.active[count] = a

    cdef void remove_from_factor(self, Py_ssize_t gone, Py_ssize_t count) noexcept nogil:
        """Delete a row of L, which leaves `count`, and make it triangular again by Givens rotations.

        Their cosines are kept in `first`, and their sines in `second`.
        """
        cdef Py_ssize_t a, b, k = self.k
        cdef double left, right, length

        for a in range(gone, count):
            self.active[a] = self.active[a + 1]
            for b in range(gone):
                self.L[a * k + b] = self.L[(a + 1) * k + b]
            left = self.L[(a + 1) * k + gone]
            for b in range(gone, a):
                right = self.L[(a + 1) * k + b + 1]
                self.L[a * k + b] = self.first[b] * left + self.second[b] * right
                left = self.first[b] * right - self.second[b] * left
            right = self.L[(a + 1) * k + a + 1]
            self.L[a * k + a] = length = hypot(left, right)
            self.first[a], self.second[a] = left / length, right / length
