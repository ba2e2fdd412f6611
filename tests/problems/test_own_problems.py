"""compare_problems tells right pairs from wrong ones, on whatever a user passes."""

import math

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.reductions.solvers import defines
from cvxpy.transforms.partial_optimize import partial_optimize

import svm_qp
from formulations import Dataset, HardMargin, L1Margin, RobustMargin, SoftMargin
from svm_qp import compare_problems
from svm_qp.solvers import registry
from svm_qp.solvers.registry import lookup

pytestmark = pytest.mark.filterwarnings("error")
y = np.repeat([1.0, -1.0], [22, 18])
X = np.random.default_rng(0).normal(size=(40, 3)) + 0.6 * y[:, None]
Z, DATA = X * y[:, None], Dataset(X, y)
SOLVERS = [name for name in svm_qp.available_solvers() if lookup(name).two_sided]


def primal(C=1.0):
    w, b, xi = cp.Variable(3), cp.Variable(), cp.Variable(40)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi)), [Z @ w + y * b >= 1 - xi, xi >= 0])


def dual(C=1.0, without=None, square=lambda alpha: cp.sum_squares(Z.T @ alpha)):
    alpha = cp.Variable(40)
    rules = {"lower": alpha >= 0, "upper": alpha <= C, "balance": y @ alpha == 0}
    return cp.Problem(cp.Maximize(cp.sum(alpha) - square(alpha) / 2), [rules[k] for k in rules if k != without])


def negated(problem):
    return cp.Problem(-problem.objective, problem.constraints)


def sides(f):
    return f.build().problem, f.dual().build().problem


def outcome(result):
    """The verdict's kind, which every view of the result must share."""
    (word,) = [word for word in ("agree", "differ", "No verdict") if word in result.verdict]
    assert result.agree is bool(result) is (word == "agree")
    assert str(result).endswith(result.verdict) and "certif" not in f"{result}{result._repr_html_()}".lower()
    return word


@pytest.mark.parametrize("C", [1e-8, 1e-5, 1e-2, 1, 1e3, 1e6])
def test_a_right_pair_agrees_and_a_slightly_wrong_one_differs_at_any_scale(C, capfd):
    result, optimum = compare_problems(primal(C), dual(C)), svm_qp.solve(SoftMargin(DATA, C)).objective
    assert outcome(result) == "agree"
    assert [result.primal, result.dual] == pytest.approx([optimum] * 2, rel=1e-6, abs=0)
    assert outcome(compare_problems(primal(C), dual(1.001 * C))) == "differ"
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("C", "expected"), [(1e-10, "agree"), (1e-15, "No verdict")])
def test_a_tiny_optimum_is_not_taken_for_zero(C, expected):
    assert outcome(compare_problems(primal(C), dual(C))) == expected
    assert outcome(compare_problems(primal(C), dual(2 * C))) == "differ"


def test_complex_variables():
    z, t = cp.Variable(complex=True), cp.Variable()
    first = cp.Problem(cp.Minimize(cp.abs(z - 3 - 4j)), [cp.abs(z) <= 1])
    assert compare_problems(first, cp.Problem(cp.Maximize(t), [t <= 4]), "clarabel").agree
    assert z.value is None


@pytest.mark.parametrize("solver", SOLVERS)
def test_one_solver_by_name(solver):
    result = compare_problems(primal(), dual(), solver.upper())
    frame = result.to_frame()
    assert outcome(result) == "agree" and frame.violation.max() < 1e-6
    assert list(zip(frame.solver, frame.side, strict=True)) == [(solver, "primal"), (solver, "dual")]


@pytest.mark.parametrize("missing", ["lower", "upper", "balance"])
def test_a_missing_constraint_breaks_weak_duality(missing):
    result = compare_problems(primal(), dual(without=missing))
    assert outcome(result) == "differ" and result.dual > result.primal and "weak duality" in result.verdict


def test_a_weak_dual_leaves_a_gap():
    assert "A gap is left" in compare_problems(primal(), dual(0.5)).verdict
    assert "A gap is left" in compare_problems(dual(0.5), primal()).verdict


