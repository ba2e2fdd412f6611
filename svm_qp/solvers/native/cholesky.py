"""Cholesky's factorisation in panels, so that it uses every core and can be interrupted."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import LinAlgError, lapack

from formulations import parallel
from formulations.arrays import Array, spans


def cholesky(A: Array, give_up: Callable[[], bool]) -> Array:
    """Overwrite the lower triangle of A with L, where A = L L'. A LinAlgError means failure, or giving up."""
    n = len(A)
    for panel in spans(n, n if n <= 700 else 128 if n <= 3000 else 256):
        done = A[panel, : panel.start]
        factor, failed = lapack.dpotrf((A[panel, panel] - done @ done.T).T if panel.start else A[panel, panel].T)
        if failed or give_up():
            raise LinAlgError
        A[panel, panel] = factor.T
        if panel.stop == n:
            break
        inverse, below = lapack.dtrtri(factor)[0], A[panel.stop :]

        def work(
            rows: slice, panel: slice = panel, below: Array = below, done: Array = done, inverse: Array = inverse
        ) -> None:
            below[rows, panel] = (below[rows, panel] - below[rows, : panel.start] @ done.T) @ inverse

        parallel.each(work, spans(len(below), max(128, min(2048, len(below) // 2 + 1))))
    return np.asarray(A)
