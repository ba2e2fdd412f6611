"""The feasible region of a problem, and the upper bound that a point in it gives."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulations.derivation.atoms.piecewise import Norm
from formulations.derivation.atoms.spectral import LARGEST_EIGENVALUE, symmetric_part
from formulations.derivation.evaluation import Evaluation, Jacobians, Point
from formulations.derivation.nodes import (
    ZERO,
    Add,
    Apply,
    Broadcast,
    Constraint,
    Multiply,
    Node,
    Number,
    Problem,
    Take,
    Transpose,
    Unknown,
    walk,
)
from formulations.numerics.arrays import EPS, Array
from svm_qp.duality.certificate import Bound

ROUNDING_LEVEL = 8.0
"""A violation of up to so many times its own rounding error is charged for. A larger one makes a point infeasible."""


@dataclass(frozen=True, eq=False)
class Standing:
    """A point, and at it the value and the rounding error of each row of a region."""

    at: Evaluation
    value: Array
    error: Array
    is_equality: Array

    @property
    def point(self) -> Point:
        return self.at.point

    @cached_property
    def violation(self) -> Array:
        """By how much each row is broken. It is infinite where a row has no value."""
        excess = np.where(self.is_equality, np.abs(self.value), np.maximum(self.value, 0.0))
        return np.where(np.isnan(excess) | ~np.isfinite(self.error), np.inf, excess)

    @cached_property
    def broken(self) -> Array:
        """Which rows are broken by more than rounding."""
        return np.asarray(np.isinf(self.violation) | (self.violation > ROUNDING_LEVEL * self.error))


class Region:
    """The points that meet a problem's constraints and lie in the domains of its atoms.

    Attributes:
        domains: A constraint for each expression that an atom needs to be at least 0.
        constraints: The problem's own, and then the domains.
        rows: For each of those, the expression that it keeps at or below 0.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.jacobians = Jacobians(problem.unknowns)
        self.atoms = [node for node in walk(*problem.parts) if isinstance(node, Apply) and not node.constant]
        insides = dict.fromkeys(inside for node in self.atoms for inside in node.atom.domain(*node.args))
        self.domains = {inside: Constraint(zeros_like(inside), "<=", inside) for inside in insides}
        self.constraints = [*problem.constraints, *self.domains.values()]
        self.rows = [
            Apply(LARGEST_EIGENVALUE, excess_of(rule)) if rule.relation == "<<" else excess_of(rule)
            for rule in self.constraints
        ]
        equalities = np.array([rule.relation == "==" for rule in self.constraints], dtype=bool)
        self.is_equality = np.repeat(equalities, [row.size for row in self.rows])

    def standing(self, point: Point, *, compensated: bool = False) -> Standing:
        """Evaluate the rows at this point."""
        at = Evaluation(point, compensated=compensated)
        return Standing(at, *constraint_values(self.rows, at), self.is_equality)

    def value(self, standing: Standing) -> float:
        """The objective as a minimisation, rounded up. It is infinite at an infeasible point."""
        if standing.broken.any():
            return math.inf
        objective = standing.at.ball(self.problem.objective)
        value = float(self.problem.sense * objective.value + objective.error)
        return value if math.isfinite(value) else math.inf

    def upper_bound(self, standing: Standing, multipliers: Mapping[Constraint, Array]) -> Bound:
        """The objective as a minimisation. What rounding leaves of each violation is charged at its multiplier."""
        if math.isinf(self.value(standing)):
            return Bound(math.inf, 0.0)
        objective = standing.at.ball(self.problem.objective)
        worst = np.maximum(np.where(self.is_equality, np.abs(standing.value), standing.value) + standing.error, 0.0)
        allowance, start = float(objective.error), 0
        for rule, row in zip(self.constraints, self.rows, strict=True):
            unmet = worst[start : start + row.size]
            if unmet.any() and not row.affine and rule.relation == "<=" and _hides_boundary(row, standing, unmet):
                return Bound(math.inf, 0.0)
            if unmet.any() and rule.relation == "<<" and _has_negative_minor(rule, standing):
                return Bound(math.inf, 0.0)
            if rule in multipliers and unmet.any():
                prices = np.abs(multipliers[rule])
                allowance += float(unmet @ prices.ravel() if prices.shape == row.shape else unmet.max() * prices.sum())
            start += row.size
        return Bound(self.problem.sense * float(objective.value), allowance if allowance >= 0 else math.inf)

    @cached_property
    def stated_bounds(self) -> dict[Unknown, tuple[Array, Array]]:
        """The least and the greatest value that constraints such as x <= 1 or |x - c| <= r allow each entry."""
        box = {x: (np.full(x.shape, -np.inf), np.full(x.shape, np.inf)) for x in self.jacobians.unknowns}
        for rule in self.problem.constraints:
            if rule.relation != "<<":
                zeros = np.zeros(rule.left.shape)
                with np.errstate(all="ignore"):
                    _narrow(box, excess_of(rule), zeros if rule.relation == "==" else zeros - np.inf, zeros)
        return box


