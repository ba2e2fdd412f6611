"""A solver, finish or repair that is broken on purpose can cost a certificate, and cannot forge one."""

import math
import warnings
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import svm_qp
from formulations import RBF, Dataset, L1Margin, Regression, RobustMargin, SoftMargin, SquaredHinge
from formulations.numerics.rounding import Measured
from formulations.standard_form.form import Candidate
from formulations.standard_form.forms import Forms
from svm_qp.duality.checker import Repair, check
from svm_qp.duality.witness import checked_twins, checked_witness
from svm_qp.solvers import registry, spaces
from svm_qp.solvers.finish import driver, repair
from svm_qp.solvers.finish.active_set import Search

LINE = Dataset([[-3.0], [-1.0], [1.0], [2.0]], [-1, -1, 1, 1])
TWO = Dataset([[0.0], [1.0]], [-1, 1])
PROBLEMS = {  # each optimum is worked by hand
    "soft": (SoftMargin(LINE, C=0.25), Fraction(3, 8)),  # w = 1/2, with two slacks of 1/2
    "hard": (SoftMargin(LINE, C=math.inf), Fraction(1, 2)),
    "squared": (SquaredHinge(Dataset([[-1.0], [1.0]], [-1, 1]), C=0.25), Fraction(1, 4)),  # w = 1/2
    "L1": (L1Margin(LINE, C=2), Fraction(1)),
    "robust": (RobustMargin(LINE, C=100, radius=0.5), Fraction(2)),  # w = 2
    "regression": (Regression(Dataset([[-1.0], [1.0]], [-2.0, 2.0]), C=10, epsilon=0.5), Fraction(9, 8)),
    "Gram": (SoftMargin(Dataset([[2.0, 1.0], [1.0, 2.0]], [-1, 1]), C=10, kernel=svm_qp.Precomputed()), Fraction(1)),
    "RBF": (SoftMargin(TWO, C=10, kernel=RBF(1.0)), 1 / (1 - math.exp(-1))),
}
FAULTS = {
    "garbage": lambda x: np.random.default_rng(0).normal(size=np.shape(x)) * 10,
    "wrong sign": lambda x: -x,
    "NaN": lambda x: x * math.nan,
    "infinite": lambda x: x + math.inf,
    "zero": lambda x: 0 * x,
    "a little less": lambda x: x * (1 - 1e-6),
    "a little more": lambda x: x * (1 + 1e-6),
    "one entry": lambda x: x + 1e-3 * (np.arange(np.size(x)) == 0).reshape(np.shape(x)),
}
every_fault = pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
every_problem = pytest.mark.parametrize(("problem", "optimum"), PROBLEMS.values(), ids=PROBLEMS)


def spoilt(point, fault, parts=("alpha", "w", "b")):
    return replace(point, **{name: fault(getattr(point, name)) for name in parts if getattr(point, name) is not None})


def assert_true_bounds(certificate, optimum):
    assert certificate.dual <= optimum <= certificate.primal
    if certificate.ok:
        assert certificate.primal == pytest.approx(float(optimum), rel=certificate.tol)


def assert_solves_truly(problem, optimum, **keywords):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        certificate = svm_qp.solve(problem, **keywords).certificate
    assert_true_bounds(certificate, optimum)
    assert certificate.ok or svm_qp.NotCertifiedWarning in [warning.category for warning in caught]
    return certificate


@every_problem
def test_with_nothing_broken_the_optimum_is_certified(problem, optimum):
    assert assert_solves_truly(problem, optimum).ok


@every_fault
@every_problem
def test_the_checker_believes_no_part_of_a_candidate_or_of_a_repair(problem, optimum, fault):
    forms, right = Forms.of(problem.standard_form().centred()), svm_qp.solve(problem)._point
    for parts in (["alpha"], ["w"], ["b"], ["alpha", "w", "b"]):
        wrong = spoilt(right, fault, parts)
        assert_true_bounds(check(forms, wrong, 1e-9).certificates[0], optimum)
        assert_true_bounds(check(forms, right, 1e-9, Repair(wrong.alpha, wrong.w, wrong.b)).certificates[0], optimum)
    with_inflation = Repair(right.alpha, right.w, right.b, float(fault(np.array(0.5))))
    assert_true_bounds(check(forms, right, 1e-9, with_inflation).certificates[0], optimum)


