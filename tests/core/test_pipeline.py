"""Every kind of problem takes one road, and ends in one kind of solution."""

import pickle

import cvxpy as cp
import numpy as np
import pytest

import svm_qp
from formulations import RBF, Custom, Dataset, HardMargin, Linear, NotSeparableError, Precomputed, SoftMargin
from formulations.standard_form.forms import Forms
from svm_qp.core.solving import attempt_all
from svm_qp.solvers.base import Problems, Structure

pytestmark = pytest.mark.filterwarnings("error")
y = np.repeat([1.0, -1.0], 30)
X = np.random.default_rng(0).normal(size=(60, 3)) + 0.6 * y[:, None]


def hinge(X, y):
    w, b, xi = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b"), cp.Variable(len(y))
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(xi)), [cp.multiply(y, X @ w + b) >= 1 - xi, xi >= 0])


def hinge_without_slacks(X, y):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))))


def as_a_set(X, members, C, kernel):
    """The problems of the classes y on these sets of rows, and their formulations."""
    formulations = [
        HardMargin(Dataset(X[at], y[at])) if np.inf == C else SoftMargin(Dataset(X[at], y[at]), C, kernel=kernel)
        for at in members
    ]
    space, point = SoftMargin(Dataset(X, y), kernel=kernel).standard_form().space, np.concatenate(members)
    sizes, q = [len(at) for at in members], np.zeros((len(members), 1))
    forms = Forms.sharing(space, sizes, point, sign=y[point], p=1, u=C, c=y[point, None], q=q)
    return Problems(forms, Structure.of(formulations[0]), formulations.__getitem__), formulations


def test_the_solution_of_a_cvxpy_problem_says_why_it_has_no_model(tmp_path):
    solution = pickle.loads(pickle.dumps(svm_qp.solve(hinge(X, y))))
    assert type(solution) is svm_qp.Solution and not hasattr(solution, "support")
    assert solution.values["w"] == pytest.approx(svm_qp.solve(SoftMargin(Dataset(X, y))).w, abs=1e-6)
    for ask in (lambda: solution.predict(X), solution.to_frame, lambda: solution.save(tmp_path / "m.json")):
        with pytest.raises(ValueError, match=r"no rows or decision function.*Custom"):
            ask()
    with pytest.raises(AttributeError, match=r"has no w. Read its values"):
        _ = solution.w


@pytest.mark.parametrize("solver", ["auto", "libsvm", "clarabel"])
@pytest.mark.parametrize("kernel", [Linear(), RBF(0.5)], ids=repr)
def test_a_set_gets_the_answers_that_its_problems_get_alone(solver, kernel):
    problems, formulations = as_a_set(X, [np.arange(k, 60, 3) for k in range(3)], 1.0, kernel)
    for (answer, complaint), each in zip(attempt_all(problems, solver), formulations, strict=True):
        assert not complaint and answer.stats.solver == solver.replace("auto", "native")
        assert answer.certificate.primal == pytest.approx(svm_qp.solve(each).objective, rel=1e-9)
        assert np.flatnonzero(answer.verdict.candidate.alpha).tolist() == svm_qp.solve(each).support.tolist()


def test_an_infeasible_problem_of_a_set_is_named():
    problems, formulations = as_a_set(X, [np.array([0, 59]), np.arange(60)], np.inf, Linear())
    with pytest.raises(NotSeparableError) as caught:
        attempt_all(problems)
    assert caught.value.number == 1 and caught.value.formulation is formulations[1]


@pytest.mark.parametrize("build", [hinge, hinge_without_slacks])
def test_a_derived_model_on_a_rounded_gram_matrix_reports_the_model_that_predicts(build, tmp_path):
    K = np.exp(-0.05 * ((X[:, None] - X) ** 2).sum(axis=2)).round(3)
    problem = Custom(Dataset(K, y), build, kernel=Precomputed())
    solution = svm_qp.solve(problem)
    beta, scores = solution._model.weights, solution.decision_function(K)
    objective = beta @ K @ beta / 2 + np.maximum(1 - y * scores, 0).sum()
    assert solution.certificate.shift > 0 and abs(solution.certificate.primal / objective - 1) > 1e-5
    assert solution.objective == pytest.approx(objective, rel=1e-9)
    assert solution.margin == pytest.approx((beta @ K @ beta) ** -0.5, rel=1e-9)
    solution.save(tmp_path / "m.json")
    verified = svm_qp.load(tmp_path / "m.json").verify(K, y, build=build)
    assert verified.ok and verified.primal + verified.shift_cost == pytest.approx(objective, rel=1e-9)
    for each in (problem, SoftMargin(Dataset(K, y), kernel=Precomputed())):
        assert [row.objective for row in svm_qp.compare(each, "clarabel").rows] == pytest.approx([objective] * 2)
