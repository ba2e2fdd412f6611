"""The space in which w lives, seen only through products with the training points.

A space here computes each product afresh from the stated data. Solvers work on one of their own, which remembers and
uses threads (`svm_qp.solvers.spaces`).
"""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from formulations.numerics.arrays import EPS, Array, Index, Matrix
from formulations.numerics.double_double import Double
from formulations.numerics.rounding import Measured


class Space(ABC):
    """Points phi_1 ... phi_n, and vectors w among them.

    In an explicit space w holds coordinates. Otherwise it holds a coefficient for each point, and stands for
    sum_j w_j phi_j. Code that uses only these methods works for both. The methods that are not abstract assume
    coefficients, and `FeatureSpace` overrides them.

    Attributes:
        X: The points' coordinates, or the rows of the data that they come from.
        count: The number of points.
        dimension: The length of w.
        explicit: Whether w holds coordinates. Solvers choose their method by it; the checker never asks.
        precise: Whether sums are already computed as accurately as this space can.
        universal: Whether distinct points are linearly independent.
        is_shifted: Whether rounded entries had made the Gram matrix indefinite or asymmetric, so that it was mended.
        diagonal_shift: What was then added to its diagonal.
    """

    X: Matrix
    count: int
    dimension: int
    explicit: ClassVar[bool]
    precise: bool
    universal = False
    is_shifted = False
    diagonal_shift = 0.0

    @property
    def stated(self) -> "Space":
        """The space as the problem states it. A solver's own space gives the one that it was made from."""
        return self

    def subspace(self, at: Array) -> "Space":
        """The space of the points at these positions."""
        raise TypeError("Only a stated space can be shared by several problems.")

    # Products.

    def combine(self, beta: Array) -> Array:
        """The vector sum_j beta_j phi_j."""
        return beta

    def matching(self, w: Array, beta: Array) -> Array:
        """The vector to keep beside the coefficients beta, given a w that equals their combination to rounding.

        Coordinates are kept as they are, since they can be more accurate than the sum. Coefficients are beta itself.
        """
        return beta

    def scores(self, w: Array, at: Array | None = None) -> Array:
        """phi_j . w for every point, or for those at the given positions."""
        return np.asarray(self.measure_scores(w, at).value)

    def inner(self, w: Array, v: Array, scores_of_v: Array) -> float:
        """w . v"""
        return float(w @ scores_of_v)

    @abstractmethod
    def gram(self, at: Array) -> Array:
        """A fresh matrix of the inner products among the points at these positions."""

    @abstractmethod
    def diagonal(self, at: Array | None = None) -> Array:
        """|phi_j|^2 for every point, or for those at the given positions."""

    # The same with their rounding, for certificates.

    def measure_combination(self, beta: Matrix) -> Measured:
        """`combine`, with its rounding. beta may be a dense or sparse matrix, with a column for each vector."""
        return Measured(beta, 0.0 * beta, abs(beta))

    @abstractmethod
    def measure_scores(self, w: Matrix, at: Array | None = None, columns: Array | None = None) -> Measured:
        """`scores`, with their rounding, from one pass over the points.

        w may be a dense or sparse matrix with a column for each of several vectors, and so is then the result. With
        `columns` it is a vector instead: entry i is the score of point at[i] under the vector in column columns[i].
        """

    def measure_square(self, w: Measured, scores: Measured | None = None) -> Measured:
        """|w|^2, with its rounding. Under a kernel it is w . scores, so giving all of w's scores saves a pass."""
        used = w.value.nonzero()[0]
        at = slice(None) if scores is None else used
        scores = scores or self.measure_scores(w.value, used)
        beta, value = w.value[used], scores.value[at]
        weights = np.abs(beta)
        error = self.total(weights * scores.error[at]) + 16 * EPS * float(weights @ np.abs(value))
        return Measured(max(float((beta * value).sum()), 0.0), error, float(weights @ scores.size[at]))

    def squared_norm(self, w: Array) -> float:
        """|w|^2, of a w that is taken as exact."""
        return float(self.measure_square(Measured.exact(w)).value)

    def total(self, errors: Array) -> float:
        """The allowance for a sum of scores with these errors. A kernel's count as independent (docs/rounding.md)."""
        return min(float(errors.sum()), 3 * math.sqrt(errors @ errors))

    def is_zero(self, v: Measured, safety: float = 1.0) -> bool:
        """Whether a combination of the points is 0 to within `safety` times its rounding."""
        square = self.measure_square(v)
        return bool(square.value <= safety * square.error)

    def is_zero_within(self, v: Measured, at: Array, perturbation: float) -> bool:
        """The same, where the coefficients of the points `at` may be wrong by `perturbation` in all."""
        return self.is_zero(v)  # the rounding of |v|^2 already hides a |v| of about sqrt(eps)

    def added_scores(self, w: Array) -> Array:
        """The points' scores here, less those that the model predicts. They differ only if it `is_shifted`."""
        return np.zeros(self.count)

    # Finer arithmetic.

    def compensated(self) -> "Space":
        """The same space with slower and more accurate sums."""
        return self

    @property
    def has_extended_scores(self) -> bool:
        """Whether `extended_scores` is offered."""
        return False

    def extended_scores(self, w: Array, at: Array, deadline: float = math.inf) -> tuple[Double, Array]:
        """`scores` in double-double arithmetic, and a bound on their error: infinite on overflow or out of time."""
        raise TypeError("This space has no scores in extended precision.")

    # Moving the origin, which takes coordinates. `count` is the number of leading points that move.

    def exact_offset(self, count: int) -> Array | None:
        """A shift towards the points that can be subtracted without rounding, if one would gain digits."""
        return None

    def mean(self, count: int) -> Array | None:
        """The mean of the points, if subtracting it would take no more memory than they do."""
        return None

    def translated(self, shift: Array, count: int) -> "Space":
        """The space of the points phi_j - shift."""
        raise TypeError("Only points with coordinates can be translated.")

    # Using a w elsewhere.

    def can_reuse(self, w: Array) -> bool:
        """Whether a w from another problem with the same kernel is a vector of this space as well."""
        return False

    def expansion(self, w: Array) -> tuple[Index, Matrix | None]:
        """The entries of w that prediction needs, and their points' landmarks, or None if they are coordinates."""
        return slice(None), None

    @property
    def entries(self) -> int:
        """How many numbers a pass over the points reads."""
        return self.count**2
