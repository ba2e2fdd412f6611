"""The quick ways to kernel values against the definition in extended precision."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from formulations import RBF, Laplacian
from formulations.kernels.compiled import IS_BUILT
from formulations.numerics.arrays import EPS, first_copies
from formulations.standard_form.kernel_space import KernelSpace
from svm_qp.solvers.gram.cache import GramCache
from svm_qp.solvers.gram.evaluation import expand, expand_several, gram_of
from svm_qp.solvers.gram.gaussian import GaussianGram
from svm_qp.solvers.spaces import working_space

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=(701, 9))
ROWS = {
    "dense": NORMAL,
    "far from 0": NORMAL + 1e6,
    "outliers": NORMAL + 1e4 * (np.arange(701) % 50 == 0)[:, None],
    "mostly zeros": NORMAL * (NORMAL > 1),
    "sparse and wide": sp.random_array((701, 3000), density=0.003, random_state=RNG, format="csr"),
}


def test_the_exponential_is_right_to_an_ulp():
    x = np.sqrt(np.linspace(0, 30, 5000)).astype(np.float32).astype(float)  # so that the squares are exact
    A, B = sp.csr_array((x, (np.arange(5000), np.zeros(5000, int))), (5000, 300)), sp.csr_array((1, 300))
    values = gram_of(RBF(1), A, B).sums(np.arange(1), np.arange(5000), np.ones(1), np.ones(1))[0]
    np.testing.assert_allclose(values, [math.exp(-v * v) for v in x], rtol=1.5 * EPS)


@pytest.mark.parametrize("kept", [0, 1e5, 1e9])
@pytest.mark.parametrize("name", ROWS)
def test_blocks_and_sums(name, kept):
    X = ROWS[name]
    rows = X.toarray() if sp.issparse(X) else X
    gram = gram_of(RBF(0.3), X, X)
    assert isinstance(gram, GaussianGram) == IS_BUILT
    gram = GramCache(gram, kept) if kept else gram
    sources, targets, beta = RNG.permutation(701)[:131], RNG.permutation(701)[:333], RNG.normal(size=131)
    K = np.exp(-0.3 * cdist(rows[sources], rows[targets], "sqeuclidean"))
    np.testing.assert_allclose(gram.block(sources, targets), K, atol=1e-14)
    np.testing.assert_allclose(gram.sums(sources, targets, beta, abs(beta)), [beta @ K, abs(beta) @ K], atol=1e-13)


@pytest.mark.parametrize("kept", [1, 1e5, 1e9])
def test_the_cache_needs_no_compiled_code(kept, monkeypatch):
    monkeypatch.setattr("svm_qp.solvers.gram.cache._IS_BUILT", False)
    gram = GramCache(gram_of(Laplacian(0.3), NORMAL, NORMAL), kept)
    sources, targets, beta = np.arange(700, 0, -5), np.arange(0, 700, 3), np.sin(np.arange(140))
    K = np.exp(-0.3 * cdist(NORMAL[sources], NORMAL[targets], "cityblock"))
    np.testing.assert_allclose(gram.block(sources, targets), K, atol=1e-14)
    np.testing.assert_allclose(gram.sums(sources, targets, beta, abs(beta)), [beta @ K, abs(beta) @ K], atol=1e-13)


def test_prediction_on_rows_of_another_kind():
    X, beta = np.tile(ROWS["mostly zeros"], (3, 1)), RNG.normal(size=701)
    expected = np.exp(-0.3 * cdist(X, NORMAL, "sqeuclidean")) @ beta
    np.testing.assert_allclose(expand(RBF(0.3), sp.csr_array(X), NORMAL, beta), expected, atol=1e-12)


@pytest.mark.parametrize("kind", [np.array, sp.csr_array])
def test_several_expansions_that_share_their_landmarks(kind):
    rng = np.random.default_rng(1)
    X, b = rng.normal(size=(600, 9)), np.array([1.0, 2.0, 3.0])
    B = rng.normal(size=(701, 3))
    B[:100, 1] = B[100:, 0] = 0.0
    terms = [(slice(0, 100), np.array([0, 2]), B[:100, ::2]), (slice(100, 701), np.array([1, 2]), B[100:, 1:])]
    expected = np.exp(-0.3 * cdist(X, NORMAL, "sqeuclidean")) @ B + b
    np.testing.assert_allclose(expand_several(RBF(0.3), kind(X), NORMAL, terms, b), expected, atol=1e-12)


@pytest.mark.parametrize("kind", [np.array, sp.csr_array])
def test_only_equal_rows_count_as_copies(kind):
    X = np.array([[1e20, 0], [1e20, 1], [3, 4], [3, 4], [0, 0], [0, 0]])
    first = first_copies(kind(X))
    assert np.array_equal(X[first], X) and len(set(first)) == 4


@pytest.mark.parametrize("kernel", [RBF(0.3), Laplacian(0.3)])
def test_the_allowance_covers_copies_and_small_changes(kernel):
    differences, rows = NORMAL.astype(np.longdouble)[:, None] - NORMAL, np.arange(2100) % 701
    K = np.exp(-kernel.gamma * (differences**2 if isinstance(kernel, RBF) else abs(differences)).sum(axis=2))
    K, space, w = K[rows][:, rows], KernelSpace(kernel, NORMAL[rows], np.arange(2100)), RNG.normal(size=2100)
    cached = working_space(space)
    assert cached.copies
    for _ in range(4):
        for scores in (space.measure_scores(w), cached.measure_scores(w)):
            assert np.all(abs(scores.value - K @ w) <= scores.error) and scores.error.max() < 1e-12
        w = w + RNG.normal(size=2100) * (RNG.random(2100) < 0.02)
