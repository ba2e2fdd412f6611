"""The compiled kernel product against the NumPy formula, and both against the definition in extended precision."""

import numpy as np
import pytest
import scipy.sparse as sp

from formulations import RBF
from formulations.kernels import compiled
from formulations.kernels.product import kernel_product
from formulations.numerics.arrays import dense

pytestmark = pytest.mark.skipif(not compiled.IS_BUILT, reason="the loop was not built")

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=(301, 9))
ROWS = {
    "dense": NORMAL,
    "in column order": np.asfortranarray(NORMAL),
    "one column": NORMAL[:, :1],
    "far from 0": NORMAL + 1e6,
    "spread out": 5 * NORMAL,
    "outliers": NORMAL + 1e4 * (np.arange(301) % 50 == 0)[:, None],
    "copies": NORMAL[np.arange(301) % 7],
    "mostly zeros": NORMAL * (NORMAL > 1),
    "equal entries": 0.3 * (RNG.random((301, 80)) < 0.3),
    "wide": 0.2 * RNG.normal(size=(301, 230)) * (RNG.random((301, 230)) < 0.2),
    "sparse": sp.csr_array(NORMAL * (NORMAL > 1)),
    "sparse and far": sp.csr_array(30 * NORMAL * (NORMAL > 1)),
    "sparse and wide": sp.random_array((301, 400), density=0.02, random_state=RNG, format="csr"),
    "sparse and empty": sp.csr_array((301, 3)),
}
V = RNG.normal(size=(301, 6)) * (RNG.random((301, 6)) < 0.4) * [1, 1e-8, 0, 1e8, 1, 1]
V[:, 5] = abs(V[:, 5])
ENTRIES = RNG.integers(0, 150, 500), RNG.integers(0, 6, 500)


def exact(A, B):
    A, B = dense(A).astype(np.longdouble), dense(B).astype(np.longdouble)
    return np.exp(-0.3 * np.array([((a - B) ** 2).sum(axis=1) for a in A]))


@pytest.mark.parametrize("name", ROWS)
def test_values_and_allowances_are_those_of_the_numpy_formula(name, monkeypatch):
    B = ROWS[name]
    A = B[:170]
    truth = exact(A, B) @ V
    cases = [(V[:, 0], None, truth[:, 0]), (V, None, truth), (sp.csr_array(V), ENTRIES, truth[ENTRIES])]
    assert compiled.gaussian_of(RBF(0.3), A, B) is not None
    ours = [kernel_product(RBF(0.3), A, B, v, entries) for v, entries, _ in cases]
    monkeypatch.setattr(compiled, "IS_BUILT", False)
    for found, (v, entries, expected) in zip(ours, cases, strict=True):
        formula = kernel_product(RBF(0.3), A, B, v, entries)
        assert found.value.shape == expected.shape
        assert np.all(abs(found.value - expected) <= found.error)
        assert np.all(abs(found.value - formula.value) <= found.error + formula.error)
        np.testing.assert_allclose(found.size, formula.size, rtol=1e-10, atol=1e-15)
        matters = formula.size > 1e-12
        ratios = found.error[matters] / formula.error[matters]  # the two choose their centres differently
        assert 0.5 < np.median(ratios) < 2


def test_about_the_same_centre_the_allowances_are_equal(monkeypatch):
    X = sp.hstack([ROWS["sparse"], sp.csr_array((301, 1000))], format="csr")
    X = sp.vstack([X, 40 * X[:20]], format="csr")
    v = np.abs(RNG.normal(size=321)) * np.where(np.arange(321) % 3, 1, -1)
    found = kernel_product(RBF(0.3), X, X, v)
    monkeypatch.setattr(compiled, "IS_BUILT", False)
    np.testing.assert_allclose(found.error, kernel_product(RBF(0.3), X, X, v).error, rtol=1e-9)


def test_no_bit_depends_on_how_the_strips_are_run(monkeypatch):
    X, v = RNG.normal(size=(1500, 5)), RNG.normal(size=1500)
    expected = kernel_product(RBF(0.3), X, X, v)
    monkeypatch.setattr(compiled, "run_strips", lambda work, strips: [work(slice(i, i + 3)) for i in range(0, 1500, 3)])
    found = kernel_product(RBF(0.3), X, X, v)
    assert np.array_equal(found.value, expected.value) and np.array_equal(found.error, expected.error)
    monkeypatch.setattr(compiled, "run_strips", lambda work, strips: [work(strip) for strip in strips[1:]])
    with pytest.raises(ValueError, match="NaN"):
        kernel_product(RBF(0.3), X, X, v)


def test_no_coefficients_give_zeros():
    product = kernel_product(RBF(0.3), NORMAL, NORMAL, np.zeros(301))
    assert not (product.value.any() or product.error.any() or product.size.any())
