"""Non-negative least squares, min |A x - b| over x >= 0, that can be stopped.

The method is the active-set algorithm NNLS of Lawson and Hanson, "Solving Least Squares Problems" (1974). SciPy has
it too, and gets the small problems. It heeds neither a deadline nor Ctrl-C, so the large ones are solved here.
"""

import numpy as np
from scipy.linalg import LinAlgError, qr_delete, qr_insert, solve_triangular

from formulations.numerics.arrays import EPS, Array
from svm_qp.runtime import limits

_BRIEF_WORK = 2e8  # multiplications; the most that SciPy's routine is given


def nonnegative_least_squares(A: Array, b: Array, deadline: float) -> Array | None:
    """The x >= 0 that minimises |A x - b|. None if it is not found, or not by the deadline."""
    from scipy.optimize import nnls

    if A.size * min(A.shape) > _BRIEF_WORK:
        return _lawson_hanson(A, b, deadline)
    try:
        return np.asarray(nnls(A, b, maxiter=30 * A.shape[1])[0])
    except RuntimeError:
        return None


def _lawson_hanson(A: Array, b: Array, deadline: float) -> Array | None:
    """Lawson and Hanson's active-set method. Q R holds the columns P, whose unknowns are positive."""
    m, n = A.shape
    x = np.zeros(n)
    P = np.zeros(0, dtype=int)
    Q, R = np.zeros((m, 0)), np.zeros((0, 0))
    rejected = np.zeros(n, dtype=bool)
    for _ in range(30 * n):
        if limits.passed(deadline):
            return None
        residual = b - Q @ (b @ Q)
        residual -= Q @ (residual @ Q)  # twice, so that a small residual is still orthogonal to Q
        gain = np.where(rejected | (x > 0), 0.0, residual @ A)
        j = int(np.argmax(gain))
        if gain[j] <= 0 or len(P) == m or np.linalg.norm(residual) <= EPS * np.linalg.norm(b):
            return x
        try:
            wider = _with_column(Q, R, A[:, j])
            z = _coefficients(*wider, b)
        except LinAlgError:  # the column depends on the others
            z = np.zeros(1)
        if not z[-1] > 0:
            rejected[j] = True
            continue
        Q, R = wider
        P = np.append(P, j)
        rejected[:] = False
        while len(P) and z.min() <= 0:  # go towards z until an unknown reaches 0, and drop its column
            falling = np.flatnonzero(z <= 0)
            steps = x[P[falling]] / (x[P[falling]] - z[falling])
            x[P] += steps.min() * (z - x[P])
            x[P[falling[np.argmin(steps)]]] = 0.0
            for k in np.flatnonzero(x[P] <= 0)[::-1]:
                Q, R = qr_delete(Q, R, k, which="col", overwrite_qr=True, check_finite=False)
                x[P[k]] = 0.0
                P = np.delete(P, k)
            Q, R = Q[:, : len(P)], R[: len(P)]
            z = _coefficients(Q, R, b)
        x[P] = z
    return None


def _with_column(Q: Array, R: Array, column: Array) -> tuple[Array, Array]:
    if len(R) == 0:
        return np.linalg.qr(column[:, None])
    Q, R = qr_insert(Q, R, column, len(R), which="col", rcond=100 * EPS, check_finite=False)
    return Q, R


def _coefficients(Q: Array, R: Array, b: Array) -> Array:
    return np.asarray(solve_triangular(R, b @ Q, check_finite=False)) if len(R) else np.zeros(0)
