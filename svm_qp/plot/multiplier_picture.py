"""Complementary slackness, as a picture."""

from typing import TYPE_CHECKING

import numpy as np

from formulations.arrays import Array
from svm_qp.plot.canvas import GREY, axes, caption, doubt, require_solution
from svm_qp.plot.rows import drawn, mark, sampled, signs
from svm_qp.plot.views import decisions
from svm_qp.solution import Solution

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def kkt(solution: Solution, ax: "Axes | None" = None) -> "Axes":
    """Each row's alpha against y f(x). At the optimum every row lies on one step:

        alpha = C inside the margin,    0 <= alpha <= C on it,    alpha = 0 beyond it.

    With sample weights s, alpha / s is drawn, so that all rows share that step.
    """
    require_solution(solution)
    ax, formulation = axes(ax), solution.formulation
    s, y, f = formulation.data.sample_weight, signs(formulation), decisions(solution)
    height = solution.alpha / np.where(s > 0, s, 1.0)
    kept = formulation.data.kept
    rows, name = kept[drawn(solution.alpha[kept])], "α" if np.all(s[kept] == 1) else "α / sample weight"
    if y is None:
        data_y = formulation.data.y
        m, across = (f, "f(x)") if data_y is None else (data_y - f, "y − f(x)")
    else:
        m, across = y * f, "y f(x)"
        _step(ax, solution, m[kept], height[kept])
    mark(ax, formulation, np.column_stack([m, height]), rows)
    return caption(ax, across, name, "Complementary slackness", sampled(rows, len(kept)), doubt(solution))


def _step(ax: "Axes", solution: Solution, m: Array, height: Array) -> None:
    """Where optimality puts the rows: alpha is the slope of the loss, and takes any value between at a corner."""
    formulation, left, right = solution.formulation, min(m.min(), 0.0) - 0.3, max(m.max(), 2.0) + 0.3
    form = formulation.standard_form()
    row = int(np.argmax(form.sample >= 0))
    sample = form.sample[row]
    s, u, d = formulation.data.sample_weight[sample], form.u[row], form.d[row]
    if d > 0:
        x, alpha = [left, 1, right], [(1 - left) / (d * s), 0, 0]
    elif np.isinf(u):
        x, alpha = [1, 1, right], [1.15 * height.max() or 1.0, 0, 0]
    else:
        C = formulation.alpha_from_form(form, form.u)[sample] / s
        if 0 < 20 * height.max() < C:  # a bound far above every multiplier would flatten them all
            x, alpha = [1, 1, right], [1.15 * height.max(), 0, 0]
            ax.annotate(f"up to C = {C:.3g}", (1, alpha[0]), (6, -8), textcoords="offset points", fontsize="small")
        else:
            x, alpha = [left, 1, 1, right], [C, C, 0, 0]
    ax.plot(x, alpha, color=GREY, lw=5, alpha=0.35, solid_joinstyle="miter", label="where optimal rows lie")
    ax.axvline(0, color=GREY, lw=0.8, ls=":", label="boundary")
