"""The checker's reading of a problem is compared with cvxpy's values of it."""

import tracemalloc
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from textbook import PRIMALS

from formulations.derivation import algebra as al
from formulations.derivation.dual import primal_of
from formulations.derivation.loops import Loops
from formulations.derivation.nodes import ONE, ZERO, Add, Constraint, Multiply, Number, Sum, Take, Unknown
from formulations.derivation.translation import cones, translator
from svm_qp.duality.derived.agreement import disagreement

A = np.random.default_rng(0).normal(size=(6, 3))


def least(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), list(constraints))


def verdict(primal, value=0.5):
    return disagreement(primal, {each: np.full(each.shape, value) for each in primal.problem.unknowns})


def changed(primal, **parts):
    return replace(primal, problem=replace(primal.problem, **parts))


def answer(primal):
    """cvxpy's own solution, as a point."""
    primal.source.solve(solver="CLARABEL")
    point = {}
    for variable in primal.source.variables():
        primal.variables[primal.aliases[variable.id]].assign(point, variable.value)
    return {each: point.get(each, np.zeros(each.shape)) for each in primal.problem.unknowns}


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("name", PRIMALS)
def test_textbook_problems_agree_at_their_answers(name):
    primal = primal_of(PRIMALS[name][0]())
    assert disagreement(primal, answer(primal)) == ""


@pytest.mark.parametrize("scale", [1e-12, 1e-4, 1e5, 1e12])
def test_badly_scaled_problems_agree_and_a_small_error_in_them_does_not(scale):
    w, X = cp.Variable(3), scale * A * [1e-5, 1, 1e5]
    loss = cp.sum(cp.logistic(X @ w)) + cp.sum(cp.huber(X @ w - scale)) + scale * cp.pnorm(w, 2.34567)
    primal = primal_of(least(loss, X @ w + 1e9 >= 1e9, cp.sum(cp.power(w, 1.23456)) <= scale, X[0] @ w == scale))
    assert [verdict(primal, value) for value in (0, 1e-9, 1 / scale, 1e9)] == [""] * 4
    assert "objective" in verdict(changed(primal, objective=Multiply(Number(1 + 1e-7), primal.problem.objective)))


CONES = {
    "SOC": lambda M: cp.SOC(M[0] + 1, M, axis=0),
    "SOC by rows": lambda M: cp.SOC(M[0] + 1, M, axis=1),
    "ExpCone": lambda M: cp.ExpCone(*M),
    "PowCone3D": lambda M: cp.PowCone3D(*M, [0.3, 0.6, 0.3]),
    "PowConeND": lambda M: cp.PowConeND(M[:2], M[2], np.array([[0.25] * 3, [0.75] * 3])),
    "PSD": lambda M: M >> np.eye(3),
    "equality": lambda M: M[0] == M[1] + 1,
    "NonNeg": lambda M: cp.NonNeg(M[0] + 1),
    "partly void": lambda M: M[0] <= np.array([1, np.inf, 2]),
}


@pytest.mark.parametrize("name", CONES)
def test_each_kind_of_constraint_agrees_and_is_missed_when_dropped(name):
    M = cp.Variable((3, 3))
    primal = primal_of(least(cp.sum_squares(M), CONES[name](M).set_label("mine")))
    assert verdict(primal) == ""
    assert "constraint 'mine'" in verdict(changed(primal, constraints=()))


@pytest.mark.parametrize(
    ("atom", "rule"),
    [
        ("NegExpression", lambda read, e: read(e.args[0])),
        ("Sum", lambda read, e: Sum(read(e.args[0]), (0,))),
        ("abs", lambda read, e: read(e.args[0])),
    ],
    ids=["sign", "axis", "atom"],
)
def test_a_wrong_rule_is_caught(monkeypatch, atom, rule):
    M = cp.Variable((3, 3))
    e = A[0] @ cp.sum(M, axis=1) - M[0, 1] + cp.abs(M[1, 2])
    monkeypatch.setitem(translator.RULES, atom, rule)
    assert verdict(primal_of(least(e))).startswith("the objective is")
    assert verdict(primal_of(least(M[0, 0], e <= 1))).startswith("constraint 0")


def test_a_loop_that_is_stacked_wrongly_is_caught(monkeypatch):
    w = cp.Variable(3)
    problem = least(cp.norm(w), *(A[i] @ w <= i for i in range(6)))
    assert verdict(primal_of(problem)) == ""
    stack = Loops.stack
    monkeypatch.setattr(Loops, "stack", lambda self, nodes: stack(self, [*nodes[:-1], nodes[0]]))
    assert verdict(primal_of(problem)).startswith("constraint 5")


