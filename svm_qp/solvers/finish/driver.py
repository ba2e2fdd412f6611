"""Run the search that suits the penalty, and keep its result only if the checker prefers it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from formulations.standard_form.form import Candidate, StandardForm
from formulations.standard_form.penalties import Lasso, Penalty, RobustPenalty
from svm_qp.duality.certificate import Certificate
from svm_qp.duality.checker import Verdict
from svm_qp.runtime import limits
from svm_qp.solvers.finish.active_set import Search, at_origin
from svm_qp.solvers.finish.crossover import find_vertex
from svm_qp.solvers.finish.proximal import USELESS_GAP, find_optimum
from svm_qp.solvers.finish.refinement import refined
from svm_qp.solvers.finish.repair import is_limited_by_rounding, judge, within_bounds
from svm_qp.solvers.finish.rescaling import find_rescaled
from svm_qp.solvers.linalg.kkt import TooLargeError
from svm_qp.solvers.spaces import remember, working

Outcome = Literal["settled", "unsettled", "too large", "off"]

_SEARCHES: dict[type[Penalty], Callable[[StandardForm, Candidate, float, float], Search]] = {
    Penalty: find_optimum,
    Lasso: find_vertex,
    RobustPenalty: find_rescaled,
}
"""Each takes a form, a complete candidate, that candidate's relative gap, and a deadline."""


def finish(raw: Verdict, deadline: float) -> tuple[Verdict, Outcome]:
    """The optimum near a solver's answer. If none is found, the better of that answer and the last try.

    Where rounding stands in the way, a kernel model is refined with residuals in double-double arithmetic.
    """
    # Without targets the margin can be arbitrarily thin, and a solver then stalls far from the optimum.
    has_stalled = not raw.form.target_size and raw.certificate.relative_gap >= USELESS_GAP
    if has_stalled and (origin := at_origin(working(raw.form))):
        return judge(raw.form, origin, raw.certificate.tol), "settled"
    refine_first = has_stalled or _is_blurred(raw.certificate)
    if refine_first and (better := refined(raw, deadline)):
        return better, "settled"
    verdict, outcome = _search(raw, deadline)
    needs_digits = is_limited_by_rounding(verdict.certificate) or _is_blurred(verdict.certificate)
    if needs_digits and not _is_blurred(raw.certificate) and (better := refined(verdict, deadline)):
        return better, "settled"
    return verdict, outcome


def _is_blurred(certificate: Certificate) -> bool:
    """Whether float64 leaves the objective so few digits that a search in it would wander."""
    return not certificate.ok and certificate.allowance > 1e-6 * abs(certificate.dual)


def _search(raw: Verdict, deadline: float) -> tuple[Verdict, Outcome]:
    """A search that fails with plain sums is repeated once with compensated sums.

    A penalty that has no search leaves the answer as it came.
    """
    find = _SEARCHES.get(type(raw.form.penalty))
    if find is None:
        return raw, "off"
    if raw.passes:
        remember(raw.form, raw.candidate, *raw.passes)
    best = raw
    form = raw.form
    while True:
        try:
            search = find(working(form), best.candidate, _gap_to_close(best.certificate), deadline)
        except TooLargeError:
            return best, "too large"
        point = search.point
        if len(form.side_rows):  # so that w >= 0 holds to the last bit, and a weight that it stops is exactly 0
            point = replace(point, w=within_bounds(form, point.w, point.alpha if search.settled else None))
        unchanged = point is raw.candidate and form is raw.form
        verdict = raw if unchanged else judge(form, point, raw.certificate.tol)
        if search.settled and (verdict.certificate.ok or (form.space.precise and not best.certificate.ok)):
            return verdict, "settled"
        if verdict.certificate.relative_gap < best.certificate.relative_gap:
            best = verdict
        if form.space.precise or limits.passed(deadline):
            return best, "unsettled"
        form = form.compensated()


def _gap_to_close(certificate: Certificate) -> float:
    """The relative gap. Once it is certified, the allowance for rounding is left out, since no search closes that."""
    if certificate.ok and certificate.gap > 0:
        return certificate.relative_gap * max(1 - certificate.allowance / certificate.gap, 0.0)
    return certificate.relative_gap
