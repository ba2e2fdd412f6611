"""From a derived dual to a certificate: proposals for both sides, their repair, and a finish on the optimal face."""

import math
import time
from dataclasses import dataclass, replace

from formulations.derivation.derivation import Derivation
from svm_qp.core.rays import refuse_if_proved
from svm_qp.duality.certificate import Certificate
from svm_qp.duality.reasons import Reason
from svm_qp.runtime import limits
from svm_qp.solvers import automatic, registry
from svm_qp.solvers.base import Settings, Structure
from svm_qp.solvers.derived.bracket import Bracket
from svm_qp.solvers.derived.proposals import Solved, dual_point, solved, step_inside
from svm_qp.solvers.derived.repair import on_face
from svm_qp.solvers.derived.structure import cone_of
from svm_qp.solvers.native.duals.box_qp import BoxQP, box_qp
from svm_qp.solvers.native.duals.linearising import MisfitError
from svm_qp.solvers.native.duals.proposing import NativeRun
from svm_qp.solvers.registry import NATIVE
from svm_qp.solvers.via_cvxpy.builtin import CLARABEL
from svm_qp.solvers.via_cvxpy.solver import CvxpySolver
from svm_qp.stats import Stats

_SOLVER_SHARE = 1e-3
"""Of `tol`, what a solver is asked for. Its own test is on scaled residuals, and repair costs digits."""
_CLOSENESS = (1e-10, 1e-8, 1e-6, 1e-4)
"""The finish tries each as the distance within which a row counts as active."""


@dataclass(eq=False)
class Answer:
    """One solver's work on a problem.

    Attributes:
        runs: Of the "primal" and, where that was solved too, of the "dual". The native solver has one, of "both".
        raw: The certificate before the finish.
    """

    solver: str
    bracket: Bracket
    runs: dict[str, Solved]
    raw: Certificate
    certificate: Certificate
    finish: str = "off"
    finish_seconds: float = 0.0

    @property
    def excuse(self) -> str:
        """Why the solver gave no point at all; empty if it gave one."""
        failed = all(run.point is None for run in self.runs.values())
        return next(iter(self.runs.values())).proposal.message if failed else ""

    def complaint(self, *, late: bool) -> tuple[str, str]:
        """What is wrong, and what to do about it. Both are empty if the answer is certified."""
        certificate = self.certificate
        if certificate.ok:
            return "", ""
        if late:
            remedy = "The time limit was reached: raise time_limit."
        elif self.finish == "off" and not self.excuse:
            remedy = "Pass refine=True, or raise tol."
        elif math.isinf(certificate.relative_gap):
            remedy = "Scale the numbers, and see that the optimum is attained and that some point has room to spare."
        else:
            remedy = (
                f"Scale the numbers or {'raise tol' if Reason.ROUNDING in certificate.codes else 'try another solver'}."
            )
        if self.excuse:
            return f"Not certified: {self.solver} gave no answer ({self.excuse}).", remedy
        return f"Not certified ({self.solver}: {self.stats().status}). {certificate.reason}", remedy

    def stats(self, side: str | None = None) -> Stats:
        """Of the run on one side, or of all together. The status is then the first that is not "converged"."""
        runs = [self.runs[side]] if side in self.runs else list(self.runs.values())
        proposals = [run.proposal for run in runs]
        building = sum(each.build_seconds for each in proposals)
        return Stats(
            self.solver,
            next((each.status for each in proposals if each.status != "converged"), "converged"),
            sum(each.iterations for each in proposals),
            seconds=sum(run.seconds for run in runs) + self.finish_seconds,
            raw_gap=self.raw.relative_gap,
            raw_objective=self.raw.dual if side == "dual" else self.raw.primal,
            finish=self.finish,
            build_seconds=building,
            solve_seconds=sum(run.seconds for run in runs) - building,
            finish_seconds=self.finish_seconds,
        )


def structure_of(derived: Derivation, name: str = "this problem") -> Structure:
    """What the solvers need to know."""
    return _recognised(derived, name)[0]


def _recognised(derived: Derivation, name: str = "this problem") -> tuple[Structure, BoxQP | None]:
    structure = Structure(name, cone_of(derived.simplified, derived.dual), in_standard_form=True, is_exact=True)
    try:
        return structure, box_qp(derived.dual)
    except MisfitError as why:
        return replace(structure, in_standard_form=False, misfit=f"its dual {why}"), None


