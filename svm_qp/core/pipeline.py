"""Instance, proposal, finish, certificate. Nothing here sees a formulation."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from formulations.standard_form.form import Candidate
from svm_qp.duality.checker import Verdict, judge
from svm_qp.duality.reasons import Reason
from svm_qp.duality.witness import Witness, find_witness, side_witness, twin_witness
from svm_qp.runtime import limits
from svm_qp.solvers import automatic
from svm_qp.solvers.base import Instance, Settings, Solver
from svm_qp.solvers.finish.driver import Outcome, finish
from svm_qp.stats import Stats


@dataclass(frozen=True)
class Answer:
    """A judged candidate and how it was reached. If the solver gave none, 0 is judged and `excuse` says why."""

    verdict: Verdict
    stats: Stats
    excuse: str | None = None

    @property
    def in_doubt(self) -> bool:
        """Whether the user will be warned."""
        return self.excuse is not None or not self.verdict.certificate.ok or self.stats.finish == "unsettled"

    @property
    def can_improve(self) -> bool:
        """Whether another solver could remove the doubt."""
        certificate = self.verdict.certificate
        if certificate.codes == (Reason.SHIFT,):
            return False
        return self.in_doubt and automatic.can_improve(certificate, self.stats.finish)


def best_answer(instance: Instance, solvers: list[Solver], settings: Settings, refine: bool) -> Answer | Witness:
    """The first solver's answer, unless it is in doubt and another does better. Or a proof that there is none."""
    form = instance.form
    best = (
        twin_witness(form) or side_witness(form, settings.deadline) or _answer(instance, solvers[0], settings, refine)
    )
    if isinstance(best, Witness) or not (refine and solvers[1:] and best.can_improve):
        return best

    seconds = automatic.seconds_for_retries(form, best.stats.seconds)
    others = [solver for solver in solvers[1:] if seconds and solver.version()]  # loads cvxpy before the clock starts
    settings = replace(settings, deadline=min(settings.deadline, time.perf_counter() + seconds))
    for solver in others:
        if settings.expired or not best.can_improve:
            break
        with limits.within(limits.Limits(settings.deadline, settings.memory)):
            other = _answer(instance, solver, settings, refine)
        if isinstance(other, Witness):
            return other
        best = min(best, other, key=lambda answer: (answer.in_doubt, answer.verdict.certificate.relative_gap))
    return best


def _answer(instance: Instance, solver: Solver, settings: Settings, refine: bool) -> Answer | Witness:
    form = instance.form
    called = time.perf_counter()
    proposal = solver.propose(instance, settings)
    solved = time.perf_counter()

    verdict = raw = judge(form, proposal.candidate or Candidate(np.zeros(len(form))), settings.tol)
    if math.isinf(raw.certificate.primal) and (witness := find_witness(form, settings.deadline)):
        return witness

    finishing = time.perf_counter()
    outcome: Outcome = "off"
    if refine and proposal.candidate is not None:
        verdict, outcome = finish(raw, settings.deadline)
    ended = time.perf_counter()

    stats = Stats(
        solver.name,
        proposal.status,
        proposal.iterations,
        seconds=ended - called,
        raw_gap=raw.certificate.relative_gap,
        raw_objective=raw.certificate.dual if instance.side == "dual" else raw.certificate.primal,
        finish=outcome,
        build_seconds=proposal.build_seconds,
        solve_seconds=solved - called - proposal.build_seconds,
        finish_seconds=ended - finishing if outcome != "off" else 0.0,
    )
    return Answer(verdict, stats, proposal.message if proposal.candidate is None else None)
