"""Forms with few dense columns and no intercept, where a step is one small Cholesky factorisation.

These methods have no safeguards and little fixed cost. Where one fails, the solver turns to its general method.

Sources: Mangasarian (2002), A finite Newton method for classification. Ferris and Munson (2002), Interior-point
methods for massive support vector machines, with Mehrotra's corrector as in Nocedal and Wright (2006), section 16.6.
"""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from formulations.numerics.arrays import Array
from formulations.standard_form.form import Candidate, StandardForm
from svm_qp.solvers.finish.active_set import settle

_MOST_COLUMNS = 150
_MOST_WORK = 5e7
"""The multiplications that form one matrix."""
_STEPS = 40
_GAP = 1e-4
"""From here on, the active set often shows."""
_LAST_GAP = 1e-11
_ROUNDING = 1e-12


def is_narrow(form: StandardForm) -> bool:
    """Whether the form has few dense columns, no intercept, and on every row the hinge or on every row its square."""
    space = form.space
    if not space.explicit or sp.issparse(space.X) or len(form.q) or len(form.side_rows) or form.lower is not None:
        return False
    is_uniform = (form.d > 0) & np.isinf(form.u) if len(form.curved) else (form.u > 0) & np.isfinite(form.u)
    columns = space.dimension
    return bool(columns <= _MOST_COLUMNS and len(form) * columns**2 <= _MOST_WORK and is_uniform.all())


def solve_narrow(form: StandardForm) -> tuple[Candidate, int] | None:
    """Return the optimum of a narrow form and the number of steps, or None if the method fails."""
    X = form.space.X
    A = form.sign[:, None] * form.on_rows(X)
    with np.errstate(all="ignore"):
        return _newton(form, A) if len(form.curved) else _interior_point(form, A)


def _factorised(A: Array, weights: Array) -> Array | None:
    """The Cholesky factor of I + A' diag(weights) A."""
    B = A * np.sqrt(weights)[:, None]
    factor, failed = lapack.dpotrf(B.T @ B + np.eye(A.shape[1]))
    return None if failed or not np.isfinite(factor[-1, -1]) else np.asarray(factor)


def _newton(form: StandardForm, A: Array) -> tuple[Candidate, int] | None:
    """Ridge regression on the rows that fall short, until they stay the same."""
    w = np.zeros(A.shape[1])
    r = form.p
    for step in range(1, _STEPS):
        is_short = r > 0
        rows, weights = A[is_short], 1 / form.d[is_short]
        if (factor := _factorised(rows, weights)) is None:
            return None
        w = w + lapack.dpotrs(factor, (weights * r[is_short]) @ rows - w)[0]
        r = form.p - A @ w
        if np.array_equal(r > 0, is_short):
            return Candidate(np.maximum(r, 0.0) / form.d, w, np.zeros(0)), step
    return None


def _interior_point(form: StandardForm, A: Array) -> tuple[Candidate, int] | None:
    """On the dual. The two lines of x are alpha and u - alpha, and those of z are their multipliers."""
    p, u = form.p, form.u
    signs = np.array([[1.0], [-1.0]])
    w = np.zeros(A.shape[1])
    mu = 2 * np.abs(p).mean()
    z = mu + (np.hypot(p, 2 * mu) - signs * p) / 2  # with this, the two lines of x add up to u
    x = mu * u / z
    for step in range(1, _STEPS):
        ratios = z / x
        weights = 1 / (ratios[0] + ratios[1])
        if (factor := _factorised(A, weights)) is None:
            return None
        r = p - A @ w
        unmet = x[0] @ A - w
        gap = np.vdot(x, z)

        targets = np.zeros(x.shape)  # of the products x z, over x
        for is_corrector in (False, True):
            pull = weights * (r + targets[0] - targets[1])
            dw = lapack.dpotrs(factor, unmet + pull @ A)[0]
            dx = signs * (pull - weights * (A @ dw))
            dz = targets - z - ratios * dx
            t = 1 / max(-(dx / x).min(), -(dz / z).min(), 1.0)
            if not is_corrector:
                centring = (np.vdot(x + t * dx, z + t * dz) / gap) ** 3
                targets = (centring * gap / x.size - dx * dz) / x
        t *= 0.995
        x, z, w = x + t * dx, z + t * dz, w + t * dw

        relative_gap = np.vdot(x, z) / (w @ w / 2 + u @ z[1])
        if relative_gap <= _GAP:
            is_bound = x * np.abs(p).mean() < z * np.minimum(u, x[0].max())
            net = np.maximum(form.sign * form.on_rows(form.beta(x[0])), 0.0)  # only one wall of a tube need push
            alpha = np.where(is_bound[0], 0.0, np.where(is_bound[1], u, net))
            if optimum := _on_this_face(form, A, alpha):
                return optimum, step
            if relative_gap <= _LAST_GAP:
                optimum = settle(form, Candidate(alpha, w, np.zeros(0)), rounds=3)
                return None if optimum is None else (optimum, step)
    return None


def _on_this_face(form: StandardForm, A: Array, alpha: Array) -> Candidate | None:
    """The optimum, if its free rows are among those of alpha, and those are independent."""
    is_free = (alpha > 0) & (alpha < form.u)
    rows = A[is_free]
    if not 0 < len(rows) <= A.shape[1]:
        return None
    factor, failed = lapack.dpotrf(rows @ rows.T)
    if failed:
        return None
    alpha, w = alpha.copy(), alpha @ A
    for _ in range(3):  # iterative refinement
        change = lapack.dpotrs(factor, form.p[is_free] - rows @ w)[0]
        alpha[is_free] += change
        w = w + change @ rows
    if np.any((alpha < 0) | (alpha > form.u)):  # fewer rows are free
        return _on_this_face(form, A, np.clip(alpha, 0.0, form.u))
    r = form.p - A @ w
    rounding = _ROUNDING * form.target_size
    is_optimal = ((alpha == 0) | (r >= -rounding)) & ((alpha == form.u) | (r <= rounding))
    return Candidate(alpha, w, np.zeros(0)) if is_optimal.all() else None
