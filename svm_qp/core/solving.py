"""`solve`: from a formulation to an instance, through the pipeline, and back to the user's terms."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from formulations.base.formulation import Formulation
from formulations.derivation.derivation import derive
from formulations.derivation.dual import is_problem, primal_of
from svm_qp.core import derived_pipeline as pipeline
from svm_qp.core import remedies
from svm_qp.core.assembly import assemble
from svm_qp.core.call import Call
from svm_qp.core.certifying import require_formulation
from svm_qp.core.derived import Stated, problem_solution
from svm_qp.core.pipeline import best_answer
from svm_qp.core.solution import Solution
from svm_qp.core.stated import standing
from svm_qp.core.warm_start import starting_point
from svm_qp.duality.reasons import NotCertifiedWarning, Reason
from svm_qp.duality.witness import Witness
from svm_qp.solvers import automatic, registry
from svm_qp.solvers.base import Instance, Settings, Structure


@dataclass(frozen=True)
class Attempt:
    """A solution, what is wrong with it and what to do about that. Both are empty if it is certified and finished."""

    solution: Solution
    diagnosis: str = ""
    remedy: str = ""

    @property
    def complaint(self) -> str:
        """The text of the warning."""
        return f"{self.diagnosis} {self.remedy}".strip()


def solve(
    formulation: Any,
    solver: str = "auto",
    *,
    tol: float = 1e-9,
    refine: bool = True,
    time_limit: float | None = None,
    options: Mapping[str, Any] | None = None,
    warm_start: Solution | None = None,
    progress: bool = False,
    memory: float | None = None,
) -> Any:
    """Solve a formulation or a cvxpy problem, and prove how near the optimum the answer is.

    A formulation gives a `Solution`. A cvxpy Problem or a Program, which is left as it was, gives its `values` and
    `multipliers` by name, with the same `objective`, `certificate` and `stats`.

    Args:
        solver: A name from `available_solvers()`, "libsvm" or "auto".
        tol: The relative duality gap to certify.
        refine: Take the solver's answer to the exact support. With False it is returned as it came.
        time_limit: Seconds after which the best answer so far is returned, with true bounds.
        options: Keywords for the solver itself, which must then be named.
        warm_start: An earlier solution on as many rows, with any C, weights or kernel. The native solver starts
            from it; the others cannot.
        progress: Show a bar on standard error that fills as the gap closes.
        memory: Bytes that the native solver and the finish may spend on matrices; 1 GiB by default.

    Raises:
        NotSeparableError: No hard margin exists. The error carries the proof.
        NotPSDError: The kernel is not positive semidefinite on the data, or its values are rounded too coarsely.
        InfeasibleError, UnboundedError: A problem of your own has no optimum. The error carries the proof.
        ValueError: A formulation of your own states one problem for cvxpy and another as its standard form.

    Warns:
        NotCertifiedWarning: The answer is not proved to be within `tol`, or the finish did not settle.
    """
    result = (attempt_problem if is_problem(formulation) else attempt)(
        formulation,
        solver,
        tol=tol,
        refine=refine,
        time_limit=time_limit,
        options=options,
        warm_start=warm_start,
        progress=progress,
        memory=memory,
    )
    if result.complaint:
        warnings.warn(result.complaint, NotCertifiedWarning, stacklevel=2)
    return result.solution


def attempt(formulation: Formulation, solver: str = "auto", **arguments: Any) -> Attempt:
    """`solve` on a formulation, with the warning returned instead of raised."""
    require_formulation(formulation)
    call = Call(solver, **arguments)
    with call.in_force() as settings:
        if (unchecked := standing(formulation)) is None:
            return _attempt_derived(formulation, call, settings)
        structure = Structure.of(formulation)
        solvers = automatic.candidates(structure) if call.is_automatic else [registry.require(solver, structure)]
        instance = Instance.of(formulation)
        if call.warm_start is not None:
            settings = replace(settings, start=starting_point(call.warm_start, formulation, instance.form))
        answer = best_answer(instance, solvers, settings, call.refine)
        if isinstance(answer, Witness):
            error = formulation.infeasible(instance.form, answer.weights, answer.distance)
            vars(error)["formulation"] = formulation
            raise error
        solution = assemble(formulation, answer.verdict, answer.stats)
        if settings.report:
            settings.report(solution.certificate.relative_gap)

    certificate = solution.certificate
    if unchecked:
        certificate = certificate.faulted(Reason.UNCHECKED_STATEMENT, why=unchecked)
    stats = replace(solution.stats, seconds=call.seconds)
    solution = replace(solution, certificate=certificate, stats=stats)
    if answer.excuse is not None:
        diagnosis = f"Not certified: {stats.solver} gave no answer ({answer.excuse})."
        is_late = stats.status == "time_limit"
        return Attempt(solution, diagnosis, remedies.remedy(solution, late=True) if is_late else "Try another solver.")
    wrong = remedies.diagnosis(solution)
    return Attempt(solution, wrong, wrong and remedies.remedy(solution, late=settings.expired, refine=call.refine))


def _attempt_derived(formulation: Formulation, call: Call, settings: Settings) -> Attempt:
    if not isinstance(call.warm_start, Solution | None):
        raise ValueError(f"warm_start must be a Solution from an earlier solve, not {type(call.warm_start).__name__}.")
    stated, is_dual = Stated.of(formulation), formulation.side == "dual"
    answer = pipeline.best_answer(stated.derivation, call.solver.lower(), settings, call.refine, both=is_dual)
    stats = replace(answer.stats("dual" if is_dual else None), seconds=call.seconds)
    solution = stated.solution(answer.bracket, answer.certificate, stats)
    if settings.report:
        settings.report(solution.certificate.relative_gap)
    return Attempt(solution, *replace(answer, certificate=solution.certificate).complaint(late=settings.expired))


def attempt_problem(problem: Any, solver: str = "auto", **arguments: Any) -> Attempt:
    """The same on a cvxpy problem, which is certified against its derived dual."""
    call = Call(solver, **arguments)
    if not isinstance(call.warm_start, Solution | None):
        raise ValueError(f"warm_start must be from an earlier solve, not {type(call.warm_start).__name__}.")
    with call.in_force() as settings:
        answer = pipeline.best_answer(derive(primal_of(problem)), solver.lower(), settings, call.refine)
        if settings.report:
            settings.report(answer.certificate.relative_gap)
        solution = problem_solution(answer.bracket, answer.certificate, replace(answer.stats(), seconds=call.seconds))
    return Attempt(solution, *answer.complaint(late=settings.expired))
