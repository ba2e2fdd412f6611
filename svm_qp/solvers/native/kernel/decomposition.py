"""One step of decomposition: choose a working set, improve it by SMO, and update the gradient of the rest."""

import numpy as np

from formulations.arrays import Array
from formulations.compiling import compiled
from svm_qp.solvers.native.budget import Budget
from svm_qp.solvers.native.kernel.dual import Dual
from svm_qp.solvers.native.kernel.smo import single, smo
T=dict(q=512,q0=128,inner=.1,lim=4,band=1.,b0=0.,eps=3e-3,v=0,keep=.5,fq=2,cost=120,strain=25,chol=1.)


class Decomposition:
    """Half of each working set is the rows that most want to move, and the rest are free rows of the last one."""

    def __init__(self, dual: Dual, budget: Budget) -> None:
        self.dual, self.budget, self.W = dual, budget, dual.everyone[:0]
        self.unit = float(dual.diagonal.mean()) or 1.0
        self.work = 0.0
        """Multiplications so far, roughly."""
        self.history: list[tuple[float, float]] = []

    def run(self, goal: float, floor: float) -> bool:
        """Step until the violation is below `goal`, relatively, or below `floor`. False if progress is too slow."""
        dual, best, strain = self.dual, np.inf, 0.0
        while (violation := dual.violation()) > (enough := max(goal * dual.reach(), floor)):
            self.budget.spend()
            self.budget.report(dual.gap)
            self.history.append((violation, self.work))
            if violation < best / 2:
                best, strain = violation, 0.0
            dual.shrink(T['band'] * violation)
            gain, tired = self.step(violation, enough)
            strain += 1.0 if tired else 1 / (10 + len(dual.x) / 500)
            if T['v']>1: print(self.budget.steps, f"v {violation:.1e} act {len(dual.active)} sv {np.count_nonzero(dual.x)} free {len(dual.free())} gain {gain:.1e}", tired)
            if not gain > 0 or strain > T['strain']:
                return False
        return True

    def is_quicker_than(self, order: int) -> bool:
        """Whether, at its recent rate, decomposition reaches rounding level for less than a factorisation costs."""
        now = self.history[-1][0] if self.history else 0.0
        earlier = [work for violation, work in self.history if violation > 30 * now]
        if not earlier or now == 0:
            return False
        digits = np.log10(now / (4e-15 * self.dual.reach()))
        return bool((self.work - earlier[-1]) / 1.5 * digits < T['chol'] * order**3 / 6)

    def step(self, violation: float, goal: float) -> tuple[float, bool]:
        """Returns the gain in the objective, and whether SMO ran out of steps."""
        dual = self.dual
        size = int(np.clip(np.count_nonzero(dual.x) * T['fq'] + len(dual.x) // 50, T['q0'], T['q']))
        state = (dual.x, dual.g, dual.low, dual.high, dual.group, dual.b)
        W = self.W = _working_set(*state, dual.active, self.W, size, T['keep'])
        Q = single(dual.matrix(W, W), self.unit)
        # The last variable has no effect and no bounds. Paired with it, a row without an equality moves alone.
        g = np.append((dual.g[W] - dual.b[dual.group[W]]) / violation, 0.0).astype(np.float32)
        x, low, high = np.append(dual.x[W], 0.0), np.append(dual.low[W], -np.inf), np.append(dual.high[W], np.inf)
        group, inner_goal = np.append(dual.group[W], len(dual.q)), max(T['inner'], 0.7 * goal / violation)
        pairs = smo(Q, g, x, low, high, group, violation / self.unit, inner_goal, T['lim'] * size)
        moved = np.count_nonzero(x[:-1] != dual.x[W])
        self.work += (len(W) ** 2 + moved * len(dual.active)) * min(dual.space.values.cost, 200) + 20 * pairs * len(W) + 2e6
        return dual.move(W, x[:-1]), pairs >= T['lim'] * size


@compiled
def _working_set(
    x: Array, g: Array, low: Array, high: Array, group: Array, b: Array, active: Array, last: Array, size: int, keep: float
) -> Array:
    if len(active) <= size:
        return active.copy()
    W, count, taken = np.empty(size, np.int64), 0, np.zeros(len(x), np.bool_)
    held = np.array([i for i in last if low[i] < x[i] < high[i]])[: int(size * keep)]
    taken[held] = True
    groups = np.flatnonzero(np.bincount(group[active]))
    share, urge = (size - len(held)) // (2 * len(groups)), np.empty(len(active))
    for k in groups:
        for direction, bound in ((1.0, high), (-1.0, low)):
            for m, i in enumerate(active):
                able = (group[i] == k) & (x[i] != bound[i]) & (not taken[i])
                urge[m] = direction * (g[i] - b[k]) if able else -np.inf
            for m in _greatest(urge, share):
                W[count], taken[active[m]] = active[m], True
                count += 1
    W[count : count + len(held)] = held
    return W[: count + len(held)]


@compiled
def _greatest(values: Array, count: int) -> Array:
    """The positions of the `count` greatest finite values, by narrowing in on the threshold."""
    top, bottom = -np.inf, np.inf
    for value in values:
        top, bottom = max(top, value), min(bottom, value if value > -np.inf else np.inf)
    for _ in range(24):
        middle, above = (top + bottom) / 2, 0
        for m in range(len(values)):
            above += values[m] > middle
        top, bottom = (top, middle) if above > count else (middle, bottom)
        if 0.95 * count <= above <= count or not top > bottom:
            break
    chosen, found = np.empty(count, np.int64), 0
    for ties in (False, True):
        for m in range(len(values)):
            if found < count and (bottom <= values[m] <= top if ties else values[m] > top):
                chosen[found] = m
                found += 1
    return chosen[:found]
