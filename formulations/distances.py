"""Squared distances by matrix product, without the cancellation that this usually brings."""

import numpy as np
import scipy.sparse as sp

from formulations.arrays import EPS, Array, Index, Matrix, dense, spans, squared_norms

FAR = 32.0  # past this gamma |x|^2, expanding the square loses more than five bits
_NEGLIGIBLE = -60.0  # an exponent whose exponential no sum of kernel values can feel


class Exponents:
    """Blocks of -gamma |a_i - b_j|^2.

    Dense rows are centred and lifted to (a, -gamma |a|^2, 1) and (2 gamma b, 1, -gamma |b|^2), so a block is
    one matrix product. For rows far from the centre, the entries that matter are redone from differences.
    """

    def __init__(self, A: Matrix, B: Matrix, gamma: float) -> None:
        if worth_densifying(A) and worth_densifying(B):
            A, B = dense(A), dense(B)
        elif sp.issparse(A) or sp.issparse(B):
            A, B = sp.csr_array(A), sp.csr_array(B)
        self.A, self.B, self.gamma = A, B, gamma
        if sp.issparse(A):
            self.reach, self.reach_of_B = gamma * squared_norms(A), gamma * squared_norms(B)
            return
        centre = centre_of(B)
        self.left, self.reach = _lift(A, centre, gamma)
        self.right = self.left.copy() if B is A else _lift(B, centre, gamma)[0]
        self.right[:, :-2] *= 2 * gamma
        self.right[:, -2:] = self.right[:, :-3:-1].copy()

    def __call__(self, rows: Index, columns: Index) -> Array:
        reach = self.reach[rows]
        if sp.issparse(self.A):
            block = dense(self.A[rows] @ self.B[columns].T) * (2 * self.gamma)
            block -= reach[:, None] + self.reach_of_B[columns]
        else:
            block = self.left[rows] @ self.right[columns].T
        if reach.max(initial=0.0) > FAR:
            far = np.flatnonzero(reach > FAR)
            floor = _NEGLIGIBLE - 8 * self.A.shape[1] * EPS * reach[far, None]
            i, j = np.nonzero(block[far] > floor)
            A, B, i = self.A[rows], self.B[columns], far[i]
            for part in spans(len(i), max(256, 2**18 // A.shape[1])):
                block[i[part], j[part]] = -self.gamma * squared_norms(A[i[part]] - B[j[part]])
        return block


def roughness_of(reach: Array, entries: float) -> Array:
    """The relative error, in units of eps, of the exponentials for rows with this reach and so many entries."""
    return np.asarray(1 + 2 * (1 + entries**0.5 / 4) * np.where(reach > FAR, 2.0, reach))


def worth_densifying(X: Matrix) -> bool:
    """Whether X is dense, or full enough that BLAS on a dense copy beats a sparse product."""
    return not sp.issparse(X) or X.shape[1] <= 256 or X.nnz >= 0.03 * X.shape[0] * X.shape[1]


def centre_of(X: Array) -> Array:
    """A point in the midst of the rows that a few outliers do not move."""
    sample = np.sort(X[:: max(1, len(X) // 32)], axis=0)
    trim = len(sample) // 8
    return np.asarray(sample[trim : len(sample) - trim].mean(axis=0)) if len(X) else np.zeros(X.shape[1])


def _lift(X: Array, centre: Array, gamma: float) -> tuple[Array, Array]:
    lifted = np.empty((len(X), X.shape[1] + 2))
    reach = gamma * squared_norms(np.subtract(X, centre, out=lifted[:, :-2]))
    lifted[:, -2], lifted[:, -1] = -reach, 1.0
    return lifted, reach
