"""The space in which w lives, seen only through products with the training points."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from formulations.numerics.arrays import Array, Index, Matrix, column_maxima
from formulations.numerics.double_double import Double
from formulations.numerics.rounding import Measured


class Space(ABC):
    """Points phi_1 ... phi_n, and vectors w among them.

    In an explicit space w holds coordinates. Otherwise it holds a coefficient for each point, and stands for
    sum_j w_j phi_j. Code that uses only these methods works for both. The methods that are not abstract assume no
    coordinates, and a space that has some overrides them.
    """

    explicit: ClassVar[bool]
    """Whether w holds coordinates. It is for a solver to choose its method by; the checker never asks."""
    count: int
    dimension: int
    precise: bool
    """Whether sums are already computed as accurately as this space can."""
    universal = False
    """Whether distinct points are linearly independent."""
    diagonal_shift = 0.0
    is_shifted = False
    """What was added to the Gram matrix's diagonal, where the rounding of its entries had made it indefinite."""
    X: Matrix
    """The points' coordinates, or the rows of the data that they come from."""

    @abstractmethod
    def combine(self, beta: Array) -> Array:
        """The vector sum_j beta_j phi_j."""

    @abstractmethod
    def matching(self, w: Array, beta: Array) -> Array:
        """The vector to keep beside the coefficients beta, given a w that equals their combination to rounding.

        Coordinates are kept as they are, since they can be more accurate than the sum. Coefficients are beta itself.
        """

    @property
    @abstractmethod
    def entries(self) -> int:
        """How many numbers a pass over the points reads."""

    @abstractmethod
    def scores(self, w: Array, at: Array | None = None) -> Array:
        """phi_j . w for every point, or for those at the given positions."""

    @abstractmethod
    def inner(self, w: Array, v: Array, scores_of_v: Array) -> float:
        """w . v"""

    @abstractmethod
    def gram(self, at: Array) -> Array:
        """A fresh matrix of the inner products among the points at these positions."""

    @abstractmethod
    def diagonal(self, at: Array | None = None) -> Array:
        """|phi_j|^2 for every point, or for those at the given positions."""

    @abstractmethod
    def factor(self) -> tuple[Matrix, Callable[[Array], Array]]:
        """Coordinates L of the points, so that L L' is the Gram matrix, and the map from theirs to a w."""

    @abstractmethod
    def measure_combination(self, beta: Array) -> Measured:
        """`combine`, with its rounding."""

    @abstractmethod
    def measure_scores(self, w: Array, at: Array | None = None) -> Measured:
        """`scores`, with their rounding."""

    @abstractmethod
    def measure_square(self, w: Measured) -> Measured:
        """|w|^2, with its rounding."""

    @abstractmethod
    def total(self, errors: Array) -> float:
        """The allowance for a sum of scores whose errors are these."""

    def compensated(self) -> "Space":
        """The same space with slower and more accurate sums."""
        return self

    @property
    def has_extended_scores(self) -> bool:
        """Whether `extended_scores` is offered."""
        return False

    def extended_scores(self, w: Array, at: Array) -> tuple[Double, Array]:
        """`scores` in double-double arithmetic, and a bound on their error, which is not finite if that failed."""
        raise TypeError("This space has no scores in extended precision.")

    def squared_norm(self, w: Array) -> float:
        """|w|^2, of a w that is taken as exact."""
        return float(self.measure_square(Measured.exact(w)).value)

    # Telling a vector from 0.

    def is_zero(self, v: Measured, safety: float = 1.0) -> bool:
        """Whether a combination of the points is 0 to within `safety` times its rounding."""
        square = self.measure_square(v)
        return bool(square.value <= safety * square.error)

    def is_zero_within(self, v: Measured, at: Array, perturbation: float) -> bool:
        """The same, where the coefficients of the points `at` may be wrong by `perturbation` in all."""
        return self.is_zero(v)  # the rounding of |v|^2 already hides a |v| of about sqrt(eps)

    # Coordinates, for methods that cannot work from inner products.

    def coordinates(self) -> Matrix:
        """A row for each point: its own coordinates, or else those of `factor`."""
        return self.factor()[0]

    def factor_within(self, max_entries: int) -> Matrix | None:
        """The L of `factor`, or one as good. None if making it would take more memory than is allowed."""
        return self.factor()[0]

    def column_scales(self, L: Matrix) -> Array:
        """What to divide the columns of a factor by. A small one is mostly rounding, so all share one scale."""
        return np.full(L.shape[1], column_maxima(L).max())

    # Moving the origin, which takes coordinates. `count` is the number of leading points that move.

    def exact_offset(self, count: int) -> Array | None:
        """A shift towards the points that can be subtracted without rounding, if one would gain digits."""
        return None

    def mean(self, count: int) -> Array | None:
        """The mean of the points, if subtracting it would take no more memory than they do."""
        return None

    def added_scores(self, w: Array) -> Array:
        """The points' scores here, less those that the model predicts. They differ only if it `is_shifted`."""
        return np.zeros(self.count)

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


class Recent:
    """The last few results of a pass over the data, such as K w, by their argument.

    The finish and the checker often ask for the same pass. Each result is the space's own work on the data, so
    sharing it lets no solver's numbers into a certificate. `GramCache` cannot serve here: it holds entries of K,
    which spares their evaluation but not the pass, and a linear model has none.
    """

    def __init__(self, keep: int = 1) -> None:
        self._keep = keep
        self._results: list[tuple[Array, Measured]] = []

    @property
    def latest(self) -> tuple[Array, Measured] | None:
        """The argument and the result that were computed last."""
        return self._results[0] if self._results else None

    def get(self, argument: Array, compute: Callable[[Array], Measured]) -> Measured:
        """compute(argument), unless it is at hand."""
        for earlier, result in self._results:
            if np.array_equal(earlier, argument):
                return result
        result = compute(argument)
        self._results = [(argument.copy(), result), *self._results][: self._keep]
        return result
