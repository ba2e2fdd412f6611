"""What the library answers to the explorer's problem, as shapes and figures for the page to draw."""

from typing import Any

import numpy as np

from formulations import Linear, NotSeparableError
from formulations.base.formulation import Formulation
from formulations.numerics.arrays import Array
from svm_qp.core.pipeline import one_of
from svm_qp.core.solving import Attempt
from svm_qp.plot.reduced_hull import outline
from svm_qp.plot.surface import Surface
from svm_qp.plot.views import Window, has_direction

Scene = dict[str, Any]


def solved(result: Attempt, window: Window) -> Scene:
    """Curves are in the data's coordinates. Figures are text, since JSON has no infinity."""
    solution = result.solution
    certificate = result.solution.certificate
    data = solution.formulation.data
    surface = Surface(solution, window, steps=90)
    verdict = "Certified: the two bounds meet, so this is the optimum."
    if not has_direction(solution, solution.decision_function(data.X)):
        verdict += " Here w = 0, so there is no boundary."
    return {
        "status": "uncertified" if result.complaint else "certified",
        "message": f"{result.diagnosis} {_remedy(solution.formulation)}" if result.diagnosis else verdict,
        "figures": {
            "primal": f"{certificate.primal:.10g}",
            "dual": f"{certificate.dual:.10g}",
            "gap": f"{certificate.relative_gap:.1e}",
            "margin": f"{solution.margin:.4g}",
            "support": f"{len(solution.support)} of {len(data)}",
        },
        "weights": solution.alpha.tolist(),
        "roles": solution.roles.tolist(),
        **_shapes(
            positive=surface.positive_side(),
            boundary=surface.curves(0),
            margins=surface.curves(-1) + surface.curves(1),
            slacks=surface.slacks(data.X, np.asarray(data.y), solution.slack),
        ),
    }


def _remedy(problem: Formulation) -> str:
    """In terms of the controls on the page."""
    changes = ["turn off the hard margin" if getattr(problem, "hard", False) else "lower C"]
    if problem.kernel != Linear():
        changes.append("raise γ" if problem.kernel.universal else "lower γ")
    return one_of([*changes, "move apart the nearest points of the two classes"])


def not_separable(problem: Formulation, error: NotSeparableError) -> Scene:
    """The witness. Under a kernel its hulls are in the feature space, so only its weights can be shown."""
    X = problem.data.X
    y = np.asarray(problem.data.y)
    scene = {"status": "not separable", "weights": error.witness.tolist()}
    if problem.kernel != Linear():
        where = "The ringed points of each class have the same weighted mean in the kernel's feature space."
        return scene | {"message": f"Not separable, so no hard margin exists. {where}"}
    hulls = {name: [outline(X[y == sign], np.ones(len(X))[y == sign])] for name, sign in (("plus", 1), ("minus", -1))}
    return scene | {
        "message": "Not separable, so no hard margin exists. The star is a weighted mean of the ringed points of "
        "either class, and no line has it on both sides.",
        "common": (error.witness @ X / 2).tolist(),
        **_shapes(**hulls),
    }


def _shapes(**shapes: list[Array]) -> Scene:
    return {name: [piece.tolist() for piece in pieces] for name, pieces in shapes.items()}
