"""Problems at the edges of cvxpy: domains, Parameters at 0, cones' multipliers, and what is refused."""

import inspect
import math
import pickle

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.constraints.constraint import Constraint
from sweep_problems import problem_of, verdict_of

import svm_qp
from formulations.derivation.translation import vocabulary
from formulations.derivation.translation.translator import RULES
from formulations.numerics.arrays import dense

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:cvxpy", "ignore:.*(DPP|inaccurate|dimension|approximated)")


def assert_optimum(problem, expected):
    certificate = svm_qp.solve(problem).certificate
    assert certificate.ok and certificate.primal == pytest.approx(expected, rel=1e-8)
    assert svm_qp.dualize(problem).problem.solve("CLARABEL") == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("first", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in range(40, 400, 40))])
def test_seeded_problems_have_no_fault(first):
    verdicts = {seed: verdict_of(seed) for seed in range(first, first + 40)}
    assert not {seed: verdict.faults for seed, verdict in verdicts.items() if verdict.faults}
    assert sum(verdict.has_reference and verdict.outcome == "certified" for verdict in verdicts.values()) >= 20


@pytest.mark.parametrize(
    "seed", [658, 3216, 3403, 4226, 4233, 5041, 7359, 7879, 8208, 9211, 10228, 11077, 15446, 19019]
)
def test_a_seed_that_once_had_a_fault_has_none(seed):
    assert verdict_of(seed).faults == []


def test_an_atom_that_is_always_infinite_has_no_dual():
    x = cp.Variable()
    with pytest.raises(ValueError, match="infinite whatever the variables are"):
        svm_qp.dualize(cp.Problem(cp.Minimize(cp.square(x) - cp.log(0 * x))))


# The closed list.

KNOWN_ATOMS = {*RULES, *vocabulary.UNCHANGED, *vocabulary.SELECTIONS, *vocabulary.STACKS}
KNOWN_ATOMS |= vocabulary.LINEAR_MAPS | vocabulary.CONIC
LEAVES_AND_BASES = "Variable Parameter CallbackParam Constant Wrap LogicExpression _NaryLogicExpression"
NOT_CONVEX = """And Not Or Xor Prod asinh atan atan2 atanh ceil condition_number cos cumprod dist_ratio eye_minus_inv
    floor gen_lambda_max gmatmul length normcdf one_minus_pos pf_eigenvalue sign sin sinh tan tanh FiniteSet"""
APPROXIMATE_OR_INTERNAL = "quantum_rel_entr RelEntrConeQuad OpRelEntrConeQuad SvecPSD SymbolicQuadForm"


def classes_under(base):
    return {base}.union(*map(classes_under, base.__subclasses__()))


INSTALLED = {
    kind.__name__
    for kind in classes_under(cp.Expression) | classes_under(Constraint)
    if kind.__module__.startswith("cvxpy.") and not inspect.isabstract(kind)
}


def test_every_class_and_attribute_of_cvxpy_is_known_or_refused():
    refused = {*NOT_CONVEX.split(), *APPROXIMATE_OR_INTERNAL.split()}
    assert not refused & (KNOWN_ATOMS | vocabulary.CONSTRAINTS)
    assert not INSTALLED - KNOWN_ATOMS - vocabulary.CONSTRAINTS - refused - set(LEAVES_AND_BASES.split())
    unknown = set(cp.Variable().attributes) - vocabulary.ATTRIBUTES
    assert unknown == {"boolean", "integer", "complex", "imag", "hermitian"}


def test_the_generator_draws_all_that_is_known():
    stack = [problem_of(seed)[0] for seed in range(1500)]
    drawn = {name for problem in stack for x in problem.variables() for name, value in x.attributes.items() if value}
    while stack:
        drawn.add(type(part := stack.pop()).__name__)
        stack += getattr(part, "args", part)
    missing = ((KNOWN_ATOMS | vocabulary.CONSTRAINTS) & INSTALLED | vocabulary.ATTRIBUTES) - drawn
    assert not missing


