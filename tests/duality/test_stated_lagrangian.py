"""The checker for any convex problem: its bounds are true whatever is proposed to it."""

from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest

import svm_qp
from formulations.derivation.atoms.entropies import EXP, LOG, RELATIVE_ENTROPY, Logistic, LogSumExp
from formulations.derivation.atoms.piecewise import ABS, POSITIVE_PART, Largest, Maximum, Norm
from formulations.derivation.atoms.powers import Huber, Power, PowerMean
from formulations.derivation.atoms.spectral import LARGEST_EIGENVALUE, LogDet, MatrixNorm
from formulations.derivation.reading import read
from svm_qp import NotCertifiedWarning
from svm_qp.duality.certificate import gap_between
from svm_qp.duality.derived.minorants import minorant
from svm_qp.duality.derived.region import Region

pytestmark = pytest.mark.filterwarnings("ignore:::cvxpy")

ROWS = {"over": (1,)}
ANYWHERE = [POSITIVE_PART, ABS, Norm(2.0, **ROWS), Norm(3.0, **ROWS), Norm(np.inf, **ROWS), Largest(**ROWS), EXP]
ANYWHERE += [Largest(1.5, **ROWS), Power(2.0), Power(1.5), Logistic(), LogSumExp(**ROWS), LARGEST_EIGENVALUE]
ANYWHERE += [MatrixNorm(), MatrixNorm(nuclear=True), Huber()]
ATOMS = [(atom, 1, False) for atom in ANYWHERE] + [(Maximum(), 3, False), (Maximum(-1), 2, False)]
ATOMS += [(atom, 1, True) for atom in (Power(0.3), Power(-2.0), LOG, LogDet())]
ATOMS += [(atom, 2, True) for atom in (PowerMean(2.0), PowerMean(1.5), PowerMean(0.3), RELATIVE_ENTROPY)]


@pytest.mark.parametrize(("atom", "count", "positive"), ATOMS, ids=str)
def test_a_minorant_lies_below_its_atom_and_a_tangent_touches_it(atom, count, positive):
    rng, settings = np.random.default_rng(0), [np.full((3, 3), 0.7)] * atom.settings

    def point():
        drawn = [rng.uniform(0.1, 3, (3, 3)) if positive else 2 * rng.normal(size=(3, 3)) for _ in range(count)]
        return [x @ x.T for x in drawn] if isinstance(atom, LogDet) else drawn

    def room(slopes, x):
        below = minorant(atom, slopes, settings)
        line = sum((g.value * each).sum(axis=atom.over) for g, each in zip(below.slopes, x, strict=True))
        return atom.curvature * atom.value(*x, *settings) - line - below.offset.value

    for _ in range(30):
        x = point()
        tangent = [atom.curvature * g for g in atom.slopes(*x, *settings)[:count]]
        np.testing.assert_allclose(room(tangent, x), 0, atol=1e-9)
        off = [g * rng.uniform(0.2, 3) if positive else g + rng.normal(size=g.shape) for g in tangent]
        assert room(off, point()).min() > -1e-12


@pytest.mark.parametrize(
    ("upper", "lower", "allowance", "gap"),
    [(2.0, 1.0, 0.0, 0.5), (3e-10, -1e-10, 1e-12, 4e-10), (1e13, -1e13, 2e13, 2e13), (1e-12, 0.0, 0.0, 1.0)],
)
def test_a_gap_around_zero_is_never_less_than_the_distance(upper, lower, allowance, gap):
    assert gap_between(upper, lower, allowance) == pytest.approx(gap)


@pytest.mark.parametrize("unit", [1e-15, 1, 1e3])
def test_a_model_that_explains_nothing_is_not_certified(unit):
    X = np.random.default_rng(1).integers(-3, 4, size=(30, 2)).astype(float)
    w, b = cp.Variable(2, name="w"), cp.Variable(name="b")
    problem = cp.Problem(cp.Minimize(unit * cp.sum_squares(X @ w + b - (X @ [2, -1] + 1e7))))
    assert not svm_qp.certify(problem, values={"w": [0, 0], "b": 1e7}).ok
    assert svm_qp.certify(problem, values={"w": [2, -1], "b": 1e7}).ok


def test_a_huge_allowance_certifies_nothing():
    x = cp.Variable(2, name="x")
    c = svm_qp.certify(cp.Problem(cp.Minimize(x[0] - x[1]), [x[0] >= x[1]]), values={"x": [1e20, 1e20]})
    assert c.codes == ("gap", "rounding") and c.dual <= 0 <= c.primal


