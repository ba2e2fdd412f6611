"""Side constraints on every linear model, and constraints on decision values under any kernel."""

import cvxpy as cp
import numpy as np
import pytest
from examples import blobs
from test_custom import logistic

import svm_qp
from svm_qp import RBF, Custom, Dataset, L1Margin, NuMargin, OneClass, Regression, RobustMargin, SoftMargin

X, Y = blobs(n=30)
DATA = Dataset(X, Y)
GROUP = (X[:, 0] > 0) / np.sum(X[:, 0] > 0) - (X[:, 0] <= 0) / np.sum(X[:, 0] <= 0)
MODELS = [
    L1Margin(DATA),
    RobustMargin(DATA),
    Regression(Dataset(X, X @ [1.0, -1.0, 0.5] + Y)),
    OneClass(Dataset(X + 2), 0.3),
    Custom(DATA, logistic),
]


def name(f):
    return type(f).__name__


@pytest.mark.parametrize("f", MODELS, ids=name)
def test_a_bound_on_w_has_cvxpys_optimum_and_price(f):
    program = f.build()
    bound = program.variables["w"][0] <= -0.25
    problem = cp.Problem(program.problem.objective, [*program.problem.constraints, bound])
    truth = problem.solve("CLARABEL", tol_gap_rel=1e-10, tol_gap_abs=1e-10)
    bounded = f.subject_to(low=lambda w, b: w[0] <= -0.25)
    for solution in (svm_qp.solve(bounded), svm_qp.solve(bounded.dual())):
        assert solution.certificate.ok and solution.objective == pytest.approx(truth, rel=1e-8)
        assert solution.w[0] == pytest.approx(-0.25)
        assert solution.prices["low"] == pytest.approx(bound.dual_value, rel=1e-3)


def test_a_bound_on_the_nu_svm_is_on_the_w_that_it_reports():
    solution = svm_qp.solve(NuMargin(DATA, 0.7).subject_to(low=lambda w, b: w[0] <= 0.1))
    assert svm_qp.solve(NuMargin(DATA, 0.7)).w[0] > 0.2
    assert solution.certificate.ok and solution.w[0] == pytest.approx(0.1)


def test_on_a_linear_model_scores_are_w_and_b():
    on_w = svm_qp.solve(SoftMargin(DATA).subject_to(fair=lambda w, b: GROUP @ X @ w <= 0.1))
    on_scores = svm_qp.solve(SoftMargin(DATA).subject_to_scores(fair=lambda f: GROUP @ f(X) <= 0.1))
    assert on_scores.certificate.ok and on_scores.objective == pytest.approx(on_w.objective, rel=1e-9)
    assert on_scores.prices["fair"] == pytest.approx(on_w.prices["fair"], rel=1e-6)


@pytest.mark.parametrize("side", ["primal", "dual"])
def test_scores_at_new_points_under_a_kernel(side):
    kernel, point = RBF(0.5), np.array([[2.0, 2.0, 2.0]])
    base = SoftMargin(DATA, kernel=kernel) if side == "primal" else SoftMargin(DATA).dual(kernel=kernel)

    def constrained(limit):
        return svm_qp.solve(base.subject_to_scores(fair=lambda f: GROUP @ f(X) <= limit, far=lambda f: f(point) <= -1))

    K = kernel(*[np.vstack([X, point])] * 2)
    beta, b = cp.Variable(31), cp.Variable()
    f = K @ beta + b
    cost = cp.quad_form(beta, cp.psd_wrap(K)) / 2 + cp.sum(cp.pos(1 - cp.multiply(Y, f[:30])))
    truth = cp.Problem(cp.Minimize(cost), [GROUP @ f[:30] <= 0.1, f[30] <= -1]).solve("CLARABEL")

    solution = constrained(0.1)
    assert solution.certificate.ok and solution.objective == pytest.approx(truth, rel=1e-7)
    assert GROUP @ solution.decision_function(X) == pytest.approx(0.1)
    assert solution.decision_function(point) == pytest.approx([-1])
    slope = (constrained(0.1 - 1e-5).objective - solution.objective) / 1e-5
    assert solution.prices["fair"] == pytest.approx(slope, rel=1e-3)


def test_a_contradiction_is_proved():
    f = L1Margin(DATA).subject_to_scores(both=lambda f: [f(X[:1]) >= 1, f(X[:1]) <= 0])
    with pytest.raises(svm_qp.InfeasibleError):
        svm_qp.solve(f)


@pytest.mark.parametrize(
    "constraint, words",
    [
        (lambda f: cp.sum_squares(f(X)) <= 1, "affine"),
        (lambda f: f(X[:, :2]) <= 1, "2 columns"),
        (lambda f: 1, "call f"),
    ],
)
def test_refusals(constraint, words):
    with pytest.raises(ValueError, match=words):
        SoftMargin(DATA, kernel=RBF(1)).subject_to_scores(rule=constraint)


@pytest.mark.parametrize("copies", [1, 100])
@pytest.mark.parametrize("scale", [1, 1e-3])
def test_a_coefficient_of_b_that_is_only_rounding_changes_nothing(copies, scale):
    from textbook import X, Y

    X, y = np.tile(X, (copies, 1)), np.tile(Y, copies)
    centred = scale * ((X[:, 0] > 0) - np.mean(X[:, 0] > 0))
    soft = SoftMargin(Dataset(X, y), 1.0)

    def optimum(covariance):
        fair = soft.subject_to(fair=lambda w, b: [covariance(w, b) <= 0.01, covariance(w, b) >= -0.01])
        solution = svm_qp.solve(fair, "native")
        assert solution.certificate.ok
        return solution.objective

    without_b = optimum(lambda w, b: centred @ X @ w)
    assert optimum(lambda w, b: centred @ (X @ w + b)) == pytest.approx(without_b, rel=1e-9)
