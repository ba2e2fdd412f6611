"""Fits of several problems, against each problem alone and against extended precision."""

from itertools import combinations
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.datasets import make_blobs

from formulations import RBF, Laplacian, Linear, Polynomial
from svm_qp import NotCertifiedWarning
from svm_qp.estimators import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM, tasks
from svm_qp.solvers import libsvm

KERNELS = [RBF(0.3), RBF(20), Laplacian(0.2), Linear(), Polynomial(3, 0.1, 1.0)]
needs_long_double = pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="no extended precision here")


def blobs(seed, sizes=(25, 9, 40, 14)):
    X, y = make_blobs(list(sizes), 3, cluster_std=1.0, center_box=(-2, 2), random_state=seed)
    return X + 1, y, np.random.default_rng(seed).choice([0, 0.5, 1, 3], len(y), p=[0.1, 0.3, 0.3, 0.3])


def long_gram(kernel, X):
    X = X.astype(np.longdouble)
    differences = X[:, None] - X
    if isinstance(kernel, RBF):
        return np.exp(-kernel.gamma * (differences**2).sum(axis=2))
    if isinstance(kernel, Laplacian):
        return np.exp(-kernel.gamma * np.abs(differences).sum(axis=2))
    return X @ X.T if kernel == Linear() else (kernel.gamma * (X @ X.T) + kernel.coef0) ** kernel.degree


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("estimator", [SVC(C=2), NuSVC(nu=0.2), SVR(C=2), OneClassSVM(nu=0.3)], ids=repr)
def test_libsvm_and_the_native_solver_find_the_same_optima(estimator, kernel):
    X, y, weights = blobs(1)
    X = np.hstack([X / 2, 2 * np.eye(4)[y] + np.random.default_rng(0).random((len(y), 4))])  # no optimum is w = 0
    alone = type(estimator)(**estimator.get_params() | {"kernel": kernel, "solver": "native"}).fit(X, y, weights)
    together = estimator.set_params(kernel=kernel, solver="libsvm").fit(X, y, weights)
    assert set(together.solved_by_) == {"libsvm"} and set(alone.solved_by_) == {"native"}
    for ours, theirs in zip(together.certificate_, alone.certificate_, strict=True):
        assert ours.ok and ours.relative_gap <= 1e-9
        assert ours.dual <= theirs.primal and theirs.dual <= ours.primal
        assert ours.row_gaps.shape == theirs.row_gaps.shape
    np.testing.assert_allclose(together._values(X), alone._values(X), atol=1e-6)


@needs_long_double
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize(("seed", "C"), [(0, 0.01), (1, 1), (2, 30)])
def test_the_bounds_hold_for_the_stored_model_in_extended_precision(kernel, seed, C):
    X, y, weights = blobs(seed)
    model = SVC(kernel=kernel, C=C).fit(X, y, weights)
    K = long_gram(kernel, X)
    table = np.zeros((len(y), 3), np.longdouble)
    table[model.support_] = -model.dual_coef_.T
    for k, (i, j) in enumerate(combinations(range(4), 2)):
        sign = 1.0 * (y == j) - (y == i)
        beta = np.abs(sign) * np.where(y == i, table[:, j - 1], table[:, i])
        half_square, b = beta @ K @ beta / 2, -model.intercept_[k]
        assert model.certificate_[k].dual <= np.abs(beta).sum() - half_square - abs(b * beta.sum())
        scores = K @ beta + b
        if explicit := model._explicit and model._explicit[k]:
            features, w = kernel.features(X).astype(np.longdouble), explicit.weights.astype(np.longdouble)
            scores = (features if explicit.shift is None else features - explicit.shift) @ w + explicit.b
            half_square = w @ w / 2
        loss = C * (np.abs(sign) * weights) @ np.maximum(1 - sign * scores, 0)
        assert half_square + loss <= model.certificate_[k].primal


@pytest.mark.parametrize("damage", [0.0, 1e6])
def test_a_wrong_proposal_never_becomes_the_model(damage, monkeypatch):
    X, y, _ = blobs(0)
    right = SVC(solver="native").fit(X, y)
    honest = libsvm._fitted

    def lying(*arguments, **keywords):
        model = honest(*arguments, **keywords)
        model.dual_coef_[0] = damage
        return model

    monkeypatch.setattr(libsvm, "_fitted", lying)
    model = SVC(solver="libsvm").fit(X, y)
    assert model.certificate_.ok and model.solved_by_[-1] == "libsvm"
    np.testing.assert_allclose(model.decision_function(X), right.decision_function(X), atol=1e-7)


@pytest.mark.parametrize("damage", [np.nan, np.inf])
def test_a_proposal_that_is_not_finite_is_warned_of(damage, monkeypatch):
    monkeypatch.setattr(libsvm, "_fitted", lambda *_, **__: SimpleNamespace(dual_coef_=np.array([[damage]])))
    with pytest.warns(NotCertifiedWarning, match="libsvm gave no answer"):
        assert not SVC(solver="libsvm").fit(*blobs(0)[:2]).certificate_.ok


