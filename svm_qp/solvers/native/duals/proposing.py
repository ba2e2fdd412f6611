"""Points for a problem and its dual, from the native solver and the finish."""

import time
from dataclasses import dataclass, replace

from formulations.derivation.derivation import Derivation
from svm_qp.duality.checker import Verdict, judge
from svm_qp.duality.witness import side_witness, twin_witness
from svm_qp.solvers.base import Proposal, Settings
from svm_qp.solvers.derived.bracket import Bracket
from svm_qp.solvers.derived.proposals import Solved
from svm_qp.solvers.derived.repair import repaired
from svm_qp.solvers.finish.driver import finish
from svm_qp.solvers.native.duals.box_qp import BoxQP
from svm_qp.solvers.native.duals.recovery import primal_point, with_slacks_raised
from svm_qp.solvers.native.duals.translation import Translation, translate
from svm_qp.solvers.native.solver import Native


@dataclass(frozen=True, eq=False)
class NativeRun:
    """The solver's work on the form. `verdict` is None if it gave no point."""

    derived: Derivation
    translation: Translation
    solved: Solved
    verdict: Verdict | None

    @classmethod
    def of(cls, derived: Derivation, problem: BoxQP, settings: Settings) -> "NativeRun":
        started = time.perf_counter()
        translation = translate(problem)
        form, building = translation.form, time.perf_counter() - started
        if twin_witness(form) or side_witness(form, settings.deadline):
            proposal = Proposal(None, "infeasible", message="the hard constraints contradict each other")
        else:
            proposal = Native().propose_for(form, settings)
        verdict = None if proposal.candidate is None else judge(form, proposal.candidate, settings.tol)
        proposal = replace(proposal, build_seconds=building)
        solved = Solved(proposal, time.perf_counter() - started, None if verdict is None else {})
        return cls(derived, translation, solved, verdict)

    def finished(self, deadline: float) -> "NativeRun":
        """After the form's own finish. It is this very run, if that changed nothing."""
        assert self.verdict is not None
        verdict = finish(self.verdict, deadline)[0]
        return self if verdict.candidate is self.verdict.candidate else replace(self, verdict=verdict)

    def bracket(self) -> Bracket:
        """With both points proposed."""
        bracket, problem = Bracket(self.derived), self.translation.problem
        if self.verdict is None:
            bracket.primal.propose(bracket.primal.origin)
            bracket.dual.propose(bracket.dual.origin)
            return bracket
        optimum = self.translation.optimum(self.verdict.candidate)
        primal, region = bracket.primal, bracket.primal.region
        primal.given = region.standing(primal_point(self.derived, problem, optimum))
        primal.offer(repaired(region, with_slacks_raised(region, primal.given)))
        bracket.dual.propose(problem.maps.z.point(optimum.z))
        return bracket
