"""The RBF kernel in one compiled pass: product, exponential and sum, with nothing stored in between.

Targets are laid side by side in a panel, a feature to a line. Each source then needs one vector operation for
each of its entries that is not 0, so zeros cost nothing, even in dense data. The layout is the project's own.

This stands beside the general `Gram` because that writes each tile to memory and reads it back at every step.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from formulations.kernels.blocks import Decay, compressed_summation_error
from formulations.kernels.distances import FAR, ExpansionError, centre_of, worth_densifying
from formulations.kernels.standard import RBF
from formulations.numerics.arrays import Array, Index, Matrix, dense, spans
from svm_qp.runtime import threads
from svm_qp.runtime.jit import compiled_as_written
from svm_qp.solvers.gram.tiles import Gram
from svm_qp.solvers.linalg.compressed_rows import compressed, entries_per_row, squared_lengths
from svm_qp.solvers.linalg.simd import WIDTH, aligned_zeros, exp, load, multiply_add, store

_MAX_WIDTH = 50_000


class GaussianGram(Gram):
    """exp(2 gamma a.b - gamma |a|^2 - gamma |b|^2). Targets too far out for that formula are left to `Gram`."""

    can_cancel = False

    def __init__(self, kernel: RBF, A: Matrix, B: Matrix) -> None:
        super().__init__(kernel, A, B)
        gamma = kernel.gamma
        centre = None
        if worth_densifying(A) and worth_densifying(B):
            sample = dense(B[:: max(1, B.shape[0] // 64)])
            if np.count_nonzero(sample) > 0.7 * sample.size or gamma * (sample**2).sum() > 8 * len(sample):
                centre = centre_of(sample)
        sources = _entries(B, centre, gamma)
        targets = sources if A is B else _entries(A, centre, gamma)
        self.layout = (sources, targets, 2 * gamma, A.shape[1])
        self.squares = targets[3]
        self.cost = 20 + len(sources[0]) / max(B.shape[0], 1)
        self.far = self.squares > FAR if self.squares.max(initial=0.0) > FAR else None

    @staticmethod
    def suits(B: Matrix) -> bool:
        """Whether this beats a matrix product, which is better for long rows with few zeros."""
        return bool(B.shape[1] <= _MAX_WIDTH and entries_per_row(B) <= max(160, B.shape[1] / 3))

    @cached_property
    def _rounding(self) -> ExpansionError:
        (data, _, starts, squares), _, factor, _ = self.layout
        return ExpansionError(self.squares, squares, compressed_summation_error(data, starts.view(np.int64), factor))

    @cached_property
    def relative_error(self) -> Array:
        if self.far is None:
            return self._rounding.relative_error
        return np.where(self.far, self._blocks.relative_error, self._rounding.relative_error)

    @cached_property
    def decay(self) -> Decay:
        """Far targets have the errors of `Gram`, which computes them about a centre of its own."""
        near = self._rounding.decay
        far = self.far
        if far is None or (other := self._blocks.decay) is None:
            return near

        def relative(rows: Index, t: Array | float) -> Array:
            return np.where(far[rows], other.relative(rows, t), near.relative(rows, t))

        return Decay(relative, np.where(far, other.absolute, near.absolute))

    def fill(self, sources: Array, targets: Array, K: Array) -> None:
        far = self._run(fill_values, sources, targets, K)
        if len(far):
            K[:, far] = self._blocks.at(targets[far], sources).T

    def sums(self, sources: Array, targets: Array, beta: Array, weights: Array) -> Array:
        sums = np.empty((2, len(targets)))
        far = self._run(weighted_sums, sources, targets, sums, np.array(beta), np.array(weights))
        for part in spans(len(far), max(64, 2**18 // max(len(sources), 1))):
            K = self._blocks.at(targets[far[part]], sources)
            sums[:, far[part]] = K @ beta, K @ weights
        return sums

    def _run(self, loop: Callable[..., None], sources: Array, targets: Array, *rest: Array) -> Array:
        """Share the targets out in pieces of some milliseconds. Returns the places of those that are far."""
        work = len(sources) * len(targets) * self.cost
        if work < (2e6 if threads.spare_core() else 1e8):
            pieces = 1
        elif work < 2e7:
            pieces = 4
        else:
            pieces = 8 * int(1 + work / 1e9)
        shared = (self.layout, np.array(sources), np.array(targets))
        size = WIDTH * (1 + len(targets) // (WIDTH * pieces))
        if work < 1e6:
            loop(*shared, 0, len(targets), *rest)
        else:
            threads.each(lambda part: loop(*shared, part.start, part.stop, *rest), spans(len(targets), size))
        return targets[:0] if self.far is None else np.flatnonzero(self.far[targets])


def _entries(X: Matrix, centre: Array | None, gamma: float) -> tuple[Array, Array, Array, Array]:
    """X - centre in compressed rows, and gamma |x - centre|^2."""
    data, indices, starts = compressed(X, centre)
    return data, indices, starts, gamma * squared_lengths(data, starts)


@compiled_as_written
def _panel(width: int) -> Array:
    """A line for each feature and one for the lengths, each starting a line of the processor's cache."""
    return aligned_zeros((width + 1) * WIDTH)