class Doubled(cp.abs):
    def numeric(self, values):
        return 2 * np.abs(values[0])


class Strict(cp.constraints.Inequality):
    pass


@pytest.mark.parametrize(
    ("state", "words"),
    [
        (lambda x: Doubled(x) <= 1, "Doubled is not one of cvxpy's own"),
        (lambda x: cp.geo_mean(2 - Doubled(x)) >= 1, "Doubled is not one of cvxpy's own"),
        (lambda x: Strict(x, x + 1), "Strict is not one of cvxpy's own"),
        (lambda x: cp.constraints.RelEntrConeQuad(x, x, x, 2, 2), "RelEntrConeQuad constraint has no dual"),
        (lambda x: cp.quantum_rel_entr(cp.diag(x), cp.diag(x + 1)) <= 1, "quantum_rel_entr has no dual"),
        (lambda x: x[:0] >= 1, "has no entries"),
        (lambda x: x / np.array([1, 0]) <= 1, "divides by 0"),
        (lambda x: x <= -np.inf, "NaN or infinity"),
        (lambda x: cp.power(x, cp.Parameter(name="p", value=2.0)) <= 1, "Parameter p in an exponent|not DCP"),
        (lambda x: cp.PowCone3D(*x, 1, cp.Parameter(name="a", value=0.3)), "Parameter a in the exponents"),
    ],
)
def test_what_is_not_known_is_refused_by_name(state, words):
    x = cp.Variable(2)
    with pytest.raises(ValueError, match=words):
        svm_qp.dualize(cp.Problem(cp.Minimize(cp.sum(x)), [state(x)]))


# Shapes.


@pytest.mark.parametrize("offset", [-2, -1, 1])
def test_an_offset_diagonal_of_one_entry(offset):
    x = cp.Variable(1)
    assert_optimum(cp.Problem(cp.Minimize(cp.sum(cp.diag(x, offset))), [x >= 1]), 1)


@pytest.mark.parametrize("shape", [(2, 2, 2), (1, 3, 3), (2, 2, 1, 1), (2, 1, 2, 2)])
@pytest.mark.parametrize("attribute", ["symmetric", "PSD", "NSD"])
def test_a_stack_of_symmetric_matrices_is_projected_one_by_one(shape, attribute):
    target = np.random.default_rng(1).normal(size=shape)
    eigenvalues, Q = np.linalg.eigh((target + target.swapaxes(-1, -2)) / 2)
    kept = np.clip(eigenvalues, 0 if attribute == "PSD" else -np.inf, 0 if attribute == "NSD" else np.inf)
    nearest = Q * kept[..., None, :] @ Q.swapaxes(-1, -2)
    X = cp.Variable(shape, name="X", **{attribute: True})
    problem = cp.Problem(cp.Minimize(1 + cp.sum_squares(X - target)), [])
    assert_optimum(problem, 1 + np.sum((nearest - target) ** 2))
    np.testing.assert_allclose(svm_qp.solve(problem).values["X"], nearest, atol=1e-4)


def test_only_the_symmetric_part_of_a_semidefinite_constraint_counts():
    X, cost, roof = cp.Variable((2, 2), symmetric=True), np.array([[2, 3], [-3, 2]]), np.array([[1, -1], [1, 1]])
    assert_optimum(cp.Problem(cp.Maximize(cp.sum(cp.multiply(cost, X))), [X << roof]), 4)


# Domains.

