"""The primal and the dual of one problem on several solvers, side by side."""

import math
import numbers
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from formulations.base.formulation import Formulation
from formulations.derivation.derivation import Derivation, derive
from formulations.derivation.dual import is_problem, primal_of
from svm_qp.core import derived_pipeline as pipeline
from svm_qp.core.call import Call
from svm_qp.core.certifying import require_formulation
from svm_qp.core.derived import Stated, problem_solution
from svm_qp.core.solution import Solution, primal_side
from svm_qp.core.solving import attempt
from svm_qp.core.stated import TwoProblemsError, changes_its_problem, check_statement, is_built_in, standing
from svm_qp.duality.bounds import relative_gap
from svm_qp.solvers import registry
from svm_qp.solvers.automatic import default_solvers
from svm_qp.solvers.base import RefusedError, Solver, Structure
from svm_qp.solvers.via_cvxpy.builtin import CLARABEL
from svm_qp.text.tables import as_html, as_latex, as_text

if TYPE_CHECKING:
    import pandas as pd

_NEAR = 1e-3
"""A solver that ends farther from the optimum than this, relatively, has not solved the problem."""


@dataclass(frozen=True)
class Row:
    """One side on one solver. `objective` is that side's own; `raw_` figures are from before the finish."""

    C: float
    formulation: str
    side: str
    solver: str
    version: str
    status: str
    ok: bool = False
    objective: float = math.nan
    primal: float = math.nan
    dual: float = math.nan
    relative_gap: float = math.nan
    raw_objective: float = math.nan
    raw_gap: float = math.nan
    support: int | None = None
    iterations: int | None = None
    build_seconds: float = math.nan
    solve_seconds: float = math.nan
    finish_seconds: float = math.nan
    seconds: float = math.nan
    message: str = ""
    finish: str = "off"
    reached_by: str = ""
    """Who reached the tolerance: "solver" by itself, "finish", or nobody."""


