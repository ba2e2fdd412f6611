"""Bring the kernel dual's KKT violation down to a tolerance, by the decomposition method.

Each step shrinks the active rows, chooses a working set of some hundreds of them, improves it by SMO, and updates the
gradient of the rest. LIBSVM's working set is one pair. A large one lets kernel values be computed in blocks.

Source: Joachims (1999), Making large-scale SVM learning practical.
"""

import numpy as np

from svm_qp.runtime import threads
from svm_qp.solvers.native.budget import Budget
from svm_qp.solvers.native.kernel.dual import Dual

BLOCK_BYTES = 12 * 1024**2
"""The most that a step takes: Q on a working set of 1,024 rows, in float64 and in float32."""
ROUNDING_LEVEL = 4e-15
"""The least relative violation that is worth asking for."""
_MAX_STALLS = 25
_LEAST_SIZE = 200
_GREATEST_SIZES = (512, 800)
"""Of a working set, with few active rows and with many. Its matrix should stay in the processor's cache."""


class Decomposition:
    """Remembers its last working set, and what each digit has cost.

    Attributes:
        moved: How many rows the last step moved.
        work: Multiplications so far, roughly.
        history: The violation and the work before each step.
    """

    def __init__(self, dual: Dual, budget: Budget) -> None:
        self.dual = dual
        self.budget = budget
        self.working = np.arange(0)
        self.mean_diagonal = float(dual.Q.diagonal.mean()) or 1.0
        self.moved = int(np.count_nonzero(dual.x))
        self.work = 0.0
        self.history: list[tuple[float, float]] = []

    def run(self, tolerance: float, floor: float) -> bool:
        """Step until the violation is below `tolerance`, relatively, or below `floor`. False if it stalls."""
        dual = self.dual
        last_halved = np.inf
        stall_count = 0.0  # since the violation last halved
        while (violation := dual.violation()) > (goal := max(tolerance * dual.gradient_scale(), floor)):
            if dual.Q.is_rough and dual.noise() > violation / 4:
                dual.sharpen()
                continue
            self.budget.spend()
            self.budget.report(dual.estimate_gap)
            self.history.append((violation, self.work))
            if violation < last_halved / 2:
                last_halved = violation
                stall_count = 0.0
            dual.shrink(violation)
            gain, at_iteration_limit = threads.aside(self._step, violation, goal)
            # A step on which SMO converged counts for less, and for still less where a sweep takes many steps.
            stall_count += 1 if at_iteration_limit else 1 / (10 + len(dual.x) / 500)
            if not gain > 0 or stall_count > _MAX_STALLS:
                return False
        return True

    def is_cheaper_than_factorising(self, order: int) -> bool:
        """Whether, at its recent rate, decomposition reaches rounding level for less than a factorisation costs."""
        now = self.history[-1][0] if self.history else 0.0
        earlier = [work for violation, work in self.history if violation > 30 * now]
        if not earlier or now == 0:
            return False
        work_per_digit = (self.work - earlier[-1]) / 1.5  # a factor of 30 is 1.5 digits
        digits = np.log10(now / (ROUNDING_LEVEL * self.dual.gradient_scale()))
        return bool(work_per_digit * digits < order**3 / 6)

    def _step(self, violation: float, goal: float) -> tuple[float, bool]:
        """Returns the gain in the objective, and whether SMO reached its iteration limit."""
        dual = self.dual
        greatest = min(max(_GREATEST_SIZES[0], int(5 * len(dual.active) ** 0.5)), _GREATEST_SIZES[1])
        size = min(max(5 * self.moved // 2 + len(dual.x) // 50, _LEAST_SIZE), greatest)
        is_whole = len(dual.active) <= 2 * size
        working = dual.active if is_whole else dual.iterate.select_working_set(dual.active, self.working, size)
        self.working = working
        # While other rows wait, one digit of the violation is all that is worth gaining on these.
        tolerance = max(0.7 * goal / violation, 0.01 if is_whole else 0.1)
        max_steps = 100 + (12 if is_whole else 4) * len(working)
        rows, x, smo_steps = dual.iterate.solve_subproblem(
            dual.Q.block(working, working), working, self.mean_diagonal, violation, tolerance, max_steps
        )
        self.moved = len(rows)
        kernel_values = len(working) ** 2 + len(rows) * len(dual.active)
        overhead = 2e6
        self.work += kernel_values * min(dual.Q.values.cost, 200) + 20 * smo_steps * len(working) + overhead
        return dual.move(rows, x), smo_steps == max_steps
