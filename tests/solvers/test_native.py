"""The native solver against exact cases, Clarabel and scikit-learn, and its limits on time and memory."""

import math
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from examples import CASES, blobs, case_primal, degenerate_primal
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import svm_qp
from formulations import (
    RBF,
    Dataset,
    HardMargin,
    KernelDual,
    L1Margin,
    Laplacian,
    NuMargin,
    OneClass,
    Polynomial,
    Precomputed,
    Regression,
    SoftMargin,
    SquaredHinge,
)
from svm_qp import NotCertifiedWarning, NotSeparableError, solve
from svm_qp.core.solving import attempt


def large(seed=0, n=900, d=60, apart=1.5):
    return Dataset(*blobs(seed, n, d, apart))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "objective" in case["expect"]])
def test_compiled_methods_on_the_cases(name):
    result = attempt(case_primal(CASES[name]), "native")
    assert not result.complaint
    assert result.solution.objective == pytest.approx(CASES[name]["expect"]["objective"], rel=2e-9)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.sweep
def test_degenerate_problems_agree_with_clarabel(seed):
    f = degenerate_primal(seed)
    ours, theirs = solve(f, "native"), solve(f, "clarabel")
    assert ours.objective == pytest.approx(theirs.objective, rel=2e-9)
    assert ours.stats.raw_gap < 1e-8
    np.testing.assert_allclose(ours.decision_function(f.data.X), theirs.decision_function(f.data.X), atol=1e-6)


@pytest.mark.parametrize("kernel", [None, RBF(0.2), Laplacian(0.1), Polynomial(4, 0.1)], ids=repr)
@pytest.mark.parametrize(
    "state",
    [
        lambda data, t: SoftMargin(data, 3, intercept=False),
        lambda data, t: SquaredHinge(data, 3),
        lambda data, t: NuMargin(data, 0.6),
        lambda data, t: Regression(Dataset(data.X, t, sample_weight=data.sample_weight), 2, 0.1),
        lambda data, t: OneClass(Dataset(data.X + 1, sample_weight=data.sample_weight), 0.3),
    ],
)
def test_every_standard_form_needs_no_finish(state, kernel):
    X, y = blobs(1, 800, 8)
    X[700:], y[700:] = X[:100], y[:100] * np.resize([1, 1, -1], 100)
    f = state(Dataset(X, y, sample_weight=np.resize([1, 2, 0.5, 1, 0, 1, 1], 800)), np.sin(X[:, 0]) + X[:, 1])
    solution = solve(f.dual(kernel=kernel), "native", refine=False)
    assert solution.stats.status == "converged"
    assert svm_qp.certify(f.dual(kernel=kernel), alpha=solution.alpha, tol=1e-8).ok


@pytest.mark.parametrize("seed", range(3))
def test_a_row_a_hair_beyond_the_margin_is_left_out_without_the_finish(seed):
    data = large(seed, d=5)
    exact = solve(SoftMargin(data))
    i = np.flatnonzero(exact.roles == "on")[0]
    beyond = data.X[i] + 1e-9 * data.y[i] * exact.w
    f = SoftMargin(Dataset(np.vstack([data.X, beyond]), np.append(data.y, data.y[i])))
    np.testing.assert_allclose(solve(f, "native", refine=False).alpha, [*exact.alpha, 0], atol=1e-7)


def test_repeated_rows_of_a_large_kernel_problem_act_as_weights():
    X, y = blobs(2, 1200, 4)
    repeated = solve(KernelDual(Dataset(np.vstack([X, X, X[:100]]), np.concatenate([y, y, -y[:100]])), RBF(0.3)))
    weighted = Dataset(np.vstack([X, X[:100]]), np.append(y, -y[:100]), sample_weight=[2] * 1200 + [1] * 100)
    expected = solve(KernelDual(weighted, RBF(0.3))).decision_function(X)
    np.testing.assert_allclose(repeated.decision_function(X), expected, atol=1e-8)


@pytest.mark.parametrize("C", [1, 1e4])
def test_rbf_matches_libsvm(C):
    data = large(d=3)
    ours, theirs = solve(KernelDual(data, RBF(0.5), C)), SVC(C=C, gamma=0.5, tol=1e-7).fit(data.X, data.y)
    assert ours.stats.solver == "native"
    np.testing.assert_allclose(ours.decision_function(data.X), theirs.decision_function(data.X), atol=2e-5 * C)


@pytest.mark.parametrize("shape", [(3000, 40, 0.5), (700, 400, 0.2), (1500, 6000, 0.006)])
@pytest.mark.parametrize("kernel", [None, RBF(0.1)])
def test_sparse_rows_of_either_index_width_match_dense_ones(shape, kernel):
    (n, d, density), rng = shape, np.random.default_rng(0)
    X = sp.random_array((n, d), density=density, random_state=rng, format="csr")
    y = X @ rng.normal(size=d) + rng.normal(size=n) > 0
    wide = X.copy()
    wide.indices, wide.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    narrow, *others = (solve(SoftMargin(Dataset(rows, y)).dual(kernel), "native") for rows in (X, wide, X.toarray()))
    for other in others:
        np.testing.assert_allclose(other.decision_function(X), narrow.decision_function(wide), atol=1e-8)


