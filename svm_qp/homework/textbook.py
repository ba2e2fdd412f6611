"""Each model as a textbook states it, in named terms and constraints, and the same with one slip in it.

With f = Xw + b, and a and c from the convention:

    primal   minimise  size + loss + reward + tube      subject to  margin (or above and below), slack
    dual     maximise  gain - size - tube - ridge       subject to  lower, upper, balance, total, limit

Each model has some of these parts. The right optimum never comes from here, but from the certified formulation.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from svm_qp.homework.instances import Instance
from svm_qp.homework.task import CONVENTIONS, Task
from svm_qp.homework.values import least


@dataclass(frozen=True)
class Slip:
    """A departure from the statement.

    Attributes:
        forms: Other ways to write a part. Any part can be left out, as in "no upper". Any constraint can be turned,
            as in "reversed upper", or kept on one side only, as in "balance <=".
        part, factor: One term, or the number in one constraint, is multiplied by the factor.
        in_primal: The slip was made in the primal. A dual that was derived from it has the same optimum.
    """

    forms: tuple[str, ...] = ()
    part: str = ""
    factor: float = 1.0
    in_primal: bool = False

    def __contains__(self, form: str) -> bool:
        return form in self.forms

    def on(self, part: str) -> float:
        """The factor on this part."""
        return self.factor if part == self.part else 1.0


@dataclass(frozen=True)
class Textbook:
    """Minimise the sum of the `terms`. The `model` is the variable w of a primal, or alpha of a dual."""

    model: Any
    terms: dict[str, Any]
    constraints: dict[str, Any]

    def solve(self) -> float:
        """The optimum, or NaN if the slip has made the problem concave."""
        import cvxpy as cp

        problem = cp.Problem(cp.Minimize(sum(self.terms.values())), list(self.constraints.values()))
        return least(problem) if problem.is_dcp() else math.nan


@lru_cache(maxsize=20_000)
def value_with(slip: Slip, task: Task, instance: Instance) -> float:
    """The optimal value, as a minimisation, of the task's model with this slip in it."""
    value = textbook(task, instance, slip).solve()
    return task.sign * value if slip.in_primal else value


def textbook(task: Task, instance: Instance, slip: Slip) -> Textbook:
    """The task's problem on this instance."""
    a, c = CONVENTIONS[task.convention].weights(instance.C, len(instance.y))
    if "C is 1" in slip:
        c /= instance.C
    if "C on the norm" in slip:
        a, c = a * instance.C, c / instance.C
    intercept = task.intercept != ("other intercept" in slip)
    state = _primal if task.side == "primal" or slip.in_primal else _dual
    model, terms, excesses = state(task, instance, slip, a, c, intercept)
    return Textbook(
        model,
        {name: slip.on(name) * term for name, term in terms.items() if f"no {name}" not in slip},
        {name: _constraint(name, excess, slip) for name, excess in excesses.items() if f"no {name}" not in slip},
    )


def _constraint(name: str, excess: Any, slip: Slip) -> Any:
    if f"reversed {name}" in slip or f"{name} >=" in slip:
        return excess >= 0
    is_equality = name in ("balance", "total") and f"{name} <=" not in slip
    return excess == 0 if is_equality or f"{name} ==" in slip else excess <= 0


_Parts = tuple[Any, dict[str, Any], dict[str, Any]]
"""The model's variable, the terms, and for each constraint what must be at most 0, or equal to it."""


def _primal(task: Task, instance: Instance, slip: Slip, a: float, c: float, intercept: bool) -> _Parts:
    import cvxpy as cp

    X, y = instance.X, instance.y
    n, d = X.shape
    w = cp.Variable(d)
    b = cp.Variable(nonneg="b >= 0" in slip) if intercept and task.model != "one-class" else 0.0
    f = X @ w + b
    terms = {"size": _size(task, slip, a, w) + (a / 2 * cp.square(b) if "b^2" in slip else 0)}

    level = cp.Variable(nonneg="level >= 0" in slip)  # rho, or the epsilon of nu-regression
    if task.regresses:
        width = slip.on("epsilon") * instance.epsilon
        if task.model == "nu-regression":
            width = level
            terms["tube"] = c * instance.nu * n * level
        shortfalls = {"above": y - f - width, "below": f - y - width}
    else:
        goal = slip.on("one")
        if task.is_scale_free:
            goal = level
            terms["reward"] = -instance.nu * n * level
        if task.model == "robust":
            radius = slip.on("radius") * instance.radius
            goal = goal + radius * (cp.sum_squares(w) if "radius |w|^2" in slip else cp.norm(w))
        shortfalls = {"margin": goal - (y @ f if "y @ f" in slip else cp.multiply(y, f))}
    if math.isinf(c) or "hard" in slip:
        return w, terms, shortfalls

    shape = () if "one xi" in slip else (n,)
    slacks = {"slack": cp.Variable(shape)} | ({"second slack": cp.Variable(shape)} if "two slacks" in slip else {})
    is_squared = (task.model == "squared") != ("other power" in slip)
    terms["loss"] = c * sum(cp.sum_squares(xi) if is_squared else cp.sum(xi) for xi in slacks.values())
    first, last = slacks["slack"], slacks.get("second slack", slacks["slack"])
    excesses = {name: each - (last if name == "below" else first) for name, each in shortfalls.items()}
    return w, terms, excesses | ({} if is_squared else {name: -xi for name, xi in slacks.items()})


def _size(task: Task, slip: Slip, a: float, w: Any) -> Any:
    import cvxpy as cp

    weight = 1 if task.model == "l1" else a / 2
    if "2-norm" in slip:
        return weight * cp.norm(w)
    return weight * (cp.norm1(w) if (task.model == "l1") != ("other norm" in slip) else cp.sum_squares(w))


def _dual(task: Task, instance: Instance, slip: Slip, a: float, c: float, intercept: bool) -> _Parts:
    """A regression has one alpha of either sign for each row."""
    import cvxpy as cp

    X, y = instance.X, instance.y
    n = len(y)
    alpha = cp.Variable(n)
    signed = alpha if task.regresses else cp.multiply(y, alpha)
    v = X.T @ (alpha if "no y in Q" in slip else signed)
    terms = {}
    excesses = {"lower": -alpha}

    if not task.is_scale_free:
        terms["gain"] = -y @ alpha if task.regresses else -cp.sum(alpha)
    if task.model == "l1":
        excesses["limit"] = (v if "limit above only" in slip else cp.abs(v)) - slip.on("limit")
    elif task.model == "robust":
        radius = slip.on("radius") * instance.radius
        terms["size"] = cp.square(cp.pos(cp.norm(v) - radius * cp.sum(alpha))) / (2 * a)
    else:
        terms["size"] = cp.sum_squares(v) / (2 * a)
    if task.model == "regression":
        terms["tube"] = instance.epsilon * cp.norm1(alpha)
    if task.model == "squared":
        terms["loss"] = cp.sum_squares(alpha) / (4 * c)
    if slip.part == "ridge":
        terms["ridge"] = cp.sum_squares(alpha) / (2 * a)

    if task.model != "squared" and math.isfinite(c):
        excesses["upper"] = alpha - slip.on("upper") * c
    if task.regresses:
        excesses["lower"] = -alpha - slip.on("upper") * c
    if intercept and task.model != "one-class":
        excesses["balance"] = cp.sum(signed)
    if task.is_scale_free:
        excesses["total"] = cp.sum(alpha) - slip.on("total") * instance.nu * n
    if task.model == "nu-regression":
        excesses["budget"] = cp.norm1(alpha) - slip.on("budget") * c * instance.nu * n
    return alpha, terms, excesses
