"""A primal written as a function of the data is a formulation like any other."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from examples import blobs
from matplotlib.figure import Figure
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import svm_qp
from svm_qp import RBF, Custom, Dataset, OneClass, Polynomial, Precomputed, Program, Regression, SoftMargin, plot

X, SIGNS = blobs(n=30, d=2)
Y = np.where(SIGNS > 0, "yes", "no")
DATA = Dataset(X, Y)
TARGETS = Dataset(X, X @ [1.0, -2.0] + 0.3 * SIGNS)
THREE = Dataset(X, np.array(["a", "b", "c"])[(X[:, 0] > 0) * (1 + (X[:, 1] > 0.2))])
NEW = np.random.default_rng(1).normal(size=(7, 2))


def hinge(X, y, s, C=1.0):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * (s @ cp.pos(1 - cp.multiply(y, X @ w + b)))))


def with_slack(X, y, C=1.0):
    w, b, xi = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b"), cp.Variable(len(y), nonneg=True)
    return Program.of(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi)), margin=cp.multiply(y, X @ w + b) >= 1 - xi)


def logistic(X, y, C=1.0):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(cp.logistic(-cp.multiply(y, X @ w + b)))))


def lasso(X, y):
    w = cp.Variable(X.shape[1], name="w")
    return cp.Problem(cp.Minimize(cp.norm1(w) + cp.sum(cp.pos(1 - cp.multiply(y, X @ w)))))


def ridge(X, y, alpha=1.0):
    w = cp.Variable(X.shape[1], name="w")
    return cp.Problem(cp.Minimize(cp.sum_squares(y - X @ w) + alpha * cp.sum_squares(w)))


def tube(X, y, C=1.0, epsilon=0.1):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(cp.pos(cp.abs(y - X @ w - b) - epsilon))))


def novelty(X, y, nu=0.3):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(cp.pos(-(X @ w + b))) + nu * len(y) * b))


def crammer_singer(X, y, C=1.0):
    own = np.eye(y.max() + 1)[y]
    w = cp.Variable((X.shape[1], own.shape[1]), name="w")
    loss = cp.sum(cp.max(X @ w + 1 - own, axis=1)) - cp.sum(cp.multiply(own, X @ w))
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * loss))


def assert_same_model(mine, theirs, new=NEW):
    assert mine.certificate.ok and mine.objective == pytest.approx(theirs.objective, rel=1e-9)
    assert mine.decision_function(new) == pytest.approx(theirs.decision_function(new), abs=1e-6)


@pytest.mark.parametrize("build", [hinge, with_slack])
@pytest.mark.parametrize("rows", [np.asarray, sp.csr_array])
def test_the_hinge_is_the_soft_margin(build, rows):
    f = Custom(Dataset(rows(X), Y), build, C=3.0)
    theirs = svm_qp.solve(SoftMargin(DATA, 3.0))
    for mine in (svm_qp.solve(f), svm_qp.solve(f.dual())):
        assert_same_model(mine, theirs)
        assert mine.alpha == pytest.approx(theirs.alpha, abs=1e-6)
        assert mine.roles.tolist() == theirs.roles.tolist()
        assert mine.predict(NEW).tolist() == theirs.predict(NEW).tolist()
    assert svm_qp.check_duality(svm_qp.solve(f), svm_qp.solve(f.dual())).ok


@pytest.mark.parametrize("rows", [np.asarray, sp.csr_array])
def test_one_feature_has_its_multipliers_too(rows):
    column = rows(X[:, :1] * (np.arange(len(X)) != 3)[:, None])
    data, targets = Dataset(column, Y), Dataset(column, TARGETS.y)
    loosely_bound = Regression(targets).subject_to(cap=lambda w, b: w <= 100)
    for mine, theirs in ((Custom(data, hinge), SoftMargin(data)), (loosely_bound, Regression(targets))):
        assert svm_qp.solve(mine).alpha == pytest.approx(svm_qp.solve(theirs).alpha, abs=1e-6)


@pytest.mark.parametrize("kernel", [RBF(0.5), Polynomial(2)], ids=repr)
def test_the_kernel_form_is_the_kernel_dual(kernel):
    theirs = svm_qp.solve(SoftMargin(DATA, kernel=kernel))
    assert_same_model(svm_qp.solve(Custom(DATA, hinge).dual(kernel=kernel)), theirs)
    assert_same_model(svm_qp.solve(Custom(DATA, hinge, kernel=kernel)), theirs)


def test_a_precomputed_kernel():
    K, new = RBF(0.5)(X, X), RBF(0.5)(NEW, X)
    mine = svm_qp.solve(Custom(Dataset(K, Y), hinge, kernel=Precomputed()))
    assert_same_model(mine, svm_qp.solve(SoftMargin(Dataset(K, Y), kernel=Precomputed())), new)


def test_a_term_without_a_kernel_form_is_named():
    with pytest.raises(ValueError, match=r"norm1\(w\)"):
        Custom(DATA, lasso).dual(kernel=RBF(0.5))


def test_weights_go_to_s_and_are_refused_without_it():
    data = DATA.reweighted(np.resize([1.0, 0.0, 2.5], 30))
    assert_same_model(svm_qp.solve(Custom(data, hinge)), svm_qp.solve(SoftMargin(data)))
    with pytest.raises(ValueError, match="no argument named s"):
        Custom(data, with_slack)


def test_standardised_data_predicts_from_raw_rows():
    data = Dataset(100 * X + 5, Y).standardized()
    assert_same_model(svm_qp.solve(Custom(data, hinge)), svm_qp.solve(SoftMargin(data)), 100 * NEW + 5)


def test_logistic_regression_is_scikit_learns():
    mine, theirs = svm_qp.solve(Custom(DATA, logistic, C=2.0)), LogisticRegression(C=2.0, tol=1e-12).fit(X, Y)
    assert mine.certificate.ok and mine.decision_function(NEW) == pytest.approx(theirs.decision_function(NEW), abs=1e-5)


def test_regression():
    assert_same_model(svm_qp.solve(Custom(TARGETS, tube, "regress")), svm_qp.solve(Regression(TARGETS)))
    mine = svm_qp.solve(Custom(TARGETS, ridge, "regress", alpha=0.3).dual(kernel=RBF(0.5)))
    theirs = KernelRidge(alpha=0.3, kernel="rbf", gamma=0.5).fit(X, TARGETS.y)
    assert mine.certificate.ok and mine.predict(NEW) == pytest.approx(theirs.predict(NEW), abs=1e-7)


def test_outliers():
    mine = svm_qp.solve(Custom(Dataset(X), novelty, "outliers", kernel=RBF(0.5)))
    theirs = svm_qp.solve(OneClass(Dataset(X), 0.3, kernel=RBF(0.5)))
    assert mine.certificate.ok and mine.predict(NEW).tolist() == theirs.predict(NEW).tolist()


def test_three_classes():
    mine = svm_qp.solve(Custom(THREE, crammer_singer))
    theirs = LinearSVC(multi_class="crammer_singer", fit_intercept=False, tol=1e-10).fit(X, THREE.y)
    assert mine.certificate.ok and mine.w == pytest.approx(theirs.coef_.T, abs=1e-6)
    assert mine.predict(NEW).tolist() == theirs.predict(NEW).tolist()
    assert len(mine.to_frame()) == 30 and "ertified" in str(mine) and "ertified" in mine._repr_html_()
    with pytest.raises(ValueError, match="two classes"):
        plot.boundary(mine)


def test_cross_validation_and_leave_one_out():
    Cs = [0.1, 10]
    mine, theirs = (svm_qp.cross_validate(f, Cs, cv=3) for f in (Custom(DATA, hinge), SoftMargin(DATA)))
    assert mine.ok and mine.errors.tolist() == theirs.errors.tolist()
    few = Dataset(X[:10], Y[:10])
    mine, theirs = (svm_qp.leave_one_out(f) for f in (Custom(few, hinge), SoftMargin(few)))
    assert mine.ok and mine.predictions.tolist() == theirs.predictions.tolist()


def test_three_classes_are_left_out_one_by_one():
    few = Dataset(X[:9], np.resize(["a", "b", "c"], 9))
    refits = [Dataset(np.delete(few.X, i, 0), np.delete(few.y, i)) for i in range(9)]
    expected = [svm_qp.solve(Custom(data, crammer_singer)).predict(X[[i]])[0] for i, data in enumerate(refits)]
    assert svm_qp.leave_one_out(Custom(few, crammer_singer)).predictions.tolist() == expected
    assert svm_qp.cross_validate(Custom(THREE, crammer_singer), [1.0], cv=2).ok


def test_compare_solves_both_sides():
    result = svm_qp.compare(Custom(DATA, hinge), ["clarabel", "osqp"])
    assert result.ok and sorted(row.side for row in result.rows) == ["dual", "dual", "primal", "primal"]


def test_certify_judges_any_answer():
    f, best = Custom(DATA, with_slack), svm_qp.solve(SoftMargin(DATA))
    assert svm_qp.certify(f, w=best.w, b=best.b, alpha=best.alpha).ok
    off = svm_qp.certify(f, w=2 * best.w, b=best.b)
    assert not off.ok and off.dual <= best.objective <= off.primal


def test_plots():
    solution = svm_qp.solve(Custom(DATA, hinge))
    for draw in (plot.boundary, plot.kkt):
        labels = draw(solution, Figure().subplots()).get_legend_handles_labels()[1]
        assert {"class yes", "class no"} <= set(labels) and "where optimal rows lie" not in labels
    with pytest.raises(ValueError, match="nearest points"):
        plot.hulls(solution)


def test_replace_and_pickle():
    f = Custom(DATA, hinge, C=2.0).replace(C=5.0)
    assert f.C == 5.0 and f == Custom(DATA, hinge, C=5.0) and f.dual().primal() == f
    solution = svm_qp.solve(f)
    assert_same_model(pickle.loads(pickle.dumps(solution)), solution)


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda: Custom(DATA, hinge, task="rank"), "task must be"),
        (lambda: Custom(DATA, hinge, gamma=1), "gamma"),
        (lambda: Custom(TARGETS, hinge), 'task="regress"'),
        (lambda: svm_qp.solve(Custom(DATA, lambda X, y: None)), "must return"),
        (lambda: svm_qp.solve(Custom(DATA, lambda X, y: cp.Problem(cp.Minimize(cp.Variable())))), 'named "w"'),
        (lambda: svm_qp.solve(Custom(THREE, with_slack)), r"shape \(2, 3\)"),
        (lambda: svm_qp.c_path(Custom(DATA, hinge), 0.1, 1), "Custom"),
        (lambda: svm_qp.prove(svm_qp.solve(Custom(DATA, hinge))), "Exact proofs"),
    ],
)
def test_refusals(make, words):
    with pytest.raises(ValueError, match=words):
        make()


def test_a_margin_that_is_a_cone_still_gives_each_row_its_pull_on_w():
    def cones(X, y):
        w, xi = cp.Variable(X.shape[1], name="w"), cp.Variable(len(y), nonneg=True)
        margin = cp.SOC(cp.multiply(y, X @ w) + xi, cp.Constant(np.ones((1, len(y)))))
        return Program.of(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(xi)), margin=margin)

    mine, theirs = svm_qp.solve(Custom(DATA, cones)), svm_qp.solve(SoftMargin(DATA, intercept=False))
    assert_same_model(mine, theirs)
    assert mine.alpha == pytest.approx(theirs.alpha, abs=1e-5)
