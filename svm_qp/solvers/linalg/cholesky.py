"""Cholesky's factorisation in place, in the two variants that the native solver needs.

`svm_qp.solvers.linalg.lapack` is one call of LAPACK, which cannot stop at a deadline and reports a failure.
`parallel_cholesky` can stop, and runs on the project's own threads. `ridged_cholesky` adds to the diagonal until it
succeeds, which only damps a Newton step.

Source: Nocedal and Wright (2006), Numerical Optimization, section 3.4, for adding to the diagonal.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import LinAlgError, lapack

from formulations.numerics.arrays import EPS, Array, spans
from svm_qp.runtime import threads


def parallel_cholesky(A: Array, give_up: Callable[[], bool]) -> Array:
    """Overwrite the lower triangle of A with L, where A = L L'. A LinAlgError means failure, or giving up.

    It is the left-looking blocked algorithm. The rows below each panel are shared among the cores, and `give_up` is
    asked between panels.
    """
    n = len(A)
    panel_width = n if n <= 700 else 128 if n <= 3000 else 256
    for panel in spans(n, panel_width):
        done = A[panel, : panel.start]
        factor, failed = lapack.dpotrf((A[panel, panel] - done @ done.T).T if panel.start else A[panel, panel].T)
        if failed or give_up():
            raise LinAlgError
        A[panel, panel] = factor.T
        if panel.stop == n:
            break
        inverse = lapack.dtrtri(factor)[0]
        below = A[panel.stop :]

        def work(
            rows: slice, panel: slice = panel, below: Array = below, done: Array = done, inverse: Array = inverse
        ) -> None:
            below[rows, panel] = (below[rows, panel] - below[rows, : panel.start] @ done.T) @ inverse

        threads.each(work, spans(len(below), max(128, min(2048, len(below) // 2 + 1))))
    return np.asarray(A)


def ridged_cholesky(fresh: Callable[[], Array], ridge: Array) -> Array:
    """Factorise the upper triangle of `fresh()`, with `ridge` added to its diagonal, and more if rounding needs it."""
    for boost in (0.0, 1e2, 1e5, 1e8, 1e12, 1e16):
        A = fresh()
        diagonal = A.reshape(-1)[:: len(A) + 1]
        diagonal += ridge + boost * EPS * np.abs(diagonal) if boost else ridge
        if not lapack.dpotrf(A.T, lower=True, overwrite_a=True, clean=False)[1]:
            break
    return A
