"""A solver that runs out of time says so, whether or not it has an answer by then."""

import cvxpy as cp
import numpy as np
import pytest

import svm_qp

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1500, 60))
DATA = svm_qp.Dataset(X, X[:, 0] + RNG.normal(size=1500) > 0)


@pytest.mark.parametrize("solver", ["scipy", "highs", "osqp", "scs", "clarabel", "native"])
@pytest.mark.parametrize("side", ["primal", "dual"])
def test_a_model(solver, side):
    f = (svm_qp.SoftMargin if solver == "native" else svm_qp.L1Margin)(DATA)
    with pytest.warns(svm_qp.NotCertifiedWarning, match="raise time_limit"):
        solution = svm_qp.solve(f if side == "primal" else f.dual(), solver, time_limit=1e-6)
    assert solution.stats.status == "time_limit"


@pytest.mark.parametrize("solver", ["scipy", "highs", "osqp", "scs", "clarabel"])
def test_a_cvxpy_problem(solver):
    w = cp.Variable(60, name="w")
    with pytest.warns(svm_qp.NotCertifiedWarning, match="raise time_limit"):
        solution = svm_qp.solve(cp.Problem(cp.Minimize(cp.norm1(X @ w - 1))), solver, time_limit=1e-6)
    assert solution.stats.status == "time_limit"


def test_a_comparison_gives_no_figures_without_an_answer():
    rows = svm_qp.compare(svm_qp.L1Margin(DATA), ["scipy"], time_limit=1e-6).rows
    assert [row.status for row in rows] == ["time_limit"] * 2 and all(np.isnan(row.objective) for row in rows)
