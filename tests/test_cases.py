"""Small, hard problems whose answers are known exactly."""

import warnings

import numpy as np
import pytest
from problems import AT_THE_LIMIT, CASES, SOLVERS, case_primal

import svm_qp

ERRORS = {"not_separable": svm_qp.NotSeparableError, "not_psd": svm_qp.NotPSDError, "bad_input": ValueError}


def assert_close(found, expected):
    largest = np.abs(expected).max()
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6 * largest if largest else 1e-9)


@pytest.mark.parametrize("solver", ["auto", *SOLVERS])
@pytest.mark.parametrize("side", ["primal", "dual"])
@pytest.mark.parametrize("name", CASES)
def test_case_is_right_or_warns(name, side, solver):
    case = CASES[name]
    expect = case["expect"]

    def solve():
        primal = case_primal(case)
        return svm_qp.solve(primal if side == "primal" else primal.dual(), solver)

    if "error" in expect:
        with pytest.raises(ERRORS[expect["error"]]):
            solve()
        return
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", svm_qp.NotCertifiedWarning)
        s = solve()
    half_ulp = 2e-16 * expect["objective"]
    assert s.certificate.dual - half_ulp <= expect["objective"] <= s.certificate.primal + half_ulp
    if warned:
        assert name in AT_THE_LIMIT or solver not in ("auto", "native"), warned[0].message
        return
    assert s.certificate.ok
    assert s.objective == pytest.approx(expect["objective"], rel=1e-9, abs=0)
    if "w" in expect:
        assert_close(s.w, expect["w"])
    if "decision" in expect:
        assert_close(s.decision_function(case["X"]), expect["decision"])
    np.testing.assert_allclose(s.b_interval, np.broadcast_to(expect["b"], 2), rtol=1e-6, atol=1e-9)
    assert s.b == pytest.approx(np.mean(s.b_interval), abs=1e-12)
