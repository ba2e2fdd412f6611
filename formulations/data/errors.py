"""Errors about the problem as it was stated."""

from typing import Any

from formulations.numerics.arrays import Array


class NotPSDError(ValueError):
    """The kernel is not positive semidefinite on the data, or its values are rounded too coarsely for the model."""


class NotSeparableError(ValueError):
    """No hard margin exists.

    Attributes:
        witness: A weight for each row. Those of each class add to 1, and the two weighted means are the same
            point. Without an intercept they all add to 1, and the weighted mean of the y_i x_i is 0.
        distance: What rounding leaves between the two means.
    """

    def __init__(self, message: str, witness: Array, distance: float) -> None:
        super().__init__(message)
        self.witness = witness
        self.distance = distance

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.args[0], self.witness, self.distance), self.__dict__
