"""Solutions and duality reports as HTML for notebooks."""

from typing import TYPE_CHECKING, Any

import numpy as np

from svm_qp.duality.display import bounds_of, verdict_table

if TYPE_CHECKING:
    from svm_qp.certifying import DualityReport
    from svm_qp.solution import Solution

_SHOWN_WEIGHTS = 8


def solution_html(solution: "Solution") -> str:
    """The verdict, the bounds, the model, and where the rows lie."""
    stats, (low, high) = solution.stats, solution.b_interval
    roles = zip(*np.unique(solution.roles, return_counts=True), strict=True)
    facts = {"problem": repr(solution.formulation), **bounds_of(solution.certificate)}
    if solution.w is not None:
        facts["w"] = _weights(solution)
    if prices := solution.prices:
        facts["prices"] = "; ".join(f"{name}: {_price(price)}" for name, price in prices.items())
    facts |= {
        "b": f"{solution.b:.6g}" + f" (any value from {low:.6g} to {high:.6g})" * (low < high),
        "margin, 1 / |w|": f"{solution.margin:.6g}",
        "support vectors": f"{len(solution.support):,} of {len(solution.alpha):,} rows",
        "roles": ", ".join(f"{count:,} {role}" for role, count in roles),
        "solver": f"{stats.solver}: {stats.status}, {stats.iterations:,} iterations; finish {stats.finish}",
    }
    return verdict_table(solution.certificate.ok, solution.certificate.reason, facts)


def duality_html(report: "DualityReport") -> str:
    """The two separately solved sides, and how far apart they are."""
    facts = {
        "primal (upper bound)": f"{report.primal:.12g}",
        "dual (lower bound)": f"{report.dual:.12g}",
        "relative gap": f"{report.relative_gap:.1e}",
        "relative difference in w": f"{report.w_error:.1e}",
        "relative difference in α": f"{report.alpha_error:.1e} (α need not be unique)",
    }
    return verdict_table(report.ok, "No duality gap." if report.ok else "The gap is above the tolerance.", facts)


def _price(price: Any) -> str:
    if np.size(price) == 1:
        return f"{np.ravel(price)[0]:.6g}"
    return f"{np.count_nonzero(price):,} of {np.size(price):,} not 0, the largest {np.abs(price).max():.6g}"


def _weights(solution: "Solution") -> str:
    """All of w, or its largest entries."""
    w, columns = np.asarray(solution.w), solution.formulation.data.columns
    shown = np.argsort(-np.abs(w), kind="stable")[:_SHOWN_WEIGHTS] if len(w) > _SHOWN_WEIGHTS else np.arange(len(w))
    text = ", ".join(f"{columns.names[j] if columns.names else f'w[{j}]'} = {w[j]:.6g}" for j in shown)
    rest = len(w) - len(shown)
    return text + f", and {rest:,} no larger" * bool(rest) + " (standardised features)" * (columns.mean is not None)
