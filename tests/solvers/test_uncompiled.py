"""The routes that need no compiled code, and the rule by which a process leaves them."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from examples import blobs
from test_architecture import MODULES

from formulations import RBF, Dataset, NuMargin, Regression, SoftMargin, SquaredHinge
from svm_qp import solve
from svm_qp.cli import main
from svm_qp.estimators import SVC
from svm_qp.runtime.compiling import CompiledCode
from svm_qp.solvers.native.loops import ALL_LOOPS

X, Y = blobs(0, 700, 4, 1.0)
DATA = Dataset(X, Y)
WIDE = sp.random_array((300, 900), density=0.03, format="csr", random_state=0)


@pytest.mark.parametrize(
    "f",
    [
        SoftMargin(DATA, kernel=RBF(0.3)),
        SoftMargin(DATA, C=300, kernel=RBF(0.02)),
        SoftMargin(DATA, kernel=RBF(0.3), intercept=False),
        SoftMargin(DATA, kernel=RBF(0.3)).subject_to_scores(low=lambda f: f(X[:2]) <= -2),
        SquaredHinge(DATA, kernel=RBF(0.3)),
        NuMargin(DATA, 0.6, kernel=RBF(0.3)),
        Regression(Dataset(X, np.sin(X[:, 0])), kernel=RBF(0.3)),
        SoftMargin(Dataset(WIDE, Y[:300])),
    ],
    ids=repr,
)
def test_decomposition_in_numpy_is_certified_without_the_finish(f, uncompiled):
    s = solve(f, "native", refine=False)
    assert s.stats.status == "converged" and s.certificate.ok


@pytest.mark.parametrize("sizes", [[40, 30, 50, 45, 35, 40, 45], [8] * 14])
def test_many_classes_in_a_small_cache_agree_with_scikit_learn(sizes):
    y = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    rows = X[: len(y)] + y[:, None] % 3
    given = {"gamma": 0.3, "decision_function_shape": "ovo"}
    ours = SVC(cache_size=0.075, **given).fit(rows, y)  # room for the Gram matrix of 99 rows
    theirs = sklearn.svm.SVC(tol=1e-9, **given).fit(rows, y)
    assert set(ours.solved_by_) == {"native"} and len(ours.certificate_) == len(theirs.intercept_)
    np.testing.assert_allclose(ours.decision_function(rows), theirs.decision_function(rows), atol=1e-5)


@pytest.fixture
def new_process(monkeypatch, tmp_path):
    """Makes code that takes 1.2 s to load and 11 s more to compile, as a new process would see it."""

    def code(is_cached):
        monkeypatch.setattr(CompiledCode, "_any_in_use", False)
        code = CompiledCode("test", [], compile_seconds=11)
        code.loops = [SimpleNamespace(is_cached=is_cached, cache_folder=str(tmp_path))]
        return code

    return code


def fits_until_it_pays(code):
    """Each takes a second, of which 0.7 is lost."""
    for count in range(100):
        if code.pays(1.0):
            return count
        code.charge(1.0)
    return None


def test_code_is_got_ready_once_as_much_time_is_lost(new_process):
    assert fits_until_it_pays(new_process(is_cached=True)) == 2
    assert fits_until_it_pays(new_process(is_cached=False)) == 18


def test_one_large_problem_pays_at_once(new_process):
    assert new_process(is_cached=True).pays(2.0)
    assert not new_process(is_cached=False).pays(20.0)
    assert new_process(is_cached=False).pays(70.0)


def test_lost_time_adds_up_over_processes(new_process):
    paid = []
    for _ in range(5):
        code = new_process(is_cached=False)
        code.charge(5.0)
        paid.append(code.pays())
    assert paid == [False, False, False, True, False]


def test_a_first_large_solve_loads_neither_numba_nor_scikit_learn(tmp_path):
    script = """
import sys, numpy as np, svm_qp
from svm_qp.runtime import compiling
compiling._SHARE_LOST = 0.05  # so that a busy machine does not lose enough time
X = np.random.default_rng(0).normal(size=(6000, 10))
y = X[:, 0] > 0.1 * X[:, 1] ** 2
assert svm_qp.solve(svm_qp.SoftMargin(svm_qp.Dataset(X, y))).certificate.ok
s = svm_qp.solve(svm_qp.SoftMargin(svm_qp.Dataset(X[:1500], y[:1500]), kernel=svm_qp.RBF(0.3)))
assert s.certificate.ok and (s.predict(X) == y).mean() > 0.9
assert not {"numba", "sklearn"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], env={**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)})
    assert done.returncode == 0


def test_the_command_compiles_every_loop(capsys):
    assert main(["compile"]) == 0 and "ready" in capsys.readouterr().out
    assert [loop.__name__ for code in ALL_LOOPS for loop in code.loops if not loop.is_cached] == []


def test_every_module_with_compiled_loops_is_accounted_for():
    defining = {name for name, path in MODULES.items() if "\n@compiled" in path.read_text(encoding="utf-8")}
    assert defining == {module for code in ALL_LOOPS for module in code.modules}
