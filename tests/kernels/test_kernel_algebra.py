"""Subclasses and combinations of kernels are solved with the values that they compute."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import svm_qp
from formulations import RBF, Dataset, KernelDual, Laplacian, Linear, NotPSDError, Polynomial, Precomputed, Sigmoid
from formulations.kernels.kernel import Blocks, Multiple, Sum
from svm_qp.estimators import SVC
from svm_qp.solvers.gram.evaluation import gram_of
from svm_qp.solvers.gram.gaussian import GaussianGram

RNG = np.random.default_rng(0)
X = RNG.normal(size=(601, 3))
Y = X[:, 0] * X[:, 1] + 0.5 * RNG.normal(size=601) > 0
PARENTS = {
    RBF: (0.5,),
    Laplacian: (0.5,),
    Linear: (),
    Polynomial: (2, 0.3),
    Multiple: (0.5, RBF(1)),
    Sum: (RBF(1), Laplacian(1)),
}


def overriding(parent, method, change):
    """A subclass whose values are change(its parent's)."""

    class ByBlocks(parent):
        def blocks(self, A, B):
            inner = super().blocks(A, B)
            return replace(inner, at=lambda rows, columns: change(inner.at(rows, columns)))

    class ByCall(parent):
        def __call__(self, A, B=None):
            return change(super().__call__(A, B))

    class Mixin:
        def blocks(self, A, B):
            inner = parent.blocks(self, A, B)
            return Blocks(lambda rows, columns: change(inner.at(rows, columns)))

    class ByMixin(Mixin, parent):
        pass

    return {"blocks": ByBlocks, "call": ByCall, "mixin": ByMixin}[method]


def assert_solved_as(kernel, rows, K):
    y = Y[: len(K)]
    found = svm_qp.solve(KernelDual(Dataset(rows, y), kernel))
    expected = svm_qp.solve(KernelDual(Dataset(K, y), Precomputed()))
    assert found.certificate.ok and found.objective == pytest.approx(expected.objective, rel=1e-9)
    values = expected.decision_function(K[:9])
    np.testing.assert_allclose(found.decision_function(rows[:9]), values, atol=1e-8)
    np.testing.assert_allclose(SVC(kernel=kernel).fit(rows, y).decision_function(rows[:9]), values, atol=1e-8)


def squared(K):
    return 2 * K**2


@pytest.mark.parametrize("method", ["blocks", "call", "mixin"])
@pytest.mark.parametrize("parent", PARENTS)
def test_a_subclass_has_its_own_optimum(parent, method):
    rows, arguments = X if parent is RBF else X[:50], PARENTS[parent]
    kernel, K = overriding(parent, method, squared)(*arguments), squared(parent(*arguments)(rows))
    assert_solved_as(kernel, rows, K)
    np.testing.assert_allclose(kernel.diagonal(rows, rows), K.diagonal())
    assert not (kernel.psd or kernel.universal or kernel.nonnegative) and kernel.latex() == "k(x, z)"


@pytest.mark.parametrize("method", ["blocks", "call"])
def test_a_subclass_keeps_its_values_in_a_combination(method):
    kernel, rows = overriding(RBF, method, squared)(0.5), X[:50]
    K = squared(RBF(0.5)(rows))
    assert_solved_as((3 * kernel + kernel * Linear()).assume_psd(), rows, 3 * K + K * Linear()(rows))


@pytest.mark.parametrize("method", ["blocks", "call"])
def test_a_subclass_of_precomputed_reads_a_gram_matrix(method):
    K = RBF(0.5)(X[:50])
    assert_solved_as(overriding(Precomputed, method, squared)(), K, squared(K))


@pytest.mark.parametrize("parent", PARENTS)
def test_an_indefinite_subclass_is_refused(parent):
    kernel = overriding(parent, "blocks", lambda K: K - 2)(*PARENTS[parent])
    with pytest.raises(NotPSDError):
        svm_qp.solve(KernelDual(Dataset(X[:50], Y[:50]), kernel))


def test_facts_hold_until_the_values_change():
    class Renamed(RBF):
        def latex(self):
            return "g(x, z)"

    class Restated(overriding(RBF, "blocks", squared)):
        psd = True

    assert Renamed(1).psd and isinstance(gram_of(Renamed(1), X, X), GaussianGram)
    assert Restated(1).psd and not isinstance(gram_of(Restated(1), X, X), GaussianGram)
    assert not overriding(Restated, "call", squared)(1).psd


COMBINATIONS = {
    "sum": lambda: (sum(0.5 * RBF(g) for g in (0.1, 1)), 0.5 * RBF(0.1)(X[:50]) + 0.5 * RBF(1)(X[:50])),
    "zero multiple": lambda: (0.0 * RBF(1) + Linear(), Linear()(X[:50])),
    "zero times indefinite": lambda: (Sigmoid(1) * 0 + RBF(1) + 0, RBF(1)(X[:50])),
    "numpy weights": lambda: (sum(w * RBF(1) for w in np.float32([0, 0.5, 2])), 2.5 * RBF(1)(X[:50])),
    "nothing": lambda: (np.int64(0) * RBF(1), np.zeros((50, 50))),
}


@pytest.mark.parametrize("name", COMBINATIONS)
def test_sums_from_zero_and_zero_multiples(name, tmp_path):
    kernel, K = COMBINATIONS[name]()
    assert kernel.psd and pickle.loads(pickle.dumps(kernel)) == kernel
    assert_solved_as(kernel, X[:50], K)
    svm_qp.solve(KernelDual(Dataset(X[:50], Y[:50]), kernel)).save(tmp_path / "model.json")
    assert svm_qp.load(tmp_path / "model.json").verify(X[:50], Y[:50]).ok


def test_a_zero_multiple_separates_nothing():
    with pytest.raises(svm_qp.NotSeparableError):
        svm_qp.solve(KernelDual(Dataset(X[:50], Y[:50]), 0.0 * RBF(1) + Linear(), np.inf))


def test_negative_multiples_and_other_constants_are_refused():
    with pytest.raises(ValueError, match="at least 0"):
        np.float64(-1e-9) * RBF(1)
    with pytest.raises(ValueError, match="kernel must be"):
        1 + RBF(1)