def excess_of(rule: Constraint) -> Node:
    """left - right, with nothing cancelled."""
    if rule.right is zeros_like(rule.right):
        return rule.left
    negated = Multiply(Number(-1.0), rule.right)
    return negated if rule.left is zeros_like(rule.left) else Add(rule.left, negated)


def zeros_like(node: Node) -> Node:
    """The constant 0 in this node's shape."""
    return Broadcast(ZERO, node.shape, node.axes) if node.shape else ZERO


def constraint_values(rows: list[Node], at: Evaluation) -> tuple[Array, Array]:
    """Evaluate the rows, end to end, with a bound on each value's rounding error."""
    found = [at.ball(row) for row in rows]
    values = np.concatenate([np.zeros(0), *(np.ravel(ball.value) for ball in found)])
    return values, np.concatenate([np.zeros(0), *(np.ravel(ball.error) for ball in found)])


def _hides_boundary(row: Node, standing: Standing, unmet: Array) -> bool:
    """Whether a curved row is so flat here that a violation within its rounding could be far from its boundary.

    That is so for y^8 + 1 <= 1 at y = 0.01. Moving the variables by a thousandth must change a row that depends on
    them by a thousand times what may be unmet.
    """
    radii = {x: 1e-3 * (np.abs(value) + np.abs(value).max(initial=0.0)) for x, value in standing.point.items()}
    change = np.ravel(
        Evaluation(standing.point, radii=radii).ball(row).error - Evaluation(standing.point).ball(row).error
    )
    return bool(np.any((change > 0) & (change < 1e3 * unmet)))


def _has_negative_minor(rule: Constraint, standing: Standing) -> bool:
    """Whether an entry of a semidefinite matrix is larger than its two diagonal entries allow.

    The eigenvalues of [[0, 1], [1, 1e8]] are at least 0 within their rounding, though its entry 1 would have to be 0.
    """
    excess = standing.at.ball(excess_of(rule))
    matrix = -symmetric_part(excess.value)
    roots = np.sqrt(np.maximum(np.diag(matrix + ROUNDING_LEVEL * excess.error), 0.0))
    rounding = np.linalg.norm(excess.error) + 16 * EPS * np.linalg.norm(matrix)
    return bool(np.any(np.abs(matrix) - np.outer(roots, roots) > ROUNDING_LEVEL * rounding))


def _narrow(box: dict[Unknown, tuple[Array, Array]], node: Node, low: Array, high: Array) -> None:
    """Narrow the box by low <= node <= high, if each entry of the node follows from one entry of a variable."""
    moving = [arg for arg in node.args if not arg.constant]
    if isinstance(node, Unknown):
        box[node] = np.fmax(box[node][0], low), np.fmin(box[node][1], high)
    if len(moving) != 1:
        return
    (arg,) = moving
    match node:
        case Add():
            shift = Evaluation({}).ball(Add(zeros_like(node), *(each for each in node.args if each.constant)))
            slack = shift.error + EPS * np.abs(shift.value)
            _narrow(box, arg, low - shift.value - slack, high - shift.value + slack)
        case Multiply():
            factor = Evaluation({}).ball(node.args[0])
            ends = np.array([end / (factor.value + side * factor.error) for end in (low, high) for side in (-1, 1)])
            is_known = np.abs(factor.value) > factor.error
            least, most = np.where(is_known, ends.min(axis=0), -np.inf), np.where(is_known, ends.max(axis=0), np.inf)
            _narrow(box, arg, least - EPS * np.abs(least), most + EPS * np.abs(most))
        case Take():
            least, most = np.full(arg.size, -np.inf), np.full(arg.size, np.inf)
            np.fmax.at(least, node.positions, low)
            np.fmin.at(most, node.positions, high)
            _narrow(box, arg, least.reshape(arg.shape), most.reshape(arg.shape))
        case Transpose():
            _narrow(box, arg, low.T, high.T)
        case Broadcast():
            _narrow(box, arg, np.max(low, axis=node.over), np.min(high, axis=node.over))
        case Apply(atom=Norm() as norm):
            radius = np.broadcast_to(np.expand_dims(high, norm.over), arg.shape)
            _narrow(box, arg, -radius, radius)
