"""What every rule of translation works with: the nodes read so far, and cvxpy's shapes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from formulations.derivation import algebra as al
from formulations.derivation.constants import Constants
from formulations.derivation.evaluation import value_of
from formulations.derivation.loops import Loops
from formulations.derivation.nodes import (
    Apply,
    Constraint,
    Data,
    Multiply,
    Node,
    Shape,
    Sum,
    squeezed,
    walk,
)
from formulations.numerics.arrays import Array, dense


class Reader(ABC):
    """Reads the expressions of one problem.

    Attributes:
        variables: The node of each cvxpy variable, by its id.
        implied: Constraints that atoms bring with them: their domains, and the cones of those without a rule.
        has_constant_weight: The ids of the atoms that stand only in the objective, and inside no other.
    """

    def __init__(self, *, keep_parameters: bool) -> None:
        self.constants = Constants()
        self.loops = Loops(self.constants)
        self.variables: dict[int, Node] = {}
        self.implied: list[Constraint] = []
        self.has_constant_weight: set[int] = set()
        self.keep_parameters = keep_parameters
        self._read: dict[int, tuple[Any, Node]] = {}

    def __call__(self, expression: Any) -> Node:
        if id(expression) not in self._read:
            # The expression is held, so that the id stays its own.
            self._read[id(expression)] = (expression, self._expression(expression))
        return self._read[id(expression)][1]

    @property
    def atoms(self) -> list[Apply]:
        """Every atom that has been read, even one that has since dropped out. Those of a loop are one."""
        roots = [*(node for _, node in self._read.values()), *self.loops.stacked.values()]
        return [node for node in walk(*roots) if isinstance(node, Apply) and node not in self.loops.stacked]

    def spread(self, expression: Any, shape: Shape) -> Node:
        """Broadcast by NumPy's rule."""
        return broadcast_to(self(expression), expression.shape, shape)

    def frozen(self, constant: Any) -> Any:
        """A cvxpy Constant with the present value of a constant expression."""
        import cvxpy as cp

        value = value_of(self(constant))
        is_sparse = sp.issparse(value) and value.shape == constant.shape
        return cp.Constant(value if is_sparse else np.reshape(dense(value), constant.shape))

    def require_fixed(self, what: str, *settings: Any) -> None:
        """Refuse a Parameter in a place where the dual could not follow its value."""
        for parameter in (each for setting in settings for each in setting.parameters()):
            if self.keep_parameters or parameter.value is None:
                raise ValueError(
                    f"The Parameter {parameter.name()} in {what} cannot be kept in the dual. Use its value."
                )

    def diagonal(self, node: Node) -> Node | None:
        """The diagonal of a constant matrix that has nothing else."""
        if not (isinstance(node, Data) and node.literal and node.shape[0] == node.shape[1]):
            return None
        M = node.value
        count = M.count_nonzero() if sp.issparse(M) else np.count_nonzero(M)
        return self.constants.node(M.diagonal()) if count == np.count_nonzero(M.diagonal()) else None

    @abstractmethod
    def _expression(self, e: Any) -> Node:
        """The node of one that has not been read before."""


Rule: TypeAlias = Callable[[Reader, Any], Node | None]
"""None leaves the atom to the general method."""


@lru_cache(maxsize=8)
def positions_in(shape: Shape, first: int = 0) -> Array:
    return first + al.every_position(shape)


def broadcast_to(node: Node, own: Shape, shape: Shape) -> Node:
    if not node.shape:
        return al.fill(node, squeezed(shape))
    padded = (1,) * (len(shape) - len(own)) + tuple(own)
    lengths = [length for length, target in zip(padded, shape, strict=True) if target != 1]
    return al.broadcast(node, squeezed(shape), tuple(axis for axis, length in enumerate(lengths) if length == 1))


def unfilled(node: Node) -> Node:
    return node.args[0] if node.args and node is al.fill(node.args[0], node.shape) and not node.args[0].shape else node


def product(a: Node, b: Node) -> Node:
    constant, other = (a, b) if a.constant else (b, a)
    return Multiply(unfilled(constant), other)


def reduced_axes(e: Any) -> Shape:
    """The axes that an atom reduces, among those of its argument that are longer than 1."""
    shape = e.args[0].shape
    reduced = range(len(shape)) if getattr(e, "axis", None) is None else np.ravel(e.axis) % max(len(shape), 1)
    long = [axis for axis, length in enumerate(shape) if length != 1]
    return tuple(k for k, axis in enumerate(long) if axis in reduced)


def summed(node: Node, over: Shape) -> Node:
    return Sum(node, over) if over else node
