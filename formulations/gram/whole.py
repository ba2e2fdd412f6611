"""A Gram matrix that is held whole, so that many small problems can share it, with simple bounds on its rounding.

The bounds are coarser than those of `KernelSpace`, and take a few array operations for all the problems together.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement, product

import numpy as np
import scipy.sparse as sp

from formulations.gram import score_errors
from formulations.kernels.blocks import Blocks, Decay
from formulations.kernels.definiteness import is_psd
from formulations.kernels.distances import by_differences, worth_densifying
from formulations.kernels.kernel import Kernel, Precomputed, blocks_of
from formulations.kernels.standard import RBF, Laplacian, Polynomial
from formulations.numerics.arrays import EPS, Array, Matrix, dense, rows_at, spans
from formulations.numerics.rounding import Measured
from svm_qp.runtime import threads

_TILE_SIDE = 256
_THREADED_ROWS = 768
_TILE_ENTRIES = _TILE_SIDE**2
_NARROW = 32
_LARGEST = 1e30  # LIBSVM holds its values in float32
_NEGLIGIBLE = 1e-30
"""Smaller values of a radial kernel are set to 0 and charged, since their products underflow, which is slow."""


@dataclass(frozen=True, eq=False)
class WholeGram:
    """K among some rows.

    Attributes:
        relative_error: Without `decay`, the error of K_ij is at most this times eps sqrt(K_ii K_jj).
        features: Rows whose dot products are K, if the kernel has them. `shift` has been taken off them.
    """

    K: Array
    relative_error: float = 0.0
    decay: Decay | None = None
    features: Matrix | None = None
    shift: Array | None = None

    @classmethod
    def of(cls, kernel: Kernel, X: Matrix, rows: Array, *, may_shift: bool) -> "WholeGram | None":
        """None if these bounds do not cover the kernel, or if the matrix is not positive semidefinite as it is."""
        is_all = len(rows) == X.shape[0]
        if type(kernel) is Precomputed:
            K = dense(X if is_all else X[rows][:, rows])
            return cls((K + K.T) / 2, 1.0) if is_psd(K.copy()) and K.diagonal().max() < _LARGEST else None
        X = X if is_all else rows_at(X, rows)
        X = dense(X) if worth_densifying(X) else X
        with np.errstate(over="ignore", invalid="ignore"):
            if type(kernel) in (RBF, Laplacian):
                blocks = blocks_of(kernel, X, X)
                is_narrow = isinstance(X, np.ndarray) and X.shape[1] <= _NARROW
                if type(kernel) is RBF and is_narrow and blocks.decay and not blocks.decay.is_symmetric:
                    blocks = by_differences(X, kernel.gamma)  # quicker than mending the rows far from the centre
                return cls(_filled(blocks, len(rows), flush=True), decay=blocks.decay)
            if (features := kernel.features(X)) is not None:
                gram = cls._of_features(features, kernel.feature_error, may_shift)
            elif type(kernel) is Polynomial and kernel.psd:
                gram = cls(_filled(blocks_of(kernel, X, X), len(rows)), kernel.degree * (X.shape[1] / 2 + 2))
            else:
                return None
        return gram if gram.K.diagonal().max() < _LARGEST else None

    @classmethod
    def _of_features(cls, features: Matrix, feature_error: float, may_shift: bool) -> "WholeGram":
        """Rounded features are not shifted, since their errors would not shrink with them."""
        shift = None
        if may_shift and not feature_error and not sp.issparse(features):
            shift = features.mean(axis=0)
            features = features - shift
        terms = np.diff(features.indptr).max() if sp.issparse(features) else features.shape[1]
        # Given a view of the same rows, NumPy computes one triangle, and takes longer to mirror it.
        K = np.ascontiguousarray(dense(features @ features.T.copy()))
        return cls(K, terms / 2 + 2 * feature_error + 2, features=features, shift=shift)

    def among(self, rows: Array, columns: Array) -> Array:
        """A block of K for each line of `rows` and of `columns`."""
        if len(rows) == 1:
            return self.K.take(rows[0], axis=0).take(columns[0], axis=1)[None]
        return self.K.take((rows * len(self.K))[:, :, None] + columns[:, None, :], mode="clip")

    def scores(self, points: Array, beta: Array, targets: Array) -> Measured:
        """sum_j beta_j K_ij over each line's points, at each of its targets i, with the rounding of values and sums."""
        weights = np.abs(beta)
        summation = 2 + math.sqrt(beta.shape[1])
        if self.decay is None:
            value = self._products(points, beta[:, None], targets)[:, 0]
            lengths = np.sqrt(self.K.diagonal())
            size = lengths[targets] * (weights * lengths[points]).sum(axis=1, keepdims=True)
            # A model in features is w = sum_j beta_j phi_j as computed, which is a second sum.
            return Measured(value, EPS * (self.relative_error + 2 * summation) * size, size)
        products = self._products(points, np.concatenate([beta[:, None], weights[:, None]], axis=1), targets)
        value, size = products[:, 0], products[:, 1]
        total = weights.sum(axis=1, keepdims=True)
        of_values = score_errors.mean_relative_error(self.decay, targets, size, total)
        absolute = (EPS * self.decay.absolute[targets] + _NEGLIGIBLE) * total
        return Measured(value, EPS * (of_values + summation) * size + absolute, size)

    def _products(self, points: Array, factors: Array, targets: Array) -> Array:
        """Each line's factors times its block of K. Past a small size, only the rows of the support are read."""
        n = len(self.K)
        if points.shape == (1, n) and n * n <= _TILE_ENTRIES:
            return np.asarray(factors @ self.K)[:, :, targets[0]]
        if isinstance(self.features, np.ndarray) and 4 * self.features.shape[1] <= points.shape[1]:
            rows = self.features.take(points, axis=0)
            seen = rows if targets is points else self.features.take(targets, axis=0)
            return np.asarray(factors @ rows @ seen.transpose(0, 2, 1))
        if points.shape == (1, n):
            support = np.flatnonzero(factors[0, 0])
            products = np.zeros(factors.shape)
            for span in spans(len(support), _TILE_ENTRIES // n + 1):
                products += factors[:, :, support[span]] @ self.K[support[span]]
            return products[:, :, targets[0]]
        lines, support, is_used = packed(factors[:, 0] != 0)
        sources, factors = points[lines, support], factors[lines, :, support].transpose(0, 2, 1)
        products = np.empty((*factors.shape[:2], targets.shape[1]))
        for part, width in like_widths(is_used.sum(axis=1), targets.shape[1]):
            products[part] = factors[part, :, :width] @ self.among(sources[part, :width], targets[part])
        return products


def like_widths(widths: Array, height: int | None = None) -> Iterator[tuple[Array, int]]:
    """Groups of lines, and the largest width in each. Their blocks, square by default, fit the processor's cache."""
    order = (-widths).argsort(kind="stable")
    while len(order):
        width = int(widths[order[0]])
        count = _TILE_ENTRIES // 2 // max(width * (height or width), 1) + 1
        yield order[:count], width
        order = order[count:]


def packed(mask: Array) -> tuple[Array, Array, Array]:
    """Indices that put each line's true entries first, as many as any line has, and the mask so indexed."""
    lines = np.arange(len(mask))[:, None]
    places = (~mask).argsort(axis=1, kind="stable")[:, : mask.sum(axis=1).max()]
    return lines, places, mask[lines, places]


def _filled(blocks: Blocks, n: int, *, flush: bool = False) -> Array:
    """K, in which column i has the errors that `blocks` describes for row i."""
    can_mirror = blocks.decay is None or blocks.decay.is_symmetric
    K = np.empty((n, n))

    def fill(tile: tuple[slice, slice]) -> None:
        rows, columns = tile
        with np.errstate(over="ignore", invalid="ignore"):
            values = blocks.at(rows, columns)
        if flush and values.min() < _NEGLIGIBLE:
            values *= values >= _NEGLIGIBLE
        if can_mirror:
            K[rows, columns] = values
        if not can_mirror or rows != columns:
            K[columns, rows] = values.T

    sides = list(spans(n, _TILE_SIDE))
    tiles = list(combinations_with_replacement(sides, 2) if can_mirror else product(sides, sides))
    if n > _THREADED_ROWS:
        threads.each(fill, tiles)
    else:
        for tile in tiles:
            fill(tile)
    return K
