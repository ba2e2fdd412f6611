"""Solve the kernel dual exactly on its active rows, from a point near the optimum.

The method is block principal pivoting: solve the KKT equations for the free rows, exchange every row that leaves its
box or violates its KKT condition, and repeat. It gives up, and leaves x as it was, if the exchanges do not die down.

`finish.active_set` makes the same exchanges, but reads all rows and factorises afresh in each round, in order to cope
with singular systems. Here a round reads only the active rows and updates one factor.

Source: Júdice and Pires (1994), A block principal pivoting algorithm for large-scale strictly monotone linear
complementarity problems.
"""

import numpy as np
from scipy.linalg import LinAlgError

from formulations.numerics.arrays import EPS, Array
from svm_qp.runtime import limits
from svm_qp.solvers.linalg.bordering import BorderedCholesky
from svm_qp.solvers.linalg.cholesky import parallel_cholesky
from svm_qp.solvers.native.budget import Budget
from svm_qp.solvers.native.kernel.dual import Dual

_MAX_ROUNDS = 16


class Pivoting:
    """Keeps its factorisation for as long as the free rows stay much the same."""

    def __init__(self, dual: Dual, budget: Budget) -> None:
        self.dual = dual
        self.budget = budget
        self.factor: BorderedCholesky | None = None

    def make_room(self, needed: float) -> None:
        """Drop the factor, if it leaves less than so many bytes of the memory."""
        if self.factor is not None and self.factor.L.nbytes + needed > limits.current().memory:
            self.factor = None

    def run(self, rounding: Array) -> bool:
        """Move to the optimum over the active rows, if a few exchanges reach it. `rounding` is that of g."""
        dual = self.dual
        active = dual.active
        x, low, high = dual.x[active], dual.low[active], dual.high[active]
        is_free = (x > low) & (x < high)
        fewest_exchanges = np.inf
        for _ in range(_MAX_ROUNDS):
            self.budget.spend()
            free, fixed = active[is_free], active[~is_free]
            try:
                x[is_free], b = self._solve(free, fixed, x[~is_free] - dual.x[fixed])
            except LinAlgError:
                return False
            step = x - dual.x[active]
            g = dual.g[fixed] - dual.Q.times(active[step != 0], step[step != 0], fixed)
            inward = np.where(x == low, 1.0, -1.0)[~is_free]
            exchange = (x < low) | (x > high)
            exchange[~is_free] = (g - b[dual.group[fixed]]) * inward > rounding[fixed]
            exchanges = exchange.sum()
            if not np.isfinite(x).all() or exchanges > min(2 * fewest_exchanges + 12, 50 + len(free) / 2):
                return False
            if exchanges == 0:
                dual.x[active] = x
                dual.b[:] = b
                dual.g[free] = b[dual.group[free]]
                dual.g[fixed] = g
                return True
            x = np.clip(x, low, high)
            is_free = is_free ^ exchange
            fewest_exchanges = min(fewest_exchanges, exchanges)
        return False

    def _solve(self, free: Array, fixed: Array, step: Array) -> tuple[Array, Array]:
        """x on the free rows F, and b, from  Q_FF dx + db = g - b  and the equalities, when the others take `step`."""
        dual = self.dual
        moved, step = fixed[step != 0], step[step != 0]
        in_group = (dual.group[free] == np.arange(len(dual.form.q))[:, None]).astype(float)
        if len(free) == 0 or not in_group.any(axis=1).all():
            raise LinAlgError  # an intercept that no free row fixes; SMO copes with that
        gradient = dual.g[free] - dual.b[dual.group[free]] - dual.Q.times(moved, step, free)
        imbalance = dual.imbalance() - np.bincount(dual.group[moved], step, len(dual.b))[:-1]
        dx, db = self._factor_for(free).solve_kkt(free, in_group.T, gradient, imbalance)
        return dual.x[free] + dx, dual.b + np.append(db, 0.0)

    def _factor_for(self, free: Array) -> BorderedCholesky:
        if self.factor is None or not self.factor.suits(free):
            self.factor = None  # frees the old factor before the new one is made
            Q = self.dual.Q
            # The ridge keeps Q definite. It only damps the step, and so leaves the answer where it is.
            ridge = 100 * EPS * len(free) ** 0.5 * Q.diagonal[free].max()
            L = parallel_cholesky(Q.block(free, free, ridge), lambda: self.budget.settings.expired)
            self.factor = BorderedCholesky(lambda rows, cols: Q.block(rows, cols, ridge), free, L, len(self.dual.x))
        return self.factor