@dataclass(frozen=True, repr=False)
class Comparison:
    """A table of results and a verdict.

    Attributes:
        rows: One for each value of C, solver and side.
        solutions: The solution behind each row, or None where the solver gave no answer.
        notes: Anything that was done other than as asked.
    """

    rows: tuple[Row, ...]
    solutions: tuple[Any, ...]
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether every row is certified, and the bounds of different rows agree."""
        return all(row.ok for row in self.rows) and self._disagreement() <= self._tol()

    @property
    def verdict(self) -> str:
        """The outcome in one line."""
        failed = [row for row in self.rows if not row.ok]
        if failed:
            row = failed[0]
            why = re.sub(r"^Not certified( \(.*?\)\.|:) ", "", row.message)
            return f"NOT CERTIFIED in {len(failed)} of {len(self.rows)} rows. {row.solver} ({row.side}): {why}"
        agreement = f"agree to {self._disagreement():.1e}, relatively (tolerance {self._tol():.0e})"
        if not self.ok:
            return f"NOT CERTIFIED: each row is, but their optima only {agreement}."

        finished = [row for row in self.rows if row.reached_by == "finish"]
        if short := [row for row in finished if not row.raw_gap <= _NEAR]:
            row = max(short, key=lambda row: row.raw_gap)
            return (
                f"Certified, but the finish did the work in {len(short)} of {len(self.rows)} rows: "
                f"{row.solver} ({row.side}) stopped ({row.status}) at a gap of {row.raw_gap:.1e}. "
                f"The finished optima {agreement}."
            )
        helped = (
            f" The finish supplied the last digits in {len(finished)} of {len(self.rows)} rows." if finished else ""
        )
        return f"Certified: no duality gap. All primal and dual optima {agreement}.{helped}"

    def to_frame(self) -> "pd.DataFrame":
        """The rows, with every figure."""
        import pandas as pd

        return pd.DataFrame(map(asdict, self.rows)).astype({"support": "Int64", "iterations": "Int64"})

    def to_latex(self) -> str:
        """The printed table and its verdict, for a LaTeX document. It needs no package."""
        return as_latex(self._cells(), (*self.notes, self.verdict))

    def __repr__(self) -> str:
        return as_text(self._cells(), (*self.notes, self.verdict))

    def _repr_html_(self) -> str:
        return as_html(self._cells(), (*self.notes, self.verdict))

    def _cells(self) -> list[list[str]]:
        def shown(value: float | None, style: str) -> str:
            return "-" if value is None or math.isnan(value) else format(value, style)

        own, final = ["status", "solver's gap"], ["objective", "final gap", "support"]
        cells = [["C", "solver", "side", *own, *final, "seconds", "certified"]]
        for row in self.rows:
            figures = (row.raw_gap, row.objective, row.relative_gap, row.support, row.seconds)
            texts = map(shown, figures, (".1e", ".11g", ".1e", "d", ".3f"))
            certified = {"solver": "yes", "finish": "yes, by the finish"}.get(row.reached_by, "yes") if row.ok else "NO"
            cells.append([shown(row.C, "g"), row.solver, row.side, row.status, *texts, certified])
        return cells if len({line[0] for line in cells}) > 2 else [line[1:] for line in cells]

    def _tol(self) -> float:
        return max((solution.certificate.tol for solution in self.solutions if solution), default=0.0)

    def _disagreement(self) -> float:
        """The largest relative gap between one row's upper bound and another's lower bound, at the same C."""
        rows = [row for row in self.rows if row.ok and row.relative_gap > 0 and row.primal * row.dual > 0]
        pairs = [
            (a, b) for a in rows for b in rows if repr(a.C) == repr(b.C) and a.side != "dual" and b.side != "primal"
        ]
        return max((relative_gap(a.primal, b.dual) for a, b in pairs), default=0.0)


def compare(
    formulation: Any,
    solvers: Iterable[str] | str | None = None,
    *,
    Cs: Iterable[float] | None = None,
    **solve_arguments: Any,
) -> Comparison:
    """Solve the primal and the dual independently on each solver. A failure is a row, not a warning.

    For a cvxpy Problem or a Program, the dual is the derived one.

    Args:
        solvers: Names from `available_solvers()`. By default OSQP and ECOS; Clarabel stands in for one that
            is missing or cannot take the problem.
        Cs: Values of C at which to repeat the comparison.
        solve_arguments: Passed to `solve`.
    """
    if is_problem(formulation):
        if Cs is not None:
            raise ValueError("A cvxpy problem has no C to vary, so leave out Cs.")
        return compare_derived(derive(primal_of(formulation)), solvers, solve_arguments)
    require_formulation(formulation)
    if not formulation.has_standard_form() or (changes_its_problem(formulation) and standing(formulation) is None):
        return _compare_stated(
            [formulation] if Cs is None else [_at(formulation, C) for C in Cs], solvers, solve_arguments
        )
    notes: list[str] = []
    names = (
        default_solvers(Structure.of(formulation), notes)
        if solvers is None
        else [solvers]
        if isinstance(solvers, str)
        else solvers
    )
    chosen = [None if str(name).lower() == "auto" else registry.lookup(name) for name in names]
    problems = [formulation] if Cs is None else [_at(formulation, C) for C in Cs]
    if not chosen or not problems:
        raise ValueError("There is nothing to compare: give at least one solver, and at least one C.")
    results = []
    for problem in problems:
        sides = sorted([problem, problem.counterpart()], key=lambda side: side.side == "dual")
        for solver in dict.fromkeys(chosen):
            both = solver is None or solver.two_sided
            results += [_row(side, solver, solve_arguments) for side in (sides if both else [problem])]
    rows, solutions = zip(*results, strict=True)
    if any(row.side != "both" and not registry.lookup(row.solver).two_sided for row in rows):
        notes.append("native solves a primal and its dual by one computation, so its rows are not independent.")
    return Comparison(rows, solutions, tuple(notes))


def _at(formulation: Formulation, C: float) -> Formulation:
    for side in (formulation, formulation.counterpart()):
        if "C" in side.parameter_values():
            return side.replace(C=C)
    raise ValueError(f"{type(formulation).__name__} has no C, so leave out Cs.")


def _row(problem: Formulation, solver: Solver | None, arguments: dict[str, Any]) -> tuple[Row, Solution | None]:
    side = problem.side if solver is None or solver.two_sided else "both"
    head = (getattr(problem, "C", math.nan), type(problem).__name__, side)
    if solver is not None:
        try:
            registry.require(solver.name, Structure.of(problem))
        except ValueError as error:
            return Row(*head, solver.name, solver.version() or "", "failed", message=str(error)), None
    name = solver.name if solver else "auto"
    try:
        if side == "both" and not is_built_in(other := problem.counterpart()):
            check_statement(other, other.standard_form().centred())
        result = attempt(problem, name, **arguments)
    except RefusedError as error:
        return Row(*head, name, registry.lookup(name).version() or "", "failed", message=str(error)), None
    except TwoProblemsError as error:
        checker = solver or CLARABEL
        head_and_solver = (*head, checker.name, checker.version() or "")
        return Row(*head_and_solver, "disagrees", objective=error.stated, message=str(error)), None

    support = len(result.solution.support)
    return _filled(head, result.solution, result.complaint, support)


def _compare_stated(problems: list[Formulation], solvers: Any, arguments: dict[str, Any]) -> Comparison:
    if not problems:
        raise ValueError("There is nothing to compare: give at least one C.")
    solvers = solvers if solvers is None or isinstance(solvers, str) else list(solvers)
    parts = []
    for stated in map(Stated.of, problems):
        C = stated.formulation.parameter_values().get("C", math.nan)
        head = (C if isinstance(C, numbers.Real) else math.nan, type(primal_side(stated.formulation)).__name__)
        parts.append(compare_derived(stated.derivation, solvers, arguments, head, stated.solution))
    notes = dict.fromkeys(note for part in parts for note in part.notes)
    return Comparison(sum((part.rows for part in parts), ()), sum((part.solutions for part in parts), ()), (*notes,))


def compare_derived(
    derived: Derivation,
    solvers: Iterable[str] | str | None,
    arguments: dict[str, Any],
    head: tuple[Any, str] = (math.nan, "Problem"),
    solution_of: Callable[..., Any] = problem_solution,
) -> Comparison:
    """A solver's two rows share a certificate, whose one bound is from each of its runs."""
    structure, notes = pipeline.structure_of(derived), list[str]()
    names = default_solvers(structure, notes) if solvers is None else [solvers] if isinstance(solvers, str) else solvers
    results: list[tuple[Row, Any]] = []
    for name in dict.fromkeys(str(name).lower() for name in names):
        solver = None if name == "auto" else registry.lookup(name)
        sides = ["primal", "dual"] if solver is None or solver.two_sided else ["both"]
        try:
            registry.require(name, structure) if solver else None
        except ValueError as error:
            failed = (name, (solver and solver.version()) or "", "failed")
            results += [(Row(*head, side, *failed, message=str(error)), None) for side in sides]
            continue
        call = Call(name, **arguments)
        with call.in_force() as settings:
            answer = pipeline.best_answer(derived, name, settings, call.refine, both=True)
        complaint = " ".join(answer.complaint(late=settings.expired)).strip()
        for side in sides:
            solution = solution_of(answer.bracket, answer.certificate, answer.stats(side))
            support = len(solution.support) if solution._has_model else None
            results.append(_filled((*head, side), solution, complaint, support))
    if not results:
        raise ValueError("There is nothing to compare: give at least one solver.")
    rows, solutions = zip(*results, strict=True)
    return Comparison(rows, solutions, tuple(notes))


