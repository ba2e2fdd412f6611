"""A Gram matrix that is indefinite only by rounding is fitted under a stated shift. Any other is refused."""

import re

import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity

import svm_qp
from formulations import RBF, Dataset, KernelDual, KernelPrimal, NotPSDError, Precomputed, Sigmoid
from formulations.base.coordinates import factor
from svm_qp import estimators
from svm_qp.solvers.gram.cache import sharing
from svm_qp.solvers.spaces import working_space

RNG = np.random.default_rng(0)
X = RNG.normal(size=(650, 2))
Y = X[:, 0] + X[:, 1] ** 2 + 0.5 * RNG.normal(size=650) > 1
GRAMS = {"rbf": RBF(0.2)(X), "linear": 30 * X @ X.T}


def written(K, form):
    return np.char.mod(form, K).astype(float)


ROUNDINGS = {
    "float32": lambda K: K.astype(np.float32),
    "float32, scaled": lambda K: K.astype(np.float32).astype(float) / 3.7,
    "float32, asymmetric": lambda K: K.astype(np.float32) * np.float32(1 + 1.2e-7 * np.tri(len(K))),
    "6 decimals": lambda K: K.round(6),
    "4 decimals": lambda K: K.round(4),
    "3 decimals, as float32": lambda K: K.round(3).astype(np.float32),
    "4 decimals, asymmetric": lambda K: (K + 1e-6 * np.tri(len(K))).round(4),
    "4 digits": lambda K: written(K, "%.4g"),
    "6 digits": lambda K: written(K, "%g"),
}


def problem(K, kernel=None, C=1):
    return KernelDual(Dataset(K, Y[: len(K)]), kernel or Precomputed(), C)


def shifted(K, shift):
    K = np.asarray(K, dtype=float)
    return (K + K.T) / 2 + shift * np.eye(len(K))


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("name", GRAMS)
def test_the_shifted_problem_is_certified(name, rounding, tmp_path):
    K = ROUNDINGS[rounding](GRAMS[name][:90, :90])
    C = 0.1 if name == "linear" else 1
    solution = svm_qp.solve(problem(K, C=C))
    shift, least = solution.certificate.shift, np.linalg.eigvalsh(shifted(K, 0))[0]
    assert solution.certificate.ok and 0 < -least < shift < -1.12 * least
    expected = svm_qp.solve(problem(shifted(K, shift), C=C))
    assert expected.certificate.shift == 0
    assert solution.certificate.primal == pytest.approx(expected.objective, rel=1e-9)
    values = K.astype(float) @ (solution.alpha * (2 * Y[:90] - 1)) + solution.b
    np.testing.assert_allclose(solution.decision_function(K), values, atol=1e-9)
    solution.save(tmp_path / "model.json")
    again = svm_qp.load(tmp_path / "model.json").verify(K, Y[:90])
    assert again.ok and again.shift == shift


@pytest.mark.parametrize("n", [90, 650])
def test_every_way_to_the_values_agrees(n):
    K = GRAMS["rbf"][:n, :n].round(4)
    f = problem(K)
    f = f.replace(data=f.data.reweighted(np.arange(n) % 20 > 0))
    kept = f.data.kept
    with sharing(f.kernel, f.data.X) as common:
        stated = f.standard_form().space
        space = working_space(stated)
        solution = svm_qp.solve(f, "native")
        assert np.array_equal(common.block(kept, kept), K[kept][:, kept])
    space.cache_rows(1e4)
    expected, w = shifted(K[kept][:, kept], space.diagonal_shift), np.cos(kept)
    assert np.array_equal(space.gram(np.arange(len(kept))), expected)
    assert np.array_equal(space.values.block(space.index, space.index), expected)
    assert np.array_equal(space.diagonal(), expected.diagonal())
    assert np.array_equal(stated.gram(np.arange(len(kept))), expected)
    for each in (stated, space):
        np.testing.assert_allclose(each.measure_scores(w).value, expected @ w, atol=1e-12)
    L = factor(space)[0]
    np.testing.assert_allclose(L @ L.T, expected, atol=1e-11)
    assert solution.certificate.ok and solution.certificate.shift == space.diagonal_shift > 0


