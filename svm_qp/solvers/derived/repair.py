"""Move a point into its region, since only feasible points give bounds. Whatever comes of it is checked afresh.

Slack variables are raised first. Newton's method then projects the point onto the equalities and the broken rows,
which is also how a solver's answer is taken to the exact face on which it lies.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsmr

from formulations.derivation.evaluation import Point
from formulations.numerics.arrays import EPS, Array, Matrix
from svm_qp.duality.derived.region import Region, Standing, constraint_values
from svm_qp.runtime import interrupts, limits

_NEWTON_STEPS = 30
_DENSE_MULTIPLICATIONS = 1e9


def repaired(region: Region, standing: Standing) -> Standing:
    """A feasible point near this one, or the last attempt at one."""
    if not standing.broken.any() or not region.jacobians.width:
        return standing
    return _projected(region, _with_slacks_raised(region, standing), region.is_equality.copy(), [], np.zeros(0, bool))


def on_face(region: Region, standing: Standing, closeness: float) -> Standing | None:
    """The nearest point at which the rows, and the atoms' kinks, that are within `closeness` of 0 are 0 exactly.

    On the optimal face the objective is stationary, so what is left of a solver's error counts only in second order.
    """
    kinks = list(dict.fromkeys(kink for node in region.atoms for kink in node.atom.kinks(*node.args)))
    rows, x = region.rows + kinks, region.jacobians.flat(standing.point)
    if not rows or not len(x):
        return None
    value, error = constraint_values(rows, standing.at)
    lengths = abs(region.jacobians.of(rows, standing.at)).max(axis=1).toarray().ravel()
    near = np.abs(value) <= closeness * (error / EPS + lengths * np.abs(x).max())
    count = len(standing.value)
    return _projected(region, standing, region.is_equality | near[:count], kinks, near[count:])


def towards(region: Region, point: Point, inside: Standing) -> Standing:
    """The shortest step, within a factor of two, from a point towards a feasible one that ends in the region."""
    start = region.standing(point)
    start = _projected(region, start, region.is_equality.copy(), [], np.zeros(0, bool), grow=False)
    x, target = region.jacobians.flat(start.point), region.jacobians.flat(inside.point)
    best, short, long = inside, -54, 0
    while long - short > 1:
        middle = (short + long) // 2
        trial = region.standing(region.jacobians.point(x + 2.0**middle * (target - x)))
        if np.isfinite(region.value(trial)):
            best, long = trial, middle
        else:
            short = middle
    return best


def _with_slacks_raised(region: Region, standing: Standing) -> Standing:
    """An entry that is in no equality, and that helps every row that it is in, makes up what those rows lack."""
    J = region.jacobians.of(region.rows, standing.at).tocoo()
    in_affine_row = np.repeat([row.affine for row in region.rows], [row.size for row in region.rows])[J.row]
    x = region.jacobians.flat(standing.point)
    is_barred = region.is_equality[J.row] | ~np.isfinite(J.data)
    for direction in (1.0, -1.0):
        slope = direction * J.data
        harms = np.bincount(J.col, is_barred | (slope > 0), len(x)) > 0
        usable = ~harms[J.col] & (slope < 0) & standing.broken[J.row] & np.isfinite(standing.value[J.row])
        # Of a row's entries, the one in the fewest rows is its own slack. In a curved row it may only seem to help.
        uses = np.bincount(J.col, minlength=len(x))[J.col]
        usable &= in_affine_row | (uses <= 2)
        order = np.flatnonzero(usable)[np.argsort(uses[usable], kind="stable")]
        chosen = order[np.unique(J.row[order], return_index=True)[1]]
        if len(chosen):
            rise = np.zeros(len(x))
            np.maximum.at(rise, J.col[chosen], standing.value[J.row[chosen]] / -slope[chosen])
            x = x + direction * rise
            standing = region.standing(region.jacobians.point(x))
    return standing


def _projected(
    region: Region, standing: Standing, active: Array, kinks: list, at_kink: Array, *, grow: bool = True
) -> Standing:
    """Gauss-Newton steps of least norm on the active rows. A row that breaks on the way becomes active."""
    rows, least, stalls = region.rows + kinks, np.inf, 0
    active = np.concatenate([active, at_kink])
    for _ in range(_NEWTON_STEPS):
        value, error = constraint_values(rows, standing.at)
        before = np.count_nonzero(active)
        active[: len(standing.broken)] |= standing.broken & grow
        usable = active & np.isfinite(value)
        off = np.abs(value[usable]) / np.maximum(error[usable], 1e-300)
        worst = float(np.abs(value[usable])[off > 2].max(initial=0.0))
        stalls = stalls + 1 if worst > least / 2 and np.count_nonzero(active) == before else 0
        if worst == 0 or stalls > 1 or limits.current().overdue:
            break
        least = min(least, worst) if np.count_nonzero(active) == before else worst
        J = region.jacobians.of(rows, standing.at)[np.flatnonzero(usable)]
        J.data[~np.isfinite(J.data)] = 0.0
        step = _least_norm(J, -value[usable])
        x = region.jacobians.flat(standing.point) + step
        x[np.abs(x) <= 1e-13 * np.abs(step).max(initial=0.0)] = 0.0  # what is left of an entry that should cancel
        if not np.isfinite(x).all():
            break
        standing = region.standing(region.jacobians.point(x))
    return standing


def _least_norm(J: Matrix, target: Array) -> Array:
    """The shortest step with J step = target, or the nearest to that. A row with one entry is met exactly."""
    J.eliminate_zeros()
    step, counts = np.zeros(J.shape[1]), np.diff(J.indptr)
    free = np.ones(J.shape[1], dtype=bool)
    first = J.indptr[:-1][counts == 1]
    step[J.indices[first]] = target[counts == 1] / J.data[first]
    free[J.indices[first]] = False

    others = J[np.flatnonzero(counts > 1)]
    target = target[counts > 1] - others @ step
    free &= np.bincount(others.indices, minlength=len(free)) > 0
    M = others[:, np.flatnonzero(free)]
    if not M.nnz:
        return step
    lengths = np.maximum(np.sqrt(others.power(2).sum(axis=1)), 1e-300)
    M, target = sp.diags_array(1 / lengths) @ M, target / lengths
    entries = M.shape[0] * M.shape[1]
    if entries * min(M.shape) <= _DENSE_MULTIPLICATIONS and entries <= limits.current().entries(3, 2e7):
        step[free] = np.linalg.lstsq(M.toarray(), target, rcond=1e-11)[0]
    else:
        unit = np.abs(target).max() or 1.0
        step[free] = (
            unit * interrupts.interruptible(lambda: lsmr(M, target / unit, atol=1e-9, btol=1e-9, maxiter=500))[0]
        )
    return step
