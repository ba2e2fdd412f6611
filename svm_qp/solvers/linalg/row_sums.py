"""Compiled reads of chosen rows of a large matrix, which NumPy would first copy."""

import numpy as np

from formulations.numerics.arrays import Array
from svm_qp.runtime.jit import compiled_as_written


def gathered(matrix: Array, rows: Array, columns: Array) -> Array:
    """matrix[rows][:, columns]"""
    out = np.empty((len(rows), len(columns)))
    gather(matrix, rows, columns, out)
    return out


@compiled_as_written
def gather(matrix: Array, rows: Array, columns: Array, out: Array) -> None:
    """`gathered`, written into `out`. Rows that are -1 are passed over."""
    lines = np.flatnonzero(rows >= 0)
    last = len(lines) - 1
    for k in range(0, len(lines), 4):  # memory serves four rows at once sooner than one after another
        a, b, c, d = lines[k], lines[min(k + 1, last)], lines[min(k + 2, last)], lines[min(k + 3, last)]
        r0, r1, r2, r3 = matrix[rows[a]], matrix[rows[b]], matrix[rows[c]], matrix[rows[d]]
        o0, o1, o2, o3 = out[a], out[b], out[c], out[d]
        for i in range(len(columns)):
            j = np.uint64(columns[i])
            o0[i], o1[i], o2[i], o3[i] = r0[j], r1[j], r2[j], r3[j]


@compiled_as_written
def row_sums(matrix: Array, rows: Array, beta: Array, weights: Array, starts: Array, width: int, out: Array) -> None:
    """out += (beta @ matrix[rows], weights @ |matrix[rows]|) on `width` columns from each start."""
    for start in starts:
        _row_sums(matrix, rows, beta, weights, start, min(start + width, matrix.shape[1]), out)


@compiled_as_written
def _row_sums(matrix: Array, rows: Array, beta: Array, weights: Array, start: int, stop: int, out: Array) -> None:
    """Four rows at a time. Past the end, the last row is read again with a coefficient of 0."""
    value = np.zeros(stop - start)
    size = out[1, start:stop]
    last = len(rows) - 1
    for k in range(0, len(rows), 4):
        at = (k, min(k + 1, last), min(k + 2, last), min(k + 3, last))
        r0, r1 = matrix[rows[at[0]], start:stop], matrix[rows[at[1]], start:stop]
        r2, r3 = matrix[rows[at[2]], start:stop], matrix[rows[at[3]], start:stop]
        b0, b1, b2, b3 = beta[k], beta[at[1]] * (k < last), beta[at[2]] * (k + 1 < last), beta[at[3]] * (k + 2 < last)
        w0, w1 = weights[k], weights[at[1]] * (k < last)
        w2, w3 = weights[at[2]] * (k + 1 < last), weights[at[3]] * (k + 2 < last)
        for i in range(len(value)):
            value[i] += (b0 * r0[i] + b1 * r1[i]) + (b2 * r2[i] + b3 * r3[i])
            size[i] += (w0 * abs(r0[i]) + w1 * abs(r1[i])) + (w2 * abs(r2[i]) + w3 * abs(r3[i]))
        if k % 128 == 124 or k + 4 > last:  # short sums keep the rounding small
            for i in range(len(value)):
                out[0, np.uint64(start + i)] += value[i]
                value[i] = 0.0