def test_a_precomputed_matrix_gives_the_same_model():
    data = large(d=5)
    given = solve(KernelDual(Dataset(RBF(0.3)(data.X), data.y), Precomputed()), "native")
    np.testing.assert_allclose(given.alpha, solve(KernelDual(data, RBF(0.3))).alpha, atol=1e-7)


def test_hard_margins_and_their_witnesses():
    assert solve(HardMargin(large(apart=5)), "native").slack.max() == 0
    assert solve(KernelDual(large(d=10), RBF(0.5), math.inf), "native").slack.max() == 0
    data = large(n=5000, apart=0.5)
    with pytest.raises(NotSeparableError) as caught:
        solve(HardMargin(data), "native")
    np.testing.assert_allclose((caught.value.witness * data.y) @ data.X, 0, atol=1e-13)


@pytest.mark.parametrize("n", [900, 4500])
def test_a_kernel_without_a_hard_margin_has_a_witness(n):
    data = large(n=n, d=3, apart=0.5)
    with pytest.raises(NotSeparableError) as caught:
        solve(KernelDual(data, Polynomial(1) + Polynomial(2), math.inf), "native")
    np.testing.assert_allclose((caught.value.witness * data.y) @ data.X**2, 0, atol=1e-6)


@pytest.mark.parametrize("kernel", [None, RBF(0.02)])
class TestRunning:
    def test_a_warm_start_takes_fewer_steps(self, kernel):
        f = SoftMargin(large()).dual(kernel)
        cold, warm = solve(f.replace(C=1.02)), solve(f.replace(C=1.02), warm_start=solve(f))
        assert warm.stats.iterations < cold.stats.iterations
        np.testing.assert_allclose(warm.alpha, cold.alpha, atol=1e-7)

    def test_any_earlier_solution_on_the_rows_is_a_valid_start(self, kernel):
        data = large()
        f = SoftMargin(data.reweighted(np.resize([0, 1, 5], 900)), 0.1).dual(kernel)
        flipped = Dataset(data.X[:, :7], -data.y)
        for other in (KernelDual(flipped, RBF(1), 100), Regression(data), L1Margin(flipped), OneClass(data)):
            assert solve(f, warm_start=solve(other)).objective == pytest.approx(solve(f).objective, rel=1e-9)

    @pytest.mark.parametrize(
        ("limit", "status"), [({"time_limit": 1e-9}, "time_limit"), ({"options": {"max_iter": 2}}, "iteration_limit")]
    )
    def test_an_early_stop_has_true_bounds(self, kernel, limit, status):
        f = SoftMargin(large()).dual(kernel)
        with pytest.warns(NotCertifiedWarning):
            early = solve(f, "native", refine=False, **limit)
        assert early.stats.status == status
        assert early.certificate.dual < solve(f).objective < early.certificate.primal < math.inf

    def test_results_repeat_on_any_number_of_threads(self, kernel):
        f = SoftMargin(large(n=3000)).dual(kernel)
        with threadpool_limits(1):
            alone = solve(f)
        with ThreadPoolExecutor(2) as pool:
            for other in pool.map(solve, [f, f]):
                assert np.array_equal(other.alpha, alone.alpha) and other.objective == alone.objective

    def test_the_bar_shows_only_on_request(self, kernel, capfd):
        f = SoftMargin(large()).dual(kernel)
        solve(f)
        assert capfd.readouterr() == ("", "")
        gap = solve(f, progress=True).certificate.relative_gap
        out, err = capfd.readouterr()
        assert out == "" and f"gap {gap:.1e}" in err


def test_a_small_memory_budget_is_kept_and_changes_nothing():
    f = KernelDual(large(n=3000, d=300), RBF(0.01))
    free = solve(f)
    tracemalloc.start()
    with threadpool_limits(2):  # each core holds a tile besides
        tight = solve(f, memory=1e6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2 / 2
    np.testing.assert_allclose(tight.alpha, free.alpha, atol=1e-7)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"warm_start": [0.0]}, "must be a Solution"),
        ({"memory": 0}, "memory must be greater than 0"),
        ({"options": {"sweeps": 3}}, "no option 'sweeps'"),
    ],
)
def test_bad_arguments(arguments, words):
    with pytest.raises(ValueError, match=words):
        solve(SoftMargin(Dataset(*blobs())), "native", **arguments)


def test_a_warm_start_from_other_rows_is_refused():
    with pytest.raises(ValueError, match="has 40 rows and this problem has 50"):
        solve(SoftMargin(Dataset(*blobs(n=50))), warm_start=solve(SoftMargin(Dataset(*blobs()))))


def test_ctrl_c_stops_a_long_solve():
    script = """
import _thread, signal, threading, numpy as np, svm_qp
from formulations import RBF, Dataset, KernelDual
X = np.random.default_rng(0).normal(size=(200_000, 10))
svm_qp.solve(KernelDual(Dataset(X[:700], X[:700, 0] > 0), RBF(1)))
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.5, _thread.interrupt_main).start()
try:
    svm_qp.solve(KernelDual(Dataset(X, np.arange(len(X)) % 2), RBF(1)))
except KeyboardInterrupt:
    print("stopped")
"""
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=240)
    assert child.stdout == "stopped\n"
