"""What a form charges for w: 1/2 |w|^2, or something else for the formulations outside the standard form.

With v = sum_i alpha_i a_i and total = sum_i alpha_i, the terms of the Lagrangian that involve w are

    cost(w) + total tightening(w) - v.w

Their least value is -conjugate(v, alpha), which is the dual objective's share of them.

A new regulariser is a subclass of `Penalty`. The checker knows it only through these methods.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from formulations.naming.pickling import Named
from formulations.numerics import compensated
from formulations.numerics.arrays import EPS, Array
from formulations.numerics.rounding import Measured, sum_error
from formulations.standard_form.space import Space


@dataclass(frozen=True)
class Penalty(Named):
    """1/2 |w|^2"""

    strongly_convex: ClassVar[bool] = True
    """Whether the cost curves at least as much as 1/2 |w|^2, so that the gap bounds the distance to the optimal w."""

    def cost(self, space: Space, w: Array) -> Measured:
        """The term in the primal objective."""
        return _halved(space.measure_square(Measured.exact(w)))

    def growth(self, t: float) -> float:
        """cost(t w) / cost(w)"""
        return t**2

    def inverse_growth(self, ratio: float) -> float:
        """The t at which `growth` is this ratio."""
        return float(ratio**0.5)

    def tightening(self, w: Array) -> float:
        """What is added to every row's target."""
        return 0.0

    def conjugate(self, space: Space, v: Measured, alpha: Array) -> Measured:
        """The term taken from the dual objective."""
        return _halved(space.measure_square(v))

    def dual_scaling(self, space: Space, beta: Array) -> Array | float:
        """What to divide v = sum_j beta_j phi_j by, at least 1, so that the conjugate is finite."""
        return 1.0

    def recover(self, v: Array, alpha: Array) -> Array:
        """The w that minimises the Lagrangian, where only one does."""
        return v

    def gradient(self, w: Array) -> Array:
        """The gradient of `cost`, where that is smooth."""
        return w

    def tightening_gradient(self, w: Array) -> Array | None:
        """The gradient of `tightening`, which is taken as 0 at w = 0. None if there is no tightening."""
        return None

    def stationarity_residual(self, w: Array, v: Array, alpha: Array) -> Array:
        """A vector that is 0 exactly when w minimises the Lagrangian."""
        return w - self.recover(v, alpha)


@dataclass(frozen=True)
class RobustPenalty(Penalty):
    """1/2 |w|^2, with each target raised by radius |w|. The conjugate is 1/2 max(0, |v| - radius total)^2."""

    radius: float

    def tightening(self, w: Array) -> float:
        return self.radius * _length(w)

    def conjugate(self, space: Space, v: Measured, alpha: Array) -> Measured:
        length = _length(v.value)
        threshold = self.radius * _total(alpha)
        error = _length(v.error) + 2 * EPS * (length + threshold)
        value = np.square(np.maximum(length - threshold, 0.0)) / 2
        most = np.square(np.maximum(length - threshold + error, 0.0)) / 2
        return Measured(float(value), float(most - value), float(value))

    def tightening_gradient(self, w: Array) -> Array:
        return self.radius * w / (_length(w) or 1.0)

    def recover(self, v: Array, alpha: Array) -> Array:
        return v * max(1 - self.radius * _total(alpha) / (_length(v) or 1.0), 0.0)


@dataclass(frozen=True)
class Lasso(Penalty):
    """|w|_1. The conjugate is 0 while every |v_j| <= 1, and infinite beyond.

    On a set of problems, each method gives a number for each.
    """

    strongly_convex: ClassVar[bool] = False

    def cost(self, space: Space, w: Array) -> Measured:
        return Measured.exact(_by_problem(space, np.abs(w)).sum(axis=-1))

    def growth(self, t: float) -> float:
        return t

    def inverse_growth(self, ratio: float) -> float:
        return ratio

    def conjugate(self, space: Space, v: Measured, alpha: Array) -> Measured:
        """Dividing alpha by 1 + e removes an excess of e in every |v_j|, and costs at most e sum_i alpha_i."""
        excess = np.maximum(np.abs(v.value) - 1 + v.error, 0.0)
        total = space.total(np.abs(alpha)) * (1 + sum_error(len(alpha)))
        return Measured(0.0, _by_problem(space, excess).max(axis=-1) * total, None)

    def dual_scaling(self, space: Space, beta: Array) -> Array | float:
        v = space.measure_combination(beta)
        beyond = np.where(np.abs(v.value) > 1 + 32 * EPS * v.size, np.abs(v.value), 1.0)
        return np.asarray(_by_problem(space, beyond).max(axis=-1))

    def stationarity_residual(self, w: Array, v: Array, alpha: Array) -> Array:
        return np.asarray(np.where(w == 0, np.clip(v, -1, 1), np.sign(w)) - v)


def _by_problem(space: Space, w: Array) -> Array:
    """A vector of the space, with a line for each problem if it is the space of a set."""
    shared = getattr(space, "shared", None)
    return w if shared is None else w.reshape(-1, shared.dimension)


def _halved(square: Measured) -> Measured:
    return Measured(square.value / 2, square.error / 2, square.size / 2)


def _length(v: Array) -> float:
    """|v|, to about the last bit."""
    return float(np.sqrt(compensated.dot(v, v)))


def _total(alpha: Array) -> float:
    """sum_i alpha_i, to about the last bit."""
    return compensated.dot(alpha, np.ones(len(alpha)))
