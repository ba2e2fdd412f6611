"""Projection on a polyhedron, and non-negative least squares. Both can be stopped by a deadline or Ctrl-C.

`project` is the proximal method of multipliers of Rockafellar, "Augmented Lagrangians and applications of the proximal
point algorithm in convex programming" (1976), with a semismooth Newton method for each subproblem.

`nonnegative_least_squares` is the algorithm NNLS of Lawson and Hanson, "Solving Least Squares Problems" (1974). SciPy
has it too, and gets the small problems. Its routine cannot be stopped, so the large ones are solved here.
"""

from bisect import bisect_left

import numpy as np
import scipy.sparse as sp
from scipy.linalg import LinAlgError, qr_delete, qr_insert, solve_triangular

from formulations.numerics.arrays import EPS, Array, Matrix, squared_norms, used_columns
from formulations.standard_form.form import StandardForm
from svm_qp.runtime import interrupts, limits

_LARGEST_STEP = 1e10
_LONG_ORDER = 1_000  # with fill, a larger system may take long enough to hold up Ctrl-C
_BRIEF_WORK = 2e8  # multiplications; the most that SciPy's routine is given


def scaled_rows(form: StandardForm, rows: Array, sizes: Array) -> Matrix:
    """The rows (a_i, c_i), for the unknowns (sizes w, b)."""
    A = sp.csr_array(form.vectors(rows)) @ sp.diags_array(1 / sizes)
    return sp.hstack([A, sp.csr_array(form.c[rows])], format="csr")


def project(M: Matrix, h: Array, q: Array | None = None) -> tuple[Array, Array]:
    """The shortest v with M v >= h, and the multipliers of those rows. If there is none, one that comes near.

    With q, the last len(q) entries of v are intercepts: they cost q.b, and their length is not counted.

    In each round lambda becomes max(0, lambda + sigma (h - M v)), at the v that minimises
    1/2 |v|^2 + |that|^2 / (2 sigma). It keeps M sparse, and does not mind rows that depend on each other.
    When time is up, the last iterate is returned.
    """
    width = M.shape[1]
    q = np.zeros(0) if q is None else q
    M, used = used_columns(sp.csr_array(M))
    lengths = np.sqrt(squared_norms(M))
    inverse = np.divide(1.0, lengths, out=np.zeros(len(h)), where=lengths > 0)
    M = sp.csr_array(sp.diags_array(inverse) @ M)
    h = h * inverse
    is_intercept = used >= width - len(q)
    cost = np.concatenate([np.zeros(width - len(q)), q])[used]
    unit = max(h.max(initial=0.0), np.abs(cost).max())
    if not 0 < unit < np.inf:  # 0 is the answer, or there is none
        return np.zeros(width), np.zeros(len(h))
    v = np.zeros(len(used))
    multipliers = np.zeros(len(h))
    sigma = 1e2
    moved = np.inf
    for _ in range(20):
        if limits.current().overdue:
            break
        curvature = np.where(is_intercept, 1 / sigma, 1.0)
        z = multipliers + sigma * (h / unit - M @ v)
        centre = is_intercept * v
        v, z = _minimise(M, z, sigma, v, curvature, cost / unit - centre / sigma)
        change = np.concatenate([np.maximum(z, 0.0) - multipliers, is_intercept * v - centre])
        before = moved
        moved = np.abs(change).max() / sigma
        multipliers = np.maximum(z, 0.0)
        if moved <= EPS * np.abs(v).max() or (sigma == _LARGEST_STEP and not moved < 0.9 * before):
            break
        sigma = min(100 * sigma, _LARGEST_STEP)
    return np.bincount(used, v * unit, width), multipliers * inverse * unit


def _minimise(M: Matrix, z: Array, sigma: float, v: Array, curvature: Array, cost: Array) -> tuple[Array, Array]:
    """Newton's method on a piecewise quadratic, which ends once the same rows stay active."""
    for _ in range(100):
        if limits.current().overdue:
            break
        active = z > 0
        A = M[active]
        H = sp.diags_array(curvature)
        smooth = curvature * v + cost
        tall = A.shape[0] > 2 * A.shape[1]
        if tall:  # the normal equations
            system = H + sigma * (A.T @ A)
        else:  # the augmented system
            regularisation = -sp.eye_array(A.shape[0]) / sigma
            system = sp.block_array([[H, A.T], [A, regularisation]])
        right = np.zeros(system.shape[0])
        right[: len(v)] = z[active] @ A - smooth
        try:
            solution = _solve(sp.csc_array(system), right)
        except RuntimeError:  # singular to working precision
            break
        step = solution[: len(v)]
        change = M @ step
        after = z - sigma * change
        if not tall:
            after[active] = z[active] - solution[len(v) :]  # the same number, with less cancellation
        t = 1.0
        if not np.array_equal(after > 0, active):
            t = _step_length(z, after, change, float(smooth @ step), float(curvature @ step**2))
        v = v + t * step
        z = z + t * (after - z)
        if t == 0 or (t == 1 and np.array_equal(after > 0, active)):
            break
    return v, z


def _solve(system: Matrix, right: Array) -> Array:
    from scipy.sparse.linalg import splu

    def work() -> Array:
        return np.asarray(splu(system).solve(right))

    return interrupts.interruptible(work) if len(right) > _LONG_ORDER else work()


def _step_length(z: Array, after: Array, change: Array, slope: float, curvature: float) -> float:
    """An exact line search. The slope is linear between the breakpoints, where the active set changes."""

    def slope_at(t: float) -> float:
        return float(slope + curvature * t - change @ np.maximum(z + t * (after - z), 0.0))

    crossing = (z > 0) != (after > 0)
    breakpoints = np.unique(np.concatenate([[0.0, 1.0], z[crossing] / (z - after)[crossing]]))
    k = bisect_left(range(len(breakpoints)), True, key=lambda k: slope_at(breakpoints[k]) >= 0)
    if k in (0, len(breakpoints)):
        return float(k > 0)
    return float(np.interp(0.0, [slope_at(breakpoints[k - 1]), slope_at(breakpoints[k])], breakpoints[k - 1 : k + 1]))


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
