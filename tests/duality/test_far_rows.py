"""Rows so far apart that one rounding of a multiplier is worth the whole objective."""

import numpy as np
import pytest

import svm_qp
from svm_qp import Dataset, NotCertifiedWarning

Y = [-1, -1, 1]


@pytest.mark.parametrize(
    ("formulation", "optimum"),
    [
        (svm_qp.L1Margin(Dataset([[0], [1e8], [1e8 + 2]], Y), C=0.5000002), 1),
        (svm_qp.L1Margin(Dataset([[-1e15], [1e15], [1e15 + 2]], Y), C=2), 1),
        (svm_qp.SoftMargin(Dataset([[0], [2.0**52], [2.0**52 + 2]], Y), C=1), 0.5),
    ],
)
def test_they_are_not_certified_and_their_bounds_are_true(formulation, optimum):
    with pytest.warns(NotCertifiedWarning):
        c = svm_qp.solve(formulation).certificate
    assert not c.ok and c.dual <= optimum <= c.primal


def test_an_imbalance_is_not_priced_at_a_wrong_intercept():
    f = svm_qp.HardMargin(Dataset([[0], [1e8], [1e8 + 2]], Y))
    assert svm_qp.certify(f, alpha=[0, 0.5 + 4e-16, 0.5], w=[0], b=0).dual <= 0.5


def test_a_long_row_excuses_no_negative_eigenvalue_among_the_others():
    K = np.array([[1e16, 0, 0], [0, 1, 2], [0, 2, 1]])
    with pytest.raises(svm_qp.NotPSDError):
        svm_qp.solve(svm_qp.SoftMargin(Dataset(K, [1, 1, -1]), kernel=svm_qp.Precomputed()))