IDLE = {
    "a weight of 0": lambda x: (0 * cp.sum(cp.log(x)), []),
    "weights of 0": lambda x: (np.zeros(2) @ cp.sqrt(x), []),
    "a Parameter that is 0": lambda x: (cp.Parameter(nonneg=True, value=0) * cp.sum(cp.sqrt(x)), []),
    "a weight of 0 in a constraint": lambda x: (0, [0 * cp.log(x) >= -1]),
    "an infinite bound": lambda x: (0, [cp.sqrt(x) >= -np.inf]),
    "one infinite bound": lambda x: (0, [cp.sqrt(x) >= np.array([-np.inf, -1])]),
    "a loop of infinite bounds": lambda x: (0, [cp.log(x[k % 2] + k // 2) >= -np.inf for k in range(6)]),
    "an entry that is not taken": lambda x: (cp.hstack([cp.log(x), np.zeros(1)])[2], []),
    "a cone's other argument": lambda x: (0, [cp.PowCone3D(x, np.zeros(2), cp.Variable(2), 0.3)]),
}


@pytest.mark.parametrize("name", IDLE)
def test_an_atom_without_effect_keeps_its_domain(name):
    x = cp.Variable(2)
    term, rules = IDLE[name](x)
    assert_optimum(cp.Problem(cp.Minimize(cp.sum_squares(x + 1) - term), rules), 2)


def test_a_sixth_power_needs_a_nonnegative_argument():
    x = cp.Variable()
    assert_optimum(cp.Problem(cp.Minimize(cp.square(x + 4) + cp.power(x, 6))), 16)


@pytest.mark.parametrize(
    ("state", "expected"), [(lambda x: cp.power(x, 6, approx=False), 10), (lambda x: cp.power(cp.sqrt(x), 0), 17)]
)
def test_where_cvxpy_solves_on_another_domain_than_it_states_nothing_is_certified(state, expected):
    x = cp.Variable()
    problem = cp.Problem(cp.Minimize(cp.square(x + 4) + state(x)))
    assert svm_qp.dualize(problem).problem.solve("CLARABEL") == pytest.approx(expected, rel=1e-5)
    with pytest.warns(svm_qp.NotCertifiedWarning, match="does not read this problem as cvxpy does"):
        assert not svm_qp.solve(problem).certificate.ok


def test_one_weight_of_zero_keeps_its_entrys_domain():
    x = cp.Variable(2)
    assert_optimum(cp.Problem(cp.Minimize(cp.sum_squares(x + 1) - np.array([0, 4]) @ cp.log(x))), 5)


@pytest.mark.parametrize(
    "state",
    [
        lambda x, c: cp.PowCone3D(c, 1, x, 0.5),
        lambda x, c: cp.PowConeND(cp.hstack([c, 1, 2]), x, np.array([0.2, 0.3, 0.5])),
        lambda x, c: cp.ExpCone(x, c, cp.Constant(1)),
        lambda x, c: cp.kl_div(c, x) <= 5,
        lambda x, c: cp.rel_entr(x, c) <= 5,
        lambda x, c: cp.sum(cp.kl_div(cp.hstack([x, c]), 1.5)) <= 5,
        lambda x, c: cp.quad_over_lin(x, c) <= 5,
    ],
)
@pytest.mark.parametrize("make", [cp.Constant, lambda value: cp.Parameter(value=value)])
def test_a_constant_outside_a_domain_is_infeasible(state, make):
    x = cp.Variable()
    problem = cp.Problem(cp.Minimize(cp.square(x)), [state(x, make(-1.0))])
    with pytest.raises(svm_qp.InfeasibleError):
        svm_qp.solve(problem)
    assert svm_qp.dualize(problem).problem.solve("CLARABEL") == math.inf


def test_an_infinite_entry_of_a_stack_puts_no_infinity_in_the_dual():
    x = cp.Variable()
    dual = svm_qp.dualize(cp.Problem(cp.Minimize(x), [cp.inv_pos(cp.hstack([x, 0])) <= 4])).problem
    assert all(np.isfinite(dense(each.value)).all() for each in dual.constants())


# Parameters.

LOSSES = {
    "square": cp.square,
    "squared hinge": lambda u: cp.square(cp.pos(u)),
    "huber": cp.huber,
    "cube": lambda u: cp.abs(u) ** 3,
    "logistic": cp.logistic,
    "exp": cp.exp,
    "entropy": lambda u: -cp.entr(u),
    "log_sum_exp": cp.log_sum_exp,
    "log_det": lambda u: -cp.log_det(cp.diag(u)),
}


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("shape", [(), (3,)])
def test_the_dual_is_right_where_a_weight_becomes_zero(name, shape):
    x, C = cp.Variable(3), cp.Parameter(shape, nonneg=True)
    cost = cp.sum_squares(x - np.array([2, 1, 3])) + cp.sum(cp.multiply(C, LOSSES[name](x)))
    problem = cp.Problem(cp.Minimize(1 + cost), [cp.sum(x) <= 4])
    dual = svm_qp.dualize(problem).problem
    assert C.id in {each.id for each in dual.parameters()}
    for C.value in (np.full(shape, 0.5), np.zeros(shape), np.resize([2.0, 0], shape)):
        assert dual.solve("CLARABEL") == pytest.approx(problem.solve("CLARABEL"), rel=1e-5)


@pytest.mark.parametrize(
    ("state", "attribute", "value", "expected"),
    [
        (lambda x, C: (-C * cp.sum_squares(x), []), "nonpos", -1, -0.5),
        (lambda x, C: (C * cp.square(x)[0], []), "pos", 1, -2.25),
        (lambda x, C: (0, [C * cp.sum_squares(x) <= 1]), "nonneg", 0, -4),
    ],
)
def test_a_parameter_that_weighs_squares_in_other_ways(state, attribute, value, expected):
    x, C = cp.Variable(2), cp.Parameter(value=value, **{attribute: True})
    term, rules = state(x, C)
    dual = svm_qp.dualize(cp.Problem(cp.Minimize(cp.sum(x) + term), [x >= -2, *rules])).problem
    assert dual.solve("CLARABEL") == pytest.approx(expected, rel=1e-5)


def test_the_dual_of_a_qp_with_a_weight_that_may_vanish_is_a_qp():
    x, C = cp.Variable(2), cp.Parameter(nonneg=True, value=0)
    dual = svm_qp.dualize(cp.Problem(cp.Minimize(cp.sum(x) + C * cp.sum_squares(x)), [x >= 1])).problem
    copy = pickle.loads(pickle.dumps(dual))
    assert dual.solve("OSQP") == pytest.approx(2, abs=1e-4)
    copy.param_dict[C.name()].value = 1
    assert copy.solve("OSQP") == pytest.approx(4, abs=1e-4)


@pytest.mark.parametrize(("value", "expected"), [(1, 4), (-0.5, 42), (0, math.inf)])
def test_the_dual_is_dcp_with_a_parameter_of_either_sign(value, expected):
    x, q = cp.Variable(3), cp.Parameter()
    dual = svm_qp.dualize(cp.Problem(cp.Minimize(cp.sum_squares(x - np.array([2, -1, 3]))), [q * x >= 1])).problem
    q.value = value
    assert dual.solve("CLARABEL") == pytest.approx(expected)


# Cones.

CONES = {
    "second order": lambda x: cp.SOC(x[0], x[1:]),
    "columns of second order": lambda x: cp.SOC(x[:2], cp.vstack([x[2:], 1 - x[:2] / 2, x[2:] + 1])),
    "exponential": lambda x: cp.ExpCone(x[:2], np.ones(2), x[2:]),
    "power": lambda x: cp.PowCone3D(x[0], cp.Constant(1), x[3], 0.3),
    "power of three": lambda x: cp.PowConeND(x[:3] + 2, x[3], np.array([0.2, 0.3, 0.5])),
    "stack of semidefinite": lambda x: cp.stack([cp.diag(x[:2]), cp.diag(x[2:]) + 1]) >> 0,
}


@pytest.mark.parametrize("name", CONES)
def test_a_cones_multiplier_is_cvxpys_and_certify_takes_it_back(name):
    x = cp.Variable(4)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - np.array([1, -2, -3, 4]))), [cone := CONES[name](x)])
    r, d = svm_qp.solve(problem), svm_qp.dualize(problem)
    problem.solve("CLARABEL")
    d.problem.solve("CLARABEL")
    formulas = d.multipliers[cone]
    derived = [each.value for each in formulas] if isinstance(formulas, list) else formulas.value
    for ours in (r.multipliers[cone], derived):
        for part, expected in zip(ours, cone.dual_value, strict=True):
            np.testing.assert_allclose(np.squeeze(part), np.squeeze(expected), atol=5e-3, strict=True)
    assert svm_qp.certify(problem, values=r.values, multipliers=r.multipliers).ok
    halved = [np.multiply(part, 0.5) for part in r.multipliers[cone]]
    assert svm_qp.certify(problem, values=r.values, multipliers={cone: halved}).dual < 0.9 * r.objective


