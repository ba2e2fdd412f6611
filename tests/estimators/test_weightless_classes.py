"""Weights that leave a classifier one class."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize
from sklearn import svm
from sklearn.ensemble import BaggingClassifier

import svm_qp
from svm_qp import estimators

X = np.random.default_rng(1).normal(size=(40, 3))
Y = np.arange(40) % 2


@pytest.mark.parametrize("left", [0, 1])
@pytest.mark.parametrize("rows", [np.asarray, sp.csr_array])
def test_linear_svc_minimises_its_objective_on_the_class_that_is_left(left, rows):
    A = (2 * left - 1) * np.column_stack([X, np.ones(40)])[left == Y]
    best = minimize(lambda w: w @ w / 2 + np.sum(np.maximum(1 - A @ w, 0) ** 2), np.zeros(4), tol=1e-10).x
    by_rows = estimators.LinearSVC().fit(rows(X), Y, left == Y)
    by_class = estimators.LinearSVC(class_weight={1 - left: 0}).fit(rows(X), Y)
    for model in (by_rows, by_class):
        np.testing.assert_allclose([*model.coef_[0], *model.intercept_], best, atol=1e-6)
        assert model.classes_.tolist() == [0, 1] and model.certificate_.ok and set(model.predict(X)) == {left}


@pytest.mark.parametrize("options", [{}, {"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_one_class_of_three_is_predicted_and_saved(options, class_weight, tmp_path):
    y = np.array(list("abc"))[np.arange(40) % 3]
    model = estimators.LinearSVC(class_weight=class_weight, **options).fit(X, y, y == "c")
    model.save(tmp_path / "model.json")
    saved = svm_qp.load(tmp_path / "model.json")
    assert set(model.predict(X)) == set(saved.predict(X)) == {"c"} and saved.verify(X, y).ok


def test_bagging_fits_a_rare_class():
    y = X[:, 0] == X[:, 0].max()
    bag = BaggingClassifier(estimators.LinearSVC(), n_estimators=10, random_state=0).fit(X, y)
    assert any(not y[rows].any() for rows in bag.estimators_samples_)
    assert bag.score(X, y) >= 39 / 40 and bag.decision_function(X).shape == (40,)


@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
@pytest.mark.parametrize("module", [svm, estimators])
def test_a_free_intercept_needs_two_classes_as_in_scikit_learn(name, module):
    with pytest.raises(ValueError, match=r"class|infeasible|not finite"):
        getattr(module, name)().fit(X, Y, 1.0 * Y)
