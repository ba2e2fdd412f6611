"""The decision values of several models that share their support vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulations.kernels.kernel import Kernel
from formulations.naming.pickling import Named
from formulations.numerics.arrays import Array, Matrix, shifted
from svm_qp.core.model import Model
from svm_qp.solvers.gram.evaluation import expand_several

_ON_THE_BOUNDARY = 1e-12  # of the offset


@dataclass(frozen=True, eq=False)
class Group(Named):
    """A run of support vectors, the models in which they take part, and their coefficients in each of those."""

    vectors: slice
    models: Array
    coefficients: Array


def on_the_boundary_as_zero(values: Array, offset: Any) -> Array:
    """A one-class model's values, in which rounding then makes no outliers."""
    return np.where(np.abs(values) <= _ON_THE_BOUNDARY * np.abs(offset), 0.0, values)


def values_of(
    kernel: Kernel, X: Matrix, explicit: Sequence[Model], landmarks: Matrix, groups: Sequence[Group], b: Array
) -> Array:
    """A column for each model: from their `explicit` weights if they have them, or else through the kernel."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = _in_features(explicit, X) if explicit else _through_kernel(kernel, X, landmarks, groups, b)
    if not np.isfinite(values).all():
        raise ValueError("The kernel overflows on these rows. Scale them as the training rows were.")
    return values


def _in_features(models: Sequence[Model], X: Matrix) -> Array:
    """A column for each model, from one evaluation of their kernel's features."""
    features = models[0].kernel.features(X)
    if all(model.shift is models[0].shift for model in models):
        weights = np.column_stack([model.weights for model in models])
        return np.asarray(shifted(features, models[0].shift) @ weights + [model.b for model in models])
    return np.column_stack([shifted(features, model.shift) @ model.weights + model.b for model in models])


def _through_kernel(kernel: Kernel, X: Matrix, landmarks: Matrix, groups: Sequence[Group], b: Array) -> Array:
    """A column for each model, from one evaluation of each kernel value."""
    terms = [(group.vectors, group.models, group.coefficients) for group in groups]
    return expand_several(kernel, X, landmarks, terms, b)
