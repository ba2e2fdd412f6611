"""An earlier solution as a starting point for another problem on the same rows."""

from typing import Any

import numpy as np

from formulations.base.formulation import Formulation
from formulations.numerics.arrays import Array
from formulations.standard_form.form import StandardForm
from svm_qp.core.solution import Solution
from svm_qp.solvers.base import Start


def starting_point(earlier: Any, formulation: Formulation, form: StandardForm) -> Start:
    """The earlier multipliers, and w and b if they fit."""
    if not isinstance(earlier, Solution):
        raise ValueError(f"warm_start must be a Solution from an earlier solve, not {type(earlier).__name__}.")
    earlier._require_model("cannot start a formulation")
    if len(earlier.alpha) != len(formulation.data):
        raise ValueError(
            f"warm_start has {len(earlier.alpha):,} rows and this problem has {len(formulation.data):,}. "
            "It must be a solution on the same rows; to leave some out, give them weight 0."
        )
    point = earlier._point
    alpha = _multipliers(earlier, formulation, form)
    if earlier.formulation.kernel != formulation.kernel or len(point.b) != len(form.q):
        return Start(alpha)
    if form.space.can_reuse(point.w):
        return Start(alpha, point.w, point.b)
    # Without w, the earlier residuals still tell which rows are far from the margin, if the problems are alike.
    same_rows = len(point.alpha) == len(form) and np.array_equal(earlier.formulation.data.kept, formulation.data.kept)
    alike = same_rows and point.alpha.sum() / 3 <= alpha.sum() <= 3 * point.alpha.sum()
    return Start(alpha, distance=np.abs(earlier._residuals) if alike else None)


def _multipliers(earlier: Solution, formulation: Formulation, form: StandardForm) -> Array:
    """The earlier multipliers inside their new boxes. A hinge that had slack goes to its new upper bound."""
    alpha = np.zeros(len(form))
    carried = formulation.alpha_to_form(form, earlier.alpha)
    alpha[: len(carried)] = carried
    same_length = len(earlier._point.alpha) == len(form)
    alpha[form.side_rows] = earlier._point.alpha[form.side_rows] if same_length else 0.0
    had_slack = (form.sample >= 0) & (earlier.slack[form.sample] > 0)
    return np.where(had_slack & (alpha > 0) & (form.hinge_weight > 0), form.u, np.clip(alpha, 0.0, form.u))
