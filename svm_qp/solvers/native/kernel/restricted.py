"""Newton's method on the rows near the margin, for problems on which SMO crawls.

Those have Gram matrices of low numerical rank. A pivoted Cholesky factor gives the near rows short explicit
features, and the linear solver takes it from there, with the other rows held where they are.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from formulations.arrays import EPS
from formulations.feature_space import FeatureSpace
from formulations.standard_form import Candidate, StandardForm
from svm_qp.solvers.native.budget import Budget, StopError
from svm_qp.solvers.native.kernel.dual import Dual
from svm_qp.solvers.native.kernel.selection import urges
from svm_qp.solvers.native.linear.augmented_lagrangian import solve_linear

MAX_ROWS = 2_500


def newton_on_near_rows(dual: Dual, budget: Budget) -> None:
    """Move x to the optimum over the free rows and those that most want to move."""
    free, urge = dual.free(), urges(dual.state, dual.active)
    urge[np.isin(dual.active, free)] += np.abs(urge).max()
    near = dual.active[np.argsort(-urge)[: min(MAX_ROWS, 1_000 + 2 * len(free))]]
    K = dual.space.gram(dual.point[near])
    factor, order, rank, _ = lapack.dpstrf(K, tol=8 * EPS * K.diagonal().max(), lower=True)
    near, L = near[order - 1], np.ascontiguousarray(np.tril(factor[:, : max(rank, 1)])) * (rank > 0)

    rows, s, whole = dual.rows[near], dual.scale[dual.rows[near]], dual.form
    alpha, sign, c, d = np.abs(dual.x[near] / s), whole.sign[rows], whole.c[rows], whole.d[rows]
    w = (sign * alpha) @ L
    p = s * (dual.g[near] - dual.b[dual.group[near]]) + sign * (L @ w) + d * alpha
    n = len(near)
    form = StandardForm(FeatureSpace(L), None, sign, p, dual.u[near], d, c, alpha @ c, np.arange(n), n)
    inner = Budget(replace(budget.settings, report=None))
    found, status = solve_linear(form, Candidate(alpha, w, np.zeros(len(form.q))), inner)
    if status == "infeasible":
        budget.doubt(whole)
        raise StopError("stalled")
    dual.move(near, np.clip(s * found.alpha, dual.low[near], dual.high[near]))
    dual.balance()
