"""The data, and a model's boundary, margins, slacks and support vectors among them."""

from typing import TYPE_CHECKING, Any

import numpy as np

from formulations import Dataset, SoftMargin
from formulations.arrays import Array
from svm_qp.plot import views
from svm_qp.plot.canvas import BLUE, GREEN, ORANGE, axes, caption, doubt, ink, require_solution
from svm_qp.plot.rows import drawn, mark, ring, sampled, signs
from svm_qp.plot.surface import Surface
from svm_qp.solution import Solution

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def points(data: Dataset, ax: "Axes | None" = None) -> "Axes":
    """The two classes, before any model. More than two features are shown by their principal components."""
    problem = SoftMargin(data)
    ax, width = axes(ax), data.X.shape[1]
    if width > 2:
        P, names = views.projection(data, problem.kernel), ["first principal component", "second principal component"]
        P = P - P[data.kept].mean(axis=0)
    elif width == 2:
        P, names = views.raw_rows(data), views.feature_names(data)
    else:
        P, names = np.column_stack([views.raw_rows(data), np.zeros(len(data))]), [views.feature_names(data)[0], ""]
        ax.set_yticks([])
    rows = drawn(np.zeros(len(data)))
    mark(ax, problem, P, rows)
    views.Window.around(P, data.columns.scale if width == 2 else None).frame(ax)
    return caption(ax, names[0], names[1], sampled(rows, len(data)))


def boundary(solution: Solution, ax: "Axes | None" = None) -> "Axes":
    """The boundary, the margins, each row's slack, and the support vectors ringed in proportion to alpha.

    Two features are drawn in their plane, and one against f(x). More, or a precomputed kernel, are seen edge
    on: f(x) runs across, so that every row is truly as far inside or beyond its margin as it looks.
    """
    require_solution(solution)
    ax, formulation = axes(ax), solution.formulation
    data, rows, f = formulation.data, drawn(solution.alpha), views.decisions(solution)
    view = _edge_on if not views.in_own_columns(formulation) else _in_the_plane if data.X.shape[1] == 2 else _on_a_line
    P, names = view(ax, solution, f, rows)
    mark(ax, formulation, P, rows)
    ring(ax, P, rows, solution.alpha, "support vector (size: α)")
    width = f"margin {solution.margin:.3g}" if views.has_direction(solution, f) else f"w = 0, so f = {solution.b:.3g}"
    summary = f"objective {solution.objective:.6g}, {width}, {len(solution.support):,} support vectors"
    return caption(ax, names[0], names[1], summary, sampled(rows, len(data)), doubt(solution))


def _in_the_plane(ax: "Axes", solution: Solution, f: Array, rows: Array) -> tuple[Array, list[str]]:
    data, y = solution.formulation.data, signs(solution.formulation)
    P = views.raw_rows(data)
    surface = Surface(solution, views.Window.around(P, data.columns.scale), steps=200)
    reach = np.abs(surface.f).max() + 1
    ax.contourf(*surface.grid, surface.f, levels=[-reach, 0, reach], colors=[ORANGE, BLUE], alpha=0.08)
    margins = [] if y is None else surface.curves(-1) + surface.curves(1)
    slacks = [] if y is None else surface.slacks(P[rows], y[rows], solution.slack[rows])
    _lines(ax, surface.curves(0), margins, slacks)
    surface.window.frame(ax)
    return P, views.feature_names(data)


def _on_a_line(ax: "Axes", solution: Solution, f: Array, rows: Array) -> tuple[Array, list[str]]:
    data = solution.formulation.data
    P = np.column_stack([views.raw_rows(data), f])
    room = 0.1 * (np.ptp(P[:, 0]) or 1.0)
    x = np.linspace(P[:, 0].min() - room, P[:, 0].max() + room, 400)
    ax.plot(x, solution.decision_function(x[:, None]), color=ink(ax), lw=0.8, alpha=0.5, label="f(x)")
    _levels(ax, solution, P, rows, 1, (x[0], x[-1]))
    ax.set_xlim(x[0], x[-1])
    return P, [views.feature_names(data)[0], "f(x)"]


def _edge_on(ax: "Axes", solution: Solution, f: Array, rows: Array) -> tuple[Array, list[str]]:
    data, directed = solution.formulation.data, views.has_direction(solution, f)
    spread = views.projection(data, solution.formulation.kernel, f * solution.margin if directed else None)
    up = spread[:, int(directed)] - spread[data.kept, int(directed)].mean()
    P, room = np.column_stack([f, up]), 0.1 * (np.ptp(up) or 1.0)
    ends = (up.min() - room, up.max() + room)
    _levels(ax, solution, P, rows, 0, ends)
    ax.set_ylim(ends)
    return P, ["f(x)", "widest direction along the boundary"]


def _levels(ax: "Axes", solution: Solution, P: Array, rows: Array, axis: int, ends: tuple[float, float]) -> None:
    """The straight lines of a picture in which f is the coordinate `axis`."""

    def level(value: float) -> Array:
        return np.insert(np.array(ends)[:, None], axis, value, axis=1)

    y = signs(solution.formulation)
    if y is None:
        return _lines(ax, [level(0)], [], [])
    short = rows[solution.slack[rows] > 0]
    feet = P[short]
    feet[:, axis] = y[short]
    _lines(ax, [level(0)], [level(-1), level(1)], list(np.stack([P[short], feet], axis=1)))


def _lines(ax: "Axes", zero: list[Array], margins: list[Array], slacks: list[Array]) -> None:
    styles: list[dict[str, Any]] = [
        {"label": "boundary, f = 0", "color": ink(ax), "lw": 1.5, "zorder": 4},
        {"label": "margins, f = ±1", "color": ink(ax), "lw": 0.9, "ls": "--"},
        {"label": "slack ξ", "color": GREEN, "lw": 1.3 if len(slacks) < 100 else 0.3, "zorder": 1.5},
    ]
    for pieces, style in zip((zero, margins, slacks), styles, strict=True):
        if pieces:
            ax.plot(*np.vstack([part for piece in pieces for part in (piece, [np.nan, np.nan])]).T, **style)
