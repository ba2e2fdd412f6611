"""Solve the kernel dual over the rows near the margin, with the others held fixed, when SMO has stalled.

SMO stalls where the Gram matrix has low numerical rank. A Cholesky factorisation with pivoting then gives those rows
short explicit features, and the linear solver's Newton method takes over. Where memory has no room for that factor,
the proximal point method does the same with one matrix, on the free rows alone.

Source: Fine and Scheinberg (2001), Efficient SVM training using low-rank kernel representations, for the factor.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from formulations.numerics.arrays import EPS, Array
from formulations.standard_form.feature_space import FeatureSpace
from formulations.standard_form.form import Candidate, StandardForm
from formulations.standard_form.space import Space
from svm_qp.runtime import limits
from svm_qp.solvers.finish.proximal import ProximalPoint, initial_sigma
from svm_qp.solvers.linalg.kkt import TooLargeError
from svm_qp.solvers.linalg.lapack import pivoted_cholesky
from svm_qp.solvers.native.budget import Budget, StopError
from svm_qp.solvers.native.kernel.dual import Dual
from svm_qp.solvers.native.kernel.subspace import Subspace
from svm_qp.solvers.spaces import CachedFeatureSpace

MAX_ROWS = 2_500
_MATRICES = 8  # how many of the factor's size the linear solver holds at once, with the factor itself
PEAK_BYTES = 8 * _MATRICES * MAX_ROWS**2


def solve_restricted(dual: Dual, budget: Budget) -> None:
    """Move x to the optimum over the free rows and those with the greatest KKT violations."""
    free = dual.free()
    priority = dual.iterate.kkt_violations(dual.active)
    priority[np.isin(dual.active, free)] += np.abs(priority).max()
    near = dual.active[np.argsort(-priority)[: min(MAX_ROWS, 1_000 + 2 * len(free))]]
    if _solve_on_factor(dual, near, budget) or _solve_on_kernel(dual, near, budget):
        return
    _solve_on_factor(dual, near[: limits.current().order(_MATRICES)], budget)


def _solve_on_factor(dual: Dual, near: Array, budget: Budget) -> bool:
    """By the linear solver. False if the factor is too large."""
    from svm_qp.solvers.native.linear.augmented_lagrangian import solve_linear

    allowed = limits.current()
    if len(near) > allowed.order(1.25):
        return False
    factor = _pivoted_factor(dual.space.gram(dual.Q.point[near]), allowed.entries(_MATRICES, MAX_ROWS**2))
    if factor is None:
        return False
    L, order = factor
    form, start = _restricted_problem(dual, near[order], CachedFeatureSpace(FeatureSpace(L)))
    found, status = solve_linear(form, start, Budget(replace(budget.settings, report=None)))
    if status == "infeasible":
        budget.check_infeasibility(dual.form)
        raise StopError("stalled")
    _accept(dual, near[order], found.alpha)
    return True


def _solve_on_kernel(dual: Dual, near: Array, budget: Budget) -> bool:
    """By proximal steps, until the free rows stop changing. False if these are too many from the start."""
    form, start = _restricted_problem(dual, near, Subspace(dual.space, dual.Q.point[near]))
    method = ProximalPoint(form, start, budget.settings.deadline)
    sigma = initial_sigma(form, start.alpha)
    for boost in (1.0, 1e1, 1e2, 1e3):  # the larger sigma is, the fewer rows are free on the way
        with suppress(TooLargeError):
            method.run(boost * sigma, exact=False)
            break
    if method.steps == 0:
        return False
    _accept(dual, near, method.point.alpha)
    return True


def _restricted_problem(dual: Dual, near: Array, space: Space) -> tuple[StandardForm, Candidate]:
    """The problem on the near rows, which are the points of `space`, and where x stands in it."""
    rows = dual.rows[near]
    sign, c, d = dual.form.sign[rows], dual.form.c[rows], dual.form.d[rows]
    alpha = np.abs(dual.x[near] / dual.scale[near])
    w = space.combine(sign * alpha)
    # The fixed rows' share of the scores goes into the targets, so that the gradient at x stays what it is.
    gradient = dual.scale[near] * (dual.g[near] - dual.b[dual.group[near]])
    p = gradient + sign * space.scores(w) + d * alpha
    n = len(near)
    form = StandardForm(space, None, sign, p, u=dual.u[near], d=d, c=c, q=alpha @ c, sample=np.arange(n), samples=n)
    return form, Candidate(alpha, w, np.zeros(len(form.q)))


def _accept(dual: Dual, near: Array, alpha: Array) -> None:
    dual.move(near, np.clip(dual.scale[near] * alpha, dual.low[near], dual.high[near]))
    dual.restore_equalities()


def _pivoted_factor(K: Array, max_entries: int) -> tuple[Array, Array] | None:
    """L with L L' = K[order][:, order] to rounding, and that order. None if L is too large. K is overwritten."""
    order, rank = pivoted_cholesky(K.T, tol=8 * EPS * K.diagonal().max())
    if len(K) * rank > max_entries:
        return None
    L = np.ascontiguousarray(np.tril(K.T[:, :rank])) if rank else np.zeros((len(K), 1))
    return L, order
