"""The checker knows a regulariser only through the methods of `Penalty`."""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import pytest

import svm_qp
from formulations import Dataset, SoftMargin
from formulations.base.classifier import PenalisedClassifier
from formulations.base.statement import Statement
from formulations.derivation.program import Program
from formulations.numerics.rounding import Measured
from formulations.standard_form.form import Candidate
from formulations.standard_form.penalties import Penalty
from svm_qp.solvers.finish.repair import judge


@dataclass(frozen=True)
class Doubled(Penalty):
    """|w|^2, whose conjugate is |v|^2 / 4."""

    def cost(self, space, w):
        return space.measure_square(Measured.exact(w))

    def conjugate(self, space, v, alpha):
        square = space.measure_square(v)
        return Measured(square.value / 4, square.error / 4, square.size / 4)

    def gradient(self, w):
        return 2 * w

    def recover(self, v, alpha):
        return v / 2


def test_a_new_regulariser_is_one_class():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3))
    y = np.sign(X[:, 0] + rng.normal(size=30))
    w, b, xi = cp.Variable(3), cp.Variable(), cp.Variable(30, nonneg=True)
    margin = cp.multiply(y, X @ w + b) >= 1 - xi
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(w) + cp.sum(xi)), [margin]).solve("CLARABEL")
    form = replace(SoftMargin(Dataset(X, y)).standard_form(), penalty=Doubled())

    for given in (Candidate(margin.dual_value, w.value), Candidate(margin.dual_value), Candidate(w=w.value)):
        certificate = judge(form, given, 1e-5).certificate
        assert certificate.ok
        assert (certificate.dual, certificate.primal) == pytest.approx((optimum, optimum), rel=1e-5)
    assert not judge(form, Candidate(margin.dual_value, 2 * w.value), 1e-5).certificate.ok


@dataclass(frozen=True, repr=False)
class DoubledMargin(PenalisedClassifier):
    def penalty(self):
        return Doubled()

    def state(self, X):
        w, b, xi = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b"), cp.Variable(X.shape[0], name="xi")
        margin = cp.multiply(self.y, X @ w + b) >= 1 - xi
        return Program.of(cp.Minimize(cp.sum_squares(w) + self.C * (self.s @ xi)), margin=margin, slack=xi >= 0)

    def statement(self):
        return Statement("minimise", "", {}, {})

    def counterpart(self):
        return None


def test_a_new_regulariser_is_solved_and_certified_without_a_finish():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3))
    data = Dataset(X, np.sign(X[:, 0] + rng.normal(size=30)))
    solution = svm_qp.solve(DoubledMargin(data, C=1), tol=1e-6)
    halved = svm_qp.solve(SoftMargin(data, C=0.5))
    assert solution.certificate.ok
    assert solution.stats.finish == "off"
    assert solution.certificate.primal == pytest.approx(2 * halved.certificate.primal, rel=1e-6)
    np.testing.assert_allclose(solution.w, halved.w, atol=1e-3)
