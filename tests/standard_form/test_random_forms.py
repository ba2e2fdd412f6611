"""Random standard forms, degenerate ones too, against Clarabel on a statement written here."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

from formulations import RBF, Dataset, Linear
from formulations.numerics.arrays import dense
from formulations.standard_form.form import Candidate, StandardForm
from formulations.standard_form.forms import Forms
from svm_qp.core.solving import attempt_all
from svm_qp.solvers.base import Problems, Structure
from svm_qp.solvers.finish.repair import judge

GAMMA = 0.5
LOSSES = ["huber", "mixed", "least squares", "huber pairs", "pinball"]


def one_intercept(rng, sign, sample):
    return sign[:, None]


def coupled_intercepts(rng, sign, sample):
    """An intercept, and up to seven unpenalised features: real ones of any size, or indicators, or dependent ones."""
    shape = (sample.max() + 1, rng.integers(1, 7))
    kind = rng.integers(3)
    Z = rng.normal(size=shape) * 10.0 ** rng.integers(-2, 3, shape[1]) if kind else 1.0 * (rng.random(shape) < 0.3)
    Z[0, 0] = 1.0
    if kind == 2:
        Z = np.column_stack([Z, 2 * Z[:, 0]])
    return sign[:, None] * np.column_stack([np.ones(len(Z)), Z])[sample]


def random_form(seed, intercepts=one_intercept, kernel=False, n=None, features=None):
    """A form whose primal and dual are both feasible, and coordinates for its rows. Odd seeds give ties and copies."""
    rng = np.random.default_rng(seed)
    n = n or int(rng.choice([5, 12, 40, 90]))
    X = rng.normal(size=(n, features or int(rng.choice([1, 3, 10]))))
    if seed % 2:
        X = np.round(X)
        X[-n // 4 :] = X[: -(-n // 4)]
    if features:
        X *= rng.random(X.shape) < 8 / features
    loss = LOSSES[seed % len(LOSSES)]
    if loss in ("huber", "mixed"):
        sign = np.where(X[:, 0] + rng.normal(size=n) > 0, 1.0, -1.0)
        p = np.ones(n)
    else:
        y = X[:, 0] + rng.standard_t(2, size=n)
        sign = np.repeat([1.0, -1.0], n)
        p = sign * np.tile(np.round(y) if seed % 2 else y, 2)
    rows = len(sign)
    sample = np.arange(rows) % n
    u = 10 ** rng.uniform(-1.5, 1.5) * rng.choice([0.5, 1, 1], rows)
    d = np.full(rows, 10 ** rng.uniform(-2, 1))
    inside = np.minimum(u, 1) * rng.uniform(0.1, 0.9, rows)
    if loss == "least squares":
        u[:] = np.inf
    elif loss == "pinball":
        d[:] = 0.0
    elif loss == "mixed":
        d[rng.random(rows) < 0.5] = 0.0
        u[(d > 0) & (rng.random(rows) < 0.5)] = np.inf
        u[0], d[0] = np.inf, 0.0
    c = intercepts(rng, sign, sample)
    q = inside @ c if seed % 3 == 0 else 0.0
    data = Dataset(sp.csr_array(X) if seed % 4 == 2 else X)
    form = StandardForm.of(data, RBF(GAMMA) if kernel else Linear(), sign=sign, p=p, u=u, d=d, c=c, q=q)
    if kernel:
        values, vectors = np.linalg.eigh(np.exp(-GAMMA * ((X[:, None] - X) ** 2).sum(axis=2)))
        X = vectors[:, values > 1e-13] * np.sqrt(values[values > 1e-13])
    return form, sign[:, None] * dense(X)[sample]


def optimum(form, A):
    """Each residual is covered by a part that is charged by its square and a part that is charged linearly."""
    w, b = cp.Variable(A.shape[1]), cp.Variable(len(form.q))
    squared, linear = cp.Variable(len(form)), cp.Variable(len(form), nonneg=True)
    bounded = np.isfinite(form.u)
    cover = cp.multiply(np.sqrt(form.d), squared) + cp.multiply(bounded, linear)
    loss = cp.sum_squares(squared) / 2 + np.where(bounded, form.u, 1.0) @ linear
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + form.q @ b + loss), [A @ w + form.c @ b + cover >= form.p])
    return problem.solve("CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)


def native(form, **settings):
    problems = Problems(Forms.of(form), Structure("a form", "quadratic", True), None)
    return attempt_all(problems, "native", **settings)[0][0]


def check(form, A):
    """The answer is certified and right, each half of it gives the other, and a spoilt one gives true bounds."""
    expected = optimum(form, A)
    answer = native(form)
    certificate = answer.verdict.certificate
    assert certificate.ok
    assert answer.stats.finish == "settled"
    assert answer.stats.raw_gap < 1e-6 or abs(expected) < 1e-9  # an optimum of 0 has no relative gap
    assert certificate.primal == pytest.approx(expected, rel=1e-8, abs=1e-8)

    point = answer.verdict.candidate
    assert judge(form, Candidate(point.alpha), 1e-9).certificate.ok
    if form.space.explicit:
        assert judge(form, Candidate(w=point.w), 1e-9).certificate.ok
    rng = np.random.default_rng(0)
    for noise in (1e-6, 1.0):
        spoilt = judge(form, Candidate(point.alpha + noise * rng.normal(size=len(form))), 1e-9).certificate
        assert -np.inf < spoilt.dual <= certificate.primal
        assert spoilt.primal >= certificate.dual


@pytest.mark.sweep
@pytest.mark.parametrize("kernel", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_every_loss_agrees_with_clarabel(seed, kernel):
    check(*random_form(seed, kernel=kernel))


@pytest.mark.parametrize("seed", range(5))
def test_every_loss_on_enough_rows_to_subsample_and_screen(seed):
    check(*random_form(seed, n=4500, features=5))


@pytest.mark.sweep
@pytest.mark.parametrize("kernel", [False, True])
@pytest.mark.parametrize("seed", [*range(10), 23, 34])  # in the last two, the intercepts alone meet every target
def test_coupled_equalities_agree_with_clarabel(seed, kernel):
    check(*random_form(seed, coupled_intercepts, kernel=kernel))


@pytest.mark.parametrize("seed", range(5))
def test_the_rows_gaps_add_up_to_the_gap(seed):
    form, _ = random_form(seed, lambda rng, sign, sample: np.zeros((len(sign), 0)))
    alpha = np.minimum(form.u, np.random.default_rng(seed).random(len(form)))
    alpha[form.hard] = 1e3
    certificate = judge(form, Candidate(alpha), 1e-9).certificate
    assert certificate.row_gaps.sum() == pytest.approx(certificate.gap, rel=1e-9)
