"""Find the one term, or the number in one constraint, that is a wrong multiple of what it should be.

The optimum is monotone in each such factor, so one instance determines it. It counts only if the same factor, or the
same multiple of n, of C or of their reciprocals, then gives the model's value on every other instance.
"""

import math
from collections.abc import Iterator
from itertools import product

from scipy.optimize import brentq

from svm_qp.homework.instances import Instance
from svm_qp.homework.parts import called, opening
from svm_qp.homework.report import Finding
from svm_qp.homework.submission import Run
from svm_qp.homework.task import Task
from svm_qp.homework.textbook import Slip, value_with
from svm_qp.homework.values import agree

_WIDEST = 2000.0
"""Factors are looked for between this and its reciprocal."""
_LEAST_RIDGE = 1e-7

_Powers = dict[str, int]
"""Of n, and of one of the builder's numbers."""


def wrong_weight(task: Task, runs: list[Run]) -> Finding | None:
    """The part and its factor, if there is one that explains every value."""
    anchors = [run for run in runs if math.isfinite(run.value) and not agree([run.value], [0])]
    # On one instance the optimum may have stopped changing with the factor, as when a box no longer binds.
    for anchor, scaling, part in product(anchors[:2], task.scalings, _parts(task)):
        others = [run for run in runs if run is not anchor]
        factor = _fitted(task, anchor.instance, part, anchor.value / anchor.instance.unit(scaling))
        if factor is None:
            continue
        for powers in _laws(task):
            number = factor / _monomial(powers, anchor.instance)
            values = (
                run.instance.unit(scaling) * _value(task, run.instance, part, number * _monomial(powers, run.instance))
                for run in others
            )
            if agree((run.value for run in others), values):
                return _finding(task, part, _written(number, powers))
    return None


def _parts(task: Task) -> list[str]:
    """A hard margin's terms only rescale its solution, so values cannot tell their factors apart."""
    if task.hard:
        return ["one"] if task.side == "primal" else ["ridge"]
    if task.side == "primal":
        own = {"robust": ["one", "radius"], "regression": ["epsilon"], "nu-regression": ["tube"]}
        return ["loss", "reward"] if task.is_scale_free else ["loss", "size", *own.get(task.model, ["one"])]
    return {
        "soft": ["upper", "size", "gain", "ridge"],
        "squared": ["loss", "size", "gain"],
        "l1": ["upper", "limit"],
        "robust": ["upper", "size", "gain", "radius"],
        "regression": ["upper", "size", "gain", "tube", "ridge"],
        "nu-regression": ["upper", "budget", "size", "gain", "ridge"],
    }.get(task.model, ["upper", "total", "ridge"])


def _value(task: Task, instance: Instance, part: str, factor: float) -> float:
    """rho and epsilon are held at 0 or above, which keeps the optimum monotone."""
    return value_with(Slip(("level >= 0",), part, factor), task, instance)


def _fitted(task: Task, instance: Instance, part: str, value: float) -> float | None:
    """The factor that gives this optimum, by Brent's method on its logarithm."""

    def excess(logarithm: float) -> float:
        return math.atan((_value(task, instance, part, math.exp(logarithm)) - value) / abs(value))

    for end in (math.log(_LEAST_RIDGE if part == "ridge" else 1 / _WIDEST), math.log(_WIDEST)):
        if excess(0.0) * excess(end) < 0:
            try:
                return math.exp(brentq(excess, 0.0, end, xtol=1e-7, maxiter=40))
            except (ValueError, RuntimeError):  # the solver could not settle a problem on the way
                return None
    return None


def _laws(task: Task) -> Iterator[_Powers]:
    numbers = [] if task.hard else task.numbers
    for other in [{}, *({name: power} for name in numbers for power in (-1, 1))]:
        yield from (other | {"n": power} for power in (0, -1, 1))


def _monomial(powers: _Powers, instance: Instance) -> float:
    sizes = instance.numbers | {"n": len(instance.y)}
    return math.prod(sizes[name] ** power for name, power in powers.items())


def _written(number: float, powers: _Powers) -> str:
    """As in "2", "n" and "0.5/(C n)"."""
    above, below = ([name for name, power in powers.items() if power == sign] for sign in (1, -1))
    numeral = f"{number:.4g}" if f"{number:.4g}" != "1" else f"{number:.6g}"
    top = " ".join(above if above and numeral == "1" else [numeral, *above])
    return top + {0: "", 1: "/{}", 2: "/({} {})"}[len(below)].format(*below)


def _finding(task: Task, part: str, factor: str) -> Finding:
    if part == "ridge":
        return "ridge", (
            f"The Gram matrix has {factor} added to its diagonal, which is enough to change the optimum. Leave it "
            "out, and use cp.psd_wrap or cp.sum_squares if cvxpy rejects the matrix."
        )
    return "wrong_weight", f"{opening(called(task, part))} is {factor} times what it should be. The rest is right."
