"""Solve with  diag(diagonal) + sigma sum_(i in F) weights_i m_i m_i',  for sets F of rows that change little.

The method is Cholesky's factorisation with rank-one updates and downdates: while few rows enter and leave F, they are
rotated into the factor and out of it.

Source: Gill, Golub, Murray and Saunders (1974), Methods for modifying matrix factorizations.
"""

import numpy as np

from formulations.numerics.arrays import Array
from svm_qp.compiled import factor_updates
from svm_qp.solvers.linalg.cholesky import ridged_cholesky
from svm_qp.solvers.linalg.rows import Rows


class UpdatedCholesky:
    """Holds the sum H and the factor `upper`, both over sigma. H is brought up to date only for a new factorisation."""

    H: Array
    upper: Array

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.in_sum = self.in_factor = np.zeros(0, dtype=np.intp), np.zeros(0)
        """The rows that each holds, in order, and their weights."""
        self.diagonal = np.zeros(0)
        self.sigma = 0.0
        self.updates = np.inf
        """How many rows have been added or taken away since H was summed afresh."""

    def solve(self, F: Array, weights: Array, diagonal: Array, sigma: float, gradient: Array) -> Array:
        """Minus the matrix's inverse times the gradient. F must be sorted."""
        if self.updates < np.inf:
            same_diagonal = sigma == self.sigma and (diagonal is self.diagonal or (diagonal == self.diagonal).all())
            changed, change = factor_updates.differences(*self.in_factor, F, weights)
            self.updates += len(changed)
            updated = same_diagonal and len(changed) <= 25 + self.rows.size // 15 and self._update(changed, change)
        else:
            self.H, self.upper = np.empty((2, self.rows.size, self.rows.size))
            updated = False
        if not updated:
            self._factorise(F, weights, diagonal / sigma)
        self.in_factor = F, weights
        self.diagonal = diagonal
        self.sigma = sigma
        direction = gradient / -sigma
        factor_updates.solve(self.upper, direction)
        return direction

    def _update(self, changed: Array, change: Array) -> bool:
        """Rotate these changes of weight into the factor. Returns whether it has kept enough digits."""
        if len(changed) == 0:
            return True
        return factor_updates.update(self.upper, self.rows.products.block(changed, np.sqrt(np.abs(change))), change)

    def _factorise(self, F: Array, weights: Array, diagonal: Array) -> None:
        changed, change = factor_updates.differences(*self.in_sum, F, weights)
        self.in_sum = F, weights
        if len(changed) > len(F) or self.updates > 10 * len(F):  # subtracting much leaves its rounding behind
            self.H[:] = 0.0
            self.updates = 0.0
            changed, change = F, weights
        self.rows.add_squares(changed, change, self.H)
        ridged_cholesky(lambda: np.positive(self.H, out=self.upper), diagonal)
