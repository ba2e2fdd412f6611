"""Newton's method on the weights, against HiGHS and Clarabel, and with no help from the finish."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import linprog
from sklearn import datasets

import svm_qp
from formulations import Dataset, L1Margin, Regression, SoftMargin, SquaredHinge
from formulations.liblinear import L1SquaredHinge
from formulations.standard_form.feature_space import FeatureSpace
from formulations.standard_form.form import Candidate
from formulations.standard_form.forms import Forms
from formulations.standard_form.penalties import Lasso
from svm_qp.duality.checker import check
from svm_qp.estimators import LinearSVC
from svm_qp.solvers.base import Problems, Settings
from svm_qp.solvers.native import primal

KINDS = ["plain", "integer", "unscaled", "repeated", "far", "wide", "sparse", "binary"]


def awkward(kind, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size={"wide": (15, 200), "sparse": (200, 600)}.get(kind, (60, 10)))
    X = np.round(X) if kind == "integer" else X
    y = X[:, :3].sum(axis=1) + rng.normal(size=len(X)) > 0
    if kind == "repeated":
        X, y = np.tile(X, (2, 2)), np.append(y, y ^ (rng.random(len(y)) < 0.2))
    elif kind == "unscaled":
        X = X * np.logspace(-3, 5, 10)
    elif kind == "far":
        X = X + np.logspace(0, 3, 10)
    elif kind == "sparse":
        X = sp.csr_array(X * (rng.random(X.shape) < 0.02))
    elif kind == "binary":
        X = sp.csr_array(1.0 * (X > 1))
    return Dataset(X, y, sample_weight=rng.integers(0, 4, len(y)) if seed % 2 else None)


def solved_natively(f):
    s = svm_qp.solve(f, refine=False)
    assert (s.stats.solver, s.stats.status) == ("native", "converged") and s.certificate.ok
    return s


@pytest.mark.parametrize("seed, C, intercept", [(0, 1.0, True), (1, 100.0, False), (3, 0.01, True)])
@pytest.mark.parametrize("kind", KINDS)
def test_the_linear_program_has_the_optimum_of_highs(kind, seed, C, intercept):
    f = L1Margin(awkward(kind, seed), C, intercept=intercept)
    A, c = sp.diags_array(f.y) @ sp.csr_array(f.data.X[f.data.kept]), f.y[:, None] * intercept
    cost = np.concatenate([np.ones(2 * A.shape[1]), [0, 0], C * f.s])
    rows = -sp.hstack([A, -A, c, -c, sp.eye_array(len(c))])
    assert solved_natively(f).objective == pytest.approx(linprog(cost, rows, -np.ones(len(c))).fun, rel=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_the_finish_gives_clarabel_the_same_squared_hinge_and_exact_zeros(kind):
    f = L1SquaredHinge(awkward(kind, 1), 0.3, intercept=kind != "plain")
    ours, theirs = solved_natively(f), svm_qp.solve(f, "clarabel")
    assert theirs.stats.finish == "settled" and ours.objective == pytest.approx(theirs.objective, rel=1e-9)
    assert kind == "repeated" or np.array_equal(ours.w == 0, theirs.w == 0)  # equal columns may share a weight


@pytest.mark.parametrize("model", [SoftMargin, SquaredHinge, Regression])
@pytest.mark.parametrize("kind", KINDS[:5])
def test_narrow_problems_need_no_other_method(kind, model):
    data = awkward(kind, 1)
    f = model(Dataset(data.X, 1.0 * data.y, sample_weight=data.sample_weight), 3.0, intercept=False)
    problems = Problems.of(f)
    (proposal,) = primal.solve_primal(problems.forms, Settings(1e-9))
    assert primal.is_narrow(problems.forms) and proposal.status == "converged"
    assert np.array_equal(solved_natively(f).w, proposal.candidate.w)


@pytest.mark.parametrize("model", [L1Margin, L1SquaredHinge])
def test_large_entries_are_certified_although_their_sums_round(model):
    data = awkward("plain")
    solved_natively(model(Dataset(1e7 * data.X, data.y), 10.0))


def test_rows_of_zeros_leave_only_the_intercept():
    for X in (np.zeros((5, 2)), sp.csr_array((5, 2))):
        s = solved_natively(L1Margin(Dataset(X, [0, 1, 1, 1, 0])))
        assert not s.w.any() and (s.b, s.objective) == pytest.approx((1, 4))


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_each_problem_of_a_set_is_solved_as_it_is_alone(store):
    X, y = datasets.load_wine(return_X_y=True)
    together = LinearSVC(penalty="l1").fit(store(X), y)
    assert together.solved_by_ == ("native",) * 3
    for k, certificate in enumerate(together.certificate_):
        alone = LinearSVC(penalty="l1").fit(store(X), y == k)
        assert together.coef_[k] == pytest.approx(alone.coef_[0], abs=1e-9)
        assert certificate.ok and certificate.dual == pytest.approx(alone.certificate_[0].dual, rel=1e-9)


def test_a_set_is_refused_only_where_its_multipliers_are_infeasible():
    # Twice over: minimise |w| + 2 max(0, 1 - w), whose optimum is 1, at w = 1 and alpha = 1.
    rows = {"sign": np.ones(2), "p": 1.0, "u": 2.0, "c": np.zeros((2, 0)), "q": np.zeros((2, 0))}
    forms = Forms.sharing(FeatureSpace(np.ones((1, 1))), np.ones(2, int), np.zeros(2, int), penalty=Lasso(), **rows)
    right, wrong = check(forms, Candidate(np.array([1.0, 1.5]), np.array([1.0, 1.5]), np.zeros(0)), 1e-9).certificates
    assert right.ok and right.primal == pytest.approx(1)
    assert not wrong.ok and (wrong.primal, wrong.dual) == (pytest.approx(1.5), -np.inf)


def test_the_limit_on_steps_is_kept():
    with pytest.warns(svm_qp.NotCertifiedWarning):
        s = svm_qp.solve(L1Margin(awkward("plain")), "native", options={"max_iter": 2}, refine=False)
    assert (s.stats.status, s.stats.iterations) == ("iteration_limit", 2)
