"""Which of an estimator's problems are solved in bulk, and in what portions. The others go to `solve`, one by one."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, combinations

import numpy as np

from formulations.data.dataset import Dataset
from formulations.kernels.kernel import Kernel
from formulations.kernels.standard import Linear
from formulations.numerics.arrays import Array
from svm_qp.core.voting import pairs_of
from svm_qp.estimators.families import Family
from svm_qp.estimators.fitting import Fits
from svm_qp.estimators.pairs import Layout
from svm_qp.estimators.stacking import fit_together
from svm_qp.runtime import threads
from svm_qp.runtime.compiling import going_without
from svm_qp.solvers.gram.loops import GRAM_LOOPS
from svm_qp.solvers.native.loops import KERNEL_LOOPS, LINEAR_LOOPS, kernel_seconds

_TALL_ROWS = 1_200
_TALL_COLUMNS = 64
"""Newton's method solves a linear problem of this shape sooner. For many small pairs, it does so only when compiled."""
_SECONDS_PER_PAIR = 0.04
"""In bulk, at that size."""
_NATIVE_ROWS = 1_500
"""From so many rows in a kernel problem, compiled decomposition is quicker than LIBSVM on the whole Gram matrix."""


def fit_in_bulk(
    family: Family, kernel: Kernel, data: Dataset, codes: Array | None, *, tol: float, memory: float, solver: str
) -> list[Fits]:
    """`fit_together`, unless "auto" has a quicker way. No Gram matrix takes more than `memory` bytes."""
    sizes = Layout.of(len(data.kept), None if codes is None else codes[data.kept]).sizes
    suits_native = solver == "auto" and sizes.mean() >= _NATIVE_ROWS and kernel.features(data.X[:1]) is None
    if suits_native and KERNEL_LOOPS.pays(sum(map(kernel_seconds, sizes.tolist())) / 4):
        return []
    is_tall = (
        solver == "auto" and kernel == Linear() and sizes.mean() >= _TALL_ROWS and data.X.shape[1] <= _TALL_COLUMNS
    )
    in_bulk = _SECONDS_PER_PAIR * len(sizes)
    if is_tall and (len(sizes) == 1 or sizes.mean() >= 3 * _TALL_ROWS or LINEAR_LOOPS.pays(in_bulk)):
        return []
    with going_without(*([KERNEL_LOOPS, GRAM_LOOPS] if suits_native else [LINEAR_LOOPS] if is_tall else [])):
        if 8 * len(data.kept) ** 2 <= memory:
            return fit_together(family, kernel, data, codes, tol)
        if codes is None or len(sizes) == 1:
            return []
        return _in_portions(family, kernel, data, codes, tol, memory)


def _in_portions(family: Family, kernel: Kernel, data: Dataset, codes: Array, tol: float, memory: float) -> list[Fits]:
    """A few classes at a time, or two at a time where those are too many. A pair that is too large is left out."""
    members = np.bincount(codes[data.kept])
    numbers = np.zeros((len(members), len(members)), int)
    numbers[pairs_of(len(members))] = np.arange(len(members) * (len(members) - 1) // 2)
    most_rows = (memory / 8) ** 0.5

    def fit(classes: Array) -> list[Fits]:
        first, second = pairs_of(len(classes))
        number = numbers[classes[first], classes[second]]
        portion = data.reweighted(data.sample_weight * np.isin(codes, classes))
        parts = fit_together(family, kernel, portion, np.searchsorted(classes, codes), tol)
        return [replace(part, problems=number[part.problems], owners=number[part.owners]) for part in parts]

    portions: list[Array] = []
    for line in _lines(len(members)):
        portions += [line] if members[line].sum() <= most_rows else map(np.array, combinations(line, 2))
    portions = [classes for classes in portions if members[classes].sum() <= most_rows]
    return list(chain.from_iterable(threads.in_turns(fit, portions)))


def _lines(count: int) -> Iterator[Array]:
    """Sets of about sqrt(count) classes, such that each pair is in exactly one.

    The classes are points of the affine plane over the integers modulo a prime, where two points lie on one line.
    """
    prime = next(p for p in range(2, count + 2) if p * p >= count and all(p % k for k in range(2, p)))
    x, y = np.divmod(np.arange(count), prime)
    for intercepts in (x, *((y - slope * x) % prime for slope in range(prime))):
        for intercept in np.flatnonzero(np.bincount(intercepts) > 1):
            yield np.flatnonzero(intercepts == intercept)
