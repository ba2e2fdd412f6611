"""The finish under the penalty |w|_1: a crossover from a solver's answer to a vertex of the linear program.

With z = sum_i alpha_i a_i as unknowns of their own, the dual is

    maximise r.alpha + w.z    with  sum_i alpha_i (a_i, c_i) = (z, q),   0 <= alpha <= u,   -1 <= z <= 1,

up to a constant, for any (w, b) and its residuals r. Unknowns whose reduced cost clearly holds them at their bound
stay there. HiGHS's dual simplex method places the others, and its multipliers correct (w, b). If the result is not
optimal, more unknowns are released. The rule for which to release is the project's own.

With the squared hinge there is no vertex. The weights that are not 0, their signs and the rows that fall short then
determine the optimum by one linear system, and its solution corrects the guess at those.

Sources: Nocedal and Wright (2006), Numerical Optimization, chapter 13, for the simplex method. Griesse and Lorenz
(2008), A semismooth Newton method for Tikhonov functionals with sparsity constraints.
"""

import time
from functools import partial

import numpy as np
import scipy.sparse as sp

from formulations.numerics.arrays import Array, Matrix
from formulations.numerics.rounding import zero_tolerance
from formulations.standard_form.form import Candidate, StandardForm
from svm_qp.runtime import interrupts, limits
from svm_qp.solvers.finish.active_set import Search, free_rows, violating_rows, with_best_intercepts
from svm_qp.solvers.finish.proximal import CLOSE_GAP, USELESS_GAP
from svm_qp.solvers.finish.repair import feasible_multipliers
from svm_qp.solvers.linalg.kkt import TooLargeError, decomposed, largest_order
from svm_qp.solvers.linalg.projection import scaled_rows

_TIGHT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-9}
_MAX_ROUNDS = 10


def find_vertex(form: StandardForm, start: Candidate, gap: float, deadline: float) -> Search:
    """Search from a complete candidate whose relative gap is about `gap`."""
    M = scaled_rows(form, np.arange(len(form)), form.column_sizes)
    if len(form.curved):
        return _find_support(form, M, start, deadline)
    point = Candidate(feasible_multipliers(form, start.alpha), start.w, start.b)
    if not gap < USELESS_GAP:
        point = Candidate(np.zeros(len(form)), np.zeros_like(start.w), np.zeros_like(start.b))
    width = 1e-2 if gap < CLOSE_GAP else np.inf
    for steps in range(_MAX_ROUNDS):
        if limits.passed(deadline):
            break
        vertex = _simplex(form, M, point, width, 1e4 if steps % 2 else 1.0, deadline)
        if vertex is not None:
            point = _polished(form, M, vertex)
            if _is_optimal(form, point):
                return Search(with_best_intercepts(form, point), True, steps)
        elif np.isinf(width):
            break
        if vertex is None or steps >= 2:
            width = np.inf if width >= 1 else 100 * width
    return Search(point, False, steps)


def _find_support(form: StandardForm, M: Matrix, start: Candidate, deadline: float) -> Search:
    """Semismooth Newton steps under the squared hinge, from a point near the optimum."""
    sizes, alpha, w, b = form.column_sizes, start.alpha, start.w, start.b
    for steps in range(_MAX_ROUNDS):
        if limits.passed(deadline):
            break
        short = np.flatnonzero(form.residuals(w, b).value > 0)
        B = sp.csr_array(M[short].multiply(form.d[short, None] ** -0.5))
        pull = form.combine(alpha) + w * sizes**2 * B.power(2).sum(axis=0)[: len(w)]
        support = np.flatnonzero(np.abs(pull) > 1)
        inverse = _pseudoinverse(B[:, np.concatenate([support, len(w) + np.arange(len(b))])])
        w, alpha = np.where(np.abs(pull) > 1, w, 0.0), np.zeros(len(form))
        alpha[short] = form.residuals(w, b, short).value / form.d[short]
        for _ in range(3):  # iterative refinement, in which alpha is updated so that it keeps its digits
            v = form.space.measure_combination(form.beta(alpha)).value
            descent = np.concatenate([((v - np.sign(pull)) / sizes)[support], -form.imbalance(alpha).value])
            change = descent @ inverse
            step = inverse @ change
            alpha[short] -= change / np.sqrt(form.d[short])
            w[support] += step[: len(support)] / sizes[support]
            b = b + step[len(support) :]
        point = Candidate(np.maximum(alpha, 0.0), w, b)
        if _is_optimal(form, point):
            return Search(point, True, steps)
        alpha = point.alpha
    return Search(Candidate(alpha, w, b), False, steps)