def test_senses_and_signs():
    flipped, swapped = compare_problems(primal(), negated(dual())), compare_problems(dual(), primal())
    assert outcome(flipped) == "agree" and flipped.dual > 0 and "negative of the dual" in str(flipped)
    assert outcome(swapped) == "agree" and "swapped" in str(swapped)
    twice = compare_problems(primal(), primal())
    assert outcome(twice) == "differ" and "same side" in twice.verdict


def test_an_incapable_solver_is_a_row():
    pair = sides(RobustMargin(DATA, C=1, radius=0.2))
    result = compare_problems(*pair)
    assert outcome(result) == "agree" and "osqp failed on the primal" in str(result)
    assert [row.status for row in result.rows if row.solver == "osqp"] == ["failed"] * 2
    alone = compare_problems(*pair, "osqp")
    assert outcome(alone) == "No verdict" and math.isnan(alone.primal)


def test_linear_and_semidefinite_programs():
    assert outcome(compare_problems(*sides(L1Margin(DATA, C=1)))) == "agree"
    M, t, A = cp.Variable((3, 3), PSD=True), cp.Variable(), X.T @ X
    low = cp.Problem(cp.Minimize(cp.trace(A @ M)), [cp.trace(M) == 1])
    result = compare_problems(low, cp.Problem(cp.Maximize(t), [A - t * np.eye(3) >> 0]))
    assert outcome(result) == "agree" and result.primal == pytest.approx(np.linalg.eigvalsh(A)[0])


def test_no_optimum():
    result = compare_problems(*sides(HardMargin(DATA)))
    assert outcome(result) == "No verdict" and result.primal == result.dual == math.inf
    assert "primal is infeasible and the dual is unbounded" in result.verdict
    assert outcome(compare_problems(sides(HardMargin(DATA))[0], dual())) == "differ"


@pytest.mark.parametrize("solvers", [None, *SOLVERS])
def test_an_optimum_of_zero(solvers):
    w, v, target = cp.Variable(3), cp.Variable(40), X @ [1, 2, 3]
    fit = cp.Problem(cp.Minimize(cp.sum_squares(X @ w - target)))
    gain = target @ v - cp.sum_squares(v) / 4
    assert outcome(compare_problems(fit, cp.Problem(cp.Maximize(gain), [X.T @ v == 0]), solvers)) == "agree"
    assert outcome(compare_problems(fit, cp.Problem(cp.Maximize(gain - 1e-6), [X.T @ v == 0]), solvers)) == "differ"


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("wrap", [lambda Q: Q, cp.psd_wrap])
def test_a_gram_matrix_in_a_quad_form(solver, wrap):
    result = compare_problems(primal(0.1), dual(0.1, square=lambda a: cp.quad_form(a, wrap(Z @ Z.T))), solver)
    assert outcome(result) == "agree" and "sum of squares" in str(result)


def test_a_quad_form_that_cvxpy_rejects():
    rounded = dual(1e-4, square=lambda a: cp.quad_form(a, 1e4 * Z @ Z.T - 1e-8 * np.eye(40)))
    assert not rounded.is_dcp()
    assert outcome(compare_problems(SoftMargin(Dataset(100 * X, y), 1e-4).build().problem, rounded)) == "agree"


def test_parameters_are_read_and_the_problems_left_alone():
    C = cp.Parameter(nonneg=True, name="C")
    first, second = primal(C), dual(C)
    with pytest.raises(ValueError, match="Parameter C has no value"):
        compare_problems(first, second)
    C.value = 1.0
    value = first.solve("CLARABEL")
    parts = [*first.variables(), *(rule.dual_variables[0] for rule in first.constraints)]
    before, C.value = [part.value.copy() for part in parts], 3.0
    result = compare_problems(first, second)
    assert result.agree and result.primal == pytest.approx(svm_qp.solve(SoftMargin(DATA, 3)).objective)
    assert first.value == value and all(map(np.array_equal, before, [part.value for part in parts]))
    assert second.status is second.variables()[0].value is second.constraints[0].dual_value is None


