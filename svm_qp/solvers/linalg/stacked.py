"""Solve K x + c' y = r and c x = h, for a stack of positive definite matrices K with a few rows c each."""

import numpy as np
from scipy.linalg import lapack

from formulations.numerics.arrays import EPS, Array
from svm_qp.solvers.linalg.lapack import cholesky

_LARGE = 96
"""From this order on, a Cholesky factorisation of each matrix beats one call of LU for them all."""
_ITERATIVE = 500
"""From this order on, conjugate gradients are tried first."""


def solve_bordered(K: Array, c: Array, r: Array, h: Array) -> Array:
    """x, with a line for each matrix. c and h are indexed by the equality first. K is overwritten."""
    sides = np.concatenate([r[None], c]).transpose(1, 2, 0)
    if K.shape[1] < _LARGE:
        try:
            solved = np.linalg.solve(K, sides)
        except np.linalg.LinAlgError:
            return np.zeros(r.shape)
    else:
        solved = np.array([_solve_large(*system) for system in zip(K, sides, strict=True)])

    # No row is in two equalities, but K couples them. An equality that has no free row is left as it is.
    products = c.transpose(1, 0, 2) @ solved
    schur, excess = products[:, :, 1:], products[:, :, :1] - h.T[:, :, None]
    y = excess / np.where(schur, schur, 1.0) if len(c) == 1 else np.linalg.pinv(schur, rcond=1e-30) @ excess
    return np.asarray(solved[:, :, 0] - (solved[:, :, 1:] @ y)[:, :, 0])


def _solve_large(K: Array, sides: Array) -> Array:
    if len(K) >= _ITERATIVE:
        columns = [_conjugate_gradients(K, sides[:, 0])]
        if columns[0] is not None:
            columns += [_conjugate_gradients(K, side) for side in sides.T[1:]]
        if all(column is not None for column in columns):
            return np.array(columns).T
    if cholesky(K.T):
        return np.zeros(sides.shape)
    return np.asarray(lapack.dpotrs(K.T, sides, lower=True)[0])


def _conjugate_gradients(K: Array, side: Array) -> Array | None:
    """Hestenes and Stiefel's method. None once its pace shows that a factorisation would be quicker."""
    x, residual, direction = np.zeros(len(K)), side.copy(), side.copy()
    first = square = residual @ residual
    most = len(K) // 40
    for count in range(1, most + 1):
        if square <= 1e-22 * first:
            return x
        product = K @ direction
        length = square / (direction @ product)
        x += length * direction
        residual -= length * product
        square, last = residual @ residual, square
        if count >= 4 and square > 1e2 * first * EPS ** (1.4 * count / most):
            return None
        direction = residual + square / last * direction
    return None
