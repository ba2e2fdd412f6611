"""The kernel product under the RBF kernel, through the compiled loop of `svm_qp/compiled/gaussian.pyx`.

That loop is the only compiled code on which a certificate may rest, and the only part of svm_qp that this package
imports. It imports nothing of the project, and keeps nothing between calls. tests/kernels/test_compiled_product.py
holds its values and allowances to the NumPy formula in `product.py`, which runs wherever the loop was not built.
"""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse as sp

from formulations.kernels.distances import worth_densifying
from formulations.kernels.kernel import Kernel
from formulations.kernels.standard import is_plain_rbf
from formulations.numerics.arrays import Array, Matrix, dense, entries_per_row, rows_at, spans

try:
    from svm_qp.compiled.gaussian import Gaussian, Product

    IS_BUILT = True
except ImportError:
    IS_BUILT = False

_MAX_WIDTH = 50_000
_MAX_DENSE_ENTRIES = 160
_LANES = 64


def _in_order(work: Callable[[slice], None], strips: Sequence[slice]) -> None:
    for strip in strips:
        work(strip)


run_strips: Callable[[Callable[[slice], None], Sequence[slice]], object] = _in_order
"""Calls `work` on each strip. svm_qp puts its threads here. No bit depends on the order; a strip left out is NaN."""


def gaussian_of(kernel: Kernel, A: Matrix, B: Matrix) -> "Gaussian | None":
    """K(A, B) for the compiled loop. None for another kernel, or for long rows with few zeros, which suit BLAS."""
    if not (IS_BUILT and is_plain_rbf(kernel) and B.shape[1] <= _MAX_WIDTH):
        return None
    if B.shape[1] > _MAX_DENSE_ENTRIES and entries_per_row(B) > max(_MAX_DENSE_ENTRIES, B.shape[1] / 3):
        return None
    is_dense = isinstance(B, np.ndarray) or (worth_densifying(B) and _needs_centring(B, kernel.gamma))
    layout = _as_dense if is_dense and (isinstance(A, np.ndarray) or worth_densifying(A)) else _as_compressed
    sources = layout(B)
    return Gaussian(sources if A is B else layout(A), sources, kernel.gamma)


def compiled_product(
    kernel: Kernel, A: Matrix, B: Matrix, V: Matrix, entries: tuple[Array, Array] | None
) -> Array | None:
    """The values, allowances and sizes of `kernel_product` as three flat rows, or None where `gaussian_of` is."""
    if not (IS_BUILT and is_plain_rbf(kernel)):
        return None
    support, *columns = _compressed_columns(V)
    K = gaussian_of(kernel, A, B if len(support) == B.shape[0] else rows_at(B, support))
    if K is None:
        return None
    wanted = () if entries is None else (np.ascontiguousarray(part, np.intp) for part in entries)
    product = Product(K, *columns, *wanted)
    in_strips(product.compute, len(product), len(support) * (20 + K.entries_per_source))
    return product.result


def in_strips(compute: Callable[[int, int], None], rows: int, cost: float) -> None:
    """compute(start, stop) over so many rows, each of `cost` multiplications, in strips of some milliseconds."""
    work = rows * cost
    if work < 4e6:
        compute(0, rows)
        return
    count = 4 if work < 4e7 else 8 * int(1 + work / 5e8)
    run_strips(lambda strip: compute(strip.start, strip.stop), spans(rows, _LANES * (1 + rows // (_LANES * count))))


def _compressed_columns(V: Matrix) -> tuple[Array, Array, Array, Array]:
    """The rows of V that have a coefficient, and V on those rows: its columns' starts, positions and coefficients."""
    if V.ndim == 1:
        V = np.asarray(dense(V), float)
        support = V.nonzero()[0]
        return support, np.array([0, len(support)], np.intp), np.arange(len(support)), V[support]
    V = V if sp.issparse(V) and V.format == "csc" else sp.csc_array(V)
    if not V.has_canonical_format:
        V = V.copy()
        V.sum_duplicates()
    is_used = np.bincount(V.indices, minlength=V.shape[0]) > 0
    positions = (np.cumsum(is_used) - 1)[V.indices]
    return np.flatnonzero(is_used), V.indptr.astype(np.intp), positions, np.ascontiguousarray(V.data, float)


def _needs_centring(X: Matrix, gamma: float) -> bool:
    """Whether sparse rows are so long that expanding the square would lose bits."""
    return bool(gamma * np.square(X.data).sum() > 8 * X.shape[0])


def _as_dense(X: Matrix) -> Array:
    return np.asarray(dense(X), float)


def _as_compressed(X: Matrix) -> Matrix:
    X = X if sp.issparse(X) and X.format == "csr" else sp.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X
