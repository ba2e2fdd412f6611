"""A user's own primal and dual, in cvxpy, on several solvers and side by side. Nothing here is a proof."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from svm_qp.core.runs import TOLERANCE, Run, best_of, private_copy, run, sense, with_more_iterations
from svm_qp.solvers import registry
from svm_qp.solvers.registry import default_solvers
from svm_qp.solvers.via_cvxpy.solver import CvxpySolver
from svm_qp.text.tables import as_html, as_latex, as_text

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class ProblemComparison:
    """A table of results and a verdict.

    Attributes:
        rows: One for each solver and side.
        primal: The primal's optimum: infinite if it is infeasible or unbounded, and NaN if no solver settled it.
        dual: The same for the dual, negated if it was written in the primal's sense.
        agree: Whether both optima are finite, and within 1e-6 of each other relatively, or both 0.
        verdict: The outcome in words.
        notes: Anything that was done other than as asked, and why a solver failed.
    """

    rows: tuple[Run, ...]
    primal: float
    dual: float
    agree: bool
    verdict: str
    notes: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.agree

    def to_frame(self) -> "pd.DataFrame":
        """The rows, with every figure."""
        import pandas as pd

        return pd.DataFrame(map(asdict, self.rows))

    def to_latex(self) -> str:
        """The printed table and its verdict, for a LaTeX document. It needs no package."""
        return as_latex(self._cells(), (*self.notes, self.verdict))

    def __repr__(self) -> str:
        return as_text(self._cells(), (*self.notes, self.verdict))

    def _repr_html_(self) -> str:
        return as_html(self._cells(), (*self.notes, self.verdict))

    def _cells(self) -> list[list[str]]:
        cells = [["solver", "side", "objective", "violation", "status"]]
        for row in self.rows:
            answered = not math.isnan(row.objective)
            figures = [f"{row.objective:.11g}", f"{row.violation:.1e}"] if answered else ["-", "-"]
            status = f"{row.status} (not used)" if answered and not row.used else row.status
            cells.append([row.solver, row.side, *figures, status])
        return cells


def compare_problems(primal: Any, dual: Any, solvers: Iterable[str] | str | None = None) -> ProblemComparison:
    """Solve two cvxpy Problems on each solver, and say whether their optima agree or differ.

    The problems, their variables and their constraints are left as they were. A solver's failure is a row.

    Args:
        dual: If it has the primal's sense, it is read as the negative of the dual.
        solvers: Names from `available_solvers()`, except "native". By default OSQP, ECOS and Clarabel.

    Raises:
        ValueError: A problem is not convex, has integer variables, or has a Parameter without a value.
    """
    notes: list[str] = []
    problems = {"primal": private_copy("primal", primal, notes), "dual": private_copy("dual", dual, notes)}
    chosen = _chosen(solvers, notes)
    rows = [row for side, problem in problems.items() for row in _rows(side, problem, chosen)]
    notes += [f"{row.solver} failed on the {row.side}: {row.message}" for row in rows if row.status == "failed"]

    first, second = (
        _Optimum.of(problem, [row for row in rows if row.side == side]) for side, problem in problems.items()
    )
    value = second.value if first.sense != second.sense else -second.value
    if first.sense == second.sense:
        verb = "minimise" if first.sense > 0 else "maximise"
        notes.append(f"Both problems {verb}, so the second is read as the negative of the dual: its sign is flipped.")
    elif first.sense < 0:
        notes.append("The primal maximises and the dual minimises. If the arguments are swapped, so are the labels.")
    return ProblemComparison(tuple(rows), first.value, value, *_verdict(first, second, value), (*dict.fromkeys(notes),))


def _chosen(solvers: Iterable[str] | str | None, notes: list[str]) -> list[CvxpySolver]:
    if solvers is None:
        solvers = [*default_solvers(None, notes), "clarabel"]
    chosen = {}
    for solver in map(registry.lookup, [solvers] if isinstance(solvers, str) else solvers):
        if not isinstance(solver, CvxpySolver):
            able = [name for name in registry.available_solvers() if isinstance(registry.lookup(name), CvxpySolver)]
            raise ValueError(f"{solver.name} solves formulations, not cvxpy problems. Use {' or '.join(able)}.")
        chosen[solver.name] = solver
    if not chosen:
        raise ValueError("There is nothing to compare: give at least one solver.")
    return list(chosen.values())


def _rows(side: str, problem: Any, solvers: list[CvxpySolver]) -> list[Run]:
    rows = [run(side, problem, solver) for solver in solvers]
    for k, solver in enumerate(map(with_more_iterations, solvers)):
        cut_short = rows[k].status in ("iteration_limit", "inaccurate")
        if solver and cut_short and math.isnan(_Optimum.of(problem, rows).value):
            rows[k] = run(side, problem, solver)
    return rows


@dataclass(frozen=True)
class _Optimum:
    """What the solvers together make of one side. `sense` is 1 for a minimisation and -1 for a maximisation."""

    sense: int
    value: float
    state: str = ""
    row: Run | None = None

    @classmethod
    def of(cls, problem: Any, rows: list[Run]) -> "_Optimum":
        """The best value at an accurate point, since a point outweighs another solver's claim that there is none."""
        sign = sense(problem)
        if best := best_of(problem, rows):
            return cls(sign, best.objective, row=best)
        claims = [row.status for row in rows if row.status in ("infeasible", "unbounded")]
        if len(set(claims)) != 1 or len(claims) <= sum(row.finished for row in rows):
            return cls(sign, math.nan)
        return cls(sign, sign * (math.inf if "infeasible" in claims else -math.inf), f"reported {claims[0]}")


def _verdict(primal: _Optimum, dual: _Optimum, value: float) -> tuple[bool, str]:
    """`value` is the dual's optimum with the sign that should match the primal's."""
    if unsettled := [name for name, each in (("the primal", primal), ("the dual", dual)) if math.isnan(each.value)]:
        return False, f"No verdict: no solver settled {' or '.join(unsettled)}. Try another, or scale the numbers."
    found = (
        f"the primal is {primal.state or format(primal.value, '.9g')} "
        f"and the dual is {dual.state or format(value, '.9g')}"
    )
    if primal.state and dual.state and "infeasible" in primal.state + dual.state:
        return False, f"No verdict: {found}. Duality allows that, but it leaves no optima to compare."
    if math.isclose(primal.value, value, rel_tol=TOLERANCE):
        return True, f"The optima agree to {TOLERANCE:.0e}, relatively: {found}. This is evidence, not a proof."
    if primal.row and dual.row and (primal.row.vanishes or dual.row.vanishes):
        uncertainty = primal.row.uncertainty + dual.row.uncertainty
        if abs(primal.value - value) <= uncertainty:
            return (
                True,
                f"The optima agree: both are 0, to about {uncertainty:.0e}. If they are only tiny, scale them up.",
            )
    if math.isclose(primal.value, -value, rel_tol=TOLERANCE) and not primal.state:
        hint = "Only the sign is off. Is an objective negated, or are these two statements of the same side?"
    elif primal.sense * (value - primal.value) > 0:
        hint = "That breaks weak duality. Look for a missing constraint on either side, or a wrong factor."
    else:
        hint = "A gap is left. Look for a constraint too many on either side, a missing multiplier, or a wrong factor."
    if primal.state or dual.state:
        hint += " Very large or small numbers can also mislead a solver into such a report."
    return False, f"The optima differ: {found}. {hint}"
