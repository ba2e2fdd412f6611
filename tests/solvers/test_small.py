"""The compiled method for small problems settles them by itself, at the optimum that Clarabel finds."""

import math
import subprocess
import sys
import time

import numpy as np
import pytest
import scipy.sparse as sp
from examples import blobs
from threadpoolctl import threadpool_limits

from formulations import (
    RBF,
    Dataset,
    HardMargin,
    Laplacian,
    Linear,
    NuMargin,
    NuRegression,
    OneClass,
    Regression,
    SoftMargin,
    SquaredHinge,
)
from formulations.standard_form.forms import Forms
from svm_qp import NotSeparableError, solve
from svm_qp.estimators import SVC
from svm_qp.solvers.base import Settings, Start
from svm_qp.solvers.finish.active_set import is_optimal
from svm_qp.solvers.finish.repair import judge
from svm_qp.solvers.native import small, solver

MODELS = {
    "hinge": lambda X, y, s: SoftMargin(Dataset(X, y, sample_weight=s), C=10),
    "no intercept": lambda X, y, s: SoftMargin(Dataset(X, y, sample_weight=s), intercept=False),
    "squared hinge": lambda X, y, s: SquaredHinge(Dataset(X, y, sample_weight=s)),
    "hard": lambda X, y, s: HardMargin(Dataset(X, X[:, 0] > 0.2, sample_weight=s)),
    "nu": lambda X, y, s: NuMargin(Dataset(X, y, sample_weight=s), nu=0.7),
    "one class": lambda X, y, s: OneClass(Dataset(X + 2, sample_weight=s), nu=0.3),
    "tube": lambda X, y, s: Regression(Dataset(X, X[:, 0] + y, sample_weight=s), C=3),
    "nu tube": lambda X, y, s: NuRegression(Dataset(X, X[:, 0] + y, sample_weight=s)),
}


def proposed(form, max_iter=math.inf, **settings):
    return small.solve_small(Forms.of(form), Settings(1e-9, **settings), max_iter)[0]