def test_a_semidefinite_problem_with_a_duality_gap_is_not_certified():
    S = cp.Variable((3, 3), PSD=True)
    with pytest.warns(NotCertifiedWarning):
        c = svm_qp.solve(cp.Problem(cp.Minimize(S[0, 0] + 1), [S[1, 1] == 0, S[0, 0] + 2 * S[1, 2] == 1])).certificate
    assert not c.ok and c.dual <= 2 <= c.primal


@pytest.mark.parametrize("corner", [1e8, 1e12])
def test_a_huge_entry_does_not_make_a_matrix_semidefinite(corner):
    S = cp.Variable((3, 3), PSD=True)
    region = Region(read(cp.Problem(cp.Minimize(S[0, 0])), {}, keep_parameters=False).problem)
    (x,) = region.problem.unknowns
    point = np.array([[0, 0, 0], [0, 0, 0.5], [0, 0.5, corner]])
    assert region.upper_bound(region.standing({x: point}), {}).value == np.inf
    point[1, 1] = 0.25 / corner
    assert region.upper_bound(region.standing({x: point}), {}).value == 0


@pytest.mark.parametrize("bound", [lambda x: x[1] <= 1e14, lambda x: x <= 1e14, lambda x: cp.abs(x - 1) / 2 <= 5e13])
def test_a_residual_is_charged_over_the_stated_bounds(bound):
    x, k = cp.Variable(2), 1 + 1e-15
    with pytest.warns(NotCertifiedWarning):
        c = svm_qp.solve(cp.Problem(cp.Minimize(1 + x[0] - k * x[1]), [x[0] >= x[1], x >= 0, bound(x)])).certificate
    assert c.dual <= 1 + 10**14 * (1 - Fraction(k))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_ray_needs_every_entry_to_be_small_beside_its_own_terms(sign):
    z = cp.Variable(30)
    problem = cp.Problem(cp.Minimize(sign * z[-1]), [sign * (z[0] - 1) >= 0, sign * (z[1:] - 10 * z[:-1]) >= 0])
    with pytest.warns(NotCertifiedWarning):
        c = svm_qp.solve(problem).certificate
    assert c.dual <= sign * 1e29 <= c.primal


def _kernel_dual(decimals, C):
    rng = np.random.default_rng(2)
    X, a = rng.normal(size=(40, 2)), cp.Variable(40, name="a")
    y = np.where(X[:, 0] + rng.normal(size=40) > 0, 1, -1)
    Q = svm_qp.RBF(0.05)(X).round(decimals) * np.outer(y, y)
    return Q, cp.Problem(cp.Maximize(cp.sum(a) - cp.quad_form(a, Q) / 2), [a >= 0, a <= C, y @ a == 0])


@pytest.mark.parametrize(("decimals", "tol"), [(9, 1e-7), (12, 1e-9), (17, 1e-9)])
def test_a_dropped_eigenvalue_is_charged(decimals, tol):
    Q, problem = _kernel_dual(decimals, 1)
    r = svm_qp.solve(problem, tol=tol)
    a = [Fraction(each) for each in r.values["a"]]
    exact = sum(a) - sum(a[i] * a[j] * Fraction(Q[i, j]) for i in range(40) for j in range(40)) / 2
    assert r.certificate.ok and r.certificate.primal <= exact <= r.certificate.dual


def test_an_indefinite_form_without_bounds_has_no_lower_bound():
    x = cp.Variable(2)
    with pytest.warns(NotCertifiedWarning, match="no bound"):
        r = svm_qp.solve(cp.Problem(cp.Minimize(cp.quad_form(x, np.array([[1, 1], [1, 1 - 1e-11]])) + cp.sum(x))))
    assert r.certificate.dual == -np.inf


@pytest.mark.parametrize(("power", "reach"), [(2, 2e-8), (8, 1e-2)])
def test_a_violation_that_rounding_hides_gives_no_upper_bound(power, reach):
    y = cp.Variable(name="y")
    problem = cp.Problem(cp.Minimize(1 + y), [cp.power(y, power) + 1 <= 1, y >= -reach])
    c = svm_qp.certify(problem, values={"y": -reach})
    assert not c.ok and c.dual <= 1 <= c.primal
