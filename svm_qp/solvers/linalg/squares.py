"""Sums of squares  sum_i weights_i m_i m_i'  of rows so short that BLAS runs far below its peak on them.

Four rows of the sum at a time stay in the processor's vector registers. The work is done on padded copies, whose rows
start a line of the cache and leave room for the lanes to reach past their end.
"""

from typing import Any

import numpy as np

from formulations.numerics.arrays import Array
from svm_qp.runtime.jit import compiled
from svm_qp.solvers.linalg.row_loops import fill_block
from svm_qp.solvers.linalg.simd import NARROW, aligned_zeros, load_narrow, multiply_add, store

_ONE, _TWO, _THREE = np.uint64(1), np.uint64(2), np.uint64(3)
_ROWS_IN_CACHE = 32
"""So many short rows stay in the processor's first cache."""


@compiled
def add_dense_squares(parts: Any, rows: Array, weights: Array, H: Array) -> None:
    """`Rows.add_squares`, for short rows."""
    n = len(H)
    sums = _padded(n + 3, n)
    M = _padded(_ROWS_IN_CACHE, n)
    weighted = np.zeros((_ROWS_IN_CACHE, n + 3))
    for first in range(0, len(rows), _ROWS_IN_CACHE):
        some = rows[first : first + _ROWS_IN_CACHE]
        fill_block(parts, some, np.ones(len(some)), n, M)
        for k in range(len(some)):
            weight = weights[first + k]
            for f in range(n):
                weighted[k, f] = weight * M[k, f]
        for top in range(0, n, 4):
            _add_to_panel(sums, top, n, weighted[: len(some)], M)
    for f in range(n):
        row, added = H[f, f:], sums[f, f:]
        for g in range(len(row)):
            row[g] += added[g]


@compiled
def _padded(rows: int, n: int) -> Any:
    """Zeros for so many rows of n entries."""
    width = 8 * (n // 8 + 3)  # room for the 16 lanes of the widest processor
    return aligned_zeros(rows * width).reshape(rows, width)


@compiled
def _add_to_panel(S: Array, top: int, n: int, weights: Array, M: Array) -> None:
    """S[top + m] += sum_k weights[k, top + m] M[k] for m < 4, from about the diagonal to column n."""
    width = S.shape[1]
    first = np.uint64(top)
    for g in range(top - top % 8, n, NARROW):
        at = top * width + g
        s0, s1 = load_narrow(S, at), load_narrow(S, at + width)
        s2, s3 = load_narrow(S, at + 2 * width), load_narrow(S, at + 3 * width)
        for k in range(len(weights)):
            lanes = load_narrow(M, k * width + g)
            s0 = multiply_add(lanes, weights[k, first], s0)
            s1 = multiply_add(lanes, weights[k, first + _ONE], s1)
            s2 = multiply_add(lanes, weights[k, first + _TWO], s2)
            s3 = multiply_add(lanes, weights[k, first + _THREE], s3)
        store(S, at, s0)
        store(S, at + width, s1)
        store(S, at + 2 * width, s2)
        store(S, at + 3 * width, s3)
