"""Right models whose optimal value is not the textbook's."""

import math
from collections.abc import Iterator

import numpy as np

from formulations.numerics.arrays import Array
from svm_qp.homework.instances import answer
from svm_qp.homework.submission import Run
from svm_qp.homework.task import CONVENTIONS, Task
from svm_qp.homework.values import agree

_MARGIN = "the margin itself"


def restated(task: Task, runs: list[Run]) -> str | None:
    """How the objective differs, if it is an increasing function of the right one and has the same solution.

    Which way w points is left to `direction.py`.
    """
    name = increasing_function(task, runs, [task.sign * answer(task, run.instance)[0] for run in runs])
    if name in (None, _MARGIN) or task.is_scale_free:  # there the solution's length is free
        return name
    return name if all(any(map(run.holds, vectors)) for run in runs if (vectors := _solutions(task, run))) else None


def increasing_function(task: Task, runs: list[Run], optima: list[float]) -> str | None:
    """Which of the usual rescalings takes these optima, as minimisations, to the values of the runs."""
    values = [run.value for run in runs]
    for name, shape in _shapes(task, runs, optima):
        pairs = zip(values, shape, strict=True)
        factor = next((value / each for value, each in pairs if math.isfinite(each) and not agree([each], [0])), 0.0)
        if 0 < factor < math.inf and agree((value / factor for value in values), shape):
            return name
    if task.hard and task.side == "primal" and all(optimum > 0 for optimum in optima):
        a = CONVENTIONS[task.convention].weights(1, 1)[0]
        if agree(values, [-math.sqrt(a / (2 * optimum)) for optimum in optima]):
            return _MARGIN
    return None


def _shapes(task: Task, runs: list[Run], optima: list[float]) -> Iterator[tuple[str, list[float]]]:
    """The optima, each way that they are rescaled, but for a constant factor."""
    pairs = [(run.instance, optimum) for run, optimum in zip(runs, optima, strict=True)]
    yield "a multiple of the textbook's", optima
    if task.hard and task.side == "primal":
        yield "a multiple of |w|", [math.sqrt(max(optimum, 0)) for optimum in optima]
    for scaling in task.scalings[1:]:
        name = f"the textbook's over a multiple of ({scaling})^2"
        yield name, [instance.unit(scaling) * optimum for instance, optimum in pairs]
    if not task.hard:
        for name, of_C, of_n in (("C", 1, 0), ("n", 0, 1), ("C n", 1, 1)):
            shape = [optimum / (instance.C**of_C * len(instance.y) ** of_n) for instance, optimum in pairs]
            yield f"the textbook's over a multiple of {name}", shape


def _solutions(task: Task, run: Run) -> list[Array]:
    """The vectors of which such a model holds one: w with either sign, or alpha with or without its labels."""
    solution = answer(task, run.instance)[1]
    y = run.instance.y
    if solution is None or solution.w is None:
        return []
    if task.side == "primal":
        return [solution.w, -solution.w] if solution.w.any() else []
    a, c = CONVENTIONS[task.convention].weights(run.instance.C, len(y))
    alpha = solution.alpha
    forms = [alpha, -alpha, np.maximum(alpha, 0)] if task.regresses else [alpha, y * alpha]
    return [scale * form for scale in ((a, 1) if task.hard else (a, 1, a / c)) for form in forms]
