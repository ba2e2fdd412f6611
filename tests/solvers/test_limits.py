"""The limits on time, memory and threads bind the whole call."""

import os
import time
import tracemalloc
from types import SimpleNamespace

import clarabel
import cvxpy as cp
import highspy
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
import scipy.sparse.linalg
from examples import blobs
from threadpoolctl import threadpool_limits

import svm_qp
from formulations import RBF, Dataset, HardMargin, KernelDual, SoftMargin
from svm_qp import NotCertifiedWarning, NotSeparableError, solve
from svm_qp.runtime import threads
from svm_qp.solvers.linalg import projection
from svm_qp.solvers.linalg.lapack import cholesky, pivoted_cholesky


class Clock:
    """Stands still, but for a second at each call of one function."""

    def __init__(self, monkeypatch, owner, name):
        self.seconds, function = 0.0, getattr(owner, name)

        def slow(*arguments, **keywords):
            self.seconds += 1.0
            return function(*arguments, **keywords)

        monkeypatch.setattr(owner, name, slow)
        monkeypatch.setattr(time, "perf_counter", lambda: self.seconds)


@pytest.mark.parametrize("solver", ["native", "osqp"])
def test_projections_stop_at_the_time_limit_with_true_bounds(monkeypatch, solver):
    f = SoftMargin(Dataset(*blobs(0, 40, 150, 1.0))).subject_to(rising=lambda w, b: cp.diff(w) >= 1e-4)
    optimum = solve(f).objective
    clock = Clock(monkeypatch, scipy.sparse.linalg, "splu")
    with pytest.warns(NotCertifiedWarning, match="time limit"):
        s = solve(f, solver, time_limit=2.5, options={"max_iter": 2})
    assert clock.seconds == 4  # three within the limit, and one in the grace
    assert s.certificate.dual <= optimum <= s.certificate.primal


def inseparable():
    rng = np.random.default_rng(0)
    return HardMargin(Dataset(rng.normal(size=(1200, 480)), rng.integers(0, 2, 1200)))


def test_the_search_for_a_witness_stops_at_the_time_limit(monkeypatch):
    clock = Clock(monkeypatch, projection, "qr_insert")
    with pytest.warns(NotCertifiedWarning, match="time limit"):
        solve(inseparable(), "native", time_limit=4.5, options={"max_iter": 1})
    assert clock.seconds == 5


def test_a_large_witness_is_found():
    with pytest.raises(NotSeparableError):
        solve(inseparable(), "native", options={"max_iter": 1})


@pytest.mark.parametrize("shape", [(1, 3), (5, 9), (40, 20), (30, 100), (30, 45)])
def test_lawson_hanson_agrees_with_scipy(shape):
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=shape), rng.normal(size=shape[0])
    A[:, 1], A[:, 2] = A[:, 0], 0.0
    x = projection._lawson_hanson(A, b, np.inf)
    assert x.min() >= 0 and np.linalg.norm(A @ x - b) == pytest.approx(scipy.optimize.nnls(A, b)[1], abs=1e-12)


def crawling():
    """Noisy labels and a large C, on which SMO gives way to Newton's method."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2400, 6))
    return KernelDual(Dataset(X, X[:, 0] * X[:, 1] + rng.normal(size=2400) > 0), RBF(0.2), C=1000)


def wide():
    rng = np.random.default_rng(0)
    X = sp.csr_array(rng.normal(size=(1700, 1300)) * (rng.random((1700, 1300)) < 0.03))
    return SoftMargin(Dataset(X, rng.integers(0, 2, 1700)), C=1)


@pytest.mark.parametrize("problem", [crawling, wide])
@pytest.mark.slow
def test_memory_binds_newtons_method_and_the_finish(problem):
    free, f = solve(problem(), "native"), problem()
    tracemalloc.start()
    try:
        with threadpool_limits(2):
            tight = solve(f, "native", memory=15e6)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20e6 and tight.stats.finish == "settled"
    assert tight.objective == pytest.approx(free.objective, rel=1e-9)


@pytest.mark.parametrize("columns", [2, pytest.param(5, marks=pytest.mark.slow)])
def test_memory_holds_the_peak_of_a_hard_kernel_fit(columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, columns))
    y = X[:, 0] * X[:, 1] + 0.5 * rng.normal(size=5000) > 0
    solve(KernelDual(Dataset(X[:2000], y[:2000]), RBF(0.5)), "native")  # imports take memory too
    tracemalloc.start()
    try:
        with threadpool_limits(2):
            s = solve(KernelDual(Dataset(X, y), RBF(1 / columns), C=3000), "native", memory=20e6)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40e6 and s.certificate.ok


def test_a_system_that_does_not_fit_is_not_formed():
    f = KernelDual(Dataset(*blobs(0, 1500, 5, 1.0)), RBF(5.0), C=10)
    with pytest.warns(NotCertifiedWarning):
        s = solve(f, "native", memory=10e6, options={"max_iter": 8})
    assert (s.stats.status, s.stats.finish) == ("iteration_limit", "too large")
    assert s.certificate.dual <= solve(f).objective <= s.certificate.primal


def test_long_factorisations_agree_with_short_ones(monkeypatch):
    B = np.random.default_rng(0).normal(size=(30, 20))
    for long_order in (100, 1):
        monkeypatch.setattr("svm_qp.solvers.linalg.lapack._LONG_ORDER", long_order)
        A = np.asfortranarray(B.T @ B)
        assert cholesky(A) == 0 and cholesky(np.asfortranarray(np.diag([1.0, -1, 1]))) == 2
        np.testing.assert_allclose(np.tril(A), np.linalg.cholesky(B.T @ B), atol=1e-12)
        A = np.asfortranarray(B @ B.T)
        order, rank = pivoted_cholesky(A, 1e-10)
        L = np.tril(A[:, :rank])
        assert rank == 20
        np.testing.assert_allclose(L @ L.T, (B @ B.T)[order][:, order], atol=1e-12)


@pytest.fixture
def no_blas(monkeypatch):
    monkeypatch.setattr(threads, "_blas", lambda: SimpleNamespace(lib_controllers=[]))
    monkeypatch.setattr(os, "cpu_count", lambda: 64)


@pytest.mark.parametrize(
    ("name", "value"), [("OMP_NUM_THREADS", "1"), ("OMP_NUM_THREADS", "1,4"), ("VECLIB_MAXIMUM_THREADS", "1")]
)
def test_without_blas_the_environment_limits_the_threads(no_blas, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with threads.one_blas_thread() as count:
        assert count == 1


def test_without_blas_affinity_limits_the_threads(no_blas, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "many")
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {0}, raising=False)
    with threads.one_blas_thread() as count:
        assert count == 1


@pytest.mark.parametrize("count", [1, 2, 1])
def test_clarabel_and_highs_get_the_same_number_of_threads(monkeypatch, count):
    seen, build, run = [], clarabel.DefaultSolver, highspy.Highs.run
    monkeypatch.setattr(threads, "_allowed_cores", lambda: count)
    monkeypatch.setattr(clarabel, "DefaultSolver", lambda *parts: seen.append(parts[-1].max_threads) or build(*parts))
    monkeypatch.setattr(highspy.Highs, "run", lambda self: seen.append(self.getOptions().threads) or run(self))
    for solver in ("clarabel", "highs"):
        assert svm_qp.solve(SoftMargin(Dataset(*blobs())), solver).stats.status == "converged"
    assert seen == [count, count]
