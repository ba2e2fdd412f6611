"""The space of a derived dual under a kernel, whose rows may be combinations of points, as a ranking's pairs are."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from formulations.derivation.nodes import KernelMatrix
from formulations.kernels.blocks import Blocks
from formulations.kernels.kernel import Kernel, blocks_of
from formulations.numerics.arrays import Array, Index, Matrix, dense, rows_at, used_columns
from formulations.standard_form.kernel_space import KernelSpace


def space_of(vectors: sp.csr_array, kernels: dict[int, KernelMatrix]) -> KernelSpace:
    """The space of these rows. From each start in `kernels` they hold coefficients, and elsewhere coordinates."""
    is_coordinate, parts = np.ones(vectors.shape[1], bool), []
    for start, K in kernels.items():
        assert isinstance(K.space, KernelSpace)
        is_coordinate[start : start + K.width] = False
        parts.append((vectors[:, start : start + K.space.count], K.space))
    (M, space), plain = parts[0], vectors[:, np.flatnonzero(is_coordinate)]
    if M.nnz == vectors.nnz and np.all(np.diff(M.indptr) == 1) and np.all(M.data == 1):
        return space if np.array_equal(M.indices, np.arange(space.count)) else space.subspace(M.indices)
    every = np.arange(vectors.shape[0])
    return KernelSpace(_Combinations(parts, plain), 1.0 * every[:, None], every)


@dataclass(frozen=True, eq=False)
class _Combinations(Kernel):
    """M K M' summed over the feature spaces, plus the products of the coordinates. Its points are row numbers."""

    parts: list[tuple[Matrix, KernelSpace]]
    plain: Matrix

    @property
    def psd(self) -> bool:
        return True

    def blocks(self, A: Matrix, B: Matrix) -> Blocks:
        def with_errors(rows: Index, columns: Index) -> tuple[Array, Array]:
            i, j = (dense(numbers[at]).ravel().astype(int) for numbers, at in ((A, rows), (B, columns)))
            value = dense(self.plain[i] @ self.plain[j].T)
            size = np.abs(value)
            for M, space in self.parts:
                (left, a), (right, b) = used_columns(M[i]), used_columns(M[j])
                values = blocks_of(space.kernel, rows_at(space.X, a), rows_at(space.landmarks, b))
                K = values.at(slice(None), slice(None))
                value, size = value + (right @ (left @ K).T).T, size + (abs(right) @ (abs(left) @ np.abs(K)).T).T
            return value, 8 * size

        return Blocks(lambda rows, columns: with_errors(rows, columns)[0], entrywise=with_errors)
