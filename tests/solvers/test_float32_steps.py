"""The kernel method's work in float32 changes its path, and never its answer."""

import numpy as np
import pytest

from formulations import RBF, Dataset, KernelDual
from svm_qp import solve
from svm_qp.solvers.gram.evaluation import gram_of
from svm_qp.solvers.gram.gaussian import GaussianGram
from svm_qp.solvers.native.kernel.dual import Dual
from svm_qp.solvers.native.kernel.screening import Screening

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 6))
Y = X[:, 0] * X[:, 1] + 0.3 * RNG.normal(size=3000) > 0


@pytest.mark.parametrize("size", [1e-60, 1, 1e60])
@pytest.mark.parametrize("gamma", [0.1, 8])
def test_estimates_have_about_six_digits(gamma, size):
    gram, sources, targets = gram_of(RBF(gamma), X, X), np.arange(0, 900, 7), np.arange(333)
    beta = size * RNG.normal(size=len(sources))
    K = gram.block(sources, targets)
    assert gram.estimate_block(sources, targets).dtype == np.float32
    np.testing.assert_allclose(gram.estimate_block(sources, targets), K, atol=2e-5)
    np.testing.assert_allclose(gram.estimate_sums(sources, targets, beta), beta @ K, atol=5e-5 * size)


@pytest.mark.parametrize("rows", [np.arange(3000), np.arange(3000) % 2500], ids=["distinct", "copies"])
@pytest.mark.parametrize("eagerness", [1, 20])
def test_screening_reaches_the_same_optimum(rows, eagerness, monkeypatch):
    """Shrinking that is far too eager drops rows that screening must bring back."""
    revived, revives, shrink = [], Screening.revives, Dual.shrink
    monkeypatch.setattr(Screening, "revives", lambda *given: revived.append(revives(*given)) or revived[-1])
    monkeypatch.setattr(Dual, "shrink", lambda dual, band: shrink(dual, band if revived else band / eagerness))
    screened = solve(KernelDual(Dataset(X[rows], Y[rows]), RBF(0.2), C=2), "native")
    assert revived and revived[0] == (eagerness > 1)
    monkeypatch.setattr(GaussianGram, "has_estimates", False)
    plain = solve(KernelDual(Dataset(X[rows], Y[rows]), RBF(0.2), C=2), "native")
    assert screened.stats.finish == plain.stats.finish == "settled"
    np.testing.assert_allclose(screened.decision_function(X), plain.decision_function(X), atol=1e-9)
    assert screened.margin == pytest.approx(plain.margin, rel=1e-10)
