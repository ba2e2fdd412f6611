"""Points for a problem and its dual, from the native solver and the finish."""

import math
import time

from formulations.derivation.derivation import Derivation
from svm_qp.duality.checker import Verdict, judge
from svm_qp.duality.witness import side_witness, twin_witness
from svm_qp.solvers.base import Proposal, Settings
from svm_qp.solvers.derived.bracket import Bracket
from svm_qp.solvers.derived.repair import repaired
from svm_qp.solvers.finish.driver import finish
from svm_qp.solvers.native.duals.box_qp import BoxQP
from svm_qp.solvers.native.duals.recovery import primal_point, with_slacks_raised
from svm_qp.solvers.native.duals.translation import Translation, translate
from svm_qp.solvers.native.solver import Native


def propose_natively(derived: Derivation, problem: BoxQP, settings: Settings) -> Proposal[Bracket]:
    """Translate the dual into a standard form, solve that, and translate its answer into a point of each side."""
    started = time.perf_counter()
    translation = translate(problem)
    form, building = translation.form, time.perf_counter() - started
    if twin_witness(form) or side_witness(form, settings.deadline):
        message = "the hard constraints contradict each other"
        return Proposal(None, "infeasible", 0, building, message, seconds=time.perf_counter() - started)
    run = Native().propose_for(form, settings)
    bracket = run.candidate and NativeBracket(derived, translation, judge(form, run.candidate, settings.tol))
    return Proposal(bracket, run.status, run.iterations, building, run.message, seconds=time.perf_counter() - started)


class NativeBracket(Bracket):
    """The two points that an answer to the standard form gives."""

    def __init__(self, derived: Derivation, translation: Translation, verdict: Verdict) -> None:
        super().__init__(derived)
        self.translation, self.verdict = translation, verdict
        optimum, region = translation.optimum(verdict.candidate), self.primal.region
        self.primal.given = region.standing(primal_point(derived, translation.problem, optimum))
        self.primal.offer(repaired(region, with_slacks_raised(region, self.primal.given)))
        self.dual.propose(translation.problem.maps.z.point(optimum.z))

    @property
    def has_bounds(self) -> bool:
        """Whether the standard form's optimum has finite bounds."""
        return math.isfinite(self.verdict.certificate.relative_gap)

    def finished(self, deadline: float) -> "NativeBracket":
        """The points after the form's own finish. It is this very bracket, if that changed nothing."""
        verdict = finish(self.verdict, deadline)[0]
        is_same = verdict.candidate is self.verdict.candidate
        return self if is_same else NativeBracket(self.derived, self.translation, verdict)
