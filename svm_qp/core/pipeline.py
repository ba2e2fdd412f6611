"""The one road from a problem to its proof.

    Instance --propose--> Proposal --certify--> Verdict --refine and certify again--> Answer --read back--> Solution

An `Instance` is a set of problems, most often a set of one. It is of two kinds: `StandardInstance` holds standard
forms, and `DerivedInstance` a stated problem with its derived dual. This module holds the rules that they share: which
solver runs, when another is tried, when a proof of infeasibility is sought, and what is recorded and warned.
"""

import math
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from formulations.data import checks
from formulations.naming.pickling import filled
from svm_qp.core.solution import Solution
from svm_qp.duality.certificate import Certificate
from svm_qp.duality.reasons import Reason
from svm_qp.runtime import limits, threads
from svm_qp.solvers import registry
from svm_qp.solvers.base import Proposal, RefusedError, Settings, Solver, Structure
from svm_qp.stats import Stats
from svm_qp.text.progress import gap_bar

_PATIENCE = 10.0
"""Further tries together may take so many times as long as the first."""
_LEAST_SECONDS = 1.0

threads.thread_count()  # this searches the loaded libraries for BLAS, which the first solve should not wait for


@dataclass
class Call:
    """The arguments of `solve`."""

    solver: str = "auto"
    tol: float = 1e-9
    refine: bool = True
    time_limit: float | None = None
    options: Mapping[str, Any] | None = None
    warm_start: Solution | None = None
    progress: bool = False
    memory: float | None = None
    started: float = field(default=math.nan, init=False)

    @property
    def is_automatic(self) -> bool:
        return isinstance(self.solver, str) and self.solver.lower() == "auto"

    @contextmanager
    def in_force(self) -> Iterator[Settings]:
        """Check the arguments, set the limits on time, memory and threads, and show any progress bar."""
        if self.options is not None and not isinstance(self.options, Mapping):
            raise ValueError(f"options must be a dict of the solver's keywords, not {self.options!r}.")
        if self.is_automatic and self.options:
            raise ValueError('options are a solver\'s own keywords, so name the solver: solver="osqp", for example.')
        if not isinstance(self.warm_start, Solution | None):
            kind = type(self.warm_start).__name__
            raise ValueError(f"warm_start must be a Solution from an earlier solve, not {kind}.")
        tol = checks.positive("tol", self.tol)
        limit = math.inf if self.time_limit is None else checks.positive("time_limit", self.time_limit, infinite=True)
        memory = limits.DEFAULT_MEMORY if self.memory is None else checks.positive("memory", self.memory, infinite=True)
        named = None if self.is_automatic else registry.require(self.solver)
        if named and math.isfinite(limit) and not named.keeps_time:
            warnings.warn(f"{named.name} cannot stop at a time limit; only the finish will.", stacklevel=5)

        self.started = time.perf_counter()  # importing the solver is not counted
        allowed = limits.Limits(self.started + limit, memory)
        with limits.within(allowed), threads.one_blas_thread(), gap_bar(tol, self.progress) as report:
            yield Settings(tol, allowed.deadline, self.options or {}, None, memory, report)


class Judged(Protocol):
    """A candidate that the checker has seen."""

    @property
    def certificate(self) -> Certificate: ...


V = TypeVar("V", bound=Judged)


class Answer(NamedTuple, Generic[V]):
    """One problem's judged candidate, and how it was reached. If the solver proposed none, 0 was judged."""

    verdict: V
    stats: Stats
    proposal: Proposal[Any]
    raw: Certificate
    """The certificate before the finish."""

    @property
    def certificate(self) -> Certificate:
        return self.verdict.certificate

    @property
    def in_doubt(self) -> bool:
        """Whether the user will be warned."""
        return not self.verdict.certificate.ok or self.stats.finish == "unsettled"

    @property
    def can_improve(self) -> bool:
        """Whether another solver could remove the doubt.

        A settled finish has found the optimum. Rounding, a shifted Gram matrix and a misread problem are the same for
        every solver.
        """
        codes = self.certificate.codes
        is_common = Reason.ROUNDING in codes or Reason.MISREAD in codes or codes == (Reason.SHIFT,)
        return self.in_doubt and self.stats.finish in ("unsettled", "off") and not is_common

    def stats_of(self, side: str) -> Stats:
        """The record of the run on one side, if the solver was run on each separately. Otherwise that of all."""
        part = self.proposal.sides.get(side, self.proposal)
        return _stats(self.stats.solver, part, self.raw, side, self.stats.finish, self.stats.finish_seconds)


