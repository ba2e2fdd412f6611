"""Training rows as marks: shape and colour for the class, a ring for the multiplier."""

from typing import TYPE_CHECKING

import numpy as np

from formulations.base.formulation import Formulation
from formulations.numerics.arrays import Array
from svm_qp.core.solution import Solution
from svm_qp.text.canvas import BLUE, GREY, ORANGE, ink

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_DRAWN = 2_000
STYLE = {1: (BLUE, "o"), -1: (ORANGE, "s")}


def signs(formulation: Formulation) -> Array | None:
    """-1 or +1 for each row, and 0 where its weight is 0. None for a problem without classes."""
    labels, data = formulation.labels, formulation.data
    if labels is None or formulation.task != "classify":
        return None
    if len(labels) > 2:
        raise ValueError(f"The plots draw two classes, and this model has {len(labels)}. Fit and draw one pair.")
    return np.asarray(np.where(data.y == labels[1], 1, -1) * (data.sample_weight > 0))


def target_signs(formulation: Formulation) -> Array:
    """The side of the boundary on which each row belongs. With one class, that is the positive side."""
    y = signs(formulation)
    return np.sign(formulation.data.sample_weight) if y is None else y


def margin_level(solution: Solution) -> float:
    """The value of y f(x) that a row must reach to have no slack."""
    if signs(solution.formulation) is None:
        return 0.0
    return 1.0 + getattr(solution.formulation, "radius", 0.0) / solution.margin


def drawn(weights: Array) -> Array:
    """The positions of the rows to draw: all, or a seeded sample that favours those of non-zero weight."""
    if len(weights) <= MAX_DRAWN:
        return np.arange(len(weights))
    order = np.random.default_rng(0).permutation(len(weights))
    favoured = order[weights[order] != 0]
    if len(favoured) > MAX_DRAWN // 2:
        return np.sort(order[:MAX_DRAWN])
    return np.union1d(favoured, order[weights[order] == 0][: MAX_DRAWN - len(favoured)])


def sampled(rows: Array, count: int) -> str:
    """A line for the title of a picture that leaves rows out."""
    return f"{len(rows):,} of {count:,} rows drawn" if len(rows) < count else ""


def mark(ax: "Axes", formulation: Formulation, P: Array, rows: Array) -> None:
    """Draw these rows at their places in P."""
    y = signs(formulation)
    labels = formulation.labels
    ignored = formulation.data.sample_weight[rows] == 0
    groups = [(rows[~ignored], BLUE, "o", "rows")]
    if y is not None and labels is not None:
        groups = [(rows[y[rows] == sign], *STYLE[sign], f"class {labels[int(sign > 0)]}") for sign in STYLE]
    if ignored.any():
        groups.append((rows[ignored], GREY, "x", "weight 0"))
    for group, colour, marker, label in groups:
        edge = 1.0 if marker == "x" else 0.0
        ax.scatter(P[group, 0], P[group, 1], 22 * _scale(rows), colour, marker=marker, lw=edge, label=label, zorder=3)


def ring(ax: "Axes", P: Array, rows: Array, weights: Array, label: str) -> None:
    """Ring the rows of non-zero weight. A ring's area, beyond that of the smallest, is in proportion to it."""
    scale = _scale(rows)
    rows = rows[weights[rows] != 0]
    if len(rows):
        area = scale * (50 + 170 * np.abs(weights[rows]) / np.abs(weights).max())
        width = 0.9 * scale * _scale(rows)
        ax.scatter(
            P[rows, 0], P[rows, 1], area, facecolors="none", edgecolors=ink(ax), lw=width, label=label, zorder=2.5
        )


def _scale(rows: Array) -> float:
    return min(1.0, (150 / len(rows)) ** 0.5)


def uncertified_note(solution: Solution) -> str:
    """A line for the title of an answer that is not certified."""
    certificate = solution.certificate
    return "" if certificate.ok else f"NOT CERTIFIED: relative gap {certificate.relative_gap:.1e}"


def require_solution(solution: object) -> None:
    """Refuse anything else in words that say what to pass."""
    if not isinstance(solution, Solution):
        raise ValueError(f"Expected a solution, such as solve(SoftMargin(data)), not {type(solution).__name__}.")
    solution._require_model("cannot be drawn")