@every_problem
def test_a_repair_cannot_pass_off_a_wrong_candidate_as_the_optimum(problem, optimum):
    forms, right = Forms.of(problem.standard_form().centred()), svm_qp.solve(problem)._point
    for part, code in (("alpha", "dual_infeasible"), ("w", "primal_infeasible")):
        wrong = spoilt(right, FAULTS["a little less"], [part])
        assert code in check(forms, wrong, 1e-9, Repair(right.alpha, right.w, right.b)).certificates[0].codes


@every_fault
def test_a_wrong_correction_in_extended_precision(fault):
    problem, optimum = PROBLEMS["RBF"]
    right = svm_qp.solve(problem)._point
    proposed = Repair(right.alpha, right.w, right.b, correction=(fault(right.w), fault(right.b)))
    assert_true_bounds(check(Forms.of(problem.standard_form()), right, 1e-9, proposed).certificates[0], optimum)


@every_fault
@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize("name", ["native", "libsvm", "clarabel"])
def test_a_broken_solver(name, refine, fault, monkeypatch):
    solver = type(registry.lookup(name))
    propose_all, calls = solver.propose_all, []

    def broken(*arguments):
        calls.append(name)
        return [replace(each, candidate=spoilt(each.candidate, fault)) for each in propose_all(*arguments)]

    monkeypatch.setattr(solver, "propose_all", broken)
    for problem in ("soft", "regression", "RBF"):
        assert_solves_truly(*PROBLEMS[problem], solver=name, refine=refine)
    assert len(calls) >= 3


@every_fault
@every_problem
def test_a_broken_finish_that_claims_to_have_settled(problem, optimum, fault, monkeypatch):
    for penalty in driver._SEARCHES:
        monkeypatch.setitem(driver._SEARCHES, penalty, lambda form, point, *_: Search(spoilt(point, fault), True, 1))
    assert_solves_truly(problem, optimum, solver="clarabel")


@every_fault
@every_problem
def test_a_broken_repair(problem, optimum, fault, monkeypatch):
    right = svm_qp.solve(problem)._point
    monkeypatch.setattr(repair, "feasible_multipliers", lambda form, alpha: fault(alpha))
    monkeypatch.setattr(repair, "_inflation_for_margins", lambda form, r: float(fault(np.array(0.5))))
    monkeypatch.setattr(repair, "best_intercepts", lambda form, w: fault(right.b))
    form = problem.standard_form().centred()
    for given in (right, Candidate(right.alpha)):
        assert_true_bounds(repair.judge(form, given, 1e-9).certificate, optimum)


@pytest.mark.parametrize("name", ["soft", "hard", "RBF", "Gram"])
def test_no_number_from_a_solvers_space_reaches_a_certificate(name, monkeypatch):
    problem, optimum = PROBLEMS[name]
    right = svm_qp.solve(problem)._point
    form = spaces.working(problem.standard_form().centred())
    kind = type(form.space)
    honest = kind.measure_scores

    def poisoned(*arguments):
        scores = honest(*arguments)
        return Measured(2 * scores.value, scores.error, scores.size)

    monkeypatch.setattr(kind, "measure_scores", poisoned)
    assert form.space.measure_scores(right.w).value == pytest.approx(2 * form.space.stated.scores(right.w))
    certificate = check(Forms.of(form), right, 1e-9, Repair(right.alpha, right.w, right.b, 1e-12)).certificates[0]
    assert certificate.ok
    assert_true_bounds(certificate, optimum)
    assert_solves_truly(problem, optimum, solver="native")


def test_a_false_witness_is_refused():
    hard, soft = (SoftMargin(Dataset([[0.0], [0.0], [1.0]], [-1, 1, 1]), C=C).standard_form() for C in (math.inf, 1))
    twins, ones = np.array([0, 1]), np.ones(2)
    assert checked_twins(hard, twins)
    assert checked_witness(hard, twins, ones)
    assert not checked_twins(soft, twins)
    assert not checked_witness(soft, twins, ones)
    assert not checked_twins(hard, np.array([0, 2]))
    assert not checked_witness(hard, np.array([0, 2]), ones)
    separable = SoftMargin(Dataset([[0.0], [1.0], [2.0]], [-1, 1, 1]), C=math.inf).standard_form()
    assert not checked_witness(separable, np.arange(3), np.array([1.0, 2.0, -1.0]))  # all three sums hold