class Instance(ABC, Generic[V]):
    """A set of problems, and the steps of the road that depend on how they are stated. `k` numbers a problem."""

    structure: Structure
    side: str
    """Whether the user stated the "primal" or the "dual"."""
    full_tries = 1
    """How many solvers "auto" may run with no time limit but the user's."""
    remedy_without_bounds = ""
    """What to advise where a bound is infinite, if there is something better than the usual advice."""

    @abstractmethod
    def propose(self, solver: Solver, settings: Settings) -> Sequence[Proposal[Any]]:
        """Run the solver on every problem."""

    @abstractmethod
    def certify(self, proposals: Sequence[Proposal[Any]], tol: float) -> Sequence[V]:
        """Bound every optimum, from the proposed candidate or else from 0."""

    @abstractmethod
    def require_optimum(self, k: int, verdict: V, settings: Settings) -> None:
        """Search for a proof that the problem is infeasible or unbounded, and raise the error that carries it."""

    @abstractmethod
    def refine(self, verdict: V, solver: Solver, settings: Settings) -> tuple[V, str]:
        """Run the finish, and certify its result. Returns the better verdict and `Stats.finish`."""

    @abstractmethod
    def read_back(self, k: int, verdict: V, stats: Stats) -> Solution:
        """Translate a judged candidate into the user's terms."""

    @abstractmethod
    def easier(self, k: int) -> list[str]:
        """The changes that would make the problem better conditioned, in the user's terms."""

    def alone(self, k: int) -> "Instance[V]":
        """One problem, as a set of one."""
        return self

    def rescaled(self, certificate: Certificate) -> "Instance[V] | None":
        """A set of one in units that suit an optimum of this size, if they are not its present ones."""
        return None

    def seconds_for_cvxpy(self) -> float:
        """A forecast of the time that a solver behind cvxpy needs, or 0 if there is none."""
        return 0.0


def run(instance: Instance[V], call: Call, settings: Settings) -> list[Answer[V]]:
    """Answer every problem. Under "auto", those that the first solver leaves in doubt go to the others.

    Raises:
        ValueError: A problem has no optimum, and the error carries the proof.
    """
    structure = instance.structure
    solvers = registry.automatic(structure) if call.is_automatic else iter([registry.require(call.solver, structure)])
    while True:
        try:
            answers = _answers(instance, next(solvers), settings, call.refine)
            break
        except RefusedError:
            if not call.is_automatic:
                raise
    in_doubt = [k for k, answer in enumerate(answers) if answer.in_doubt and _is_worth_retrying(answer, call.refine)]
    others = list(solvers) if in_doubt else []  # this loads cvxpy, before the clock for the retries starts
    for k in in_doubt:
        answers[k] = _retried(instance.alone(k), answers[k], others, settings, call.refine)
    return answers


def _answers(instance: Instance[V], solver: Solver, settings: Settings, refine: bool) -> list[Answer[V]]:
    """One solver's answers: propose and certify all the problems together, then refine each that needs it."""
    proposals = instance.propose(solver, settings)
    answers = []
    for k, (proposal, raw) in enumerate(zip(proposals, instance.certify(proposals, settings.tol), strict=True)):
        certificate = raw.certificate
        if math.isinf(certificate.relative_gap):
            instance.require_optimum(k, raw, settings)

        verdict, finish, seconds = raw, "off", 0.0
        if refine and proposal.is_settled and certificate.ok:
            finish = "settled"
        elif refine and proposal.candidate is not None:
            started = time.perf_counter()
            verdict, finish = instance.refine(raw, solver, settings)
            seconds = time.perf_counter() - started if finish != "off" else 0.0
        stats = _stats(solver.name, proposal, certificate, instance.side, finish, seconds)
        answer = Answer(verdict, stats, proposal, certificate)

        may_rescale = solver.two_sided and refine and answer.in_doubt and not (settings.expired or settings.options)
        if may_rescale and (rescaled := instance.rescaled(answer.certificate)):
            answer = _better(answer, *_answers(rescaled, solver, settings, refine))
        answers.append(answer)
    return answers