def rows(kind, n=60):
    X, y = blobs(1, n, 4)
    rng = np.random.default_rng(0)
    if kind == "copies":
        X, y = np.tile(X[: n // 3], (3, 1)), np.tile(y[: n // 3], 3)
    if kind == "weights":
        return X, y, rng.choice([0, 0.1, 1, 7], n)
    return np.round(X) if kind == "integers" else X, y, None


@pytest.mark.parametrize("kind", ["plain", "copies", "integers", "weights"])
@pytest.mark.parametrize("kernel", [Linear(), RBF(0.5), Laplacian(0.3)], ids=repr)
@pytest.mark.parametrize("model", MODELS)
def test_it_settles_at_the_optimum(model, kernel, kind):
    primal = MODELS[model](*rows(kind))
    f = primal if kernel == Linear() else primal.dual(kernel)
    form = f.standard_form()
    found = proposed(form)
    assert found.status == "converged" and found.is_settled and is_optimal(form, found.candidate)
    certificate = judge(form, found.candidate, 1e-9).certificate
    assert certificate.ok
    if kind == "plain":
        assert certificate.primal == pytest.approx(solve(f, "clarabel").objective, rel=2e-9)


def test_an_intercept_that_no_free_row_fixes_is_the_middle_of_its_interval():
    found = proposed(SoftMargin(Dataset([[0.0], [1.0]], [-1, 1]), C=0.1).standard_form())
    assert found.candidate.alpha.tolist() == [0.1, 0.1]
    assert found.candidate.b == pytest.approx([-0.05], abs=1e-15)  # any b in [-1, 0.9] is optimal


def test_a_weight_vector_of_zero_is_left_to_the_finish():
    f = SoftMargin(Dataset([[0.1], [0.7], [0.1], [0.7]], [-1, -1, 1, 1]))
    assert not proposed(f.standard_form()).is_settled
    assert solve(f, "native").w.tolist() == [0.0]


def test_sparse_columns_that_no_row_uses_take_no_room():
    X, y, _ = rows("plain")
    wide = sp.hstack([sp.csr_array((len(X), 500_000)), sp.csr_array(X)], format="csr")
    w = proposed(SoftMargin(Dataset(wide, y)).standard_form()).candidate.w
    assert not w[:-4].any()
    np.testing.assert_allclose(w[-4:], solve(SoftMargin(Dataset(X, y)), "clarabel").w, atol=1e-8)


def test_a_start_at_the_optimum_saves_steps_and_one_outside_the_box_does_no_harm():
    form = SoftMargin(Dataset(*blobs(0, 300, 4)), C=10).dual(RBF(0.5)).standard_form()
    cold = proposed(form)
    assert proposed(form, start=Start(cold.candidate.alpha)).iterations == 2 < cold.iterations
    absurd = proposed(form, start=Start(np.linspace(-50, 50, 300)))
    np.testing.assert_allclose(absurd.candidate.alpha, cold.candidate.alpha, atol=1e-7)


def test_limits_are_kept():
    form = SoftMargin(Dataset(*blobs(0, 1000, 4)), C=10).dual(RBF(0.5)).standard_form()
    stopped = proposed(form, max_iter=2)
    assert (stopped.status, stopped.iterations) == ("iteration_limit", 2)
    assert proposed(form, deadline=time.perf_counter() - 1).status == "time_limit"
    assert proposed(form, memory=1e7) is None


def test_contradictory_hard_rows_go_on_to_be_refuted():
    f = HardMargin(Dataset(*blobs(0, 80, 2, apart=0.1)))
    assert proposed(f.standard_form()).status == "stalled"
    with pytest.raises(NotSeparableError):
        solve(f, "native")


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_pairs_of_a_fit_need_no_other_method_and_threads_change_no_bit(kernel, monkeypatch):
    rng = np.random.default_rng(0)
    y = np.arange(600) % 6
    X = rng.normal(size=(6, 5))[y] + rng.normal(size=(600, 5))
    monkeypatch.delattr(solver, "_solve_alone")
    monkeypatch.delattr("svm_qp.core.standard_instance.finish")
    fits = []
    for count in (1, 3):
        with threadpool_limits(count):
            fits.append(SVC(kernel=kernel).fit(X, y))
    assert fits[0].certificate_.ok
    np.testing.assert_array_equal(fits[0].dual_coef_, fits[1].dual_coef_)
    np.testing.assert_array_equal(fits[0].intercept_, fits[1].intercept_)


FIRST_FITS = {
    "solve": """
from formulations import RBF, Dataset, Regression, SoftMargin
from svm_qp import solve

def fits(X, y):
    primals = SoftMargin(Dataset(X, y > 0)), Regression(Dataset(X, X[:, 1]))
    for each in (solve(f) for primal in primals for f in (primal, primal.dual(RBF(0.1)))):
        yield each.alpha, each.b, each.objective
""",
    "estimators": """
from svm_qp.estimators import SVC, SVR, LinearSVC, NuSVC, OneClassSVM

def fits(X, y):
    for model in (SVC(), SVC(kernel="linear"), NuSVC(nu=0.2), SVR(), OneClassSVM(), LinearSVC()):
        model.fit(X, y)
        yield getattr(model, "dual_coef_", 0), model.intercept_, model.certificate_.primal
""",
}


@pytest.mark.parametrize("name", FIRST_FITS)
def test_the_first_fit_in_a_process_imports_nothing_and_gives_the_bits_of_the_second(name):
    script = f"""
import pickle, sys, numpy as np
{FIRST_FITS[name]}
rng = np.random.default_rng(0)
loaded = set(sys.modules)
for n in (60, 2400):
    X = rng.normal(size=(n, 5))
    y = np.digitize(X[:, 0] + rng.normal(size=n) / 3, [-0.5, 0.5])
    assert pickle.dumps(list(fits(X, y))) == pickle.dumps(list(fits(X, y)))
print(sorted(set(sys.modules) - loaded))
"""
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=240)
    assert (child.stdout, child.stderr) == ("[]\n", "")
