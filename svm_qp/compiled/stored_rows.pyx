# rounding: as written
"""Reads of chosen rows of a large matrix, which NumPy would first copy. Memory serves four rows at once soonest."""

from libc.math cimport fabs

from svm_qp.compiled.dispatch cimport vectorised

import numpy as np


def gather(const double[:, ::1] matrix, const Py_ssize_t[::1] rows, const Py_ssize_t[::1] columns, double[:, ::1] out):
    """out = matrix[rows][:, columns]. A row that is -1 is read as row 0."""
    cdef Py_ssize_t last = rows.shape[0] - 1, a = 0, b, c, d, ra, rb, rc, rd, i, j
    with nogil:
        while a <= last:
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            ra, rb, rc, rd = max(rows[a], 0), max(rows[b], 0), max(rows[c], 0), max(rows[d], 0)
            for i in range(columns.shape[0]):
                j = columns[i]
                out[a, i], out[b, i], out[c, i], out[d, i] = matrix[ra, j], matrix[rb, j], matrix[rc, j], matrix[rd, j]
            a += 4


def row_sums(
    const double[:, ::1] matrix, const Py_ssize_t[::1] rows, const double[::1] beta, const double[::1] weights,
    const Py_ssize_t[::1] starts, Py_ssize_t width, double[:, ::1] out,
):
    """out += (beta @ matrix[rows], weights @ |matrix[rows]|) on `width` columns from each start."""
    cdef double[::1] run = np.zeros(width)
    cdef Py_ssize_t k, count
    with nogil:
        for k in range(starts.shape[0]):
            count = min(width, matrix.shape[1] - starts[k])
            vectorised(add_strip, matrix, rows, beta, weights, starts[k], count, run, out)


cdef void add_strip(
    const double[:, ::1] M, const Py_ssize_t[::1] rows, const double[::1] beta, const double[::1] weights,
    Py_ssize_t start, Py_ssize_t count, double[::1] run, double[:, ::1] out,
) noexcept nogil:
    """Past the end, the last row is read again with a coefficient of 0."""
    cdef Py_ssize_t last = rows.shape[0] - 1, k = 0, m, i, j
    cdef Py_ssize_t r[4]
    cdef double v[4]
    cdef double w[4]
    cdef double a, b, c, d
    while k <= last:
        for m in range(4):
            r[m] = rows[min(k + m, last)]
            v[m] = beta[k + m] if k + m <= last else 0
            w[m] = weights[k + m] if k + m <= last else 0
        for i in range(count):
            j = start + i
            a, b, c, d = M[r[0], j], M[r[1], j], M[r[2], j], M[r[3], j]
            run[i] += (v[0] * a + v[1] * b) + (v[2] * c + v[3] * d)
            out[1, j] += (w[0] * fabs(a) + w[1] * fabs(b)) + (w[2] * fabs(c) + w[3] * fabs(d))
        k += 4
        if k % 128 == 0 or k > last:  # short runs keep the rounding small
            for i in range(count):
                out[0, start + i] += run[i]
                run[i] = 0
