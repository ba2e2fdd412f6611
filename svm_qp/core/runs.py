"""Run one solver on a private copy of a user's cvxpy problem, and measure what comes back."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formulations.derivation.program import BUILDING
from formulations.derivation.quad_form import IndefiniteError, as_sums_of_squares
from formulations.numerics.arrays import dense
from svm_qp.solvers.base import Settings
from svm_qp.solvers.via_cvxpy.builtin import OSQP
from svm_qp.solvers.via_cvxpy.solver import CvxpySolver

TOLERANCE = 1e-6
"""How near two optima must be, relatively. A row must be accurate to half of that."""
_MOST_FACTORED = 4_000


@dataclass(frozen=True)
class Run:
    """One problem on one solver.

    Attributes:
        status: As in `Solution.stats`, or "unbounded".
        objective: The objective as it was written, at the solver's point.
        violation: The most by which that point breaks a constraint.
        error: A guess at the error in `objective`: each constraint's distance from equality, times its multiplier.
        used: Whether the point is accurate enough to count towards the verdict.
    """

    side: str
    solver: str
    status: str
    objective: float = math.nan
    violation: float = math.nan
    error: float = math.nan
    used: bool = False
    seconds: float = math.nan
    message: str = ""

    @property
    def finished(self) -> bool:
        """Whether the solver itself takes its point for an optimum, or nearly."""
        return self.status in ("converged", "inaccurate")

    @property
    def uncertainty(self) -> float:
        """How far the objective may be from the optimum, generously."""
        return 1e-13 + 4 * self.error

    blur = uncertainty  # its released name

    @property
    def vanishes(self) -> bool:
        """Whether the objective is tiny, and cannot be told from 0."""
        return abs(self.objective) <= self.uncertainty <= 4e-9


def private_copy(side: str, problem: Any, notes: list[str]) -> Any:
    """The same problem on variables of its own, or a ValueError that says why it cannot be solved."""
    import cvxpy as cp

    if not isinstance(problem, cp.Problem):
        raise ValueError(
            f"The {side} must be a cvxpy Problem, not {type(problem).__name__}. "
            "For a formulation f, pass f.build().problem, or use svm_qp.compare(f)."
        )
    if not problem.variables():
        raise ValueError(f"The {side} has no variables. State it with cp.Variable.")
    if problem.is_mixed_integer():
        raise ValueError(f"The {side} has integer variables, so a duality gap is to be expected. Relax them.")
    if unset := [parameter.name() for parameter in problem.parameters() if parameter.value is None]:
        raise ValueError(f"The {side}'s Parameter {unset[0]} has no value. Set its .value.")
    with BUILDING:
        parts = _without_quad_forms(_copied([problem.objective, *problem.constraints], {}), side, notes)
    if broken := [k for k, part in enumerate(parts) if not part.is_dcp()]:
        culprit = f"constraint {broken[0] - 1} (from 0)" if broken[0] else "objective"
        raise ValueError(
            f"cvxpy cannot see that the {side} is convex: its {culprit} is not DCP. Minimise a convex objective or "
            "maximise a concave one, and multiply no variables together: write w @ w as cp.sum_squares(w)."
        )
    return cp.Problem(parts[0], parts[1:])


def _copied(item: Any, copies: dict[int, Any]) -> Any:
    """An expression tree with nodes of its own. Constants and Parameters, which a solve only reads, are shared.

    Each node keeps its cvxpy id, so what it has cached about the nodes below it stays true.
    `copy.deepcopy` gives new ids, and on a solved problem with a Parameter, cvxpy 1.9 then aborts the interpreter.
    """
    import cvxpy as cp
    from cvxpy.transforms.suppfunc import SuppFunc
    from cvxpy.utilities.canonical import Canonical

    if type(item) in (list, tuple):
        return type(item)(_copied(part, copies) for part in item)
    if type(item) is dict:
        return {key: _copied(part, copies) for key, part in item.items()}
    if isinstance(item, cp.Problem):  # inside partial_optimize; its solver caches stay behind
        return cp.Problem(*_copied([item.objective, item.constraints], copies))
    if not isinstance(item, Canonical | SuppFunc) or isinstance(item, cp.Constant | cp.Parameter):
        return item
    if id(item) not in copies:
        copies[id(item)] = node = object.__new__(type(item))
        vars(node).update(_copied(vars(item), copies))
    return copies[id(item)]


def _without_quad_forms(parts: list[Any], side: str, notes: list[str]) -> list[Any]:
    """The objective and the constraints, with each quad_form that is small enough to factor as a sum of squares."""
    try:
        rewritten = [as_sums_of_squares(part, where=lambda Q: Q.size <= _MOST_FACTORED**2) for part in parts]
    except IndefiniteError as error:
        raise ValueError(f"The {side} is not convex. {error}") from None
    if any(new is not old for new, old in zip(rewritten, parts, strict=True)):
        notes.append(f"A quad_form in the {side} was solved as a sum of squares, which cvxpy always accepts.")
    return rewritten


def run(side: str, problem: Any, solver: CvxpySolver) -> Run:
    """Solvers have absolute tolerances, so a small optimum is solved again, magnified and to more digits."""
    if solver.version() is None:
        return Run(side, solver.name, "failed", message=f"it is not installed. To get it: {solver.install}.")
    started = time.perf_counter()
    best = _once(side, problem, solver, 1e-9, 1.0)
    for tol, small in ((1e-12, 1e-2), (1e-15, 1e-5)):
        if not best.finished or (best.used and abs(best.objective) >= small):
            break
        units = dict.fromkeys((1.0, min(max(abs(best.objective), 1e-9), 1.0)))
        best = best_of(problem, [best, *(_once(side, problem, solver, tol, unit) for unit in units)]) or best
    return replace(best, seconds=time.perf_counter() - started)


def best_of(problem: Any, rows: list[Run]) -> Run | None:
    """Of the rows that are used, the one whose objective is best even if its error counts against it."""
    used = [row for row in rows if row.used]
    return min(used, key=lambda row: sense(problem) * row.objective + row.uncertainty, default=None)


def with_more_iterations(solver: CvxpySolver) -> CvxpySolver | None:
    """OSQP with many more iterations, for when no other solver can stand in. Others gain nothing from more."""
    if solver is not OSQP:
        return None
    return replace(solver, options=lambda tol, limit: {**OSQP.options(tol, limit), "max_iter": 300_000})


def _once(side: str, problem: Any, solver: CvxpySolver, tol: float, unit: float) -> Run:
    import cvxpy as cp

    with BUILDING:
        scaled = cp.Problem(problem.objective / unit, problem.constraints)
    with np.errstate(all="ignore"):
        ended = solver.run(scaled, Settings(tol))
        if ended.status in ("failed", "infeasible"):
            status = "unbounded" if "'unbounded" in ended.message else ended.status
            return Run(side, solver.name, status, message=ended.message)
        objective = float(problem.objective.value)
        violation = float(np.max([0.0, *(np.max(rule.violation()) for rule in problem.constraints)]))
        error = unit * sum(map(_objective_error, problem.constraints))
    size = max(1.0, *(np.abs(dense(variable.value)).max() for variable in problem.variables()))
    row = Run(side, solver.name, ended.status, objective, violation, error, message=ended.message)
    accurate = error <= TOLERANCE / 2 * abs(objective) < math.inf or row.vanishes
    return replace(row, used=bool(accurate and violation <= TOLERANCE * size and row.finished))


def _objective_error(rule: Any) -> float:
    """To first order, what it does to the objective that this constraint is broken, or is priced while slack."""
    import cvxpy as cp

    prices = [np.abs(dual.value) for dual in rule.dual_variables if dual.value is not None]
    if prices and isinstance(rule, cp.constraints.Inequality | cp.constraints.Equality):
        return float(np.sum(prices[0] * np.nan_to_num(np.abs(dense(rule.expr.value)), posinf=0.0)))
    return float(np.max(rule.violation()) * sum(map(np.sum, prices)))


def sense(problem: Any) -> int:
    """1 for a minimisation, -1 for a maximisation."""
    return 1 if problem.objective.NAME == "minimize" else -1
