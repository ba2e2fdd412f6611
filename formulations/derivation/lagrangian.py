"""The Lagrangian of a primal, as a constant plus a coefficient times each variable.

The objective has the weight 1, and each constraint its multiplier. Weights are pushed down the expressions as
reverse-mode differentiation pushes adjoints. An atom takes its conjugate's unknown, and passes that on.
"""

import heapq
from dataclasses import dataclass, replace

from formulations.derivation import algebra as al
from formulations.derivation.atoms.atom import Conjugate, nonnegative
from formulations.derivation.atoms.powers import expanded_distances
from formulations.derivation.atoms.spectral import semidefinite
from formulations.derivation.identities import on_weighted_entries
from formulations.derivation.nodes import (
    Add,
    Apply,
    Broadcast,
    Constraint,
    Gram,
    MatMul,
    Multiply,
    Node,
    Number,
    Problem,
    Put,
    Sum,
    Take,
    Transpose,
    Unknown,
    fold,
)
from formulations.derivation.stacks import by_parts, with_unknown_split


@dataclass(frozen=True, eq=False)
class Step:
    """weight x atom, replaced by its conjugate. For a concave atom it is weight x -atom."""

    atom: Apply
    weight: Node
    conjugate: Conjugate


@dataclass(frozen=True, eq=False)
class Lagrangian:
    """constant + the sum of <coefficient, x>, for dual unknowns within `domain`. A maximum is negated first."""

    constant: Node
    coefficients: dict[Unknown, Node]
    domain: list[Constraint]
    steps: list[Step]


def lagrangian(primal: Problem, multipliers: list[Unknown]) -> Lagrangian:
    """Of a simplified primal, with a multiplier for each of its constraints."""
    pending = _Pending()
    pending.add(primal.objective, Number(primal.sense))
    domain = []
    for rule, multiplier in zip(primal.constraints, multipliers, strict=True):
        pending.add(excess := al.excess(rule), multiplier)
        if rule.relation != "==":
            sign = nonnegative(multiplier) if rule.relation == "<=" else semidefinite(multiplier)
            domain.append(replace(sign, price=excess))

    constants: list[Node] = []
    collected: dict[Unknown, list[Node]] = {}
    steps: list[Step] = []
    curvatures: dict[Node, int] = {}
    while pending:
        node, weight = pending.pop()
        if isinstance(node, Apply) and not node.constant and al.is_zero(weight):
            passed = []
            if node.atom.domain(*node.args):  # a weight of 0 still keeps the arguments in the domain
                for inside in (each for each in node.atom.domain(*node.args) if not each.constant):
                    multiplier = Unknown(inside.shape)
                    passed.append((inside, al.negative(multiplier)))
                    domain.append(replace(nonnegative(multiplier), price=inside))
        elif node.constant:
            constants.append(al.inner(weight, node))
            passed = []
        elif isinstance(node, Unknown):
            collected.setdefault(node, []).append(weight)
            passed = []
        elif (rewritten := by_parts(node) or expanded_distances(node)) is not None:
            passed = [(rewritten, weight)]
        elif weighted := on_weighted_entries(node, weight):
            passed = [weighted]
        elif isinstance(node, Apply):
            m = al.scale(node.atom.curvature, weight)
            conjugate = _monotone(with_unknown_split(node.atom.conjugate(m, *node.args), node), curvatures)
            steps.append(Step(node, m, conjugate))
            constants.append(conjugate.term)
            domain += [replace(rule, price=node.args[0]) for rule in conjugate.domain]
            passed = conjugate.weights
        else:
            passed = adjoint(node, weight)
        for arg, share in passed:
            pending.add(arg, share)
    coefficients = {x: al.add(*collected[x]) for x in sorted(collected, key=lambda x: x.serial)}
    return Lagrangian(al.add(*constants), coefficients, domain, steps)


class _Pending:
    """Nodes that wait for their weight to be passed on. The deepest goes first, when all of its weight has come."""

    def __init__(self) -> None:
        self._weights: dict[Node, list[Node]] = {}
        self._order: list[tuple[int, int, Node]] = []

    def __bool__(self) -> bool:
        return bool(self._order)

    def add(self, node: Node, weight: Node) -> None:
        if node not in self._weights:
            heapq.heappush(self._order, (-node.depth, node.serial, node))
        self._weights.setdefault(node, []).append(weight)

    def pop(self) -> tuple[Node, Node]:
        node = heapq.heappop(self._order)[2]
        return node, al.add(*self._weights.pop(node))


def adjoint(node: Node, weight: Node) -> list[tuple[Node, Node]]:
    """The arguments of a linear node, each with the weight that it gets from the node's."""
    first = node.args[0]
    match node:
        case Add():
            return [(arg, weight) for arg in node.args]
        case Multiply():
            return [(node.args[1], al.multiply(first, weight))]
        case MatMul() if first.constant:
            return [(node.args[1], al.matmul(al.transpose(first), weight))]
        case MatMul() if len(node.shape) == 2:
            return [(first, al.matmul(weight, al.transpose(node.args[1])))]
        case MatMul():
            return [
                (
                    first,
                    al.multiply(al.broadcast(node.args[1], first.shape, (0,)), al.broadcast(weight, first.shape, (1,))),
                )
            ]
        case Gram():  # the weight on a vector of a feature space is held as coefficients too
            return [(first, weight)]
        case Transpose():
            return [(first, al.transpose(weight))]
        case Sum():
            return [(first, al.broadcast(weight, first.shape, node.over))]
        case Broadcast():
            return [(first, al.total(weight, node.over))]
        case Take():
            return [(first, al.put(weight, node.positions, first.shape))]
        case Put():
            return [(first, al.take(weight, node.positions))]
    raise TypeError(f"{type(node).__name__} is not linear.")


def _monotone(conjugate: Conjugate, curvatures: dict[Node, int]) -> Conjugate:
    """An atom of a convex argument rises with it, by the rules of DCP. So the argument's weight is at least 0."""
    if not conjugate.unknowns:
        return conjugate
    signs = [
        nonnegative(al.scale(curvature, weight))
        for arg, weight in conjugate.weights
        if (curvature := fold(arg, _curvature, curvatures))
    ]
    return replace(conjugate, domain=[*conjugate.domain, *signs], argument=None if signs else conjugate.argument)


def _curvature(node: Node, *curvatures: int) -> int:
    """Of an expression that is known to be DCP: 1 if convex, -1 if concave, 0 if affine."""
    if node.affine:
        return 0
    if isinstance(node, Apply):
        return int(node.atom.curvature)
    curvature = next((each for each in curvatures if each), 0)
    if isinstance(node, Multiply | MatMul):
        sign = al.sign_of(next(arg for arg in node.args if arg.constant))
        return curvature * (1 if sign is None else sign)
    return curvature