def test_a_solved_pair_with_parameters_in_every_place():
    C, rows = cp.Parameter(nonneg=True, value=1.0), cp.Parameter(Z.shape, value=Z)
    w, b, xi, alpha = cp.Variable(3), cp.Variable(), cp.Variable(40, nonneg=True), cp.Variable(40, nonneg=True)
    first = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi)), [rows @ w + y * b >= 1 - xi])
    gain = cp.sum(alpha) - cp.sum_squares(rows.T @ alpha) / 2
    second = cp.Problem(cp.Maximize(gain), [alpha <= C, y @ alpha == 0])
    for C.value in (1.0, 0.2):
        optimum = svm_qp.solve(SoftMargin(DATA, C.value)).objective
        assert [first.solve("CLARABEL"), second.solve("CLARABEL")] == pytest.approx([optimum] * 2)
        result = compare_problems(first, second, "clarabel")
        assert result.agree and result.primal == pytest.approx(optimum)


def test_atoms_that_hold_variables_outside_their_arguments():
    """The least of v^2 / s + s at v = 3 is 6."""
    v, s, t = cp.Variable(), cp.Variable(nonneg=True), cp.Variable()
    first = cp.Problem(cp.Minimize(cp.perspective(cp.square(v), s) + s), [v == 3])
    result = compare_problems(first, cp.Problem(cp.Maximize(3 * t), [cp.abs(t) <= 2]), "clarabel")
    assert result.agree and result.primal == pytest.approx(6)
    assert v.value is s.value is None


def test_atoms_that_hold_a_problem():
    """Both are |u|_1 where u >= 0."""
    u, z, t = cp.Variable(2), cp.Variable(2), cp.Variable()
    inner = cp.Problem(cp.Minimize(cp.sum(z)), [z >= u])
    for atom in (cp.suppfunc(z, [z >= 0, z <= 1])(u), partial_optimize(inner, opt_vars=[z], solver="CLARABEL")):
        first, second = cp.Problem(cp.Minimize(atom), [u >= 1]), cp.Problem(cp.Maximize(t), [t <= 2])
        assert compare_problems(first, second, "clarabel").agree
        assert u.value is z.value is None


def test_registered_solvers(monkeypatch):
    monkeypatch.setattr(registry, "_solvers", dict(registry._solvers))
    svm_qp.register_solver("<scs>", cvxpy_solver="SCS", options=lambda tol, limit: {"eps": tol})
    svm_qp.register_solver("rough", cvxpy_solver="OSQP", options=lambda *_: {"eps_abs": 0.1, "polishing": False})
    svm_qp.register_solver("absent", cvxpy_solver="NO_SUCH")
    result = compare_problems(primal(), dual(), ["<scs>", "rough", "absent"])
    assert outcome(result) == "agree" and "(not used)" in str(result) and "not installed" in str(result)
    assert "&lt;scs&gt;" in result._repr_html_() and "<scs>" not in result._repr_html_()
    assert min(row.violation for row in result.rows if row.solver == "rough") > 1e-5
    assert outcome(compare_problems(primal(), dual(), "rough")) == "No verdict"


def test_without_ecos(monkeypatch):
    monkeypatch.setattr(defines, "INSTALLED_SOLVERS", [name for name in defines.INSTALLED_SOLVERS if name != "ECOS"])
    result = compare_problems(primal(), dual())
    assert outcome(result) == "agree" and "ecos is not installed" in str(result)
    assert [row.solver for row in result.rows] == ["osqp", "clarabel"] * 2


x = cp.Variable(2)


@pytest.mark.parametrize(
    ("second", "solvers", "words"),
    [
        (dual(), "native", "not cvxpy problems. Use osqp"),
        (dual(), "nonesuch", "There is no solver"),
        (dual(), [], "at least one solver"),
        (SoftMargin(DATA).dual(), None, r"build\(\).problem"),
        (cp.Problem(cp.Maximize(1)), None, "no variables"),
        (cp.Problem(cp.Maximize(cp.Variable(boolean=True))), None, "integer variables"),
        (cp.Problem(cp.Maximize(cp.sum_squares(x))), None, "dual is convex: its objective"),
        (cp.Problem(cp.Maximize(x[0]), [x <= 1, cp.norm(x) >= 1]), None, "constraint 1"),
        (cp.Problem(cp.Minimize(cp.quad_form(x, cp.psd_wrap(np.diag([1, -1]))))), None, "both signs"),
    ],
)
def test_refusals(second, solvers, words):
    with pytest.raises(ValueError, match=words):
        compare_problems(primal(), second, solvers)
