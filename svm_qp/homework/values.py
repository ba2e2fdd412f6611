"""Optimal values of cvxpy problems, all read as minimisations: +inf is infeasible, and -inf is unbounded."""

import math
from collections.abc import Iterable
from typing import Any

RELATIVE, ABSOLUTE = 1e-5, 1e-7
"""How near two values must be. This leaves room for the 1e-6 I that people add to a Gram matrix."""


def sense(problem: Any) -> int:
    """1 for a minimisation, -1 for a maximisation."""
    return 1 if problem.objective.NAME == "minimize" else -1


def least(problem: Any) -> float:
    """Solve accurately, whatever was tried on the problem before. NaN if the solver cannot settle it."""
    import cvxpy as cp

    for tol in (1e-10, 1e-8, 1e-7):
        accuracy = {"tol_gap_abs": tol, "tol_gap_rel": tol, "tol_feas": tol}
        try:
            problem.solve(solver="CLARABEL", warm_start=False, **accuracy)
        except cp.SolverError:
            continue
        if problem.status in ("optimal", "infeasible", "unbounded"):
            return sense(problem) * float(problem.value)
    return math.nan


def agree(values: Iterable[float], others: Iterable[float]) -> bool:
    """Whether the values are the same, pair by pair. It stops at the first pair that is not."""
    return all(math.isclose(u, v, rel_tol=RELATIVE, abs_tol=ABSOLUTE) for u, v in zip(values, others, strict=True))
