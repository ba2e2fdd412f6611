"""What a solver is given, and what it gives back."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, TypeVar

from formulations.base.classifier import PenalisedClassifier
from formulations.base.formulation import Formulation
from formulations.numerics.arrays import Array
from formulations.standard_form.form import Candidate, StandardForm
from formulations.standard_form.forms import Forms
from formulations.standard_form.penalties import Lasso
from svm_qp.runtime.limits import DEFAULT_MEMORY, passed

CONES = ("linear", "quadratic", "second-order cone", "exponential cone", "power cone", "semidefinite")
"""The kinds of program. A solver that takes one mostly takes those before it."""
Status = Literal["converged", "inaccurate", "iteration_limit", "time_limit", "stalled", "infeasible", "failed"]


class RefusedError(ValueError):
    """The solver cannot state this problem, for a reason that only its form shows."""


@dataclass(frozen=True, eq=False)
class Start(Candidate):
    """A point to start from. If it solved a like problem, `distance` is how far each row was from its margin."""

    distance: Array | None = None


@dataclass(frozen=True)
class Settings:
    """What the user asked for.

    Attributes:
        tol: The relative gap to reach.
        deadline: When to stop, on `time.perf_counter`.
        options: Keywords for the solver itself.
        start: A point to start from, for a solver that can use one.
        memory: Bytes that may be spent on kernel values and factorisations.
        report: To be called now and then with a guess at the relative gap; None if nobody is watching.
    """

    tol: float
    deadline: float = math.inf
    options: Mapping[str, Any] = field(default_factory=dict)
    start: Start | None = None
    memory: float = DEFAULT_MEMORY
    report: Callable[[float], None] | None = None

    @property
    def expired(self) -> bool:
        """Whether the deadline has passed."""
        return passed(self.deadline)

    @property
    def seconds_left(self) -> float | None:
        """Always above 0, since some solvers read 0 as no limit. None if there is none."""
        return max(self.deadline - time.perf_counter(), 1e-6) if math.isfinite(self.deadline) else None


@dataclass(frozen=True)
class Structure:
    """What decides whether a solver can take a problem.

    Attributes:
        name: What to call the problem in a message.
        cone: The kind of program that cvxpy would be given, such as "quadratic" or "second-order cone".
        in_standard_form: Whether w is charged 1/2 |w|^2.
        is_exact: Whether `cone` was read off the problem. A formulation only declares a kind that is wide enough.
        misfit: Why a derived dual is not in the standard form.
        suits_native: Whether the native solver, if it can take the problem, is likely to be the quickest.
        has_l1_penalty: Whether it is a standard form but that w is charged |w|_1.
    """

    name: str
    cone: str
    in_standard_form: bool
    is_exact: bool = False
    misfit: str = ""
    suits_native: bool = True
    has_l1_penalty: bool = False

    @classmethod
    def of(cls, formulation: Formulation) -> "Structure":
        is_l1 = isinstance(formulation, PenalisedClassifier) and isinstance(formulation.penalty(), Lasso)
        return cls(type(formulation).__name__, formulation.cone, formulation.in_standard_form, has_l1_penalty=is_l1)


@dataclass(frozen=True, eq=False)
class Problems:
    """All that a solver sees of a set of standard forms. Most solvers need only the forms.

    Attributes:
        formulation: Gives the formulation of the k-th form, for a solver that needs the problem in cvxpy.
    """

    forms: Forms
    structure: Structure
    formulation: Callable[[int], Formulation]

    @classmethod
    def of(cls, formulation: Formulation) -> "Problems":
        """One formulation, with its data centred."""
        return cls(Forms.of(formulation.standard_form().centred()), Structure.of(formulation), lambda _: formulation)

    @property
    def form(self) -> StandardForm:
        """The form of a set of one."""
        return self.forms[0]

    def alone(self, k: int) -> "Problems":
        """The k-th problem, as a set of one."""
        if len(self.forms) == 1:
            return self
        return Problems(Forms.of(self.forms[k]), self.structure, lambda _: self.formulation(k))


Point = TypeVar("Point")


@dataclass(frozen=True)
class Proposal(Generic[Point]):
    """A solver's status, and its candidate if it found one.

    Attributes:
        build_seconds: The part of `seconds` that went on stating the problem for the solver.
        message: How the solver ended, in words.
        objective: The value of the problem that the solver was given, at its answer. Unlike a bound, it proves nothing.
        is_empty: Whether a run through cvxpy ended without a point, as it may also do at the time limit.
        is_settled: Whether the solver has itself found the KKT conditions to hold to rounding. If the candidate is then
            certified, the finish is skipped.
        sides: The runs on the "primal" and on the "dual", where they were separate.
    """

    candidate: Point | None
    status: Status
    iterations: int = 0
    build_seconds: float = 0.0
    message: str = ""
    objective: float = math.nan
    is_empty: bool = False
    is_settled: bool = False
    seconds: float = 0.0
    sides: Mapping[str, "Proposal[Any]"] = field(default_factory=dict)


class Solver(ABC):
    """Something that proposes answers. To add one, derive from this and enter it in `registry.py`."""

    name: str
    description: str
    install: str
    """How to get the solver if it is missing."""
    two_sided = True
    """Whether solving a primal and solving its dual are different computations."""
    is_general = True
    """Whether it takes every problem in the standard form. Programs loop over the solvers that do."""

    @property
    def keeps_time(self) -> bool:
        """Whether it stops at a time limit."""
        return True

    @property
    def absence(self) -> str:
        """The words that follow the name of a missing solver, to say why it is missing."""
        return "is not installed"

    @abstractmethod
    def version(self) -> str | None:
        """The installed version, or None if the solver is missing."""

    @abstractmethod
    def refusal(self, structure: Structure) -> str | None:
        """Why the solver cannot take this kind of problem; None if it can."""

    @abstractmethod
    def propose(self, problems: Problems, settings: Settings) -> Proposal[Candidate]:
        """An answer to a set of one, in the terms of its form. Multipliers alone will do, and need not be accurate."""

    def propose_all(self, problems: Problems, settings: Settings) -> list[Proposal[Candidate]]:
        """A proposal for each problem, with its `seconds`. A solver that can share work among them overrides this."""
        proposals = []
        for k in range(len(problems.forms)):
            started = time.perf_counter()
            proposal = self.propose(problems.alone(k), settings)
            proposals.append(replace(proposal, seconds=time.perf_counter() - started))
        return proposals
