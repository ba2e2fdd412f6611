"""Multipliers with any lower bound, against Clarabel on a primal written here."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest

import svm_qp
from formulations import RBF, Classifier, Dataset, Linear, Program, StandardForm
from formulations.base.constrained import ConstrainedClassifier
from formulations.standard_form.form import Candidate
from formulations.standard_form.forms import Forms
from svm_qp.core.solving import attempt_all
from svm_qp.solvers.base import Problems, Structure
from svm_qp.solvers.finish.repair import judge

KINDS = ["negative", "free", "positive", "mixed"]


def random_problem(seed, kernel, n=None):
    """A form whose two sides are feasible, and its optimum."""
    rng = np.random.default_rng(seed)
    n = n or int(rng.choice([12, 30, 70]))
    X = rng.normal(size=(n, rng.choice([1, 3, 8]))) + 100 * (seed % 5 == 0)
    sign = rng.choice([-1.0, 1.0], n)
    p = rng.normal(size=n) + 1
    u = 10 ** rng.uniform(-1, 1) * rng.uniform(0.5, 1, n)
    d = 10 ** rng.uniform(-2, 0) * (rng.random(n) < rng.choice([0, 0.5, 1]))
    lower = {
        "negative": -0.3 * u,
        "free": np.full(n, -np.inf),
        "positive": rng.uniform(0.01, 0.6) * u,
        "mixed": u * rng.choice([-np.inf, -1, 0, 0.2, 1], n),
    }[KINDS[seed % 4]]
    inside = np.maximum(lower, -u) + rng.uniform(0.2, 0.8, n) * (u - np.maximum(lower, -u))
    d = np.where(np.isinf(lower), 0.5, d)
    u = np.where((d > 0) & (rng.random(n) < 0.5), np.inf, u)
    c = (sign[:, None] * np.column_stack([np.ones(n), rng.normal(size=(n, 3))]))[:, : [1, 0, 4][seed % 3]]
    q = inside @ c
    form = StandardForm.of(
        Dataset(X), RBF(0.5) if kernel else Linear(), sign=sign, p=p, u=u, d=d, c=c, q=q, lower=lower
    )
    if kernel:
        values, vectors = np.linalg.eigh(np.exp(-0.5 * ((X[:, None] - X) ** 2).sum(axis=2)))
        X = vectors[:, values > 1e-13] * np.sqrt(values[values > 1e-13])

    # The residual has a part that is charged by its square, a part above that, and a part below.
    w, b, squared = cp.Variable(X.shape[1]), cp.Variable(4), cp.Variable(n)
    above, below = cp.Variable(n, nonneg=True), cp.Variable(n, nonneg=True)
    c, q = np.pad(c, [(0, 0), (0, 4 - len(q))]), np.pad(q, (0, 4 - len(q)))
    parts = (
        cp.multiply(np.sqrt(d), squared) + cp.multiply(np.isfinite(u), above) - cp.multiply(np.isfinite(lower), below)
    )
    loss = cp.sum_squares(squared) / 2 + np.nan_to_num(u, posinf=1) @ above - np.nan_to_num(lower, neginf=-1) @ below
    rule = p - cp.multiply(sign, X @ w) - c @ b == parts
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + q @ b + loss), [rule])
    return form.centred(), problem.solve("CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)


@pytest.mark.parametrize("kernel", [False, True])
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.sweep
def test_every_lower_bound_agrees_with_clarabel(seed, kernel):
    form, expected = random_problem(seed, kernel)
    slack = 1e-8 * max(abs(expected), 1)
    problems = Problems(Forms.of(form), Structure("a form", "quadratic", True), None)
    ((answer, _),) = attempt_all(problems, "native")
    assert answer.verdict.certificate.ok
    assert answer.stats.finish == "settled"
    assert answer.verdict.certificate.primal == pytest.approx(expected, abs=slack)

    point = answer.verdict.candidate
    assert judge(form, Candidate(point.alpha), 1e-7).certificate.ok
    if not kernel:
        assert judge(form, Candidate(w=point.w), 1e-9).certificate.ok
    noise = np.random.default_rng(0).normal(size=len(form))
    for alpha in (0 * noise, point.alpha + 1e-4 * noise, noise):
        spoilt = judge(form, Candidate(alpha), 1e-9).certificate
        assert not spoilt.ok
        assert -np.inf < spoilt.dual <= expected + slack
        assert spoilt.primal >= expected - slack


@dataclass(frozen=True, repr=False)
class Pinball(Classifier):
    """One row a sample, and nothing written about its multipliers. The first features may go unpenalised."""

    tau: float = 0.5
    unpenalised: int = 0

    def intercept_terms(self):
        return np.column_stack([np.ones(len(self.y)), self.data.X[self.data.kept, : self.unpenalised]])

    def standard_form(self):
        c = self.y[:, None] * self.intercept_terms()
        return StandardForm.of(self.data, Linear(), sign=self.y, p=1, u=self.s, lower=-self.tau * self.s, c=c)

    def state(self, X):
        w, b, r = (
            cp.Variable(X.shape[1], name="w"),
            cp.Variable(1 + self.unpenalised, name="b"),
            cp.Variable(len(self.y)),
        )
        cost = cp.sum_squares(w) / 2 + self.s @ cp.maximum(r, -self.tau * r)
        return Program.of(cp.Minimize(cost), margin=1 - cp.multiply(self.y, X @ w + self.intercept_terms() @ b) == r)


def samples():
    rng = np.random.default_rng(0)
    y = np.repeat([-1, 1], 20)
    return Dataset(rng.normal(size=(40, 3)) + 0.6 * y[:, None] + 5, y, sample_weight=np.r_[0, np.ones(39)])


@pytest.mark.parametrize("unpenalised", [0, 2])
@pytest.mark.parametrize("tau", [0.5, -0.05])
def test_a_formulation_needs_only_the_argument(tau, unpenalised):
    f = Pinball(samples(), tau=tau, unpenalised=unpenalised)
    program = f.build()
    expected = program.problem.solve("CLARABEL")
    solution = svm_qp.solve(f, "native")
    assert solution.certificate.ok
    assert solution.objective == pytest.approx(expected, rel=1e-7)
    assert solution.alpha[1:].min() == -tau
    assert solution.alpha[1:] == pytest.approx(program.multiplier("margin"), abs=1e-4)
    assert svm_qp.solve(f, "clarabel").stats.raw_gap < 1e-6
    assert svm_qp.solve(f, "native", warm_start=solution).objective == pytest.approx(solution.objective, rel=1e-12)
    assert svm_qp.certify(f, alpha=solution.alpha).ok
    assert not svm_qp.certify(f.replace(tau=tau - 0.1), alpha=solution.alpha).ok


@dataclass(frozen=True, repr=False)
class ConstrainedPinball(ConstrainedClassifier):
    C: float = 1.0
    tau: float = 0.5

    def standard_form(self):
        u = self.C * self.s
        form = StandardForm.of(self.data, Linear(), sign=self.y, p=1, u=u, lower=-self.tau * u, c=self.y)
        return self._with_side_rows(form)

    def state(self, X):
        w, b, r = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b"), cp.Variable(len(self.y))
        cost = cp.sum_squares(w) / 2 + self.C * self.s @ cp.maximum(r, -self.tau * r)
        return Program.of(
            cp.Minimize(cost), margin=1 - cp.multiply(self.y, X @ w + b) == r, **self._side_constraints(w, b)
        )


@pytest.mark.parametrize("tau", [0.5, -0.2])
def test_side_constraints_go_with_a_lower_bound(tau):
    data = samples()
    X, y = data.X[1:], data.y[1:]
    w, b = cp.Variable(3), cp.Variable()
    r = 1 - cp.multiply(y, X @ w + b)
    cap = w[0] <= -0.1
    expected = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(cp.maximum(r, -tau * r))), [cap]).solve("CLARABEL")
    f = ConstrainedPinball(data, C=1, tau=tau).subject_to(cap=lambda w, b: w[0] <= -0.1)
    for solver in ("native", "clarabel"):
        solution = svm_qp.solve(f, solver)
        assert solution.certificate.ok
        assert solution.objective == pytest.approx(expected, rel=1e-7)
        assert solution.prices["cap"] == pytest.approx(cap.dual_value, rel=1e-4)
        assert svm_qp.certify(f, alpha=solution.alpha, prices=solution.prices).ok


def test_a_lower_bound_that_leaves_the_primal_unbounded_is_not_certified():
    f = Pinball(samples(), tau=-0.2, unpenalised=2)
    assert f.build().problem.solve("CLARABEL") == -np.inf
    assert svm_qp.certify(f, alpha=np.r_[0, np.full(39, 0.5)]).dual == -np.inf


def test_one_b_is_refused_for_coupled_intercepts():
    with pytest.raises(ValueError, match="leave out b"):
        svm_qp.certify(Pinball(samples(), unpenalised=1), w=np.zeros(3), b=0.0)


@pytest.mark.parametrize("lower", [2.0, np.nan, np.inf, np.zeros(7)])
def test_a_bad_lower_bound_is_named(lower):
    with pytest.raises(ValueError, match=r"\blower must"):
        StandardForm.of(samples(), Linear(), sign=np.ones(39), p=1, u=1, lower=lower)


def test_too_many_coupled_equalities_are_refused():
    with pytest.raises(ValueError, match="at most 16 columns"):
        StandardForm.of(samples(), Linear(), sign=np.ones(39), p=1, u=1, c=np.ones((39, 17)))