def test_a_diagonal_of_one_entry_that_fills_the_matrix_is_caught(monkeypatch):
    x = cp.Variable(1)
    monkeypatch.setitem(translator.RULES, "diag_vec", lambda read, e: al.fill(read(e.args[0]), e.shape))
    assert verdict(primal_of(least(cp.sum(cp.diag(x, 1)), x >= 1))).startswith("the objective is")


def test_a_domain_that_a_zero_weight_loses_is_caught(monkeypatch):
    x = cp.Variable()
    problem = least(cp.square(x + 1) - 0 * cp.log(x + 1000))
    assert verdict(primal_of(problem)) == ""
    monkeypatch.setitem(translator.RULES, "log", lambda read, e: ZERO)
    assert verdict(primal_of(problem)).startswith("the domain of log in the objective")


def test_a_constant_outside_a_domain_is_caught(monkeypatch):
    z, constraint = cp.Variable(), cones.constraint
    rule = cp.PowCone3D(-1, 1, z, 0.5)
    monkeypatch.setattr(cones, "constraint", lambda read, c: constraint(read, cp.PowCone3D(0, 1, z, 0.5)))
    assert verdict(primal_of(least(cp.square(z), rule)), 0.0).startswith("the domain of constraint 0")


@pytest.mark.parametrize(
    "attribute", [{"symmetric": True}, {"PSD": True}, {"diag": True}, {"sparsity": ([0, 1], [1, 1])}], ids=str
)
def test_a_dropped_pattern_is_caught(monkeypatch, attribute):
    M = cp.Variable((2, 2), name="M", **attribute)
    assert verdict(primal_of(least(cp.sum_squares(M)))) == ""
    monkeypatch.setattr("formulations.derivation.reading.declared", lambda variable: Unknown(variable.shape))
    assert verdict(primal_of(least(cp.sum_squares(M)))).startswith("the variable M")


def test_a_variable_with_too_few_free_entries_is_caught(monkeypatch):
    M = cp.Variable((2, 2), name="M")
    monkeypatch.setattr("formulations.derivation.reading.declared", lambda _: Unknown((2, 2), symmetric=True))
    assert verdict(primal_of(least(cp.sum_squares(M)))) == "the variable M has 4 free entries for cvxpy and 3 as read"


@pytest.mark.parametrize("attribute", [{"nonneg": True}, {"bounds": [-1e6, 1e6]}, {"NSD": True}], ids=str)
def test_a_dropped_bound_is_caught(attribute):
    primal = primal_of(least(cp.sum_squares(cp.Variable((2, 2), name="M", **attribute))))
    assert verdict(primal) == ""
    assert verdict(changed(primal, constraints=primal.problem.constraints[1:])).startswith("an attribute of M")


def test_an_extra_constraint_and_a_wrong_sense_are_caught():
    x = cp.Variable(2)
    primal = primal_of(least(cp.sum_squares(x), x <= 5))
    extra = Constraint(Take(primal.problem.unknowns[0], np.array(0)), "<=", ONE)
    assert verdict(changed(primal, constraints=(*primal.problem.constraints, extra))).startswith("a constraint as read")
    assert "maximised" in verdict(changed(primal, sense=-1))


def test_atoms_read_through_cones_are_checked_at_a_feasible_point():
    x = cp.Variable(2)
    primal = primal_of(least(cp.quad_over_lin(x[0], x[1])))
    assert len(primal.problem.unknowns) == 2
    assert verdict(primal) == ""
    assert "objective" in verdict(changed(primal, objective=Add(primal.problem.objective, Number(-0.01))))
    primal = primal_of(least(cp.sum(x), cp.quad_over_lin(x[0], x[1]) <= 0.6))
    point = {each: np.array([2.0, 1.0]) if each.shape else np.array(0.5) for each in primal.problem.unknowns}
    assert disagreement(primal, point) == ""
    assert "constraint 0" in disagreement(changed(primal, constraints=primal.problem.constraints[:1]), point)


def test_the_users_variables_keep_their_values():
    x, s = cp.Variable(2), cp.Variable(nonneg=True)
    primal = primal_of(least(cp.perspective(cp.sum_squares(x), s) + cp.norm1(x - 1) + s))
    before = [each.value for each in (x, s)]
    assert verdict(primal) == ""
    assert x.value is before[0]
    assert s.value is before[1]


def test_sparse_data_stays_sparse():
    n = 3000
    X, y, w = sp.eye_array(n, format="csr"), np.resize([1.0, -1.0], n), cp.Variable(n)
    primal = primal_of(least(cp.sum(cp.pos(1 - (cp.multiply(y[:, None], X) / 3 + 2 * cp.Constant(X)) @ w))))
    tracemalloc.start()
    try:
        assert verdict(primal) == ""
        assert tracemalloc.get_traced_memory()[1] < n * n
    finally:
        tracemalloc.stop()
