"""The matrix of the kernel dual,  Q_ij = e_i e_j K_ij + curvature_i [i = j],  which is never formed whole.

Kernel values come from the space, and every one that is kept is kept by `svm_qp.solvers.gram.cache`. The space's cache
holds rows of full length. Once shrinking has left few rows, a second instance holds the short rows among those.
"""

import numpy as np

from formulations.numerics.arrays import Array
from svm_qp.solvers.gram.cache import GramCache, SubGram
from svm_qp.solvers.gram.tiles import SMALL, Gram
from svm_qp.solvers.spaces import CachedKernelSpace

_MAX_CACHED_ROWS = 2_600


class Hessian:
    """Q for the variables that stand at these points of the space.

    Attributes:
        values: The kernel values in use: the space's own, or those among the active rows.
        index: Each variable's position in `values`, or -1 if it has none.
        is_rough: Whether blocks and products are estimates in float32, where those are quicker.
    """

    values: Gram
    index: Array
    is_rough = False

    def __init__(self, space: CachedKernelSpace, point: Array, e: Array, curvature: Array, memory: float) -> None:
        self.space = space
        self.point = point
        self.e = e
        self.curvature = curvature
        self.memory = memory
        self.scaled = bool(np.any(e != 1))
        self.curved = bool(curvature.any())
        self.is_gram = not (self.scaled or self.curved)
        self.diagonal = space.diagonal()[point] * e**2 + curvature
        self.index_in_space = space.index[point]
        self.drop_active_cache()

    def block(self, rows: Array, columns: Array, ridge: float = 0.0) -> Array:
        """A block of Q + ridge I."""
        values, sources, targets = self._lookup(rows, columns)
        Q = (
            values.estimate_block(sources, targets)
            if self.is_rough and self.is_gram
            else values.block(sources, targets)
        )
        if self.scaled:
            Q *= self.e[rows, None]
            Q *= self.e[columns]
        if ridge or self.curved:
            i, j = np.diag_indices(len(rows)) if rows is columns else np.nonzero(rows[:, None] == columns)
            Q[i, j] += self.curvature[rows[i]] + ridge
        return Q

    def times(self, columns: Array, step: Array, at: Array) -> Array:
        """Q[at, columns] step"""
        if len(columns) == 0 or len(at) == 0:
            return np.zeros(len(at))
        values, sources, targets = self._lookup(columns, at)
        beta = self.e[columns] * step if self.scaled else step
        product = (
            values.estimate_sums(sources, targets, beta)
            if self.is_rough
            else values.sums(sources, targets, beta, beta)[0]
        )
        if self.scaled:
            product *= self.e[at]
        if self.curved:
            product += self.curvature[at] * np.bincount(columns, step, len(self.e))[at]
        return np.asarray(product)

    def cache_active(self, active: Array) -> None:
        """Keep the values among these rows, if they fit and are much fewer than the rows now in use.

        Estimates are about as quick to compute as to read back.
        """
        most = min(_MAX_CACHED_ROWS, len(self.values.relative_error) / 1.7, (self.memory / 48) ** 0.5)
        if not self.is_rough and SMALL < len(active) < most and len(self.e) > _MAX_CACHED_ROWS:
            values, points, _ = self._lookup(active, active)
            self.values = GramCache(SubGram(values, points), np.inf)
            self.index = np.full(len(self.e), -1)
            self.index[active] = np.arange(len(active))

    def drop_active_cache(self) -> None:
        """Go back to the space's own values."""
        self.values = self.space.values
        self.index = self.index_in_space

    def _lookup(self, rows: Array, columns: Array) -> tuple[Gram, Array, Array]:
        sources, targets = self.index[rows], self.index[columns]
        if self.values is self.space.values or min(sources.min(), targets.min()) >= 0:
            return self.values, sources, targets
        return self.space.values, self.index_in_space[rows], self.index_in_space[columns]
