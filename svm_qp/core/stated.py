"""Check that a formulation's two statements, `state` and `standard_form`, are one problem.

The checker reads only the standard form, and the finish reaches its optimum from any start. So a formulation whose
`state` says something else would be certified at another problem's optimum. The built-in ones are held to this
check by the tests. Any other is checked each time, on its own data. A subclass that turns out to have changed its
parent's problem is then certified through its derived dual instead.
"""

import math
from dataclasses import replace

from formulations.base.coordinates import MAX_FACTOR_ROWS
from formulations.base.formulation import Formulation
from formulations.derivation.program import BUILDING
from formulations.naming.registry import is_registered
from formulations.standard_form.form import Candidate, StandardForm
from svm_qp.duality.checker import Verdict
from svm_qp.runtime import limits
from svm_qp.solvers import registry
from svm_qp.solvers.base import Problems, Proposal, Settings
from svm_qp.solvers.finish.driver import finish
from svm_qp.solvers.finish.infeasibility import find_witness, twin_witness
from svm_qp.solvers.finish.repair import judge
from svm_qp.solvers.spaces import factor_of
from svm_qp.solvers.via_cvxpy.builtin import CLARABEL
from svm_qp.solvers.via_cvxpy.conditioning import Scaled, Units

_SOLVER_TOL = 1e-12
_SAME_OPTIMUM = 1e-8
"""How near the two optima must be, relatively."""
_SAME_POINT = 1e-5
"""How near to optimal in the form, relatively, the answer to `state` must be."""


class TwoProblemsError(ValueError):
    """`state` and `standard_form` are different problems. `stated` is the optimum of the former."""

    stated = math.nan


def is_built_in(formulation: Formulation) -> bool:
    """Whether the class and both its statements are this package's own. Inheriting them is not enough."""
    kind = type(formulation)
    statements = (kind.state, kind.standard_form)
    return is_registered(kind) and all(method.__module__.startswith("formulations.") for method in statements)


def changes_its_problem(formulation: Formulation) -> bool:
    """Whether this is a primal that has written `state` anew and has only inherited its standard form."""
    lineage = [vars(kind) for kind in type(formulation).__mro__]
    first = next(names for names in lineage if "state" in names or "standard_form" in names)
    return formulation.side == "primal" and "standard_form" not in first and not is_built_in(formulation)


def standing(formulation: Formulation) -> str | None:
    """None if the formulation must be certified through its derived dual. Otherwise as `check_statement`."""
    if not formulation.has_standard_form():
        return None
    if is_built_in(formulation):
        return ""
    form = formulation.standard_form().centred()
    if not changes_its_problem(formulation):
        return check_statement(formulation, form)
    try:
        return None if check_statement(formulation, form) else ""
    except TwoProblemsError:
        return None


def check_statement(formulation: Formulation, form: StandardForm) -> str:
    """Solve `state` as it is written, and compare. Returns why that could not be done, or nothing if they agree.

    Raises:
        TwoProblemsError: They differ.
    """
    if not form.space.explicit and form.space.count > MAX_FACTOR_ROWS:
        return f"cvxpy takes a kernel problem of at most {MAX_FACTOR_ROWS:,} rows"
    settings = Settings(_SOLVER_TOL, limits.current().deadline, memory=limits.current().memory)
    try:
        return _compared(formulation, form, _solved_as_built(formulation, settings), settings)
    except TwoProblemsError:
        if form.shift is None:
            raise
    # Rows that lie far from 0 can defeat the solver, so a difference there proves nothing until it shows without them.
    _compared(formulation, form, CLARABEL.propose(Problems.of(formulation), settings), settings)
    return "they agree on centred rows only, so centre the features"


def _solved_as_built(formulation: Formulation, settings: Settings) -> Proposal[Candidate]:
    """On the rows as they are. Centring them would hide whatever `state` says about the intercept."""
    program, form = formulation.build(), formulation.standard_form()
    for units in Units.guesses(form):
        with BUILDING:
            scaled = Scaled(program, formulation.side, units)
        run = CLARABEL.run(scaled.problem, settings)
        if not run.is_empty:
            scaled.write_back()
            found = formulation.read(program)
            w = found.w if found.w is None or form.space.explicit else factor_of(form)[1](found.w)
            return replace(run, candidate=Candidate(form.split(found.alpha), w), objective=scaled.value())
    return run


def _compared(formulation: Formulation, form: StandardForm, stated: Proposal[Candidate], settings: Settings) -> str:
    if twin_witness(form) or (stated.status == "infeasible" and find_witness(form, settings.deadline)):
        return _compared_with_no_solution(formulation, stated)
    optimum = _optimum_of_form(formulation, form, settings)
    if math.isinf(optimum.certificate.primal) and find_witness(form, settings.deadline):
        return _compared_with_no_solution(formulation, stated)

    lower, upper = optimum.certificate.dual, optimum.certificate.primal
    if stated.status == "infeasible" and math.isfinite(upper - lower):
        raise _differ(formulation, stated, f"state() has no optimum, and standard_form() has {upper:.10g}")
    if stated.candidate is None or not math.isfinite(upper - lower):
        return f"it was not solved ({stated.message})"

    size = max(abs(lower), abs(upper)) or 1.0
    apart = max(lower - stated.objective, stated.objective - upper) / size
    if apart > (_SAME_OPTIMUM if stated.status == "converged" else 1e-3) and not settings.expired:
        optima = f"state() has the optimum {stated.objective:.10g}, and standard_form() has {upper:.10g}"
        raise _differ(formulation, stated, optima)
    if not apart <= _SAME_OPTIMUM:
        return f"it was not solved accurately enough ({stated.message})"

    # Equal optima may still lie at different points, as when w has the other sign.
    there = judge(form, stated.candidate, _SAME_POINT).certificate
    loss = lower - there.dual if formulation.side == "dual" else there.primal - upper
    if not loss <= _SAME_POINT * size:
        raise _differ(formulation, stated, "their optima are equal, but the answer to state() is not the form's")
    return ""


def _optimum_of_form(formulation: Formulation, form: StandardForm, settings: Settings) -> Verdict:
    problems = Problems.of(formulation)
    solver = next(each for each in registry.automatic(problems.structure) if each.is_general)
    proposal = solver.propose(problems, settings)
    start = proposal.candidate or Candidate(0.0 * form.sign)
    verdict = judge(form, start, _SAME_OPTIMUM / 10)
    return verdict if proposal.status == "infeasible" else finish(verdict, settings.deadline)[0]


def _compared_with_no_solution(formulation: Formulation, stated: Proposal[Candidate]) -> str:
    """The form's constraints contradict each other, so `state` must have no optimum either."""
    if stated.status == "converged":
        raise _differ(formulation, stated, f"state() has the optimum {stated.objective:.10g}, and the form has none")
    return ""


def _differ(formulation: Formulation, stated: Proposal[Candidate], how: str) -> TwoProblemsError:
    error = TwoProblemsError(
        f"{type(formulation).__name__} states two different problems: {how}. A certificate would be about the wrong "
        "one. Make the two agree, or leave out standard_form() and write only the primal."
    )
    error.stated = stated.objective
    return error
