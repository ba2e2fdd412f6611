"""Exponentials, logarithms and entropies. Each conjugate is written with the relative entropy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from formulations.derivation import algebra as al
from formulations.derivation.atoms.atom import Atom, Conjugate, axis_of, forgiving, nonnegative
from formulations.derivation.atoms.piecewise import POSITIVE_PART, Largest
from formulations.derivation.atoms.powers import Power, at_rest, without_zeros
from formulations.derivation.evaluation import value_of
from formulations.derivation.nodes import ONE, ZERO, Apply, Constraint, Node, Unknown
from formulations.numerics.arrays import EPS, Array, dense


@dataclass(frozen=True)
class RelativeEntropy(Atom):
    """a log(a / b), on a, b >= 0."""

    def value(self, *x: Array) -> Array:
        return np.asarray(special.rel_entr(np.maximum(x[0], 0.0), np.maximum(x[1], 0.0)))

    def slopes(self, *x: Array) -> list[Array]:
        ratio = np.maximum(x[0], 0.0) / np.maximum(x[1], 0.0)
        return [np.log(ratio) + 1, -ratio]

    def domain(self, *x: Node) -> list[Node]:
        return list(x)

    def write(self, extra: list[Any], *x: Any) -> Any:
        import cvxpy as cp

        a, b = x
        a = cp.Constant(dense(a.value)) if a.is_constant() and not a.parameters() else a
        if a.is_constant() and not a.parameters() and np.all(a.value > 0):  # b may then be concave
            return -cp.multiply(a, cp.log(b)) - cp.entr(a)
        return forgiving(cp.rel_entr(a, b), 0.0, 1e-30)

    def conjugate(self, m: Node, *x: Node) -> Conjugate:
        a, b = x
        nu = Unknown(m.shape)
        if a.constant:
            logarithm = LOG.conjugate(al.multiply(m, a), b)
            term = al.add(logarithm.term, al.inner(m, self(a, al.fill(ONE, a.shape))))
            return Conjugate(logarithm.unknowns, logarithm.weights, term, logarithm.domain)
        if b.constant and m.constant and _is_positive(al.multiply(m, b)):
            best = al.multiply(b, EXP(al.subtract(al.divide(nu, m), ONE)))
            return Conjugate([nu], [(a, nu)], al.negative(al.inner(m, best)), argument=(a, best))
        other = Unknown(m.shape)
        cone = al.at_most(al.add(Apply(self, m, other), nu), m)
        return Conjugate([nu, other], [(a, nu), (b, al.negative(other))], domain=[nonnegative(other), cone])

    def recession(self, *d: Node) -> tuple[Node, list[Constraint]]:
        if al.is_zero(d[1]):
            return d[1], [at_rest(d[0])]
        return (d[0], [nonnegative(d[1])]) if al.is_zero(d[0]) else (self(*d), [])


def _is_positive(constant: Node) -> bool:
    """Whether no entry can be 0 or less, where a Parameter is known to be at least 0."""
    return bool(np.all(dense(value_of(constant)) > 0)) if constant.literal else not al.may_vanish(constant)


@dataclass(frozen=True)
class Exp(Atom):
    nonnegative = True

    def value(self, *x: Array) -> Array:
        return np.asarray(np.exp(x[0]))

    def slopes(self, *x: Array) -> list[Array]:
        return [np.exp(x[0])]

    def write(self, extra: list[Any], *x: Any) -> Any:
        import cvxpy as cp

        return cp.exp(x[0])

    def conjugate(self, m: Node, *x: Node) -> Conjugate:
        nu = Unknown(m.shape)
        divisor, unused = without_zeros(m, nu)
        term = al.subtract(al.total(nu), al.total(RELATIVE_ENTROPY(nu, divisor)))
        argument = None if unused else (x[0], LOG(al.divide(nu, m)))
        return Conjugate([nu], [(x[0], nu)], term, [nonnegative(nu), *unused], argument)

    def recession(self, *d: Node) -> tuple[Node, list[Constraint]]:
        return al.fill(ZERO, d[0].shape), [al.at_most(d[0], ZERO)]


@dataclass(frozen=True)
class Log(Atom):
    @property
    def curvature(self) -> int:
        return -1

    def value(self, *x: Array) -> Array:
        return np.asarray(np.log(np.maximum(x[0], 0.0)))

    def slopes(self, *x: Array) -> list[Array]:
        return [1 / np.maximum(x[0], 0.0)]

    def domain(self, *x: Node) -> list[Node]:
        return list(x)

    def write(self, extra: list[Any], *x: Any) -> Any:
        import cvxpy as cp

        return cp.log(x[0])

    def conjugate(self, m: Node, *x: Node) -> Conjugate:
        nu = Unknown(m.shape)
        term = al.subtract(al.total(m), al.total(RELATIVE_ENTROPY(m, nu)))
        argument = (x[0], al.multiply(m, Power(-1.0)(nu)))
        return Conjugate([nu], [(x[0], al.negative(nu))], term, [nonnegative(nu)], argument)

    def recession(self, *d: Node) -> tuple[Node, list[Constraint]]:
        return al.fill(ZERO, d[0].shape), [nonnegative(d[0])]


@dataclass(frozen=True)
class Logistic(Atom):
    """log(1 + exp(x))"""

    nonnegative = True

    def value(self, *x: Array) -> Array:
        return np.asarray(np.logaddexp(0.0, x[0]))

    def slopes(self, *x: Array) -> list[Array]:
        return [special.expit(x[0])]

    def write(self, extra: list[Any], *x: Any) -> Any:
        import cvxpy as cp

        return cp.logistic(x[0])

    def conjugate(self, m: Node, *x: Node) -> Conjugate:
        nu = Unknown(m.shape)
        divisor = without_zeros(m, nu)[0]
        entropies = al.add(RELATIVE_ENTROPY(nu, divisor), RELATIVE_ENTROPY(al.subtract(m, nu), divisor))
        return Conjugate([nu], [(x[0], nu)], al.negative(al.total(entropies)), [nonnegative(nu), al.at_most(nu, m)])

    def recession(self, *d: Node) -> tuple[Node, list[Constraint]]:
        return POSITIVE_PART(*d), []


@dataclass(frozen=True)
class LogSumExp(Atom):
    def __call__(self, *args: Node) -> Node:
        return Apply(self, *args) if self.over else args[0]

    def value(self, *x: Array) -> Array:
        return np.asarray(special.logsumexp(x[0], axis=self.over))

    def slopes(self, *x: Array) -> list[Array]:
        return [special.softmax(x[0], axis=self.over)]

    def error(self, x: list[Array], errors: list[Array]) -> Array:
        return np.asarray(errors[0].max(axis=self.over) + EPS * (16 + np.abs(x[0].max(axis=self.over))))

    def write(self, extra: list[Any], *x: Any) -> Any:
        import cvxpy as cp

        arg, axis = axis_of(self, x[0])
        return cp.log_sum_exp(arg, axis=axis)

    def conjugate(self, m: Node, *x: Node) -> Conjugate:
        nu = Unknown(x[0].shape)
        entropy = al.total(RELATIVE_ENTROPY(nu, without_zeros(self.spread(m, nu), nu)[0]))
        simplex = [nonnegative(nu), al.equal(al.total(nu, self.over), m)]
        return Conjugate([nu], [(x[0], nu)], al.negative(entropy), simplex)

    def recession(self, *d: Node) -> tuple[Node, list[Constraint]]:
        return Largest(over=self.over)(*d), []


RELATIVE_ENTROPY, EXP, LOG = RelativeEntropy(), Exp(), Log()
