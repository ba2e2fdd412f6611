"""The compiled row products and the KKT solvers, against dense NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp

from formulations import Dataset, SoftMargin
from svm_qp.solvers.linalg.bordering import BorderedCholesky
from svm_qp.solvers.linalg.kkt import margin_system
from svm_qp.solvers.linalg.newton import NewtonSystem
from svm_qp.solvers.linalg.rows import Rows
from svm_qp.solvers.native.linear.iterate import Iterate


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("count", range(10))
def test_products_with_chosen_rows_match_numpy(storage, count):
    rng = np.random.default_rng(count)
    X, y = np.tril(rng.normal(size=(9, 7)), -1), np.resize([1.0, -1.0], 9)  # rows of 0 to 7 entries
    rows = Rows(SoftMargin(Dataset(storage(X), y)).standard_form())
    chosen, v = rng.permutation(9)[:count], rng.normal(size=8)
    A = y[:, None] * X
    np.testing.assert_allclose(rows.times(chosen, v), (A @ v[:7] + y * v[7])[chosen], atol=1e-13)
    np.testing.assert_allclose(rows.gram(chosen, np.arange(9)), A[chosen] @ A.T, atol=1e-13)


@pytest.mark.parametrize("intercepts", [0, 1, 2])
def test_a_bordered_factor_solves_kkt_systems_as_rows_join_and_leave(intercepts):
    rng = np.random.default_rng(intercepts)
    A = rng.normal(size=(30, 40))
    M, base = A @ A.T, np.arange(20)
    factor = BorderedCholesky(lambda i, j: M[np.ix_(i, j)], base, np.linalg.cholesky(M[:20, :20]), 30)
    for F in (base, np.arange(23), np.arange(4, 20), np.arange(2, 27), base):
        c, t, h = rng.normal(size=(len(F), intercepts)), rng.normal(size=len(F)), rng.normal(size=intercepts)
        damping = rng.random(intercepts)
        expected = np.linalg.solve(np.block([[M[np.ix_(F, F)], c], [c.T, -np.diag(damping)]]), np.append(t, h))
        np.testing.assert_allclose(np.append(*factor.solve_kkt(F, c, t, h, damping)), expected, atol=1e-10)


@pytest.mark.parametrize(("features", "free"), [(8, 40), (200, 20)], ids=["by columns", "by rows"])
def test_both_kkt_solvers_give_newtons_direction(features, free):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, features)), np.resize([1.0, -1.0], 200)
    form = SoftMargin(Dataset(X, y)).standard_form()
    M = y[:, None] * np.column_stack([X, np.ones(200)])
    system, sigma = NewtonSystem(Rows(form)), 3.0
    for first in (0, 2, 5, 60, 100, 140):  # small changes of the free rows, and then complete ones
        F, rate, gradient = first + np.arange(free), np.full(free, sigma), rng.normal(size=features + 1)
        expected = np.linalg.solve(np.diag([1.0] * features + [0.0]) + sigma * M[F].T @ M[F], -gradient)
        updated = system.solve(F, rate, sigma, np.array([False]), gradient, 1e-12)
        step = margin_system(form, F, 1 / rate).solve(gradient[:-1], gradient[-1:], np.zeros(free))
        np.testing.assert_allclose(updated, expected, atol=1e-9)
        np.testing.assert_allclose(np.append(step.w, step.b), expected, atol=1e-9)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("features", [1, 7, 31, 32, 70, 130])
def test_products_with_chosen_rows_are_those_of_the_matrix(storage, features):
    rng = np.random.default_rng(features)
    X, y = rng.normal(size=(90, features)) * (rng.random((90, features)) < 0.7), np.resize([1.0, -1.0], 90)
    rows = Rows(SoftMargin(Dataset(storage(X), y)).standard_form())
    M = y[:, None] * np.column_stack([X, np.ones(90)])
    np.testing.assert_allclose(rows.lengths, np.linalg.norm(M, axis=1))
    for count in (0, 1, 2, 3, 4, 33, 90):
        F, v, H = np.sort(rng.permutation(90)[:count]), rng.normal(size=features + 1), np.eye(features + 1)
        weights = rng.normal(size=count) * (rng.random(count) < 0.8)
        np.testing.assert_allclose(rows.times(F, v), M[F] @ v, atol=1e-12)
        np.testing.assert_allclose(rows.add(F, weights, v.copy()), v + weights @ M[F], atol=1e-12)
        rows.add_squares(F, weights, H)
        np.testing.assert_allclose(np.triu(H), np.triu(np.eye(features + 1) + weights * M[F].T @ M[F]), atol=1e-12)


def test_screening_finds_every_row_near_its_margin_without_reading_them_all(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 3)) * rng.lognormal(size=(2000, 1)), np.resize([1.0, -1.0], 2000)
    rows = Rows(SoftMargin(Dataset(X, y)).standard_form())
    iterate = Iterate(rows, np.ones(4), np.zeros(2000), sigma=1e3, unit=1.0, band=0.05)
    times, read = rows.times, []
    monkeypatch.setattr(rows, "times", lambda some, v: read.append(len(some)) or times(some, v))
    for _ in range(20):
        screened_out = np.setdiff1d(np.arange(2000), iterate.working)
        iterate.v += 0.02 * rng.normal(size=4)
        r = 1 - y * (X @ iterate.w + iterate.b)
        iterate.r[:] = r[iterate.working]
        violations = np.where(iterate.all_alpha == 0, r, -r)[screened_out]
        assert iterate.screen(0.05) == pytest.approx(max(violations.max(), 0.0))
        assert np.isin(np.flatnonzero(np.abs(r) < 0.05), iterate.working).all()
        iterate.update_multipliers()
    assert max(read) < 1000
