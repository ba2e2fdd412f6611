"""Equalities that share rows, and so cannot be met one at a time.

Their multipliers b are few. To find the b at which

    sum_i alpha_i c_i = q,     alpha_i = clip(z_i - rate_i c_i.b, 0, u_i),

is to minimise a convex piecewise quadratic, which semismooth Newton steps with an exact line search do. That alpha is
the projection of z on the dual's feasible set, in the metric 1 / rate.

Source: Nocedal and Wright (2006), Numerical Optimization, section 15.3, for the elimination of dependent variables.
"""

import numpy as np
from scipy.linalg import qr, solve_triangular

from formulations.numerics.arrays import EPS, Array
from formulations.numerics.rounding import Measured
from formulations.standard_form.form import StandardForm

_MAX_NEWTON_STEPS = 60
_RANK_TOLERANCE = 1e-7
"""A column of c that is relatively nearer to the span of the others depends on them. Newton's matrix squares this."""


class InterceptBasis:
    """What some rows, usually the free ones, determine of b.

    Attributes:
        basic: Which intercepts have columns that form a basis of c on these rows.
        flat: A column for each other intercept: a change of b that moves the residual of none of these rows.
    """

    def __init__(self, form: StandardForm, rows: Array) -> None:
        self.sizes = form.intercept_sizes
        count = len(self.sizes)
        self.basic = np.zeros(count, dtype=bool)
        self.flat = np.diag(1 / self.sizes)
        c = form.c[rows] / self.sizes
        if not c.any():
            return
        lengths = np.linalg.norm(c, axis=0)
        lengths[lengths == 0] = 1.0
        R, order = qr(c / lengths, mode="r", pivoting=True, check_finite=False)
        rank = int(np.count_nonzero(np.abs(R.diagonal()) > _RANK_TOLERANCE))
        self.basic[order[:rank]] = True
        flat = np.empty((count, count - rank))
        flat[order] = np.vstack([-solve_triangular(R[:rank, :rank], R[:rank, rank:count]), np.eye(count - rank)])
        flat[np.abs(flat) < 64 * EPS] = 0.0
        flat /= lengths[:, None]
        self.flat = flat / np.abs(flat).max(axis=0) / self.sizes[:, None]

    def flat_descent(self, imbalance: Measured) -> Array | None:
        """A flat direction along which the objective, whose gradient is the imbalance, falls by more than rounding."""
        slopes = imbalance.value @ self.flat
        leakage = 1e-9 * np.abs(imbalance.value / self.sizes).max()  # of the basic part, through the error of `flat`
        slopes[np.abs(slopes) <= imbalance.error @ np.abs(self.flat) + leakage] = 0.0
        return -self.flat @ slopes / np.abs(slopes).max() if slopes.any() else None


def step_along(form: StandardForm, z: Array, rate: Array, db: Array, gradient: Array) -> tuple[Array, Array]:
    """The multiple of db that reaches the minimum along it, and z there."""
    change = form.offsets(db)
    change[np.abs(change) <= 1e-13 * (np.abs(form.c) @ np.abs(db))] = 0.0
    t = exact_step(z, form.u, change, rate, float(gradient @ db), 0.0)
    after = z - t * rate * change
    after[np.abs(after) <= 8 * EPS * np.abs(z)] = 0.0  # an equality whose terms must all vanish tolerates no remainder
    return t * db, after


def balance(form: StandardForm, z: Array, rate: Array) -> tuple[Array, Array]:
    """The b and the alpha that meet the equalities, or else the last that were tried."""
    b = np.zeros(len(form.q))
    for _ in range(_MAX_NEWTON_STEPS):
        imbalance = form.imbalance(np.clip(z, 0.0, form.u))
        if np.all(np.abs(imbalance.value) <= imbalance.error) or not np.isfinite(imbalance.size).all():
            break
        free = np.flatnonzero((z > 0) & (z < form.u))
        basis = InterceptBasis(form, free)
        db = basis.flat_descent(imbalance)
        if db is None:
            inverse = left_inverse(form.c[free] * np.sqrt(rate[free, None]), basis.basic)
            db = -inverse @ (imbalance.value @ inverse)
        step, z = step_along(form, z, rate, db, imbalance.value)
        if not step.any():
            break
        b += step
    return b, np.clip(z, 0.0, form.u)


def left_inverse(c: Array, basic: Array) -> Array:
    """The matrix that fits a vector by least squares on the basic columns of c. Its other rows are 0."""
    inverse = np.zeros(c.shape[::-1])
    lengths = np.linalg.norm(c[:, basic], axis=0)
    inverse[basic] = np.linalg.pinv(c[:, basic] / lengths) / lengths[:, None]
    return inverse


def exact_step(z: Array, u: Array, change: Array, rate: Array, slope: float, curvature: float) -> float:
    """The t >= 0 at which the slope along a direction reaches 0, by bisection on the breakpoints.

    A unit step lowers r_i by change_i. Each row adds the curvature rate_i change_i^2 while its multiplier is free,
    which is an interval of t.
    """
    if not slope < 0:
        return 0.0
    speed = rate * change
    rows = np.flatnonzero(np.where(speed > 0, z > 0, (speed < 0) & (z < u)))
    with np.errstate(over="ignore"):
        ends = np.array([z[rows], z[rows] - u[rows]]) / speed[rows]
    enter = np.maximum(ends.min(axis=0), 0.0)
    leave = ends.max(axis=0)
    row_curvature = speed[rows] * change[rows]
    breakpoints = np.unique(np.concatenate([[0.0], enter[enter < 1e100], leave[leave < 1e100]]))

    def slope_at(t: float) -> float:
        return float(slope + curvature * t + row_curvature @ (np.clip(t, enter, leave) - enter).clip(0))

    low, high = 0, len(breakpoints)
    while high - low > 1:
        middle = (low + high) // 2
        if slope_at(breakpoints[middle]) < 0:
            low = middle
        else:
            high = middle
    t = breakpoints[low]
    piece_end = breakpoints[high] if high < len(breakpoints) else np.inf
    piece_curvature = curvature + row_curvature[(enter <= t) & (t < leave)].sum()
    return float(min(t - slope_at(t) / piece_curvature, piece_end) if piece_curvature > 0 else t)
