"""Solvers that cvxpy has, by name or registered, and their options."""

import numpy as np
import pytest
from cvxpy.reductions.solvers.solving_chain import SolvingChain
from examples import SOLVERS, blobs

import svm_qp
from formulations import Dataset, L1Margin, RobustMargin, SoftMargin
from svm_qp.cli import main
from svm_qp.estimators import SVC
from svm_qp.solvers import registry
from svm_qp.solvers.via_cvxpy import builtin

X, Y = blobs()
SOFT, SPARSE, ROBUST = SoftMargin(Dataset(X, Y)), L1Margin(Dataset(X, Y)), RobustMargin(Dataset(X, Y), radius=0.1)


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_solvers", dict(registry._BUILT_IN))


@pytest.fixture
def keywords(monkeypatch):
    """What each solver was given."""
    seen, solve = [], SolvingChain.solve_via_data
    monkeypatch.setattr(SolvingChain, "solve_via_data", lambda *given: seen.append(dict(given[-1])) or solve(*given))
    return seen


@pytest.mark.parametrize(
    ("name", "f"), [("scs", SOFT), ("SCS", ROBUST), ("HiGHS", SOFT), ("highs", SPARSE), ("SciPy", SPARSE)]
)
def test_a_solver_of_cvxpys_runs_by_name_in_silence(capfd, name, f):
    table = svm_qp.compare(f, [name])
    assert table.ok and [(row.solver, row.status) for row in table.rows] == [(name.lower(), "converged")] * 2
    assert all(row.raw_gap < 1e-6 and row.version[0].isdigit() for row in table.rows)
    assert capfd.readouterr() == ("", "") and name.lower() not in svm_qp.available_solvers()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "tolerance", "limit"),
    [
        ("scs", "eps_rel", "time_limit_secs"),
        ("highs", "dual_feasibility_tolerance", "time_limit"),
        ("scipy", "dual_feasibility_tolerance", "time_limit"),
    ],
)
def test_it_gets_the_tolerance_and_the_time_limit(keywords, name, tolerance, limit):
    svm_qp.solve(SPARSE, name, tol=1e-7, time_limit=600)
    given = keywords[0].get("scipy_options", keywords[0])
    assert given[tolerance] == 1e-7 and 0 < given[limit] <= 600


@pytest.mark.parametrize(("name", "f"), [("scipy", SOFT), ("scipy", ROBUST), ("highs", ROBUST)])
def test_it_is_refused_a_cone_that_it_cannot_take(name, f):
    with pytest.raises(ValueError, match=f"{name} cannot take {type(f).__name__}: .* Use .*clarabel"):
        svm_qp.solve(f, name)


def test_registering_its_name_overrides_it(keywords):
    svm_qp.register_solver("scs", cvxpy_solver="SCS", options=lambda tol, time_limit: {"eps": 1e-6})
    assert svm_qp.solve(SOFT, "scs").certificate.ok and keywords == [{"eps": 1e-6}]
    assert "scs" in svm_qp.available_solvers()


def test_the_estimators_and_the_command_line_know_it(tmp_path, capsys):
    np.testing.assert_allclose(SVC(solver="SCS").fit(X, Y).dual_coef_, SVC().fit(X, Y).dual_coef_, atol=1e-8)
    (tmp_path / "data.svm").write_text("-1 1:0\n-1 1:1\n1 1:3\n")
    assert main(["compare", str(tmp_path / "data.svm"), "--solver", "SCS,highs"]) == 0
    assert "highs" in capsys.readouterr().out
    assert main(["solvers"]) == 0 and "scs" in capsys.readouterr().out
    with pytest.raises(ValueError, match=r"no solver 'sc'.*cvxpy also has .*scs"):
        svm_qp.solve(SOFT, "sc")


@pytest.mark.parametrize("options", [None, lambda tol, time_limit: {"tol_feas": tol}])
def test_a_solver_that_is_not_told_the_time_limit_warns(options):
    svm_qp.register_solver("mine", cvxpy_solver="CLARABEL", options=options)
    with pytest.warns(UserWarning, match="mine cannot stop at a time limit"):
        assert svm_qp.solve(SOFT, "mine", time_limit=600).certificate.ok


@pytest.mark.filterwarnings("error")
def test_one_that_is_told_in_whole_seconds_does_not():
    svm_qp.register_solver("mine", cvxpy_solver="SCS", options=lambda tol, limit: {"time_limit_secs": limit // 1 + 1})
    assert svm_qp.solve(SOFT, "mine", time_limit=600).certificate.ok


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("clarabel", {"max_iter": -1}),
        ("clarabel", {"direct_solve_method": "guess"}),
        ("osqp", {"max_iter": 2**70}),
        *([("ecos", {"max_iters": 2**70})] if "ecos" in SOLVERS else []),
        ("scs", {"max_iters": 2**70}),
        ("highs", {"presolve": "perhaps"}),
        ("scipy", {"scipy_options": {"maxiter": -1}}),
        ("scipy", {"maxiter": 10}),
        ("native", {"max_iter": -1}),
    ],
)
def test_a_bad_option_is_named(name, options):
    with pytest.raises(ValueError, match=f"options.*{next(iter(options))}"):
        svm_qp.solve(SPARSE if name == "scipy" else SOFT, name, options=options)


@pytest.mark.skipif("ecos" not in SOLVERS, reason="ECOS has no wheel here")
def test_where_ecos_hides_its_flag_it_cannot_call_an_interrupt_inaccurate(monkeypatch, keywords):
    monkeypatch.setattr(builtin, "interrupt_flag", lambda module, symbol: None)
    assert svm_qp.solve(SOFT, "ecos").stats.status == "converged" and keywords[0]["feastol_inacc"] < 1e-100
