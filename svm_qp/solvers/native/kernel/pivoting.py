"""Exact steps near the optimum: solve for the free rows, and exchange the rows that are on the wrong side.

The free rows F of the first guess are factorised once, Q_FF = L L'. Everything else borders that matrix: a
column of ones for each equality, a column of Q for each row that joins, and a unit column for each row of F
that is pinned to a bound. With Z = L^-1 (those columns), only the small matrix  corner - Z'Z  is left to solve.
"""

import numpy as np
from scipy.linalg import LinAlgError, lapack

from formulations.arrays import EPS, Array
from svm_qp.solvers.native.budget import Budget
from svm_qp.solvers.native.cholesky import cholesky
from svm_qp.solvers.native.kernel.decomposition import T
from svm_qp.solvers.native.kernel.dual import Dual


class Pivoting:
    """A factorisation, and the borders that have been needed so far."""

    def __init__(self, dual: Dual, budget: Budget) -> None:
        self.dual, self.budget, self.F = dual, budget, dual.free()
        self.place = np.full(len(dual.x), -1)
        self.place[self.F] = np.arange(len(self.F))
        Q = dual.matrix(self.F)
        # The ridge keeps Q definite. It only damps the step, and so leaves the answer where it is.
        self.ridge = 100 * EPS * len(Q) ** 0.5 * float(Q.diagonal().max(initial=0.0))
        Q.flat[:: len(Q) + 1] += self.ridge
        self.L = cholesky(Q, lambda: budget.settings.expired)
        self.ones = self._half((dual.group[self.F] == np.arange(len(dual.q))[:, None]).astype(float))
        self.borders: dict[int, Array] = {}

    def suits(self, F: Array) -> bool:
        """Whether bordering for these free rows is less work than a new factorisation."""
        common = np.count_nonzero(self.place[F] >= 0)
        return bool(len(F) + len(self.F) - 2 * common <= len(self.F) // 8)

    def settle(self, noise: Array) -> bool:
        """Move to the optimum over the active rows, if a few exchanges reach it. `noise` is the rounding in g."""
        dual, active, worst = self.dual, self.dual.active, np.inf
        target = np.full(len(dual.x), np.nan)  # where each row is pinned, or NaN if it is free
        pinned = (dual.x <= dual.low) | (dual.x >= dual.high)
        target[pinned] = dual.x[pinned]
        for _ in range(16):
            self.budget.spend()
            rows, x, b = self._solve(target)
            outside = (x < dual.low[rows]) | (x > dual.high[rows])
            resting = active[~np.isnan(target[active])]
            g = dual.g[resting] - dual.times(rows, x - dual.x[rows], resting)
            urge = (g - b[dual.group[resting]]) * np.where(target[resting] == dual.low[resting], 1.0, -1.0)
            joining = resting[urge > noise[resting]]
            wrong = np.count_nonzero(outside) + len(joining)
            if T['v']: print('   pivot', len(self.F), len(rows), len(resting), outside.sum(), len(joining))
            if wrong == 0:
                dual.x[rows], dual.b = x, b
                dual.g[rows] = b[dual.group[rows]]
                dual.g[resting] = g
                return True
            if wrong > 2 * worst + 12 or wrong > 50 + len(self.F) // 2 or not np.isfinite(x).all():
                return False
            worst = min(worst, wrong)
            target[rows[outside]] = np.clip(x, dual.low[rows], dual.high[rows])[outside]
            target[joining] = np.nan
        return False

    def _solve(self, target: Array) -> tuple[Array, Array, Array]:
        """The rows that may move, their values, and the levels, when the rows with a target are held at it."""
        dual, F, groups = self.dual, self.F, len(self.dual.q)
        free = np.isnan(target)
        joined = np.flatnonzero((self.place < 0) & (free | (target != dual.x)))
        left = F[~free[F]]
        extra = np.concatenate([joined, left])
        Z = np.vstack([self.ones, self._borders(extra)])
        J = slice(groups, groups + len(joined))
        corner = np.zeros((len(Z), len(Z)))
        corner[J, J] = dual.matrix(joined) + self.ridge * np.eye(len(joined))
        corner[:groups, J] = dual.group[joined] == np.arange(groups)[:, None]
        corner[J, :groups] = corner[:groups, J].T
        r = dual.g - dual.b[dual.group]
        half = self._half(np.where(free[F], r[F], 0.0)[None, :])[0]
        small = corner - Z @ Z.T
        right = np.concatenate([dual.imbalance(), r[joined], target[left] - dual.x[left]]) - Z @ half

        # A joined row that is pinned has a known step, and so has the level of a group with no free row.
        unknown = np.concatenate([np.bincount(dual.group[free], minlength=groups + 1)[:groups] > 0, free[joined], ~free[left]])
        if np.any(~unknown[:groups]):
            raise LinAlgError
        y = np.zeros(len(Z))
        y[J] = np.where(free[joined], 0.0, target[joined] - dual.x[joined])
        y[unknown] = np.linalg.solve(small[unknown][:, unknown], (right - small @ y)[unknown])
        step = lapack.dtrtrs(self.L.T, half - y @ Z)[0] if len(F) else half
        rows = np.concatenate([F, joined])
        x = np.where(free[rows], dual.x[rows] + np.concatenate([step, y[J]]), target[rows])
        return rows, x, dual.b + np.append(y[:groups], 0.0)

    def _borders(self, rows: Array) -> Array:
        new = np.array([i for i in rows.tolist() if i not in self.borders], dtype=int)
        inside = self.place[new] >= 0
        columns = np.zeros((len(new), len(self.F)))
        columns[inside, self.place[new[inside]]] = 1.0
        columns[~inside] = self.dual.matrix(new[~inside], self.F)
        self.borders.update(zip(new.tolist(), self._half(columns), strict=True))
        return np.array([self.borders[i] for i in rows.tolist()]).reshape(len(rows), len(self.F))

    def _half(self, rows: Array) -> Array:
        """L^-1 times each of these rows."""
        return np.asarray(lapack.dtrtrs(self.L.T, rows.T, trans=1)[0].T) if rows.size else rows