def best_answer(derived: Derivation, name: str, settings: Settings, refine: bool, *, both: bool = False) -> Answer:
    """The named solver's answer. "auto" tries the native solver where that pays, then Clarabel, then the others.

    Args:
        both: Solve the dual by itself, even where the primal's multipliers would do.

    Raises:
        InfeasibleError, UnboundedError: A checked ray proves it.
    """
    structure, problem = _recognised(derived)
    first = CLARABEL if name == "auto" else registry.require(name, structure)
    answers = []
    if problem is not None and (first is NATIVE or (name == "auto" and problem.suits_native)):
        answers.append(native := _native_answer(derived, problem, settings, refine))
        is_final = native.certificate.ok or Reason.ROUNDING in native.certificate.codes or settings.expired
        if is_final or not (refine or math.isinf(native.certificate.relative_gap)):
            return native
    if isinstance(first, CvxpySolver):
        answers.append(_answer(derived, first, settings, refine, both))
    best = min(reversed(answers), key=lambda answer: answer.certificate.relative_gap)
    if Reason.MISREAD in best.certificate.codes:
        return best
    if math.isinf(best.certificate.relative_gap) and not settings.expired:
        refuse_if_proved(derived.primal, CLARABEL, replace(settings, tol=1e-12))
    if name != "auto" or not refine:
        return best

    seconds = automatic.seconds_granted(best.stats().seconds)
    settings = replace(settings, deadline=min(settings.deadline, time.perf_counter() + seconds))
    for other in automatic.second_opinions(structure):
        if best.certificate.ok or Reason.ROUNDING in best.certificate.codes or settings.expired:
            break
        with limits.within(limits.Limits(settings.deadline, settings.memory)):
            best = min(best, _answer(derived, other, settings, refine, both), key=lambda a: a.certificate.relative_gap)
    return best


def _native_answer(derived: Derivation, problem: BoxQP, settings: Settings, refine: bool) -> Answer:
    """The form has its own finish. That on the stated problem follows only if a doubt is left."""
    run, tol = NativeRun.of(derived, problem, settings), settings.tol
    bracket = run.bracket()
    raw = bracket.certificate(tol)
    answer = Answer(NATIVE.name, bracket, {"both": run.solved}, raw, raw)
    if not refine or answer.excuse:
        return answer
    started = time.perf_counter()
    if (finished := run.finished(settings.deadline)) is not run:
        bracket = finished.bracket()
        certificate = bracket.certificate(tol)
        if certificate.ok or certificate.relative_gap <= raw.relative_gap:
            answer.bracket, answer.certificate = bracket, certificate
    answer.finish = "settled"
    if not answer.certificate.ok:
        finish(answer, None, settings, tol)
    answer.finish_seconds = time.perf_counter() - started
    return answer


def _answer(derived: Derivation, solver: CvxpySolver, settings: Settings, refine: bool, both: bool) -> Answer:
    """An optimum far from 1 defeats a solver's absolute tolerances, so it is then sought again in its own units."""
    answer = _in_units(derived, solver, settings, refine, both, 1.0)
    size = max(abs(answer.certificate.primal), abs(answer.certificate.dual))
    if answer.certificate.ok or not refine or settings.expired or settings.options:
        return answer
    if not (1e-100 < size < 1e-1 or 1e4 < size < 1e100):
        return answer
    again = _in_units(derived, solver, settings, refine, both, 2.0 ** round(math.log2(size)))
    return min(answer, again, key=lambda each: each.certificate.relative_gap)


def _in_units(
    derived: Derivation, solver: CvxpySolver, settings: Settings, refine: bool, both: bool, unit: float
) -> Answer:
    bracket, tol = Bracket(derived), settings.tol
    asked = replace(settings, tol=max(_SOLVER_SHARE * tol, 1e-14))
    runs = {"primal": solved(derived.simplified, solver, asked, unit)}
    bracket.primal.propose(bracket.primal.origin | (runs["primal"].point or {}))
    multipliers = None if both else dual_point(derived, runs["primal"])
    if multipliers is not None:
        bracket.dual.propose(multipliers)
    if multipliers is None or not (bracket.certificate(tol).ok or settings.expired):
        runs["dual"] = solved(derived.dual, solver, asked, unit)
        bracket.dual.propose(runs["dual"].point or multipliers or bracket.dual.origin)
    for side, name in ((bracket.primal, "primal"), (bracket.dual, "dual")):
        if math.isinf(side.value) and name in runs and runs[name].point:
            step_inside(side, solver, asked)

    raw = bracket.certificate(tol)
    answer = Answer(solver.name, bracket, runs, raw, raw)
    if refine and not answer.excuse:
        finish(answer, solver, asked, tol)
    return answer


def finish(answer: Answer, solver: CvxpySolver | None, settings: Settings, tol: float) -> None:
    """Take each point to the face that it is near, and keep whatever is feasible and no worse."""
    started, bracket = time.perf_counter(), answer.bracket
    sides = (bracket.primal, bracket.dual)
    for closeness in _CLOSENESS:
        for side in sides:
            if side.given is not None and not settings.expired:
                side.offer(on_face(side.region, side.given, closeness), margin=answer.raw.allowance)
        answer.certificate = bracket.certificate(tol)
        if answer.certificate.relative_gap <= _SOLVER_SHARE * tol and closeness >= 1e-8:
            break
    if not answer.certificate.ok and not settings.expired:
        for side in sides:
            side.offer(side.region.standing(side.origin))
            if solver and side.given is not None and side.given.broken.any():
                step_inside(side, solver, settings)
        answer.certificate = bracket.certificate(tol)
    answer.finish = "settled" if answer.certificate.ok else "unsettled"
    answer.finish_seconds = time.perf_counter() - started
