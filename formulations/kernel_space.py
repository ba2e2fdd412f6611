"""Points known only through a kernel."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from formulations import parallel
from formulations.arrays import EPS, Array, Matrix, spans
from formulations.errors import NotPSDError
from formulations.kernels import Kernel
from formulations.space import Measured, Recent, Space

MAX_FACTOR_ROWS = 4_000
MAX_TESTED_ROWS = 10_000
_KEPT_WHOLE = 600  # rows up to which the Gram matrix is computed once and kept


class KernelSpace(Space):
    """The images under a kernel of the rows of X at the positions `rows`.

    A kernel's values carry rounding of their own, for which no worst case is known. The allowance is
    therefore an estimate, set out in docs/certificate.md, which treats separate roundings as independent.
    """

    explicit = False
    precise = True

    def __init__(self, kernel: Kernel, X: Matrix, rows: Array) -> None:
        self.kernel, self.universal = kernel, kernel.universal
        self.count = self.dimension = len(rows)
        self.landmarks = kernel.landmarks(X, rows)
        self.X = X if len(rows) == X.shape[0] else X[rows]
        self.matrix: Array | None = None
        self.roughness: Array = np.zeros(self.count)
        self._recent = Recent(keep=2)
        if not kernel.psd and self.count > MAX_TESTED_ROWS:
            raise ValueError(
                f"This kernel may not be positive semidefinite, and that is tested only up to "
                f"{MAX_TESTED_ROWS:,} rows; there are {self.count:,}. If you know that it is, pass "
                "kernel.assume_psd(), or as_kernel(function).assume_psd() for a function."
            )
        if self.count <= _KEPT_WHOLE or not kernel.psd:
            self.keep_matrix()
        if not kernel.psd:
            _require_psd(self.gram(np.arange(self.count)))

    def keep_matrix(self) -> None:
        """Compute the Gram matrix once, and answer from it from now on."""
        if self.matrix is None:
            self.matrix, self.roughness = self._block(self.X, self.landmarks)

    def combine(self, beta: Array) -> Array:
        return beta

    def scores(self, w: Array, at: Array | None = None) -> Array:
        if self.matrix is None:
            return np.asarray(self.measure_scores(w, at).value)
        scores = self.matrix @ w
        return np.asarray(scores if at is None else scores[at])

    def inner(self, w: Array, v: Array, scores_of_v: Array) -> float:
        return float(w @ scores_of_v)

    def gram(self, at: Array) -> Array:
        if self.matrix is not None:
            return self.matrix[np.ix_(at, at)]
        return self._block(self.X[at], self.landmarks[at])[0]

    def diagonal(self) -> Array:
        return self._diagonal

    @cached_property
    def _diagonal(self) -> Array:
        if self.matrix is not None:
            return self.matrix.diagonal().copy()
        return _finite(self.kernel.diagonal(self.X, self.landmarks))

    def factor(self) -> tuple[Matrix, Callable[[Array], Array]]:
        """K = U diag(lambda) U' gives L = U sqrt(lambda), less the directions that are only rounding."""
        if self.count > MAX_FACTOR_ROWS:
            raise ValueError(
                f"A kernel problem goes to cvxpy as a dense {self.count:,} x {self.count:,} factor, and the "
                f"limit is {MAX_FACTOR_ROWS:,} rows. Use fewer rows."
            )
        self.keep_matrix()
        values, vectors = np.linalg.eigh(self.gram(np.arange(self.count)))
        keep = values > 1e-13 * values[-1]
        if not keep.any():
            return np.zeros((self.count, 1)), lambda w: np.zeros(self.count)
        vectors, roots = vectors[:, keep], np.sqrt(values[keep])
        return vectors * roots, lambda w: vectors @ (w / roots)

    def measure_combination(self, beta: Array) -> Measured:
        return Measured(beta, np.zeros_like(beta), np.abs(beta))

    def measure_scores(self, w: Array, at: Array | None = None) -> Measured:
        return self._recent.get(w, self._measure) if at is None else self._measure(w, at)

    def measure_square(self, w: Measured) -> Measured:
        scores, weights = self.measure_scores(w.value), np.abs(w.value)
        error = self.total(weights * scores.error) + 16 * EPS * float(weights @ np.abs(scores.value))
        return Measured(max(float(np.sum(w.value * scores.value)), 0.0), error, float(weights @ scores.size))

    def total(self, errors: Array) -> float:
        return min(float(errors.sum()), 3 * float(np.linalg.norm(errors)))

    def _measure(self, w: Array, at: Array | None = None) -> Measured:
        used, where = np.flatnonzero(w), slice(None) if at is None else at
        if self.matrix is not None:
            block = self.matrix[used][:, where]
            value, size, roughness = w[used] @ block, np.abs(w[used]) @ np.abs(block), self.roughness[where]
        else:
            X = self.X if at is None else self.X[at]
            value, size, roughness = expand(self.kernel, X, self.landmarks[used], w[used])
        lengths = np.sqrt(np.abs(self.diagonal()))
        largest_term = lengths[where] * np.max(lengths[used] * np.abs(w[used]), initial=0.0)
        scatter = np.minimum(size, 2 * np.sqrt(size) * np.sqrt(largest_term))
        return Measured(_finite(value), EPS * (2 * size + roughness * scatter), size)

    def _block(self, A: Matrix, B: Matrix) -> tuple[Array, Array]:
        blocks = self.kernel.blocks(A, B)
        K = np.empty((A.shape[0], B.shape[0]))

        def work(rows: slice) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                K[rows] = _finite(blocks.at(rows, slice(None)))

        parallel.each(work, spans(len(K), max(128, 2**17 // max(len(K), 1))))
        return K, np.broadcast_to(blocks.roughness, len(K))


def expand(kernel: Kernel, X: Matrix, landmarks: Matrix, beta: Array) -> tuple[Array, Array, Array]:
    """K(X, landmarks) beta, the same in absolute values, and each row's roughness.

    The work goes in tiles that fit the processor's cache, on every core.
    """
    n, width = X.shape
    sums, roughness = np.zeros((2, n)), np.zeros(n)
    weights = np.abs(beta)
    columns = spans(len(beta), math.ceil(len(beta) / max(1, math.ceil(len(beta) / 768))))
    height = 512 if sp.issparse(X) or width > 200 else max(128, 2**16 // max(1, min(len(beta), 768)))
    for chunk in spans(n if len(beta) else 0, max(8192, 2**22 // width)):
        blocks = kernel.blocks(X[chunk], landmarks)
        roughness[chunk] = blocks.roughness

        def work(rows: slice, at: Callable[..., Array] = blocks.at, out: Array = sums[:, chunk]) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                for part in columns:
                    K = at(rows, part)
                    out[0, rows] += K @ beta[part]
                    out[1, rows] += (K if kernel.nonnegative else np.abs(K)) @ weights[part]

        parallel.each(work, spans(chunk.stop - chunk.start, height))
    return sums[0], sums[1], roughness


def _finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise ValueError("The kernel gives NaN or infinity on this data. Scale the features, or mend the kernel.")
    return values


def _require_psd(K: Array) -> None:
    """Refuse a matrix that is farther from positive semidefinite than rounding explains. K is overwritten."""
    n, largest = len(K), max(K.max(), -K.min())
    if max(np.abs(K[rows] - K[:, rows].T).max() for rows in spans(n, 256)) > 1e-12 * largest:
        raise NotPSDError("The Gram matrix is not symmetric, so it is not a kernel's. K(x, z) must equal K(z, x).")
    slack = 16 * EPS * n * largest + np.finfo(float).tiny
    K.flat[:: n + 1] += slack
    _, failed_at = scipy.linalg.lapack.dpotrf(K.T, overwrite_a=True, clean=False)
    if failed_at:
        raise NotPSDError(
            f"The kernel is not positive semidefinite on this data: the Gram matrix of the first {failed_at} "
            f"rows has an eigenvalue below {-slack:.1e}, so the dual is not convex and proves nothing. Use a "
            "kernel such as RBF. If the matrix was computed in float32, compute it in float64."
        )
