"""The RBF kernel through its compiled loop, which takes product, exponential and sum with nothing stored in between."""

from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from formulations.kernels.blocks import Decay
from formulations.kernels.compiled import in_strips
from formulations.kernels.distances import ExpansionError
from formulations.kernels.kernel import Kernel
from formulations.numerics.arrays import Array, Matrix
from svm_qp.solvers.gram.tiles import Gram

if TYPE_CHECKING:
    from svm_qp.compiled.gaussian import Gaussian


class GaussianGram(Gram):
    """The values of `loop`, which is `gaussian_of(kernel, A, B)`."""

    can_cancel = False

    def __init__(self, kernel: Kernel, A: Matrix, B: Matrix, loop: "Gaussian") -> None:
        super().__init__(kernel, A, B)
        self.loop = loop
        self.cost = 20 + loop.entries_per_source

    @cached_property
    def _rounding(self) -> ExpansionError:
        return ExpansionError(*self.loop.squares, self.loop.summation_error)

    @cached_property
    def relative_error(self) -> Array:
        return self._rounding.relative_error

    @cached_property
    def decay(self) -> Decay:
        return self._rounding.decay

    def fill(self, sources: Array, targets: Array, K: Array) -> None:
        in_strips(partial(self.loop.fill, *_positions(sources, targets), K), len(targets), len(sources) * self.cost)

    def sums(self, sources: Array, targets: Array, beta: Array, weights: Array) -> Array:
        sums = np.empty((2, len(targets)))
        terms = np.ascontiguousarray(beta, float), np.ascontiguousarray(weights, float)
        work = partial(self.loop.sums, *_positions(sources, targets), *terms, sums)
        in_strips(work, len(targets), len(sources) * self.cost)
        return sums

    @property
    def has_estimates(self) -> bool:
        self.loop.allow_float32()
        return self.loop.has_float32

    def estimate_block(self, sources: Array, targets: Array) -> Array:
        K = np.empty((len(sources), len(targets)), np.float32 if self.has_estimates else float)
        self.fill(sources, targets, K)
        return K

    def estimate_sums(self, sources: Array, targets: Array, beta: Array) -> Array:
        if not self.has_estimates:
            return super().estimate_sums(sources, targets, beta)
        sums = np.empty((2, len(targets)))
        unit = float(np.abs(beta).max(initial=0.0)) or 1.0  # the range of float32 is narrow
        work = partial(self.loop.sums, *_positions(sources, targets), beta / unit, None, sums)
        in_strips(work, len(targets), len(sources) * self.cost / 2)
        return np.asarray(unit * sums[0])

    def _tile(self, targets: slice, sources: slice) -> Array:
        K = np.empty((sources.stop - sources.start, targets.stop - targets.start))
        self.loop.fill(np.arange(sources.start, sources.stop), np.arange(targets.start, targets.stop), K, 0, K.shape[1])
        return K.T


def _positions(sources: Array, targets: Array) -> tuple[Array, Array]:
    return np.ascontiguousarray(sources, np.intp), np.ascontiguousarray(targets, np.intp)
