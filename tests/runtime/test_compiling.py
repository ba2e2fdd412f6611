"""Neither a damaged cache nor a disabled compiler stops a solve."""

import importlib.util
import os
import subprocess
import sys

import numba
import pytest

SOURCE = """
from svm_qp.runtime.jit import compiled

@compiled
def double(x):
    return 2 * x
"""


@pytest.mark.parametrize("kept", [0.0, 0.5])
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_file_is_written_anew(tmp_path, monkeypatch, suffix, kept):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "loops.py").write_text(SOURCE)

    def loaded():
        spec = importlib.util.spec_from_file_location("loops", tmp_path / "loops.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "loops", module)
        spec.loader.exec_module(module)
        assert module.double(2.0) == 4.0
        return bool(module.double.stats.cache_hits)

    assert not loaded()
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    assert not loaded()
    assert loaded()


def test_without_the_compiler():
    script = """
import numpy as np, svm_qp
from formulations import RBF, Dataset, KernelDual, SoftMargin
rng = np.random.default_rng(0)
X = rng.normal(size=(610, 90))
y = X[:, 0] + 0.3 * rng.normal(size=610) > 0
assert svm_qp.solve(SoftMargin(Dataset(X, y)), "native").certificate.ok
X, kernel = X[:, :2], RBF(0.5)
s = svm_qp.solve(KernelDual(Dataset(X, y), kernel), "native")
assert s.certificate.ok

from svm_qp.solvers.gram.evaluation import expand
Z, beta = rng.normal(size=(1700, 2)), rng.normal(size=610)
K = np.exp(-0.5 * ((Z[:, None] - X) ** 2).sum(axis=2))
np.testing.assert_allclose(expand(kernel, Z, X, beta), K @ beta, atol=1e-12)
np.testing.assert_allclose(s.decision_function(Z), K @ (s.alpha * (2 * y - 1)) + s.b, atol=1e-12)
"""
    environment = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run([sys.executable, "-W", "error::RuntimeWarning", "-c", script], env=environment)
    assert done.returncode == 0
