"""The products of a stated space against their definitions, and their independence of the solvers' caches."""

import gc
import weakref

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

import svm_qp
from formulations import RBF, Dataset, Polynomial, SoftMargin
from formulations.kernels.definiteness import is_psd
from formulations.kernels.kernel import Function
from formulations.kernels.product import kernel_product
from formulations.standard_form.feature_space import FeatureSpace
from formulations.standard_form.kernel_space import KernelSpace
from svm_qp.solvers.gram.cache import GramCache
from svm_qp.solvers.gram.evaluation import gram_of
from svm_qp.solvers.spaces import working_space

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 12))
LONG = X.astype(np.longdouble)
ALL = np.arange(len(X))
SPACES = {
    "linear": (lambda kind: FeatureSpace(kind(X)), LONG),
    "linear, compensated": (lambda kind: FeatureSpace(kind(X), precise=True), LONG),
    "rbf": (lambda kind: KernelSpace(RBF(0.1), kind(X), ALL), np.exp(-0.1 * ((LONG[:, None] - LONG) ** 2).sum(2))),
    "polynomial": (lambda kind: KernelSpace(Polynomial(3, 0.5), kind(X), ALL), (0.5 * LONG @ LONG.T + 1) ** 3),
}


def assert_covers(measured, truth):
    assert measured.value.shape == truth.shape
    assert np.all(abs(measured.value - truth) <= measured.error)
    assert np.all(measured.error <= 1e-12 * measured.size + 1e-300)


@pytest.mark.parametrize("kind", [np.array, sp.csr_array])
@pytest.mark.parametrize("name", SPACES)
def test_the_scores_of_several_vectors(name, kind):
    make, M = SPACES[name]
    space, rng = make(kind), np.random.default_rng(1)
    W = rng.normal(size=(space.dimension, 5)) * (rng.random((space.dimension, 5)) < 0.5)
    W[:, 3] = 0.0
    at, columns = rng.integers(0, len(X), 2000), rng.integers(0, 5, 2000)
    truth = M @ W
    assert_covers(space.measure_scores(W[:, 0]), truth[:, 0])
    assert_covers(space.measure_scores(kind(W)), truth)
    assert_covers(space.measure_scores(kind(W), at[:7]), truth[at[:7]])
    assert_covers(space.measure_scores(kind(W), at, columns), truth[at, columns])


@pytest.mark.parametrize("kind", [np.array, sp.csr_array])
def test_several_combinations(kind):
    beta = RNG.normal(size=(900, 4)) * (RNG.random((900, 4)) < 0.3)
    assert_covers(FeatureSpace(kind(X)).measure_combination(kind(beta)), LONG.T @ beta)


def test_a_product_computes_each_value_of_the_support_once():
    computed = []

    def rbf(A, B):
        computed.append(len(A) * len(B))
        return np.exp(-cdist(A, B, "sqeuclidean"))

    V = RNG.normal(size=(900, 6)) * (ALL % 3 == 0)[:, None]
    kernel_product(Function(rbf), X, X, V, (np.tile(ALL, 2), np.repeat([1, 4], 900)))
    assert sum(computed) == 900 * 300


def test_definiteness_is_tested_across_panels():
    F = RNG.normal(size=(1100, 700))
    K = F @ F.T
    assert is_psd(K.copy())
    K[-1, -1] -= 1e-3
    assert not is_psd(K)


def test_wrong_values_in_the_cache_cannot_forge_a_certificate(monkeypatch):
    f = SoftMargin(Dataset(X[:80], X[:80, 0] > 0), kernel=RBF(0.1))
    optimum = svm_qp.solve(f, "clarabel").objective
    start = GramCache.__init__

    def of_another_kernel(cache, inner, memory):
        start(cache, gram_of(RBF(0.2), inner.A, inner.B), memory)

    monkeypatch.setattr(GramCache, "__init__", of_another_kernel)
    monkeypatch.setattr("svm_qp.solvers.native.small.gram_of", lambda kernel, A, B: gram_of(RBF(0.2), A, B))
    with pytest.warns(svm_qp.NotCertifiedWarning):
        certificate = svm_qp.solve(f, "native").certificate
    assert not certificate.ok and certificate.dual <= optimum <= certificate.primal


def test_a_cache_lasts_exactly_as_long_as_its_problem():
    space = KernelSpace(RBF(0.1), X, ALL)
    cached = weakref.ref(working_space(space))
    gc.collect()
    assert cached() is working_space(space)
    del space
    assert cached() is None