def test_a_loop_of_cones_is_one_family():
    x, t, points = cp.Variable(2), cp.Variable(), np.array([[1, 0], [-1, 0], [0, 0.5], [0.1, 0], [0, -0.3]])
    problem = cp.Problem(cp.Minimize(t), [cp.SOC(t, x - p).set_label(f"ball{k}") for k, p in enumerate(points)])
    multipliers = svm_qp.solve(problem).multipliers
    np.testing.assert_allclose(multipliers["ball"][0].ravel(), [0.5, 0.5, 0, 0, 0], atol=1e-4)
    np.testing.assert_allclose(multipliers["ball1"][1], [-0.5, 0], atol=1e-4)
    assert len(svm_qp.dualize(problem).problem.variables()) <= 2
    with pytest.raises(ValueError, match="list of arrays with the shapes"):
        svm_qp.certify(problem, multipliers={"ball0": 0.5})


# Atoms that go through cvxpy's cones.


def test_one_log_det_in_the_objective_and_in_a_constraint():
    S = cp.Variable((2, 2), symmetric=True)
    volume = cp.log_det(S)
    assert_optimum(cp.Problem(cp.Maximize(volume - cp.trace(S)), [volume >= 1]), 1 - 2 * math.sqrt(math.e))


@pytest.mark.parametrize("weights", [[0.1, np.pi, 1], [0, np.pi, 1]])
def test_geo_mean_keeps_its_axis_and_its_exact_weights(weights):
    X, roof = cp.Variable((3, 2)), np.arange(1.0, 7).reshape(3, 2)
    expected = np.exp(np.average(np.log(roof), axis=0, weights=weights)).sum()
    assert_optimum(cp.Problem(cp.Maximize(cp.sum(cp.geo_mean(X, weights, axis=0))), [roof >= X]), expected)


def test_a_support_function():
    z, u = cp.Variable(2), cp.Variable(2)
    assert_optimum(cp.Problem(cp.Minimize(cp.suppfunc(z, [z >= 0, z <= 1])(u)), [u >= 1]), 2)


@pytest.mark.parametrize("size", [1e15, 1e17, 1e30])
@pytest.mark.parametrize("small", [-1.0, 1e-5])
@pytest.mark.parametrize("other_slope", [0, 1e10])
def test_huge_multipliers_cannot_hide_that_the_objective_falls_for_ever(size, small, other_slope):
    X, y = cp.Variable((2, 2), symmetric=True), cp.Variable()
    cone, corner, sign = X >> 0, X[0, 0] == 0, y >= 0
    problem = cp.Problem(cp.Minimize(other_slope * y - X[1, 1]), [cone, corner, sign])
    multipliers = {cone: np.diag([size, small]), corner: size, sign: other_slope}
    certificate = svm_qp.certify(problem, values={X: np.zeros((2, 2)), y: 0}, multipliers=multipliers)
    assert not certificate.ok
    assert certificate.dual == -np.inf
