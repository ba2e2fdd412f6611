"""The compiled steps of decomposition under one name, as `numpy_steps.py` has the others, and a loop over them."""

from typing import Any

import numpy as np

from formulations.numerics.arrays import Array
from svm_qp.runtime import threads
from svm_qp.runtime.jit import compiled
from svm_qp.solvers.gram.gaussian import GaussianGram, fill_values, weighted_sums
from svm_qp.solvers.native.budget import Budget
from svm_qp.solvers.native.kernel.dual import Dual
from svm_qp.solvers.native.kernel.smo import solve_subproblem
from svm_qp.solvers.native.kernel.working_set import (
    kkt_violations,
    select_working_set,
    update_intercepts,
    working_set_size,
)

IS_COMPILED = True
STALL_WEIGHT = 1.0
WORK_WEIGHT = 1.0
_MAX_FUSED_ROWS = 3_000
_MAX_FUSED_STEPS = 24


def try_fused_loop(dual: Dual, budget: Budget, tolerance: float) -> None:
    """Take the first steps in one compiled call, if Q is the plain RBF matrix of a few rows."""
    Q = dual.Q
    if not isinstance(Q.values, GaussianGram) or Q.values.far is not None or not Q.is_gram:
        return
    if len(dual.x) <= _MAX_FUSED_ROWS and dual.target_scale > 0:
        budget.spend()
        goal = tolerance * dual.target_scale
        dual.active, steps = threads.aside(_fused_loop, dual.state, dual.active, Q.index, Q.values.layout, goal)
        budget.steps += int(steps)


@compiled
def _fused_loop(state: Any, active: Array, index: Array, layout: Any, goal: float) -> tuple[Array, int]:
    """The steps of `Decomposition.run` again, for problems so small that Python would set the pace.

    The call holds no lock, so the many small problems of a one-against-one fit can run side by side. Compiled code
    cannot call a general kernel, which is why both loops exist. Returns the active rows and the number of steps.
    """
    x, g = state[:2]
    working = active[:0]
    moved = int(np.count_nonzero(x))
    for steps in range(_MAX_FUSED_STEPS):
        violation = update_intercepts(state, active)
        if violation <= goal:
            return active, steps
        active = active[kkt_violations(state, active) > -violation]
        working = select_working_set(state, active, working, working_set_size(moved, len(x)))
        block = np.empty((len(working), len(working)))
        fill_values(layout, index[working], index[working], 0, len(working), block)
        rows, new, _, _ = solve_subproblem(block, working, state, 1.0, violation, goal, len(working) == len(active))
        moved = len(rows)
        step = new - x[rows]
        change = np.empty((2, len(active)))
        weighted_sums(layout, index[rows], index[active], 0, len(active), change, step, step)
        for m, i in enumerate(active):
            g[i] -= change[0, m]
        for m, i in enumerate(rows):
            x[i] = new[m]
    return active, _MAX_FUSED_STEPS