def _filled(head: tuple[float, str, str], solution: Any, complaint: str, support: int | None) -> tuple[Row, Any]:
    stats, certificate = solution.stats, solution.certificate
    version = registry.lookup(stats.solver).version() or ""
    never_started = stats.status == "time_limit" and not stats.iterations and stats.finish == "off"
    if stats.status in ("failed", "infeasible") or never_started:  # any bounds are those of the point 0
        return Row(*head, stats.solver, version, stats.status, message=complaint or "It gave no answer."), None
    reached_by = "solver" if stats.raw_gap <= certificate.tol else "finish"
    row = Row(
        *head,
        stats.solver,
        version,
        stats.status,
        ok=certificate.ok,
        objective=certificate.dual if head[2] == "dual" else certificate.primal,
        primal=certificate.primal,
        dual=certificate.dual,
        relative_gap=certificate.relative_gap,
        raw_objective=stats.raw_objective,
        raw_gap=stats.raw_gap,
        support=support,
        iterations=stats.iterations,
        build_seconds=stats.build_seconds,
        solve_seconds=stats.solve_seconds,
        finish_seconds=stats.finish_seconds,
        seconds=stats.seconds,
        message=complaint,
        finish=stats.finish,
        reached_by=reached_by if certificate.ok else "",
    )
    return row, solution
