"""From expressions back to cvxpy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.derivation import algebra as al
from formulations.derivation.atoms.piecewise import ABS, is_atom
from formulations.derivation.atoms.powers import SQUARE, PowerMean
from formulations.derivation.evaluation import Evaluation, value_of
from formulations.derivation.lagrangian import adjoint
from formulations.derivation.nodes import (
    Add,
    Apply,
    Broadcast,
    Constraint,
    Data,
    MatMul,
    Multiply,
    Node,
    Number,
    Problem,
    Put,
    Reciprocal,
    Shape,
    Sum,
    Take,
    Transpose,
    Unknown,
    walk,
)
from formulations.numerics.arrays import Array, dense


class Writer:
    """Writes each node once, on cvxpy variables of its own. Parameters stay the user's.

    Attributes:
        variables: The variable of each unknown that has been met.
        constraints: The cvxpy constraint of each one that has been written.
    """

    def __init__(self) -> None:
        self.variables: dict[Unknown, Any] = {}
        self.constraints: dict[Constraint, Any] = {}
        self._written: dict[Node, Any] = {}
        self._constants = Evaluation({})
        self._extra: list[Any] = []

    def problem(self, problem: Problem) -> Any:
        import cvxpy as cp

        objective = (cp.Minimize if problem.sense > 0 else cp.Maximize)(self._objective(problem))
        constraints = [self._constraint(each) for each in problem.constraints]
        return cp.Problem(objective, [*constraints, *self._extra])

    def _objective(self, problem: Problem) -> Any:
        """A dual's squares are divided by the primal's weights, of which a Parameter may make some 0."""
        terms = al.terms(problem.objective)
        divided = {term: squares for term in terms if (squares := _divided_squares(term))}
        if not divided:
            return self(problem.objective)
        written = self(al.from_terms({term: c for term, c in terms.items() if term not in divided}, ()))
        for term, (x, weight) in divided.items():
            written += problem.sense * abs(terms[term]) * self._weighted_squares(x, weight)
        return written

    def _weighted_squares(self, x: Node, weight: Node) -> Any:
        """The sum of |weight| x^2. Where the weight is infinite, x must be 0 and adds nothing."""
        import cvxpy as cp

        size, weight = self._magnitude(x), weight.args[0] if _is_filled(weight) else weight
        finite = _following(weight, partial(np.nan_to_num, posinf=0.0))
        is_held = _following(weight, np.isinf)
        for side in (size, -size):
            self._extra += [cp.multiply(is_held, side) <= 1 - is_held] if side.is_convex() else []
        return cp.sum(cp.multiply(finite, cp.square(size))) if weight.shape else finite * cp.sum_squares(size)

    def _constraint(self, constraint: Constraint) -> Any:
        left, right = (self._unspread(side, other) for side, other in _both_ways(constraint.left, constraint.right))
        if constraint.relation == "<<":
            written = self(al.negative(al.excess(constraint))) >> 0
        else:
            written = left <= right if constraint.relation == "<=" else left == right
        self.constraints[constraint] = written
        return written

    def _unspread(self, node: Node, other: Node) -> Any:
        """A scalar in the place of its copies, where the other operand gives the shape."""
        return self(node.args[0] if _is_filled(node) and not _is_filled(other) else node)

    def __call__(self, node: Node) -> Any:
        if node not in self._written:
            self._written[node] = self._write(node)
        return self._written[node]

    def in_shape(self, node: Node, shape: Shape) -> Any:
        """With the axes of length 1 that cvxpy had."""
        return _reshaped(self(node), shape)

    def _write(self, node: Node) -> Any:
        import cvxpy as cp

        data = node.args[0] if isinstance(node, Transpose) else node
        if isinstance(data, Data) and data.source is not None:
            source = _reshaped(data.source, data.shape)
            return source if data is node else source.T
        if node.literal:
            value = self._constants.value(node)
            return cp.Constant(value if sp.issparse(value) else np.array(value))
        match node:
            case Unknown():
                self.variables[node] = cp.Variable(node.shape, name=node.name or None, symmetric=node.symmetric)
                return self.variables[node]
            case Add():
                return cp.atoms.affine.add_expr.AddExpression([self(arg) for arg in node.args])
            case Multiply():
                return self._product(*node.args)
            case Reciprocal():
                return 1 / self(node.args[0])
            case MatMul():
                return self(node.args[0]) @ self(node.args[1])
            case Transpose():
                return self(node.args[0]).T
            case Sum():
                return self._sum(node)
            case Broadcast():
                return self._copies(node)
            case Take():
                picked = _reshaped(self(node.args[0]), (node.args[0].size,))[node.positions.ravel()]
                return _reshaped(picked, node.shape)
            case Put():
                count = node.positions.size
                places = (node.positions.ravel(), np.arange(count))
                spread = sp.csc_array((np.ones(count), places), (node.size, count))
                return _reshaped(spread @ _reshaped(self(node.args[0]), (count,)), node.shape)
        assert isinstance(node, Apply)
        args = [self._magnitude(arg) if node.atom.even and not k else self(arg) for k, arg in enumerate(node.args)]
        clipped = {each for each in node.atom.domain(*node.args) if each.constant and al.sign_of(each) not in (0, 1)}
        # As in `Atom.value`. A constraint of the primal says that the constant is in the domain.
        args = [cp.pos(new) if old in clipped else new for old, new in zip(node.args, args, strict=True)]
        return node.atom.write(self._extra, *args)

    def _magnitude(self, node: Node) -> Any:
        """The argument of an even atom. One that is not affine has a sign, which may rest on a constraint."""
        import cvxpy as cp

        x = self(node)
        if x.is_affine() or (x.is_nonneg() if x.is_convex() else x.is_nonpos()):
            return x
        return cp.pos(x) if x.is_convex() else cp.neg(x)

    def _product(self, left: Node, right: Node) -> Any:
        import cvxpy as cp

        if isinstance(left, Number) and left.value == -1:
            return -self(right)
        if isinstance(left, Reciprocal) and not left.literal and (squared := _squared(right)) and not left.shape:
            return cp.quad_over_lin(self._magnitude(squared), self(left.args[0]))  # which is DPP
        return cp.multiply(self(left), self(right))

    def _sum(self, node: Sum) -> Any:
        import cvxpy as cp

        (arg,) = node.args
        if node.shape:
            return cp.sum(self(arg), axis=node.over[0] if len(node.over) == 1 else node.over)
        if squared := _squared(node):
            return cp.sum_squares(self._magnitude(squared))
        if is_atom(arg, ABS) and len(arg.shape) == 1:
            return cp.norm1(self._magnitude(arg.args[0]))
        if is_atom(arg, PowerMean(2.0)) and _is_filled(arg.args[1]) and not any(map(al.may_vanish, walk(arg.args[1]))):
            return cp.quad_over_lin(self(arg.args[0]), self(arg.args[1].args[0]))
        if isinstance(arg, Multiply) and len(arg.shape) == 1 and arg.args[0].shape:
            return self(arg.args[0]) @ self(arg.args[1])
        return cp.sum(self(arg))

    def _copies(self, node: Broadcast) -> Any:
        import cvxpy as cp

        (arg,) = node.args
        if not arg.shape:
            return cp.promote(self(arg), node.shape)
        thin = _reshaped(self(arg), tuple(1 if axis in node.over else n for axis, n in enumerate(node.shape)))
        if len(node.shape) > 2:
            return cp.broadcast_to(thin, node.shape)
        return np.ones((node.shape[0], 1)) @ thin if node.over == (0,) else thin @ np.ones((1, node.shape[1]))

    def solved_point(self, unknowns: list[Unknown]) -> dict[Unknown, Any]:
        """What a solver left in the variables. An unknown that cvxpy never met is 0."""
        values = {each: self.variables[each].value if each in self.variables else None for each in unknowns}
        return {each: np.zeros(each.shape) if x is None else np.array(dense(x), float) for each, x in values.items()}


def _divided_squares(term: Node) -> tuple[Node, Node] | None:
    """x and the weight, if the term is the sum of weight x^2, and the weight divides by a constant that may be 0."""
    if all(each.literal for each in walk(term) if each.constant) or not any(map(_may_be_infinite, walk(term))):
        return None
    node: Node = term
    weight: Node = al.ONE
    while isinstance(node, Multiply | Sum | Broadcast):
        ((node, weight),) = adjoint(node, weight)
    return (node.args[0], weight) if is_atom(node, SQUARE) and any(map(_may_be_infinite, walk(weight))) else None


def _may_be_infinite(node: Node) -> bool:
    return isinstance(node, Reciprocal) and node.constant and al.may_have_zeros(node.args[0])


def _following(constant: Node, function: Callable[[Array], Array]) -> Any:
    """A nonnegative Parameter that is this function of a constant's magnitude, and lists the Parameters in it."""
    import cvxpy as cp

    parameter = cp.CallbackParam(partial(_present_value, constant, function), constant.shape, nonneg=True)
    sources = [node.source for node in walk(constant) if isinstance(node, Data) and not node.literal]
    parameter.parameters = partial(list, [parameter, *(each for source in sources for each in source.parameters())])
    return parameter


def _present_value(constant: Node, function: Callable[[Array], Array]) -> Array:
    return np.asarray(function(np.abs(dense(value_of(constant)))), dtype=float)


def _both_ways(a: Node, b: Node) -> list[tuple[Node, Node]]:
    return [(a, b), (b, a)]


def _is_filled(node: Node) -> bool:
    return isinstance(node, Broadcast) and not node.args[0].shape


def _squared(node: Node) -> Node | None:
    """x, if this is the sum of all its squares."""
    return node.args[0].args[0] if isinstance(node, Sum) and not node.shape and is_atom(node.args[0], SQUARE) else None


def _reshaped(expression: Any, shape: Shape) -> Any:
    import cvxpy as cp

    return expression if expression.shape == shape else cp.reshape(expression, shape, order="C")