def _simplex(
    form: StandardForm, M: Matrix, point: Candidate, width: float, magnification: float, deadline: float
) -> Candidate | None:
    """Solve for the unknowns whose reduced cost is within `width` of 0, or which are off the bound that it asks for.

    The reduced costs are magnified by `magnification`, so that the method's own tolerance does not hide the smallest.
    """
    from scipy.optimize import linprog

    n = len(form)
    sizes = form.column_sizes
    unit = point.alpha.max() or min(float(np.median(form.u)), 1 / float(np.median(sizes)))
    x = np.concatenate([point.alpha, form.combine(point.alpha) / sizes])
    low = np.concatenate([np.zeros(n), -1 / sizes])
    high = np.concatenate([form.u, 1 / sizes])
    reduced_cost = np.concatenate([form.residuals(point.w, point.b).value, point.w * sizes])
    bound = np.where(reduced_cost > 0, high, low)
    moving = (np.abs(reduced_cost) <= width) | (np.abs(x - bound) > 1e-3 * np.minimum(high - low, unit))
    E = sp.hstack([M.T, -sp.eye_array(M.shape[1], len(sizes))], format="csc")
    x = np.where(moving, 0.0, bound)
    if not moving.any():
        return Candidate(x[:n], point.w, point.b)
    seconds = max(deadline - time.perf_counter(), 1e-3)
    simplex = partial(
        linprog,
        -magnification * reduced_cost[moving],
        A_eq=E[:, moving],
        b_eq=(np.concatenate([np.zeros(len(sizes)), form.q]) - E @ x) / unit,
        bounds=np.column_stack([low, high])[moving] / unit,
        method="highs-ds",
        options={**_TIGHT, "time_limit": seconds},
    )
    result = interrupts.interruptible(simplex)
    if result.status != 0:
        return None
    x[moving] = result.x * unit
    change = -result.eqlin.marginals / magnification
    return Candidate(x[:n], point.w + change[: len(sizes)] / sizes, point.b + change[len(sizes) :])


def _polished(form: StandardForm, M: Matrix, vertex: Candidate) -> Candidate:
    """What is all but at a bound is put on it, and the equations that define the vertex are solved to rounding."""
    sizes = form.column_sizes
    near = 1e-13 * np.minimum(form.u, vertex.alpha.max())
    alpha = np.where(vertex.alpha <= near, 0.0, np.where(vertex.alpha >= form.u - near, form.u, vertex.alpha))
    w = np.where(np.abs(vertex.w) * sizes > 1e-12 * form.target_size, vertex.w, 0.0)
    b = vertex.b
    free = free_rows(form, alpha)
    v = form.space.measure_combination(form.beta(alpha))
    intercepts = len(w) + np.arange(len(b))

    # The primal: the weights that are not 0, and b, put these rows on the margin.
    on_margin = np.flatnonzero(free | (np.abs(form.residuals(w, b).value) <= 1e-11 * form.target_size))
    support = np.flatnonzero(w)
    inverse = _pseudoinverse(M[on_margin][:, np.concatenate([support, intercepts])])
    for _ in range(2):
        step = inverse @ form.residuals(w, b, on_margin).value
        w[support] += step[: len(support)] / sizes[support]
        b = b + step[len(support) :]

    # The dual: the free multipliers put these entries of z at -1 or +1, and meet the equalities.
    tight = np.flatnonzero((w != 0) | (np.abs(v.value) >= 1 - 1e-11))
    signs = np.sign(np.where(w != 0, w, v.value))[tight]
    inverse = _pseudoinverse(M[np.flatnonzero(free)][:, np.concatenate([tight, intercepts])].T)
    for _ in range(2):
        v = form.space.measure_combination(form.beta(alpha))
        alpha[free] += inverse @ np.concatenate([(signs - v.value[tight]) / sizes[tight], form.imbalance(alpha).value])
    return Candidate(np.clip(alpha, 0.0, form.u), w, b)


def _pseudoinverse(A: Matrix) -> Array:
    if A.shape[0] * A.shape[1] > largest_order(matrices=5) ** 2:
        raise TooLargeError
    return np.asarray(decomposed(partial(np.linalg.pinv, rtol=1e-13), A.toarray()))


def _is_optimal(form: StandardForm, point: Candidate) -> bool:
    v = form.space.measure_combination(form.beta(point.alpha))
    imbalance = form.imbalance(point.alpha)
    stationary = np.all(np.abs(form.penalty.stationarity_residual(point.w, v.value, point.alpha)) <= zero_tolerance(v))
    balanced = np.all(np.abs(imbalance.value) <= imbalance.error)
    return bool(stationary and balanced) and not len(violating_rows(form, point))
