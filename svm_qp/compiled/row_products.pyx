"""Products with chosen rows m_i = (a_i, c_i) of a linear form, whose points are dense or compressed.

Rows are read in an order that the processor cannot foresee, so each loop asks for them some way ahead. The sparse
loops do without vector instructions, because many processors gather more slowly than they load.
"""

cimport cython
from libc.math cimport fabs

from svm_qp.compiled.dispatch cimport vectorised

import numpy as np

cdef extern from "row_products.hpp" nogil:
    void prefetch(const void* start, Py_ssize_t bytes)
    void add_tile(const double* weighted, const double* rows, Py_ssize_t count, Py_ssize_t width, double* sums)
    void sum_lines(const double* weights, const int* chosen, Py_ssize_t count, const double* lines, double* sums)
    void four_dots(const double** rows, const double* v, Py_ssize_t n, double* sums)
    void keep_scalar()
    void* borrowed "BORROWED"(RowProducts products)

ctypedef Py_ssize_t Index

cdef enum:
    AHEAD = 8  # how many rows ahead a loop asks for
    ENTRIES_IN_CACHE = 131072
    CHUNK = 512  # rows whose weights are sifted at a time
    BLOCK = 32  # so many short rows stay in the processor's first cache
    LANES = 8


@cython.final
@cython.auto_pickle(False)
cdef class RowProducts:
    """Row i is (sign_i x_point[i], c_i). The x are the rows of X, or else compressed in data, indices and starts.

    An empty `point` says that each row has its own, which saves a read from memory.
    """

    cdef const double[:, ::1] X, c
    cdef const double[::1] data, sign
    cdef const int[::1] indices
    cdef const Index[::1] starts, point
    cdef Index features, intercepts, size
    cdef bint is_sparse
    cdef bint is_binary  # whether every compressed entry is 1, so that the products need not read them

    def __init__(self, X, data, indices, starts, point, sign, c, features):
        self.X, self.data, self.indices, self.starts = X, data, indices, starts
        self.point, self.sign, self.c = point, sign, c
        self.features, self.intercepts, self.size = features, c.shape[1], features + c.shape[1]
        self.is_sparse = len(starts) > 0
        self.is_binary = self.is_sparse and (data[:64] == 1).all() and (data == 1).all()

    def times(self, const Index[::1] rows, const double[::1] v, double[::1] out):
        """out_k = m_rows[k] . v"""
        with nogil:
            if self.is_sparse:
                sparse_times(self, rows, v, out)
            else:
                vectorised(dense_times, borrowed(self), rows, v, out)

    def add(self, const Index[::1] rows, const double[::1] weights, double[::1] total):
        """total += sum_k weights_k m_rows[k]. Rows of weight 0 are not read."""
        cdef Index chosen[CHUNK + 4]
        cdef double scale[CHUNK + 4]
        cdef Index chunk, count, k, f
        cdef double column_sum
        with nogil:
            for chunk in range((rows.shape[0] + CHUNK - 1) // CHUNK):
                count = 0
                for k in range(chunk * CHUNK, min((chunk + 1) * CHUNK, rows.shape[0])):
                    chosen[count], scale[count] = rows[k], weights[k]  # write always and count sometimes: no branch
                    count += weights[k] != 0
                for f in range(self.intercepts):
                    column_sum = 0
                    for k in range(count):
                        column_sum += scale[k] * self.c[chosen[k], f]
                    total[self.features + f] += column_sum
                for k in range(count):
                    scale[k] *= self.sign[chosen[k]]
                    chosen[k] = point_of(self, chosen[k])
                if self.is_sparse:
                    sparse_add(self, chosen, scale, count, total)
                else:
                    vectorised(dense_add, borrowed(self), chosen, scale, count, total)

    def block(self, const Index[::1] rows, const double[::1] scale):
        """Return a dense copy of these rows, each times its scale."""
        result = np.empty((rows.shape[0], self.size))
        cdef double[:, ::1] out = result
        with nogil:
            vectorised(scaled_rows, borrowed(self), rows, scale, out)
        return result

    def squared_lengths(self):
        """Return |a_i|^2 for every row."""
        result = np.empty(self.sign.shape[0])
        cdef double[::1] out = result
        with nogil:
            vectorised(sum_squares, borrowed(self), out)
        return result

    def add_dense_squares(self, const Index[::1] rows, const double[::1] weights, double[:, ::1] H):
        """H += sum_k weights_k m m' in the upper triangle, for rows so short that BLAS runs far below its peak."""
        cdef Index width = (self.size + LANES - 1) // LANES * LANES
        cdef double[:, ::1] work = np.zeros((2 * BLOCK + width, width))
        with nogil:
            vectorised(dense_squares, borrowed(self), rows, weights, H, work)

    def add_sparse_squares(self, const Index[::1] rows, const double[::1] weights, double[:, ::1] H):
        """The same for compressed rows with few entries, whose columns are in order."""
        cdef Index k, i, j, e, other, stop, f, g, d = self.features
        cdef double weight
        with nogil:
            for k in range(rows.shape[0]):
                prefetch_sparse(self, point_of(self, rows[min(k + AHEAD, rows.shape[0] - 1)]))
                i = rows[k]
                j = point_of(self, i)
                stop = self.starts[j + 1]
                for e in range(self.starts[j], stop):
                    f, weight = self.indices[e], weights[k] * self.data[e]
                    for other in range(e, stop):
                        H[f, self.indices[other]] += weight * self.data[other]
                    for g in range(self.intercepts):
                        H[f, d + g] += weight * self.sign[i] * self.c[i, g]
                for f in range(self.intercepts):
                    for g in range(f, self.intercepts):
                        H[d + f, d + g] += weights[k] * (self.c[i, f] * self.c[i, g])

    def sparse_gram(self, const Index[::1] rows, const Index[::1] others):
        """Return a_i . a_j for compressed rows. Eight at a time are scattered, and the others gather from them."""
        result = np.empty((rows.shape[0], others.shape[0]))
        cdef double[:, ::1] out = result, spread = np.zeros((self.features, LANES))
        with nogil:
            vectorised(inner_products, borrowed(self), rows, others, spread, out)
        return result

    def ascend(
        self, const double[:, ::1] coefficients, Index[::1] active, double[::1] v, double[::1] alpha,
        const double[::1] penalties, double[::1] imbalance, double band,
    ):
        """Take a step of dual coordinate ascent on each active row, updating v, alpha and the imbalance.

        `coefficients` has each row's p, u, d and 1 / curvature. Rows at a bound that have more than `band` to spare
        are dropped. Returns how many rows are kept, which move to the front of `active`, and the worst violation.
        """
        cdef Index k, i, j, f, kept = 0, last = active.shape[0] - 1
        cdef double r, u, moved, step, worst = 0
        with nogil:
            for k in range(last + 1):
                i = active[min(k + 2 * AHEAD, last)]
                prefetch(&self.starts[point_of(self, i)], 0)
                prefetch(&coefficients[i, 0], 0)
                prefetch(&coefficients[i, 3], 0)
                prefetch(&alpha[i], 0)
                prefetch(&self.sign[i], 0)
                if self.intercepts:
                    prefetch(&self.c[i, 0], 0)
                prefetch_sparse(self, point_of(self, active[min(k + AHEAD, last)]))
                i = active[k]
                j = point_of(self, i)
                u = coefficients[i, 1]
                r = coefficients[i, 0] - coefficients[i, 2] * alpha[i] - completed(self, i, sparse_dot(self, j, v), v)
                if (alpha[i] == 0 and r < -band) or (alpha[i] == u and r > band):
                    continue
                active[kept] = i
                kept += 1
                moved = min(max(alpha[i] + r * coefficients[i, 3], 0.0), u)
                if moved == alpha[i]:
                    continue
                worst = max(worst, fabs(r))
                step = moved - alpha[i]
                alpha[i] = moved
                for f in range(self.intercepts):
                    imbalance[f] += step * self.c[i, f]
                    v[self.features + f] += penalties[f] * step * self.c[i, f]
                add_point(self, j, step * self.sign[i], v)
        return kept, worst


def without_empty_columns(indices, Index width):
    """Return the columns that have an entry, or else the first, and the indices renumbered among them."""
    cdef const int[::1] columns = indices
    is_used = np.zeros(width, np.intc)
    cdef int[::1] place = is_used, renumbered
    cdef Index e
    place[0] = columns.shape[0] == 0
    for e in range(columns.shape[0]):
        place[columns[e]] = 1
    used = np.flatnonzero(is_used)
    if len(used) == width:
        return used, indices
    is_used[used] = np.arange(len(used))
    renumbered = result = np.empty_like(indices)
    for e in range(columns.shape[0]):
        renumbered[e] = place[columns[e]]
    return used, result


cdef inline Index point_of(RowProducts m, Index i) noexcept nogil:
    return m.point[i] if m.point.shape[0] else i


cdef inline double completed(RowProducts m, Index i, double score, const double[::1] v) noexcept nogil:
    """m_i . v, from the score x . w of the row's point."""
    cdef Index f
    score *= m.sign[i]
    if m.intercepts == 1:
        return score + m.c[i, 0] * v[m.features]
    for f in range(m.intercepts):
        score += m.c[i, f] * v[m.features + f]
    return score


# Compressed rows.


@cython.boundscheck(False)  # the last row may be empty, and an address that is only prefetched need not exist
cdef inline void prefetch_sparse(RowProducts m, Index j) noexcept nogil:
    cdef Index e = m.starts[j]
    prefetch(&m.indices[e], 0)
    prefetch(&m.indices[e], 60)
    if not m.is_binary:
        prefetch(&m.data[e], 0)
        prefetch(&m.data[e], 64)
        prefetch(&m.data[e], 120)


cdef inline double sparse_dot(RowProducts m, Index j, const double[::1] v) noexcept nogil:
    cdef Index e = m.starts[j], stop = m.starts[j + 1]
    cdef double even = 0, odd = 0
    if (stop - e) & 1:
        odd = v[m.indices[e]] if m.is_binary else m.data[e] * v[m.indices[e]]
        e += 1
    while e != stop:
        if m.is_binary:
            even += v[m.indices[e]]
            odd += v[m.indices[e + 1]]
        else:
            even += m.data[e] * v[m.indices[e]]
            odd += m.data[e + 1] * v[m.indices[e + 1]]
        e += 2
        keep_scalar()
    return even + odd


cdef inline void add_point(RowProducts m, Index j, double weight, double[::1] total) noexcept nogil:
    cdef Index e
    for e in range(m.starts[j], m.starts[j + 1]):
        total[m.indices[e]] += weight if m.is_binary else weight * m.data[e]


cdef void sparse_times(RowProducts m, const Index[::1] rows, const double[::1] v, double[::1] out) noexcept nogil:
    cdef Index k, last = rows.shape[0] - 1
    for k in range(last + 1):
        prefetch_sparse(m, point_of(m, rows[min(k + AHEAD, last)]))
        out[k] = completed(m, rows[k], sparse_dot(m, point_of(m, rows[k]), v), v)


cdef void sparse_add(RowProducts m, Index* points, double* scale, Index count, double[::1] total) noexcept nogil:
    cdef Index k
    for k in range(count):
        prefetch_sparse(m, points[min(k + AHEAD, count - 1)])
        add_point(m, points[k], scale[k], total)


cdef void inner_products(
    RowProducts m, const Index[::1] rows, const Index[::1] others, double[:, ::1] spread, double[:, ::1] out
) noexcept nogil:
    cdef Index group, first, count, k, j, e, column
    cdef double sums[LANES]
    for group in range((rows.shape[0] + LANES - 1) // LANES):
        first = LANES * group
        count = min(<Index>LANES, rows.shape[0] - first)
        for k in range(count):
            j = point_of(m, rows[first + k])
            for e in range(m.starts[j], m.starts[j + 1]):
                spread[m.indices[e], k] = m.sign[rows[first + k]] * m.data[e]
        for column in range(others.shape[0]):
            j = point_of(m, others[column])
            e = m.starts[j]
            if e == m.starts[j + 1]:
                for k in range(count):
                    out[first + k, column] = 0
                continue
            sum_lines(&m.data[e], &m.indices[e], m.starts[j + 1] - e, &spread[0, 0], sums)
            for k in range(count):
                out[first + k, column] = m.sign[others[column]] * sums[k]
        for k in range(count):
            j = point_of(m, rows[first + k])
            for e in range(m.starts[j], m.starts[j + 1]):
                spread[m.indices[e], k] = 0


# Dense rows. Memory serves four rows at once sooner than one after another.


@cython.boundscheck(False)  # there may be no columns
cdef inline void prefetch_dense(RowProducts m, Index j) noexcept nogil:
    """Ask for the start of a row. If it is long, the processor goes on by itself."""
    cdef Index line
    for line in range(min((m.features + 14) // 8, 9)):
        prefetch(&m.X[j, 0], 64 * line)


cdef void dense_times(RowProducts m, const Index[::1] rows, const double[::1] v, double[::1] out) noexcept nogil:
    cdef Index group, k, line, ahead, n = rows.shape[0]
    cdef const double* points[4]
    cdef double scores[4]
    cdef bint is_scattered = m.X.shape[0] * m.features > ENTRIES_IN_CACHE and 3 * n < 2 * m.X.shape[0]
    for group in range((n + 3) // 4):
        k = 4 * group
        if is_scattered:
            for ahead in range(k + AHEAD, min(k + AHEAD + 4, n)):
                prefetch_dense(m, point_of(m, rows[ahead]))
        for line in range(4):
            points[line] = &m.X[point_of(m, rows[min(k + line, n - 1)]), 0]
        four_dots(points, &v[0], m.features, scores)
        for line in range(min(4, n - k)):
            out[k + line] = completed(m, rows[k + line], scores[line], v)


cdef void dense_add(RowProducts m, Index* points, double* scale, Index count, double[::1] total) noexcept nogil:
    cdef Index group, k, j0, j1, j2, j3, f, ahead
    cdef double s0, s1, s2, s3
    for k in range(count, count + 3):  # the last four are made up with weights of 0
        points[k], scale[k] = 0, 0
    for group in range((count + 3) // 4):
        k = 4 * group
        for ahead in range(k + AHEAD, min(k + AHEAD + 4, count)):
            prefetch_dense(m, points[ahead])
        j0, j1, j2, j3 = points[k], points[k + 1], points[k + 2], points[k + 3]
        s0, s1, s2, s3 = scale[k], scale[k + 1], scale[k + 2], scale[k + 3]
        for f in range(m.features):
            total[f] += s0 * m.X[j0, f] + s1 * m.X[j1, f] + s2 * m.X[j2, f] + s3 * m.X[j3, f]


# Either kind.


cdef inline void copy_row(RowProducts m, Index i, double scale, double[:, ::1] out, Index line) noexcept nogil:
    """out[line] = scale m_i"""
    cdef Index f, e, j = point_of(m, i)
    cdef double signed_scale = scale * m.sign[i]
    if m.is_sparse:
        for f in range(m.features):
            out[line, f] = 0
        for e in range(m.starts[j], m.starts[j + 1]):
            out[line, m.indices[e]] = signed_scale * m.data[e]
    else:
        for f in range(m.features):
            out[line, f] = signed_scale * m.X[j, f]
    for f in range(m.intercepts):
        out[line, m.features + f] = scale * m.c[i, f]


cdef inline void prefetch_after(RowProducts m, const Index[::1] rows, Index k) noexcept nogil:
    cdef Index j = point_of(m, rows[min(k + AHEAD, rows.shape[0] - 1)])
    if m.is_sparse:
        prefetch_sparse(m, j)
    else:
        prefetch_dense(m, j)


cdef void scaled_rows(RowProducts m, const Index[::1] rows, const double[::1] scale, double[:, ::1] out) noexcept nogil:
    cdef Index k
    for k in range(rows.shape[0]):
        prefetch_after(m, rows, k)
        copy_row(m, rows[k], scale[k], out, k)


cdef void sum_squares(RowProducts m, double[::1] out) noexcept nogil:
    cdef Index i, j, e
    cdef double square
    for i in range(out.shape[0]):
        j = point_of(m, i)
        square = 0
        if m.is_sparse:
            for e in range(m.starts[j], m.starts[j + 1]):
                square += m.data[e] * m.data[e]
        else:
            for e in range(m.features):
                square += m.X[j, e] * m.X[j, e]
        out[i] = square


cdef void dense_squares(
    RowProducts m, const Index[::1] rows, const double[::1] weights, double[:, ::1] H, double[:, ::1] work
) noexcept nogil:
    """`work` is padded to whole lanes. It holds a block of rows, the same rows times their weights, and the sums."""
    cdef Index block, count, k, f, g, top, left, panel, lanes, width = work.shape[1]
    cdef double weight
    for block in range((rows.shape[0] + BLOCK - 1) // BLOCK):
        count = min(<Index>BLOCK, rows.shape[0] - block * BLOCK)
        for k in range(count):
            prefetch_after(m, rows, block * BLOCK + k)
            copy_row(m, rows[block * BLOCK + k], 1.0, work, k)
        for k in range(count):
            weight = weights[block * BLOCK + k]
            for f in range(width):
                work[BLOCK + k, f] = weight * work[k, f]
        for panel in range((m.size + 3) // 4):
            for lanes in range(4 * panel // LANES, width // LANES):
                top, left = 4 * panel, LANES * lanes
                add_tile(&work[BLOCK, top], &work[0, left], count, width, &work[2 * BLOCK + top, left])
    for f in range(m.size):
        for g in range(f, m.size):
            H[f, g] += work[2 * BLOCK + f, g]
