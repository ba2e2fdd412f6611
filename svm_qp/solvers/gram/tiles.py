"""The values K(a_i, b_j) of a kernel, and weighted sums of them.

The matrix is cut into tiles that fit the processor's cache, so a sum never holds more than one tile for each thread.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeAlias, TypeVar

import numpy as np
import scipy.sparse as sp

from formulations.kernels.blocks import Blocks, Decay
from formulations.kernels.kernel import Kernel, blocks_of
from formulations.kernels.product import finite, weighted_sum
from formulations.numerics.arrays import Array, Matrix, spans
from svm_qp.runtime import threads

SMALL = 600
"""Up to this many rows, a Gram matrix is kept whole."""

Part = TypeVar("Part")
Terms: TypeAlias = tuple[slice, Array, Array]
"""A run of sources, the expansions in which they take part, and their coefficients, a column for each of those."""


class Gram:
    """Any kernel, through its own `blocks` or those given. Targets are positions in A, and sources positions in B."""

    cost = math.inf
    """About how many multiplications one value takes."""

    def __init__(self, kernel: Kernel, A: Matrix, B: Matrix, blocks: Blocks | None = None) -> None:
        self.kernel = kernel
        self.A, self.B = A, B
        self._given = blocks

    @cached_property
    def _blocks(self) -> Blocks:
        return self._given or blocks_of(self.kernel, self.A, self.B)

    @cached_property
    def relative_error(self) -> Array:
        """`Blocks.relative_error`, for each target."""
        return np.broadcast_to(self._blocks.relative_error, self.A.shape[0])

    @cached_property
    def decay(self) -> Decay | None:
        """`Blocks.decay`"""
        return self._blocks.decay

    @cached_property
    def can_cancel(self) -> bool:
        """Whether the formula's error is known only entry by entry, as `Blocks.entrywise`."""
        return self._blocks.entrywise is not None

    def block(self, sources: Array, targets: Array) -> Array:
        """A fresh matrix with a row of values for each source."""
        K = np.empty((len(sources), len(targets)))
        self.fill(sources, targets, K)
        return K

    def fill(self, sources: Array, targets: Array, K: Array) -> None:
        """`block`, written into K."""
        count = len(sources)
        if count == 0:
            return
        at = self._blocks.at

        def tile(rows: slice, part: slice) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                K[part, rows] = finite(at(targets[rows], sources[part])).T

        height = min(max(256, 2**16 // count), 4096)
        _each_tile(tile, spans(len(targets), height), _even_spans(count, 384))  # each core copies its tile's rows

    def sums(self, sources: Array, targets: Array, beta: Array, weights: Array) -> Array:
        """Two numbers for each target i: sum_j beta_j K_ij, and sum_j weights_j |K_ij|."""
        sums = np.zeros((2, len(targets)))
        count = len(sources)
        if count == 0:
            return sums
        at = self._blocks.at

        def tile(rows: slice, part: slice) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                K = at(targets[rows], sources[part])
                sums[0, rows] += weighted_sum(beta[part], K.T)
                sums[1, rows] += (K if self.kernel.nonnegative else np.abs(K)) @ weights[part]

        height = self._tile_height(max(128, 2**16 // min(count, 768)))
        _each_tile(tile, spans(len(targets), height), _even_spans(count, 768))
        return sums

    @property
    def has_estimates(self) -> bool:
        """Whether the next two methods work in float32, in about half the time. Otherwise they are exact."""
        return False

    def estimate_block(self, sources: Array, targets: Array) -> Array:
        """`block`, to about six digits."""
        return self.block(sources, targets)

    def estimate_sums(self, sources: Array, targets: Array, beta: Array) -> Array:
        """sum_j beta_j K_ij for each target i, from values of about six digits."""
        return np.asarray(self.sums(sources, targets, beta, beta)[0])

    def add_expansions(self, terms: Sequence[Terms], out: Array) -> None:
        """Add several expansions to the columns of `out`, at every target, from one evaluation of each value.

        `sums` serves one expansion, and also gives the size on which its rounding depends.
        """
        parts = [
            (slice(sources.start + part.start, sources.start + part.stop), columns, coefficients[part])
            for sources, columns, coefficients in terms
            for part in spans(len(coefficients), 512)
        ]

        def tile(rows: slice, part: Terms) -> None:
            sources, columns, coefficients = part
            out[rows, columns] += self._tile(rows, sources) @ coefficients

        _each_tile(tile, spans(len(out), self._tile_height(192)), parts)

    def _tile(self, targets: slice, sources: slice) -> Array:
        """The values with a row for each target."""
        return self._blocks.at(targets, sources)

    def _tile_height(self, usual: int) -> int:
        """Sparse or long rows are costly to pick out, so their tiles are taller."""
        return 512 if sp.issparse(self.A) or self.A.shape[1] > 200 else usual


def _each_tile(tile: Callable[[slice, Part], None], strips: Sequence[slice], parts: Sequence[Part]) -> None:
    """One thread takes a strip of targets through all the parts in order, so that no sum depends on the threads."""

    def work(rows: slice) -> None:
        for part in parts:
            tile(rows, part)

    threads.each(work, strips)


def _even_spans(count: int, most: int) -> list[slice]:
    """As few slices of at most this size as cover range(count), and about equal."""
    return spans(count, math.ceil(count / math.ceil(count / most)))