@compiled_as_written
def _load_panel(panel: Array, A: Any, targets: Array, factor: float) -> None:
    """Write factor a_i for these targets into the lanes. A factor of 0 clears them again."""
    data, indices, starts, squares = A
    for lane in range(len(targets)):
        i = targets[lane]
        panel[len(panel) - WIDTH + lane] = -squares[i]
        for e in range(starts[i], starts[i + 1]):
            panel[np.uint64(indices[e] * WIDTH + lane)] = factor * data[e]


@compiled_as_written
def fill_values(layout: Any, sources: Array, targets: Array, start: int, stop: int, out: Array) -> None:
    """`Gram.fill`, for the targets from start to stop."""
    (data, indices, starts, squares), A, factor, width = layout
    panel = _panel(width)
    last = np.empty(WIDTH)
    for first in range(start, stop, WIDTH):
        chosen = targets[first : min(first + WIDTH, stop)]
        _load_panel(panel, A, chosen, factor)
        for k in range(len(sources)):
            j = np.uint64(sources[k])
            exponent = multiply_add(load(panel, width * WIDTH), 1.0, -squares[j])
            for e in range(starts[j], starts[j + np.uint64(1)]):
                exponent = multiply_add(load(panel, indices[e] * WIDTH), data[e], exponent)
            store(last, 0, exp(exponent))
            if len(chosen) == WIDTH:
                store(out, k * len(targets) + first, load(last, 0))
            else:
                for lane in range(len(chosen)):
                    out[k, first + lane] = last[lane]
        _load_panel(panel, A, chosen, 0.0)


@compiled_as_written
def weighted_sums(
    layout: Any, sources: Array, targets: Array, start: int, stop: int, out: Array, beta: Array, weights: Array
) -> None:
    """`Gram.sums`, for the targets from start to stop."""
    (data, indices, starts, squares), A, factor, width = layout
    panel = _panel(width)
    partial, total = _panel(1), _panel(1)
    for first in range(start, stop, WIDTH):
        chosen = targets[first : min(first + WIDTH, stop)]
        _load_panel(panel, A, chosen, factor)
        for k in range(len(sources)):
            j = np.uint64(sources[k])
            exponent = multiply_add(load(panel, width * WIDTH), 1.0, -squares[j])
            for e in range(starts[j], starts[j + np.uint64(1)]):
                exponent = multiply_add(load(panel, indices[e] * WIDTH), data[e], exponent)
            K = exp(exponent)
            store(partial, 0, multiply_add(K, beta[k], load(partial, 0)))
            store(partial, WIDTH, multiply_add(K, weights[k], load(partial, WIDTH)))
            if k % 64 == 63 or k == len(sources) - 1:  # short sums keep the rounding small
                for lane in range(2 * WIDTH):
                    before = total[lane]
                    total[lane] += partial[lane]
                    partial[lane] -= total[lane] - before  # Kahan: what was lost starts the next sum
        for lane in range(len(chosen)):
            out[0, first + lane], out[1, first + lane] = total[lane], total[WIDTH + lane]
        total[:] = 0.0
        partial[:] = 0.0
        _load_panel(panel, A, chosen, 0.0)