def test_a_large_cost_is_certified_and_the_result_names_the_solver():
    X, y, _ = blobs(0, (60, 60))
    model = SVC(kernel="linear", C=1e5).fit(X, y)
    assert model.solved_by_ == ("native",) and model.certificate_.ok


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_wide_sparse_rows_give_the_dense_model(kernel):
    X, y = sp.random(60, 400, 0.02, "csr", random_state=0), np.arange(60) % 3
    sparse, dense = SVC(kernel=kernel).fit(X, y), SVC(kernel=kernel).fit(X.toarray(), y)
    assert sparse.solved_by_ == ("native",) * 3
    np.testing.assert_allclose(sparse.decision_function(X), dense.decision_function(X.toarray()), atol=1e-9)


def test_a_fit_leaves_the_global_random_state_alone():
    before = np.random.get_state()[1:3]
    SVC(solver="libsvm").fit(*blobs(0)[:2])
    np.testing.assert_equal(np.random.get_state()[1:3], before)


def test_our_classes_can_stand_in_sklearn_svm(monkeypatch):
    monkeypatch.setattr("sklearn.svm.SVC", SVC)
    assert set(SVC(solver="libsvm").fit(*blobs(0)[:2]).solved_by_) == {"libsvm"}


@pytest.mark.parametrize("dtype", [np.uint8, np.uint64, np.int8, np.float16, np.float32, bool, object])
@pytest.mark.parametrize("kind", [SVR, NuSVR, LinearSVR])
def test_the_type_of_the_targets_does_not_change_the_problem(kind, dtype):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(12, 2)), np.append(random.integers(0, 9, 11), 0).astype(dtype)
    model = kind(C=3, **({} if kind is NuSVR else {"epsilon": 0.1})).fit(X, y)
    alone = kind(**model.get_params() | {"solver": "native"}).fit(X, y.astype(float))
    assert model.certificate_.dual <= alone.certificate_.primal and alone.certificate_.dual <= model.certificate_.primal
    np.testing.assert_allclose(model.predict(X), alone.predict(X), atol=1e-9)


@pytest.fixture
def sets(monkeypatch):
    """The problems of each call of the pipeline."""
    seen, attempt_all = [], tasks.attempt_all

    def recording(problems, **arguments):
        seen.append(problems)
        return attempt_all(problems, **arguments)

    monkeypatch.setattr(tasks, "attempt_all", recording)
    return seen


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("estimator", [SVC(C=2), NuSVC(nu=0.2), LinearSVC(), LinearSVC(loss="hinge")], ids=repr)
def test_a_fit_is_one_set_whose_members_are_the_formulations_own_forms(estimator, intercept, sets):
    X, y, weights = blobs(2)
    model = clone(estimator).set_params(fit_intercept=intercept, class_weight={1: 2.5}).fit(X, y, weights)
    (problems,) = sets
    assert len(problems.forms) == len(model.certificate_) == (4 if isinstance(model, LinearSVC) else 6)
    for k, member in enumerate(problems.forms):
        own = problems.formulation(k).standard_form()
        for name in ("sign", "p", "u", "d", "c", "q"):
            np.testing.assert_array_equal(getattr(member, name), getattr(own, name))
        np.testing.assert_array_equal(member.space.X, own.space.X)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_grouping_of_the_pairs_does_not_change_the_model(kernel, sets):
    X, y, weights = blobs(3)
    X += 1e4
    expected = SVC(kernel=kernel).fit(X, y, weights)
    for options, calls in [
        ({"cache_size": 1e-3}, 6 if kernel == "rbf" else 4),
        ({"n_jobs": 2}, 2),
        ({"warm_start": True}, 6),
    ]:
        sets.clear()
        model = SVC(kernel=kernel, **options).fit(X, y, weights)
        assert len(sets) == calls and model.certificate_.ok
        np.testing.assert_allclose(model._values(X), expected._values(X), atol=1e-8)


@pytest.mark.slow
def test_pairs_can_be_solved_in_other_processes():
    X, y, _ = blobs(0)
    with joblib.parallel_config("loky", n_jobs=2):
        apart = NuSVC(nu=0.2).fit(X, y)
    np.testing.assert_allclose(apart._values(X), NuSVC(nu=0.2).fit(X, y)._values(X), atol=1e-8)


@pytest.mark.parametrize(
    ("model", "words"),
    [(SVC(kernel="linear", C=np.inf), "not separable"), (NuSVC(kernel="linear", nu=0.5), "margin vanishes")],
)
def test_an_error_names_its_pair_of_classes_and_their_rows(model, words):
    X, y = np.array([[-9.0], [-8], [0], [3], [1], [2]]), list("aabbcc")
    with pytest.raises(ValueError, match=words) as caught:
        model.fit(X, y)
    assert caught.value.__notes__ == ["This is the problem of classes 'b' and 'c'."]
    assert caught.value.rows.tolist() == [2, 3, 4, 5]


@pytest.mark.parametrize("distance", [1e2, 1e4, 1e7])
@pytest.mark.parametrize("far", [[3], [2, 3], [0, 1, 2]], ids=str)
def test_a_pair_that_lies_far_from_other_classes_has_the_model_that_it_has_alone(far, distance):
    X, y, _ = blobs(0)
    X += distance * np.isin(y, far)[:, None]
    model = SVC(kernel="linear").fit(X, y)
    assert model.certificate_.ok and set(model.solved_by_) == {"native"}
    for k, pair in enumerate(combinations(range(4), 2)):
        rows = np.isin(y, pair)
        alone = SVC(kernel="linear").fit(X[rows], y[rows])
        np.testing.assert_allclose(model._values(X[rows])[:, k], alone.decision_function(X[rows]), atol=1e-8)
