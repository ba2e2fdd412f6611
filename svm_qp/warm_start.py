"""An earlier solution as a starting point for another problem on the same rows."""

from typing import Any

import numpy as np

from formulations.formulation import Formulation
from formulations.standard_form import Candidate, StandardForm
from svm_qp.solution import Solution


def starting_point(earlier: Any, formulation: Formulation, form: StandardForm) -> Candidate:
    """Multipliers inside their new boxes, those that were at their bound still at it, and w and b if they fit."""
    if not isinstance(earlier, Solution):
        raise ValueError(f"warm_start must be a Solution from an earlier solve, not {type(earlier).__name__}.")
    if len(earlier.alpha) != len(formulation.data):
        raise ValueError(
            f"warm_start has {len(earlier.alpha):,} rows and this problem has {len(formulation.data):,}. "
            "It must be a solution on the same rows; to leave some out, give them weight 0."
        )
    point, samples = earlier._point, form.sample >= 0
    alpha, short = np.zeros(len(form)), np.zeros(len(form), dtype=bool)
    carried = formulation.alpha_to_form(form, earlier.alpha)
    alpha[: len(carried)] = carried
    if len(point.alpha) == len(form):
        alpha[~samples] = point.alpha[~samples]
    else:
        alpha[~samples] = 0.0
    short[samples] = earlier.slack[form.sample[samples]] > 0
    alpha = np.where(short & (alpha > 0) & np.isfinite(form.u), form.u, np.clip(alpha, 0.0, form.u))
    fits = form.space.explicit and earlier.formulation.kernel == formulation.kernel
    if fits and len(point.w) == form.space.dimension and len(point.b) == len(form.q):
        return Candidate(alpha, point.w, point.b)
    return Candidate(alpha)
