"""Complementary slackness, as a picture."""

from typing import TYPE_CHECKING, Any

import numpy as np

from formulations.base.formulation import Formulation
from formulations.base.regressor import Regressor
from formulations.numerics.arrays import Array
from svm_qp.core.solution import Solution
from svm_qp.plot import views
from svm_qp.plot.rows import drawn, margin_level, mark, require_solution, sampled, signs, uncertified_note
from svm_qp.text.canvas import GREY, axes, caption

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STEP: dict[str, Any] = dict(color=GREY, lw=5, alpha=0.35, solid_joinstyle="miter", label="where optimal rows lie")


def kkt(solution: Solution, ax: "Axes | None" = None) -> "Axes":
    """Each row's alpha against y f(x). At the optimum every row lies on one step:

        alpha = C inside the margin,    0 <= alpha <= C on it,    alpha = 0 beyond it.

    With sample weights s, alpha / s is drawn, so that all rows share that step. One class is drawn against f(x),
    and regression against y - f(x), with a step at each wall of the tube. A model with a derived dual gets no step.
    """
    require_solution(solution)
    formulation = solution.formulation
    s = formulation.data.sample_weight
    y = signs(formulation)
    ax = axes(ax)
    has_step = not solution._is_derived
    f = views.decisions(solution)
    height = solution.alpha / np.where(s > 0, s, 1.0)
    kept = formulation.data.kept
    rows = kept[drawn(solution.alpha[kept])]
    name = "α" if np.all(s[kept] == 1) else "α / sample weight"
    if formulation.labels is None:
        m = views.targets(formulation.data) - f
        across = "y − f(x)"
        if has_step and (isinstance(formulation, Regressor) or hasattr(formulation, "epsilon")):
            _two_steps(ax, formulation, formulation.tube_radius(f[kept]), m[kept], height[kept])
    else:
        m, across = (f, "f(x)") if y is None else (y * f, "y f(x)")
        if has_step:
            _one_step(ax, formulation, margin_level(solution), m[kept], height[kept])
    mark(ax, formulation, np.column_stack([m, height]), rows)
    return caption(ax, across, name, "Complementary slackness", sampled(rows, len(kept)), uncertified_note(solution))


def _one_step(ax: "Axes", formulation: Formulation, level: float, m: Array, height: Array) -> None:
    room = 0.3 if level else 0.1 * (np.abs(m).max() or 1.0)
    short, alpha = _slope(ax, formulation, level - min(m.min(), 0.0) + room, height, level)
    ax.plot([*(level - short), max(m.max(), 2 * level) + room], [*alpha, 0], **_STEP)
    ax.axvline(0, color=GREY, lw=0.8, ls=":", label="boundary")


def _two_steps(ax: "Axes", formulation: Formulation, epsilon: float, m: Array, height: Array) -> None:
    extent = 1.1 * (max(np.abs(m).max(), epsilon) or 1.0)
    short, alpha = _slope(ax, formulation, extent - epsilon, np.abs(height), epsilon)
    ax.plot([*(-epsilon - short), *(epsilon + short)[::-1]], [*-alpha, *alpha[::-1]], **_STEP)


def _slope(ax: "Axes", formulation: Formulation, most: float, height: Array, corner: float) -> Array:
    """Shortfalls from `most` down to 0, and alpha at each: the slope of the loss, or at its corner any value below."""
    form = formulation.standard_form()
    s = formulation.s[0]
    top = 1.15 * height.max()
    C = form.u[0] / s
    d = form.d[0] * s
    if d > 0:
        return np.array([[most, 0], [most / d, 0]])
    if np.isinf(C):
        return np.array([[0, 0], [top or 1.0, 0]])
    if 0 < 20 * height.max() < C:  # a bound far above every multiplier would flatten them all
        ax.annotate(f"up to {C:.3g}", (corner, top), (6, -8), textcoords="offset points", fontsize="small")
        return np.array([[0, 0], [top, 0]])
    return np.array([[most, 0, 0], [C, C, 0]])
