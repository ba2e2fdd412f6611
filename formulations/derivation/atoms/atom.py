"""What the derivation and the certificate ask of an atom.

The rule of an atom f is its conjugate in perspective (Boyd and Vandenberghe, Convex Optimization, 3.2.6 and 3.3):

    m f(x) = max over nu of  <nu, x> - m f*(nu / m),      for a weight m >= 0.

A concave atom gives the rule of -f.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from formulations.derivation.algebra import at_most, broadcast
from formulations.derivation.nodes import ZERO, Apply, Constraint, Node, Shape, Unknown
from formulations.numerics.arrays import Array, dense


@dataclass(frozen=True)
class Conjugate:
    """m f(x) as the maximum over `unknowns`, within `domain`, of `term` plus the sum of <weight, node>.

    Attributes:
        weights: Pairs of a primal node and its weight.
        argument: For a strictly convex atom, a primal node and its value at the maximising unknown.
    """

    unknowns: list[Unknown]
    weights: list[tuple[Node, Node]]
    term: Node = ZERO
    domain: list[Constraint] = field(default_factory=list)
    argument: tuple[Node, Node] | None = None


@dataclass(frozen=True)
class Atom(ABC):
    """A function that acts on each entry, or reduces the axes `over`."""

    over: Shape = field(default=(), kw_only=True)

    nonnegative: ClassVar[bool] = False
    even: ClassVar[bool] = False
    """Whether it depends on magnitudes only, and rises with them."""
    settings: ClassVar[int] = 0
    """How many of its last arguments are constants that only say which function it is."""

    @property
    def curvature(self) -> int:
        """1 if convex, -1 if concave."""
        return 1

    def __call__(self, *args: Node) -> Node:
        """The atom of these arguments, simplified."""
        return Apply(self, *args)

    @abstractmethod
    def value(self, *x: Array) -> Array:
        """Arguments that rounding has taken out of the domain count as on its boundary."""

    @abstractmethod
    def slopes(self, *x: Array) -> list[Array]:
        """A subgradient, with the shape of each argument."""

    @abstractmethod
    def write(self, extra: list[Any], *x: Any) -> Any:
        """For cvxpy. One that needs variables of its own adds their constraints to `extra`."""

    @abstractmethod
    def conjugate(self, m: Node, *x: Node) -> Conjugate:
        """The rule for the weight m, which has the shape of the result."""

    def recession(self, *d: Node) -> tuple[Node, list[Constraint]]:
        """The limit of f(x + t d) / t, and where it is finite. That is f(d) for a positively homogeneous atom."""
        return self(*d), []

    def domain(self, *x: Node) -> list[Node]:
        """What must be at least 0."""
        return []

    def kinks(self, *x: Node) -> list[Node]:
        """Expressions that are 0 where the atom is not differentiable."""
        return []

    def error(self, x: list[Array], errors: list[Array]) -> Array:
        """How far the value can move when each argument moves by its error.

        A convex or concave function of one variable moves most at one end of an interval.
        """
        value, total = self.value(*x), np.zeros(())
        for k, error in enumerate(errors):
            ends = (self.value(*x[:k], x[k] + step, *x[k + 1 :]) for step in (-error, error))
            lower, upper = (np.where(np.isfinite(end), np.abs(end - value), np.nan) for end in ends)
            total = total + np.fmax(lower, upper)
        return total

    def for_each_row(self) -> "Atom | None":
        """What acts on each row of a matrix as this acts on a vector, if there is such an atom."""
        return replace(self, over=(1,)) if self.over else self

    def spread(self, node: Node, like: Node) -> Node:
        """A node with the shape of the result, repeated to the shape of the argument."""
        return broadcast(node, like.shape, self.over)


def nonnegative(node: Node) -> Constraint:
    return at_most(ZERO, node)


def axis_of(atom: Atom, x: Any) -> tuple[Any, int | None]:
    """The argument and the `axis` with which cvxpy reduces the atom's axes."""
    import cvxpy as cp

    if len(atom.over) < x.ndim:
        return x, atom.over[0]
    return (x if x.ndim == 1 else cp.vec(x, order="C")), None


def forgiving(expression: Any, *floors: float) -> Any:
    """A cvxpy atom whose value takes an argument that is a little below its floor to be on it.

    A solver may end 1e-10 outside a domain, and `Problem.solve` would then report NaN or infinity.
    """
    expression.numeric = partial(_on_floors, expression, floors)
    return expression


def _on_floors(expression: Any, floors: tuple[float, ...], values: list[Any]) -> Any:
    pairs = zip(map(dense, values), floors, strict=True)
    near = [np.where((x < floor) & (x > -1e-4), floor, x) for x, floor in pairs]
    return type(expression).numeric(expression, near)
