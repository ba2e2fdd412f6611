"""Check a proof that a problem has no optimum (Boyd and Vandenberghe, Convex Optimization, section 5.8)."""

import numpy as np

from formulations.derivation.atoms.entropies import Exp, Log, Logistic, LogSumExp
from formulations.derivation.atoms.piecewise import ABS, POSITIVE_PART, Largest
from formulations.derivation.atoms.powers import Huber, Power, QuadraticForm
from formulations.derivation.atoms.spectral import LogDet
from formulations.derivation.evaluation import Point
from formulations.derivation.nodes import (
    Add,
    Apply,
    Constraint,
    Data,
    MatMul,
    Multiply,
    Node,
    Number,
    Problem,
    fold,
    walk,
    with_arguments,
)
from formulations.numerics.arrays import stored
from svm_qp.duality.derived.lagrangian import Lagrangian
from svm_qp.duality.derived.region import Region, excess_of, zeros_like

_RADIUS = 1e6
"""Rounding in a ray is charged for every point up to so many times the size of the problem's largest number."""


def proves_infeasible(lagrangian: Lagrangian) -> bool:
    """Whether the Lagrangian of a problem whose objective is 0 stays above 0, which no feasible point allows."""
    problem = lagrangian.region.problem
    far = _RADIUS * _largest_number(problem)
    bound = lagrangian.least_value({x: np.full(x.shape, far) for x in problem.unknowns})
    return bound.value > 2 * bound.allowance


def proves_unbounded(problem: Problem, point: Point, direction: Point) -> bool:
    """Whether the point is feasible, and stays so along the direction while the objective improves without limit."""
    region, cone = Region(problem), Region(recession(problem))
    if not np.isfinite(region.value(region.standing(point))):
        return False
    prices = dict.fromkeys(cone.constraints, np.array(_RADIUS * _largest_number(problem)))
    slope = cone.upper_bound(cone.standing(direction), prices)
    return slope.value + 2 * slope.allowance < 0


def recession(problem: Problem) -> Problem:
    """The problem in a direction d: each expression f becomes the limit of f(x + t d) / t, which must be finite.

    A convex f grows no faster than that along d, from any x (Rockafellar, Convex Analysis, section 8).
    """
    rules: list[Constraint] = []

    def homogeneous(node: Node) -> Node:
        return zeros_like(node) if node.constant else node

    def step(node: Node, *args: Node) -> Node:
        match node:
            case _ if node.constant or not args:
                return node
            case Apply():
                moving = [zeros_like(old) if old.constant else new for old, new in zip(node.args, args, strict=True)]
                return _slope_at_infinity(node, moving, rules)
            case Add():
                return Add(*map(homogeneous, args))
        return with_arguments(node, *args)

    done: dict[Node, Node] = {}
    objective = homogeneous(fold(problem.objective, step, done))
    for rule in Region(problem).constraints:
        excess = fold(excess_of(rule), step, done)
        rules.append(Constraint(excess, rule.relation, zeros_like(excess)))
    return Problem(problem.sense, objective, tuple(rule for rule in rules if not rule.left.constant))


def _slope_at_infinity(node: Apply, d: list[Node], rules: list[Constraint]) -> Node:
    """The atom's recession function. What keeps it finite, other than the atom's own domain, joins the rules."""
    match node.atom:
        case Power(p=p) if p > 1:
            size = d[0] if d[0].affine else Apply(ABS, d[0])
            rules.append(Constraint(size, "==" if d[0].affine else "<=", zeros_like(size)))
        case QuadraticForm(P=P):
            rules.append(Constraint(MatMul(P, d[0]), "==", zeros_like(d[0])))
        case Exp():
            rules.append(Constraint(d[0], "<=", zeros_like(d[0])))
        case Power() | Log() | LogDet():
            pass
        case Huber():
            return Multiply(Number(2.0), Multiply(node.args[1], Apply(ABS, d[0])))
        case Logistic():
            return Apply(POSITIVE_PART, d[0])
        case LogSumExp():
            return Apply(Largest(over=node.atom.over), d[0])
        case _:  # positively homogeneous
            return Apply(node.atom, *d)
    return zeros_like(node)


def _largest_number(problem: Problem) -> float:
    leaves = [node for node in walk(*problem.parts) if isinstance(node, Data | Number) and node.literal]
    return max((float(np.abs(stored(node.value)).max(initial=1.0)) for node in leaves), default=1.0)
