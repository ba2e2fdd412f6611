"""Leave-one-out equals brute force, and seldom uses it."""

import math

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from examples import blobs, degenerate_primal, real
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import svm_qp
from formulations import RBF, Dataset, HardMargin, KernelDual, Precomputed, SoftMargin
from svm_qp import leave_one_out, solve
from svm_qp.selection import left_out, tableau
from svm_qp.selection.sign_bounds import decisions_without

X, Y = blobs(n=20, d=2)
DATA = Dataset(X, Y)
PROBLEMS = {
    "b is an interval": SoftMargin(DATA, C=0.003),
    "class weights": SoftMargin(Dataset(X, Y, sample_weight=np.where(Y > 0, 0.3, 0.1)), C=0.05),
    "sparse, no intercept": SoftMargin(Dataset(sp.csr_array(X), Y), intercept=False).dual(),
    "hard": HardMargin(Dataset(*blobs(n=16, d=12))),
    "hard rbf": KernelDual(DATA, RBF(2.0), math.inf),
    "precomputed": KernelDual(Dataset(RBF(1.0)(X), Y, sample_weight=np.arange(20) % 3), Precomputed()),
    "ties at 0": SoftMargin(Dataset([[-1.0], [-1], [0], [0], [1], [1]], [0, 0, 0, 1, 1, 1]), intercept=False),
    "midway": HardMargin(Dataset([[-1.0], [-2], [0], [1], [2]], [0, 0, 1, 1, 1])),
    # Row 2 has alpha = 0, yet it alone keeps b from falling.
    "alpha = 0 holds b": SoftMargin(Dataset([[0.0], [1], [1.2]], [0, 1, 1], sample_weight=[1, 1, 1e-3]), C=0.1),
    **{f"degenerate {seed}": degenerate_primal(seed) for seed in (3, 11, 14, 21)},
}


def without(problem, i):
    weights = problem.data.sample_weight * (np.arange(len(problem.data)) != i)
    return solve(problem.replace(data=problem.data.reweighted(weights)))


def brute_force(problem, rows):
    return [without(problem, i).predict(problem.data.X[[i]])[0] for i in rows]


@pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)
def test_it_equals_brute_force(problem):
    result, data = leave_one_out(problem), problem.data
    rows = np.flatnonzero(result.reasons != "last of its class")
    assert result.ok and result.predictions[rows].tolist() == brute_force(problem, rows)
    assert result.error == pytest.approx(np.average(result.predictions != data.y, weights=data.sample_weight))


@pytest.mark.parametrize(("C", "positive", "negative"), [(1e-4, 1, 1), (1e-4, 0.1, 0.1), (1e-3, 0.1, 0.3)])
def test_a_flat_piece_in_b_stays_flat_over_many_rows(C, positive, negative, monkeypatch):
    """Without one positive row the classes weigh the same, so b is the middle of a wide interval."""
    monkeypatch.setattr(np, "longdouble", np.float64)  # as on Windows and Apple silicon
    y = np.resize([1] * round(negative / positive) + [-1], 1001)
    rows = np.random.default_rng(0).normal(size=(1001, 2)) + 0.5 * y[:, None]
    problem = SoftMargin(Dataset(rows, y, sample_weight=np.where(y > 0, positive, negative)), C=C)
    result = leave_one_out(problem)
    proved = np.flatnonzero(result.reasons == "duality")
    assert result.ok and len(proved) > 400
    sample = proved[:: len(proved) // 25]
    assert result.predictions[sample].tolist() == brute_force(problem, sample)


def test_it_equals_scikit_learn():
    rows, y = blobs(n=60, d=4)
    expected = cross_val_predict(SVC(C=3, gamma=0.3, tol=1e-9), rows, y, cv=LeaveOneOut())
    assert np.array_equal(leave_one_out(KernelDual(Dataset(rows, y), RBF(0.3), 3)).predictions, expected)


def test_a_row_has_no_part_in_the_standardising_of_its_own_fit():
    rng = np.random.default_rng(1)
    rows, y = rng.standard_cauchy(size=(30, 4)), np.arange(30) % 2
    pipeline = make_pipeline(StandardScaler(), SVC(C=10, gamma=0.3, tol=1e-9))
    expected, data = cross_val_predict(pipeline, rows, y, cv=LeaveOneOut()), Dataset(rows, y).standardized()
    assert np.array_equal(leave_one_out(KernelDual(data, RBF(0.3), 10)).predictions, expected)
    assert not np.array_equal(leave_one_out(KernelDual(Dataset(data.X, y), RBF(0.3), 10)).predictions, expected)


@pytest.mark.parametrize("kernel", [None, RBF(0.05)])
def test_real_data_needs_almost_no_refits(kernel):
    result = leave_one_out(SoftMargin(real("cancer"), C=0.5).dual(kernel))
    assert result.refits <= 3 < 25 < np.sum(result.reasons == "duality")
    assert result.error <= len(result.solution.support) / 569


@pytest.mark.parametrize("name", ["b is an interval", "class weights", "sparse, no intercept", "hard rbf"])
def test_the_doubt_covers_the_truth_for_any_feasible_multipliers(name):
    problem, rng = PROBLEMS[name], np.random.default_rng(0)
    products = tableau.products_of(problem.standard_form(), free=1)
    for i in range(3):
        fit = without(problem, i)
        alpha = fit.alpha * (1 - np.array([[0], [1e-6], [1e-2], [0.5]]) * rng.random(20))
        values, doubt = decisions_without(products, np.full(4, i), alpha)
        assert np.all(np.abs(values - fit.decision_function(X[[i]])) <= doubt) and doubt[0] < 1e-3


def test_bad_proposals_and_little_memory_change_no_prediction(monkeypatch):
    problem = SoftMargin(DATA)
    expected = leave_one_out(problem)
    monkeypatch.setattr(tableau, "MAX_ENTRIES", 100)
    assert np.array_equal(leave_one_out(problem).reasons, expected.reasons)
    monkeypatch.setattr(left_out, "unlearn", lambda form, tableau, alpha, r, i: 0 * alpha)
    result = leave_one_out(problem)
    assert result.refits > expected.refits and np.array_equal(result.predictions, expected.predictions)


def test_a_class_with_one_row_labels_and_progress(capsys):
    frame = pd.DataFrame({"x": [0.0, 1, 2, 9], "kind": ["a", "a", "a", "b"]}, index=[5, 6, 7, 8])
    result = leave_one_out(SoftMargin(Dataset.from_frame(frame, label="kind", standardize=True)), progress=True)
    assert result.predictions.tolist() == ["a"] * 4 and result.error == 0.25
    assert result.to_frame().loc[8].tolist() == ["b", "a", "last of its class"]
    assert "4/4" in capsys.readouterr().err


def test_an_uncertified_fit_decides_nothing_and_warns():
    with pytest.warns(svm_qp.NotCertifiedWarning, match="7 of 7 fits"):
        result = leave_one_out(SoftMargin(Dataset(X[:6], Y[:6])), tol=1e-18)
    assert not result.ok and result.refits == 6
