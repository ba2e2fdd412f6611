"""Solutions and proofs as HTML for notebooks. They set no colour, so they suit any theme."""

from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from svm_qp.certifying import DualityReport
    from svm_qp.duality.certificate import Certificate
    from svm_qp.solution import Solution

__all__ = ["certificate_html", "duality_html", "solution_html"]

_SHOWN_WEIGHTS = 8


def solution_html(solution: "Solution") -> str:
    """The verdict, the bounds, the model, and where the rows lie."""
    stats, (low, high) = solution.stats, solution.b_interval
    roles = zip(*np.unique(solution.roles, return_counts=True), strict=True)
    facts = {"problem": repr(solution.formulation), **_bounds(solution.certificate)}
    if solution.w is not None:
        facts["w"] = _weights(solution)
    facts |= {
        "b": f"{solution.b:.6g}" + f" (any value from {low:.6g} to {high:.6g})" * (low < high),
        "margin, 1 / |w|": f"{solution.margin:.6g}",
        "support vectors": f"{len(solution.support):,} of {len(solution.alpha):,} rows",
        "roles": ", ".join(f"{count:,} {role}" for role, count in roles),
        "solver": f"{stats.solver}: {stats.status}, {stats.iterations:,} iterations; finish {stats.finish}",
    }
    return _table(solution.certificate.ok, solution.certificate.reason, facts)


def certificate_html(certificate: "Certificate") -> str:
    """The verdict, the bounds and the four KKT residuals."""
    residuals = {f"KKT: {name.replace('_', ' ')}": f"{value:.1e}" for name, value in vars(certificate.kkt).items()}
    facts = {**_bounds(certificate), "distance to the optimal w": f"at most {certificate.w_bound:.1e}", **residuals}
    return _table(certificate.ok, certificate.reason, facts)


def duality_html(report: "DualityReport") -> str:
    """The two separately solved sides, and how far apart they are."""
    facts = {
        "primal (upper bound)": f"{report.primal:.12g}",
        "dual (lower bound)": f"{report.dual:.12g}",
        "relative gap": f"{report.relative_gap:.1e}",
        "relative difference in w": f"{report.w_error:.1e}",
        "relative difference in α": f"{report.alpha_error:.1e} (α need not be unique)",
    }
    return _table(report.ok, "No duality gap." if report.ok else "The gap is above the tolerance.", facts)


def _bounds(certificate: "Certificate") -> dict[str, str]:
    return {
        "primal (upper bound)": f"{certificate.primal:.12g}",
        "dual (lower bound)": f"{certificate.dual:.12g}",
        "relative gap": f"{certificate.relative_gap:.1e} (tolerance {certificate.tol:g})",
    }


def _weights(solution: "Solution") -> str:
    """All of w, or its largest entries."""
    w, columns = np.asarray(solution.w), solution.formulation.data.columns
    shown = np.argsort(-np.abs(w), kind="stable")[:_SHOWN_WEIGHTS] if len(w) > _SHOWN_WEIGHTS else np.arange(len(w))
    text = ", ".join(f"{columns.names[j] if columns.names else f'w[{j}]'} = {w[j]:.6g}" for j in shown)
    rest = len(w) - len(shown)
    return text + f", and {rest:,} no larger" * bool(rest) + " (standardised features)" * (columns.mean is not None)


def _table(ok: bool, reason: str, facts: Mapping[str, str]) -> str:
    """The classes keep MathJax from reading a user's dollar signs as formulas."""
    left = 'style="text-align:left"'
    rows = "".join(f"<tr><th {left}>{name}</th><td {left}>{_text(fact)}</td></tr>" for name, fact in facts.items())
    verdict = f"<p><strong>{'✓ Certified.' if ok else '✗ NOT certified.'}</strong> {_text(reason)}</p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{verdict}<table style="margin-left:0">{rows}</table></div>'


def _text(words: str) -> str:
    """Escaped, with each dollar sign in an element of its own, for front ends that ignore those classes."""
    return escape(words).replace("$", "<span>$</span>")
