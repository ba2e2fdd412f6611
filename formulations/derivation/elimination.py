"""Solve each stationarity equation for an unknown of the dual, where one stands in it alone.

That is how a lecturer gets w = sum_i alpha_i y_i x_i from 1/2 |w|^2, and alpha <= C from xi >= 0.
"""

from dataclasses import dataclass

import numpy as np

from formulations.derivation import algebra as al
from formulations.derivation.constants import are_equal
from formulations.derivation.evaluation import value_of
from formulations.derivation.nodes import (
    ONE,
    ZERO,
    Add,
    Broadcast,
    Constraint,
    Factor,
    MatMul,
    Multiply,
    Node,
    Put,
    Take,
    Transpose,
    Unknown,
    fold,
    unknowns_in,
    walk,
)
from formulations.numerics.arrays import EPS, Array, dense

_WORST_CONDITION = 1e4  # of a factor that is inverted
LEAST_PIVOT = 1 / _WORST_CONDITION
_FIRST_MULTIPLIER_RANK = 2


@dataclass(frozen=True, eq=False)
class Elimination:
    """The stationarity of `variable` gave this value for `unknown`."""

    variable: Unknown
    unknown: Unknown
    value: Node


def eliminate(
    coefficients: dict[Unknown, Node], ranks: dict[Unknown, int]
) -> tuple[list[Elimination], list[Constraint]]:
    """The unknowns that go, in the order in which they do, and the equalities that remain. A lower rank goes first.

    A value may hold unknowns that go later.
    """
    done: list[Elimination] = []
    values: dict[Node, Node] = {}
    open_equations = dict(coefficients)
    for worst in sorted(set(ranks.values())):
        for x, equation in list(open_equations.items()):
            while True:
                equation = _resolved(equation, values)
                candidates = sorted(unknowns_in(equation), key=lambda each: ranks.get(each, 0))
                candidates = [
                    each for each in candidates if ranks.get(each, 0) <= worst and each.symmetric == x.symmetric
                ]
                tries = (
                    solve_for(each, equation, _least_pivot(ranks.get(each, 0))) for each in candidates[:_MOST_TRIED]
                )
                solved = next(filter(None, tries), None)
                if solved is None:
                    open_equations[x] = equation
                    break
                unknown, value, equation = solved
                values[unknown] = value
                done.append(Elimination(x, unknown, value))
    equalities = []
    for x, equation in open_equations.items():
        equation = al.add(equation, al.transpose(equation)) if x.symmetric else equation
        equalities.append(Constraint(equation, "==", al.fill(ZERO, equation.shape), x.name, price=x))
    return done, equalities


_MOST_TRIED = 12


def _least_pivot(rank: int) -> float:
    """A multiplier that is a sum divided by a tiny factor, such as a rounded 0, would keep none of its digits."""
    return LEAST_PIVOT if rank >= _FIRST_MULTIPLIER_RANK else 0.0


def _resolved(node: Node, values: dict[Node, Node]) -> Node:
    while gone := {each: values[each] for each in unknowns_in(node) if each in values}:
        node = al.substituted(node, dict(gone))
    return node


def solve_for(unknown: Unknown, equation: Node, least_pivot: float = 0.0) -> tuple[Unknown, Node, Node] | None:
    """The unknown, its value from equation = 0, and the entries of the equation that are left over."""
    if unknown.size > equation.size:
        return None
    place = _place(unknown, equation)
    if place is None:
        return _through_factor(unknown, equation)
    factor, positions = place
    if not (factor.literal and al.are_distinct(positions) and np.all(np.abs(dense(value_of(factor))) > least_pivot)):
        return None
    if unknown.symmetric and not (np.array_equal(positions, al.every_position(unknown.shape)) and _is_uniform(factor)):
        return None
    rest = al.substituted(equation, {unknown: al.fill(ZERO, unknown.shape)})
    value = al.negative(al.divide(al.take(rest, positions), factor))
    value = _symmetric_part(value) if unknown.symmetric else value
    others = np.delete(np.arange(equation.size), np.ravel(positions)).squeeze()
    return unknown, value, al.take(rest, others) if others.size else ZERO


def _symmetric_part(node: Node) -> Node:
    """(M + M') / 2, with the terms that are evidently symmetric left as they are."""
    others = {term: c for term, c in al.terms(node).items() if not _is_symmetric(term)}
    return al.add(node, *(al.scale(c / 2, al.subtract(al.transpose(term), term)) for term, c in others.items()))


def _is_symmetric(node: Node) -> bool:
    if node.literal:
        return are_equal(value := value_of(node), value.T)
    if isinstance(node, Put):
        return not np.any(node.positions % (node.shape[0] + 1))
    if isinstance(node, Add | Multiply) or (isinstance(node, Broadcast) and not node.args[0].shape):
        return all(not arg.shape or _is_symmetric(arg) for arg in node.args)
    return isinstance(node, Unknown) and node.symmetric


def _is_uniform(node: Node) -> bool:
    return not np.ptp(dense(value_of(node)))


def _place(unknown: Unknown, equation: Node) -> tuple[Node, Array] | None:
    """For each entry of the unknown, its one position in the equation and its factor there. None if it has several."""
    absent = (ZERO, np.zeros(0))

    def step(node: Node, *places: tuple[Node, Array] | None) -> tuple[Node, Array] | None:
        if node is unknown:
            return ONE, al.every_position(node.shape)
        present = [place for place in places if place is not absent]
        if not present:
            return absent
        found = [place for place in present if place is not None]
        if len(found) < len(present) or any(not np.array_equal(positions, found[0][1]) for _, positions in found):
            return None
        factor, positions = found[0]
        match node:
            case Add():
                return al.add(*(each for each, _ in found)), positions
            case Multiply():
                return al.multiply(al.take(node.args[0], positions), factor), positions
            case Put():
                return factor, np.asarray(node.positions.ravel()[positions])
            case Transpose():
                return factor, np.asarray(al.every_position(node.shape).T.ravel()[positions])
            case Take() if node.size == node.args[0].size and al.are_distinct(node.positions):
                return factor, np.asarray(np.argsort(node.positions, axis=None)[positions])
        return None

    place = fold(equation, step, {})
    return None if place is absent else place


def _through_factor(unknown: Unknown, equation: Node) -> tuple[Unknown, Node, Node] | None:
    """F'nu + rest = 0, where F'F = P is the matrix of a quadratic form."""
    parts = al.terms(equation)
    own = [term for term in parts if unknown in walk(term)]
    if len(own) != 1 or not isinstance(own[0], MatMul) or own[0].args[1] is not unknown:
        return None
    matrix = own[0].args[0]
    F = matrix.args[0] if isinstance(matrix, Transpose) else matrix
    if not isinstance(F, Factor):
        return None
    rest = al.from_terms({term: -c / parts[own[0]] for term, c in parts.items() if term is not own[0]}, equation.shape)
    scalar, product = al.split_scalar(rest)
    if F is not matrix and isinstance(product, MatMul) and product.args[0] in (F.of, al.transpose(F.of)):
        return unknown, al.multiply(scalar, al.matmul(F, product.args[1])), ZERO
    if F.shape[0] != F.shape[1] or (condition := np.linalg.cond(F.value)) > _WORST_CONDITION:
        return None
    inverse = Factor(np.linalg.inv(F.value.T), F.of, 4 * EPS * condition**2, inverted=True)
    return unknown, al.matmul(al.transpose(inverse) if F is matrix else inverse, rest), ZERO
