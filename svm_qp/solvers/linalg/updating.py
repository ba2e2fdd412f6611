"""Solve with  diag(diagonal) + sigma sum_(i in F) weights_i m_i m_i',  for sets F of rows that change little.

The method is Cholesky's factorisation with rank-one updates and downdates: while few rows enter and leave F, they are
rotated into the factor and out of it.

Source: Gill, Golub, Murray and Saunders (1974), Methods for modifying matrix factorizations.
"""

from typing import Any

import numpy as np

from formulations.numerics.arrays import Array
from svm_qp.runtime.jit import compiled
from svm_qp.solvers.linalg.cholesky import ridged_cholesky
from svm_qp.solvers.linalg.row_loops import fill_block
from svm_qp.solvers.linalg.rows import Rows

_LEAST_PIVOT_SHARE = 1e-11
"""A downdate that leaves less of a squared pivot has lost too many digits."""


class UpdatedCholesky:
    """Holds the sum H and the factor `upper`, both over sigma. H is brought up to date only for a new factorisation."""

    H: Array
    upper: Array

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.in_sum = self.in_factor = np.zeros(0, dtype=np.int64), np.zeros(0)
        """The rows that each holds, in order, and their weights."""
        self.diagonal = np.zeros(0)
        self.sigma = 0.0
        self.updates = np.inf
        """How many rows have been added or taken away since H was summed afresh."""

    def solve(self, F: Array, weights: Array, diagonal: Array, sigma: float, gradient: Array) -> Array:
        """Minus the matrix's inverse times the gradient. F must be sorted."""
        if self.updates < np.inf:
            same_diagonal = sigma == self.sigma and (diagonal is self.diagonal or (diagonal == self.diagonal).all())
            most = 25 + self.rows.size // 15 if same_diagonal else -1
            count, updated = _try_update(self.rows.parts, self.upper, *self.in_factor, F, weights, most)
            self.updates += count
        else:
            self.H, self.upper = np.empty((2, self.rows.size, self.rows.size))
            updated = False
        if not updated:
            self._factorise(F, weights, diagonal / sigma)
        self.in_factor = F, weights
        self.diagonal = diagonal
        self.sigma = sigma
        return np.asarray(_newton_direction(self.upper, sigma, gradient))

    def _factorise(self, F: Array, weights: Array, diagonal: Array) -> None:
        changed, change = _differences(*self.in_sum, F, weights)
        self.in_sum = F, weights
        if len(changed) > len(F) or self.updates > 10 * len(F):  # subtracting much leaves its rounding behind
            self.H[:] = 0.0
            self.updates = 0.0
            changed, change = F, weights
        self.rows.add_squares(changed, change, self.H)
        ridged_cholesky(lambda: np.positive(self.H, out=self.upper), diagonal)


@compiled
def _try_update(
    parts: Any, U: Array, old: Array, old_weights: Array, new: Array, new_weights: Array, most: int
) -> tuple[int, bool]:
    """Update U if at most so many rows change. Returns how many do, and whether U is now the new factor."""
    changed, change = _differences(old, old_weights, new, new_weights)
    if len(changed) > most:
        return len(changed), False
    scale = np.empty(len(changed))
    for k in range(len(changed)):
        scale[k] = np.sqrt(abs(change[k]))
    M = np.empty((len(changed), len(U)))
    fill_block(parts, changed, scale, len(U), M)
    return len(changed), _update(U, M, change)


@compiled
def _differences(old: Array, old_weights: Array, new: Array, new_weights: Array) -> tuple[Array, Array]:
    """The rows whose weight changes, and by how much, from a merge of the two sorted lists."""
    rows = np.empty(len(old) + len(new), np.int64)
    change = np.empty(len(old) + len(new))
    i = j = count = 0
    while i < len(old) or j < len(new):
        if j == len(new) or (i < len(old) and old[i] < new[j]):
            rows[count] = old[i]
            change[count] = -old_weights[i]
            i += 1
        else:
            stays = i < len(old) and old[i] == new[j]
            rows[count] = new[j]
            change[count] = new_weights[j] - (old_weights[i] if stays else 0.0)
            i += stays
            j += 1
        count += change[count] != 0
    return rows[:count], change[:count]


@compiled
def _update(U: Array, M: Array, signs: Array) -> bool:
    """U'U += sum_k sign(signs_k) M_k M_k', additions first. False if too little of a pivot would be left."""
    for j in range(len(U)):
        row = U[j, j + 1 :]
        for sign in (1.0, -1.0):
            for k in range(len(M)):
                if sign * signs[k] <= 0 or M[k, j] == 0:
                    continue
                s = M[k, j] / U[j, j]
                vector = M[k, j + 1 :]
                if not 1 + sign * s * s > _LEAST_PIVOT_SHARE:
                    return False
                c = np.sqrt(1 + sign * s * s)
                U[j, j] *= c
                keep, take = 1 / c, sign * s / c
                for i in range(len(row)):
                    new = keep * row[i] + take * vector[i]
                    row[i], vector[i] = new, c * vector[i] - s * new
    return True


@compiled
def _newton_direction(U: Array, sigma: float, gradient: Array) -> Array:
    """-(sigma U'U)^-1 gradient, by forward and back substitution."""
    x = gradient / -sigma
    for j in range(len(x)):
        x[j] /= U[j, j]
        row, rest = U[j, j + 1 :], x[j + 1 :]
        known = x[j]
        for i in range(len(row)):
            rest[i] -= known * row[i]
    for j in range(len(x) - 1, -1, -1):
        row, rest = U[j, j + 1 :], x[j + 1 :]
        total = 0.0
        for i in range(len(row)):
            total += row[i] * rest[i]
        x[j] = (x[j] - total) / U[j, j]
    return x
