"""Own models under a kernel: on its own values where the native solver takes them, and otherwise on a factor."""

import cvxpy as cp
import numpy as np
import pytest

import svm_qp
from formulations.derivation import quad_form
from svm_qp import RBF, Custom, Dataset, Points, Positions

RANDOM = np.random.default_rng(0)
Y = np.tile([-1, 1], 20)
X, NEW = RANDOM.normal(size=(40, 3)) + 0.5 * Y[:, None], RANDOM.normal(size=(7, 3))
KERNEL = RBF(0.3)


def variables(X):
    return cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")


def minimise(cost, *rules):
    return cp.Problem(cp.Minimize(cost), list(rules))


def hinge(X, y, C=2.0):
    (w, b), xi = variables(X), cp.Variable(len(y), name="xi")
    margin = (cp.multiply(y, X @ w + b) >= 1 - xi).set_label("margin")
    return minimise(cp.sum_squares(w) / 2 + C * cp.sum(xi), margin, xi >= 0)


def pinball(X, y):
    w, b = variables(X)
    u = 1 - (y[:, None] * X) @ w - y * b
    return minimise(0.3 * cp.norm(w) ** 2 + cp.sum(cp.maximum(u, -0.5 * u)))


def least_squares(X, y):
    (w, b), e = variables(X), cp.Variable(len(y))
    return minimise(cp.sum_squares(w) + 5 * cp.sum_squares(e), cp.multiply(y, X @ w + b) == 1 - e)


def hard(X, y):
    w, b = variables(X)
    return minimise(cp.sum_squares(w), cp.multiply(y, X @ w + b) >= 1)


def penalised_intercept(X, y):
    w, b = variables(X)
    return minimise(cp.sum_squares(cp.hstack([w, b])) + cp.sum_squares(cp.pos(1 - cp.multiply(y, X @ w + b))))


def ranking(X, y, pairs):
    w, _ = variables(X)
    return minimise(cp.sum_squares(w) + cp.sum(cp.pos(1 - (X[pairs[:, 0]] - X[pairs[:, 1]]) @ w)))


def universum(X, y, U):
    w, b = variables(X)
    loss = cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b))) + 0.5 * cp.sum(cp.pos(cp.abs(U @ w + b) - 0.1))
    return minimise(cp.sum_squares(w) / 2 + loss)


def weighted_by_length(X, y):
    w, b = variables(X)
    return minimise(cp.sum_squares(w) + (X * X).sum(axis=1) @ cp.pos(1 - cp.multiply(y, X @ w + b)))


def in_a_ball(X, y):
    w, b = variables(X)
    return minimise(cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b))), cp.norm(w) <= 2)


SIDE = {ranking: {"pairs": Positions(np.c_[np.arange(1, 30, 2), np.arange(4, 33, 2)])}, universum: {"U": Points(NEW)}}


def model(build, kernel=KERNEL):
    return Custom(Dataset(X, Y), build, kernel=kernel, **SIDE.get(build, {}))


@pytest.mark.parametrize("build", [hinge, pinball, least_squares, hard, penalised_intercept, ranking, universum])
def test_the_native_solver_needs_no_factor(build, monkeypatch, tmp_path):
    on_factor = svm_qp.solve(f := model(build), "clarabel")
    monkeypatch.delattr(quad_form, "factor")
    s = svm_qp.solve(f)
    assert s.certificate.ok and s.stats.solver == "native"
    assert s.objective == pytest.approx(on_factor.objective, rel=1e-8)
    np.testing.assert_allclose(s.decision_function(NEW), on_factor.decision_function(NEW), atol=1e-4)
    assert svm_qp.certify(f, values=s.values, multipliers=s.multipliers).ok
    assert svm_qp.check_duality(s, svm_qp.solve(f.dual())).ok
    s.save(tmp_path / "model.json")
    assert svm_qp.load(tmp_path / "model.json").verify(X, Y, build=build).ok


@pytest.mark.parametrize("build", [weighted_by_length, in_a_ball])
def test_other_uses_of_the_rows_get_a_factor(build):
    kernel = 2 * KERNEL
    values, vectors = np.linalg.eigh(kernel(X))
    expected = build(vectors * np.sqrt(np.maximum(values, 0)), Y).solve("CLARABEL")
    s = svm_qp.solve(model(build, kernel))
    assert s.certificate.ok and s.objective == pytest.approx(expected, rel=1e-6)


def test_there_is_no_limit_on_the_rows():
    y = np.tile([-1, 1], 2100)
    data = Dataset(np.random.default_rng(1).normal(size=(4200, 2)) + 2 * y[:, None], y)
    own, built_in = (
        svm_qp.solve(Custom(data, hinge, kernel=KERNEL)),
        svm_qp.solve(svm_qp.SoftMargin(data, 2, kernel=KERNEL)),
    )
    assert own.certificate.ok and own.certificate.dual <= built_in.certificate.primal
    assert built_in.certificate.dual <= own.certificate.primal


def test_a_wrong_alpha_is_not_certified():
    alpha = svm_qp.solve(f := model(hinge)).alpha
    assert svm_qp.certify(f, alpha=alpha).ok
    assert svm_qp.certify(f, alpha=0.99 * alpha).codes == ("gap",)