def _is_worth_retrying(answer: Answer[V], refine: bool) -> bool:
    """Without the finish a solver's answer is returned as it came, unless it gave none or none with bounds."""
    is_useless = answer.proposal.candidate is None or math.isinf(answer.certificate.relative_gap)
    return answer.can_improve and (refine or is_useless)


def _retried(
    instance: Instance[V], best: Answer[V], others: list[Solver], settings: Settings, refine: bool
) -> Answer[V]:
    """The best answer to one problem, after trying the other solvers in turn for a limited time."""
    spent = best.stats.seconds
    for tried, solver in enumerate(others, start=1):
        if tried == instance.full_tries:
            seconds = max(_PATIENCE * spent, _LEAST_SECONDS)
            if instance.seconds_for_cvxpy() > seconds:
                break
            settings = replace(settings, deadline=min(settings.deadline, time.perf_counter() + seconds))
        if settings.expired or not _is_worth_retrying(best, refine):
            break
        with limits.within(limits.Limits(settings.deadline, settings.memory)):
            (other,) = _answers(instance, solver, settings, refine)
        best, spent = _better(best, other), spent + other.stats.seconds
    return best


def _better(first: Answer[V], second: Answer[V]) -> Answer[V]:
    return min(first, second, key=lambda a: (a.in_doubt, a.proposal.candidate is None, a.certificate.relative_gap))


def _stats(solver: str, proposal: Proposal[Any], raw: Certificate, side: str, finish: str, finishing: float) -> Stats:
    return filled(
        Stats,
        solver=solver,
        status=proposal.status,
        iterations=proposal.iterations,
        seconds=proposal.seconds + finishing,
        raw_gap=raw.relative_gap,
        raw_objective=raw.dual if side == "dual" else raw.primal,
        finish=finish,
        build_seconds=proposal.build_seconds,
        solve_seconds=proposal.seconds - proposal.build_seconds,
        finish_seconds=finishing,
    )


def doubts(
    instance: Instance[V], k: int, answer: Answer[V], certificate: Certificate, call: Call, settings: Settings
) -> tuple[str, str]:
    """What is wrong with an answer whose final certificate is this one, and what to change. Both may be empty."""
    stats, gave_none = answer.stats, answer.proposal.candidate is None
    if certificate.ok and stats.finish != "unsettled":
        return "", ""
    if certificate.ok:
        diagnosis = "The objective is certified, but the finish did not settle, so the support may be inexact."
    elif gave_none:
        diagnosis = f"Not certified: {stats.solver} gave no answer ({answer.proposal.message})."
    else:
        diagnosis = f"Not certified ({stats.solver}: {stats.status}). {certificate.reason}"

    if settings.expired:
        remedy = "The time limit was reached: raise time_limit."
    elif certificate.codes == (Reason.UNCHECKED_STATEMENT,):
        remedy = "Test the formulation on fewer rows, or on scaled ones."
    elif not (call.refine or gave_none):
        remedy = "Pass refine=True, or raise tol."
    elif math.isinf(certificate.relative_gap) and instance.remedy_without_bounds:
        remedy = instance.remedy_without_bounds
    elif gave_none:
        remedy = "Try another solver."
    elif stats.finish == "too large":
        remedy = "The finish did not fit in memory: raise memory, or raise tol."
    else:
        last_resort = "raise tol" if Reason.ROUNDING in certificate.codes else "try another solver"
        remedy = one_of([*instance.easier(k), last_resort])
    return diagnosis, remedy


def one_of(changes: list[str]) -> str:
    """A sentence that offers these changes."""
    *others, last = changes
    sentence = f"{', '.join(others)} or {last}" if others else last
    return f"{sentence[0].upper()}{sentence[1:]}."
