"""The native solver's entry in the registry, and its choice of method."""

import importlib.metadata
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from formulations.data import checks
from formulations.standard_form.form import Candidate, StandardForm
from formulations.standard_form.forms import Forms
from formulations.standard_form.space import Space
from svm_qp import compiled
from svm_qp.solvers.base import Problems, Proposal, Settings, Solver, Start, Status, Structure
from svm_qp.solvers.finish.active_set import settle
from svm_qp.solvers.finish.proximal import ProximalPoint, initial_sigma
from svm_qp.solvers.finish.repair import judge
from svm_qp.solvers.gram.tiles import SMALL
from svm_qp.solvers.linalg.kkt import TooLargeError
from svm_qp.solvers.native.budget import Budget, StopError
from svm_qp.solvers.native.kernel.method import solve_kernel
from svm_qp.solvers.native.kernel.penalised import solve_penalised
from svm_qp.solvers.native.primal import has_l1_penalty, is_narrow, solve_primal
from svm_qp.solvers.spaces import working

_SMALL_WORK = 3e7

Method = Callable[[StandardForm, Start | None, Budget], tuple[Candidate, Status]]


class Native(Solver):
    """Works on the standard form, where a primal and its dual are one computation."""

    name = "native"
    description = "Newton's method for linear models, decomposition for kernels; no cvxpy"
    install = (
        "install a C++ compiler (build-essential and python3-dev on Debian, Xcode's command line tools on macOS, "
        "Microsoft's C++ Build Tools on Windows), and install svm-qp again with pip's --force-reinstall --no-deps "
        "--no-cache-dir. Add -v to see the compiler's messages"
    )
    two_sided = False

    @property
    def absence(self) -> str:
        return f"is missing: {compiled.failure()}"

    @cache  # noqa: B019
    def version(self) -> str | None:
        if compiled.failure():
            return None
        try:
            return importlib.metadata.version("svm-qp")
        except importlib.metadata.PackageNotFoundError:
            return "unknown"

    def refusal(self, structure: Structure) -> str | None:
        if structure.in_standard_form or structure.has_l1_penalty:
            return None
        return structure.misfit or "it takes only problems that penalise w by 1/2 |w|^2 or |w|_1"

    def propose(self, problems: Problems, settings: Settings) -> Proposal[Candidate]:
        return self.propose_for(problems.form, settings)

    def propose_all(self, problems: Problems, settings: Settings) -> list[Proposal[Candidate]]:
        """It converges where the KKT conditions hold to rounding, so the problems of a set are spared the finish."""
        if proposals := _by_primal_method(problems.forms, settings):
            return proposals
        proposals = super().propose_all(problems, settings)
        if len(proposals) == 1:
            return proposals
        return [replace(each, is_settled=each.status == "converged") for each in proposals]

    def propose_for(self, form: StandardForm, settings: Settings) -> Proposal[Candidate]:
        """The form is all that it needs."""
        budget = Budget(settings, _max_iter(settings))
        method = _choose_method(form)
        form = working(form)
        if form.lower is None:
            point, status = method(form, settings.start, budget)
        else:
            point, status = method(form.excess, settings.start and form.point_in_excess(settings.start), budget)
            point = form.point_from_excess(point)
        if status == "infeasible":
            return Proposal(None, status, budget.steps, message="the hard constraints contradict each other")
        return Proposal(point, status, budget.steps)


def _max_iter(settings: Settings) -> float:
    """Read the solver's one option."""
    options = dict(settings.options)
    max_iter = checks.positive("In native's options, max_iter", options.pop("max_iter", math.inf), infinite=True)
    if options:
        raise ValueError(f"native has no option {', '.join(map(repr, options))}. It has only 'max_iter'.")
    return max_iter


def _by_primal_method(forms: Forms, settings: Settings) -> list[Proposal[Candidate]] | None:
    """The proposals of Newton's method on the weights, or None if the general methods are to run."""
    is_l1 = has_l1_penalty(forms)
    if not is_l1 and (settings.start or not is_narrow(forms)):
        return None
    proposals = solve_primal(forms, settings, _max_iter(settings))
    return proposals if is_l1 or all(each.status != "stalled" for each in proposals) else None


def _choose_method(form: StandardForm) -> Method:
    space = form.space
    if _is_small(space):
        return _solve_small
    if not space.explicit:
        return _solve_kernel

    from svm_qp.solvers.native.linear.augmented_lagrangian import solve_linear

    return solve_linear


def _is_small(space: Space) -> bool:
    """Whether compiled code would gain too little to matter."""
    return space.count <= SMALL and (not space.explicit or _newton_work(space) <= _SMALL_WORK)


def _newton_work(space: Space) -> int:
    """The multiplications of one dense factorisation, if every row is free."""
    return space.count * space.dimension * min(space.count, space.dimension)


def _solve_kernel(form: StandardForm, start: Start | None, budget: Budget) -> tuple[Candidate, Status]:
    """Coupled equalities go into a penalty. If decomposition then stalls, the proximal point method goes on."""
    if not form.coupled:
        return solve_kernel(form, start, budget)
    point, status = solve_penalised(form, start, budget)
    return _solve_small(form, Start(point.alpha, point.w, point.b), budget) if status == "stalled" else (point, status)


def _solve_small(form: StandardForm, start: Start | None, budget: Budget) -> tuple[Candidate, Status]:
    """The finish's proximal point method, from a warm start or from 0."""
    point: Candidate
    if start is None:
        point = Candidate(np.zeros(len(form)), np.zeros(form.space.dimension), np.zeros(len(form.q)))
    elif start.w is None:
        point = Candidate(start.alpha, form.combine(start.alpha), np.zeros(len(form.q)))
    else:
        point = start
    method = ProximalPoint(form, point, budget.settings.deadline)

    def after_step() -> None:
        budget.report(lambda: judge(form, method.point, 1.0).certificate.relative_gap)
        if budget.steps >= 5:
            budget.check_infeasibility(form)
        budget.spend()

    try:
        if start is not None and (optimum := settle(form, point, rounds=3)):
            return optimum, "converged"
        budget.spend()
        converged = method.run(initial_sigma(form, point.alpha), after_step=after_step)
    except StopError as stop:
        return method.point, stop.status
    except TooLargeError:
        converged = False
    return method.point, "converged" if converged else "stalled"