def test_both_sides_and_the_folds_are_certified():
    f = problem(GRAMS["rbf"][:60, :60].round(4))
    primal = svm_qp.solve(KernelPrimal(f.data, Precomputed()), "clarabel")
    assert svm_qp.check_duality(primal, svm_qp.solve(f)).ok
    assert svm_qp.cross_validate(f, [0.1, 10], 3).ok
    assert "shift" in primal.certificate._repr_html_() and "shift" in primal._repr_html_()


def test_a_matrix_that_is_semidefinite_in_float64_is_not_shifted():
    certificate = svm_qp.solve(problem(GRAMS["linear"][:90, :90])).certificate
    assert certificate.shift == 0 and "shift" not in certificate._repr_html_()


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "OneClassSVM"])
def test_estimators_take_a_callable_in_float32(name):
    rows = (X[:80] + 1).astype(np.float32)
    model = getattr(estimators, name)(kernel=lambda A, B: cosine_similarity(A, B) ** 3).fit(
        rows, rows[:, 0] > rows[:, 1]
    )
    assert model.certificate_.ok and 0 < model.certificate_[0].shift < 1e-5


def test_a_callable_that_computes_in_float32():
    certificate = svm_qp.solve(problem(X, lambda A, B: np.float32(A) @ np.float32(B).T)).certificate
    assert certificate.ok and 0 < certificate.shift < 1e-4


SIGMOID = Sigmoid(0.5)(X[:90])
INDEFINITE = {
    "integers": [[2, 3], [3, 2]],
    "integers, barely": [[200, 201], [201, 200]],
    "one decimal": [[1, 1.1], [1.1, 1]],
    "no diagonal": 1 - np.eye(30),
    "small units": 1e-9 * np.array([[2, 3], [3, 2]]),
    "sigmoid": SIGMOID,
    "sigmoid in float32": SIGMOID.astype(np.float32),
    "sigmoid to 2 decimals": SIGMOID.round(2),
    "slightly": GRAMS["rbf"][:90, :90] - 1e-4 * np.eye(90),
    "slightly, to 6 decimals": (GRAMS["rbf"][:90, :90] - 1e-3 * np.eye(90)).round(6),
    "beside a long row": [[1e9, 0, 0], [0, 1, 1.25], [0, 1.25, 1]],
    "large": np.tile(SIGMOID, (23, 23)),
}


def reported_eigenvalue(f):
    with pytest.raises(NotPSDError, match="assume_psd") as caught:
        svm_qp.solve(f)
    return float(re.search(r"Gram matrix is (\S+),", str(caught.value))[1])


@pytest.mark.parametrize("name", INDEFINITE)
def test_an_indefinite_matrix_is_refused_with_its_least_eigenvalue(name):
    K = np.array(INDEFINITE[name], dtype=float)
    least = 23 * np.linalg.eigvalsh(SIGMOID)[0] if name == "large" else np.linalg.eigvalsh(K)[0]
    f = KernelDual(Dataset(K, np.arange(len(K)) % 2), Precomputed())
    assert reported_eigenvalue(f) == pytest.approx(least, rel=5e-3)


def test_a_formula_in_float64_is_not_excused_by_float32():
    kernel = Sigmoid(1e-4)
    least = np.linalg.eigvalsh(kernel(X[:90]))[0]
    assert least > -1e-6 and reported_eigenvalue(problem(X[:90], kernel)) == pytest.approx(least, rel=5e-3)


def test_asymmetry_beyond_rounding_is_refused():
    with pytest.raises(NotPSDError, match=r"not symmetric.* differ by 0\.001,"):
        svm_qp.solve(problem(GRAMS["rbf"][:90, :90].round(6) + 1e-3 * np.tri(90)))
