"""Rank-one updates of a Cholesky factor U, and solves with it. `svm_qp.solvers.linalg.updating` decides when."""

from libc.math cimport sqrt

from svm_qp.compiled.dispatch cimport vectorised, vectorised_index

import numpy as np

ctypedef Py_ssize_t Index

cdef double LEAST_PIVOT_SHARE = 1e-11  # a downdate that leaves less of a squared pivot has lost too many digits


def differences(
    const Index[::1] before, const double[::1] weights_before, const Index[::1] after, const double[::1] weights_after
):
    """Return the rows whose weight changes, and by how much, from a merge of the two sorted lists."""
    cdef Index i = 0, j = 0, count = 0, m = before.shape[0], n = after.shape[0]
    cdef bint was_in, is_in
    all_rows, all_changes = np.empty(m + n, np.intp), np.empty(m + n)
    cdef Index[::1] rows = all_rows
    cdef double[::1] change = all_changes
    with nogil:
        while i < m or j < n:
            was_in = j == n or (i < m and before[i] <= after[j])
            is_in = i == m or (j < n and after[j] <= before[i])
            rows[count] = before[i] if was_in else after[j]
            change[count] = (weights_after[j] if is_in else 0.0) - (weights_before[i] if was_in else 0.0)
            count += change[count] != 0
            i += was_in
            j += is_in
    return all_rows[:count], all_changes[:count]


def update(double[:, ::1] U, double[:, ::1] M, const double[::1] signs):
    """U'U += sum_k sign(signs_k) M_k M_k', overwriting M. Returns False if too little of a pivot would be left."""
    cdef bint succeeded
    with nogil:
        succeeded = vectorised_index(rotate, U, M, signs)
    return succeeded


cdef Index rotate(double[:, ::1] U, double[:, ::1] M, const double[::1] signs) noexcept nogil:
    cdef Index i, j, k, turn, n = U.shape[0]
    cdef double sign, s, c, keep, take, entry
    for j in range(n):
        for turn in range(2):  # additions first
            sign = 1 - 2 * turn
            for k in range(M.shape[0]):
                if sign * signs[k] <= 0 or M[k, j] == 0:
                    continue
                s = M[k, j] / U[j, j]
                if not 1 + sign * s * s > LEAST_PIVOT_SHARE:
                    return False
                c = sqrt(1 + sign * s * s)
                U[j, j] *= c
                keep = 1 / c
                take = sign * s * keep
                for i in range(j + 1, n):
                    entry = keep * U[j, i] + take * M[k, i]
                    U[j, i] = entry
                    M[k, i] = c * M[k, i] - s * entry
    return True


def solve(const double[:, ::1] U, double[::1] x):
    """Overwrite x with (U'U)^-1 x, by forward and back substitution."""
    with nogil:
        vectorised(substitute, U, x)


cdef void substitute(const double[:, ::1] U, double[::1] x) noexcept nogil:
    cdef Index i, j, n = x.shape[0]
    cdef double known, total
    for j in range(n):
        known = x[j] = x[j] / U[j, j]
        for i in range(j + 1, n):
            x[i] -= known * U[j, i]
    for j in range(n - 1, -1, -1):
        total = 0
        for i in range(j + 1, n):
            total += U[j, i] * x[i]
        x[j] = (x[j] - total) / U[j, j]
