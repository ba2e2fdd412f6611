"""Why cvxpy does not accept a problem as convex."""

from typing import Any

from scipy.sparse.linalg import ArpackError

from formulations.derivation.quad_form import IndefiniteError, factor
from svm_qp.homework.values import sense

QUAD_FORM = (
    "cvxpy rejects the matrix in your quad_form although it is positive semidefinite: rounding can defeat its test "
    "on a Gram matrix. Write cp.quad_form(alpha, cp.psd_wrap(Q)), or better, "
    "cp.sum_squares(X.T @ cp.multiply(alpha, y))."
)


def not_convex(problem: Any) -> tuple[str, str]:
    """The mistake and hint for a problem that breaks cvxpy's rules."""
    objective = sense(problem) * problem.objective.expr
    if objective.is_concave() and not objective.is_convex():
        return "flipped_sign", (
            "The objective curves the wrong way, so a sign is flipped or Minimize and Maximize are swapped. "
            "The primal minimises +1/2 |w|^2 + ...; the dual maximises sum alpha - 1/2 |sum alpha_i y_i x_i|^2."
        )
    broken = [f"constraint {i} (from 0)" for i, rule in enumerate(problem.constraints) if not rule.is_dcp()]
    return "not_dcp", (
        f"cvxpy cannot see that {broken[0] if broken else 'the objective'} is convex (it is not DCP). It takes no "
        "product of variables, so write w @ w as cp.sum_squares(w). Convex terms cannot be subtracted from one "
        "another, and the matrix in a quad_form must be positive semidefinite."
    )


def wrongly_rejected(Q: Any) -> bool:
    """Whether the constant matrix of a quad_form is semidefinite, and cvxpy does not see it."""
    try:
        sign, _ = factor(Q.value, tolerance=1e-12)
        return not (Q.is_psd() if sign > 0 else Q.is_nsd())
    except IndefiniteError:
        return False
    except ArpackError:
        return True
