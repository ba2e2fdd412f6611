"""Some of the points of a kernel's space, as a space of their own."""

import numpy as np

from formulations.numerics.arrays import Array
from formulations.numerics.rounding import Measured
from formulations.standard_form.space import Space


class Subspace(Space):
    """A vector has a coefficient for each of `points`, and a pass over the data reads only these."""

    explicit = False
    precise = True

    def __init__(self, whole: Space, points: Array) -> None:
        self.whole = whole
        self.points = points
        self.count = self.dimension = len(points)

    def subspace(self, at: Array) -> "Subspace":
        return Subspace(self.whole, self.points[at])

    def _lifted(self, w: Array) -> Array:
        return np.bincount(self.points, w, self.whole.count)

    def _among_all(self, at: Array | None) -> Array:
        return self.points if at is None else self.points[at]

    def scores(self, w: Array, at: Array | None = None) -> Array:
        return self.whole.scores(self._lifted(w), self._among_all(at))

    def gram(self, at: Array) -> Array:
        return self.whole.gram(self.points[at])

    def diagonal(self, at: Array | None = None) -> Array:
        return self.whole.diagonal(self._among_all(at))

    def measure_scores(self, w: Array, at: Array | None = None, columns: Array | None = None) -> Measured:
        return self.whole.measure_scores(self._lifted(w), self._among_all(at), columns)
