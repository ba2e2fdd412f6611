"""Run someone's builder, and observe what it wrote without relying on any names."""

import inspect
import math
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formulations.derivation.quad_form import as_sums_of_squares
from formulations.numerics.arrays import Array, dense
from svm_qp.homework.convexity import QUAD_FORM, not_convex, wrongly_rejected
from svm_qp.homework.cvxpy_errors import cure_for
from svm_qp.homework.instances import Instance
from svm_qp.homework.jitter import without_jitter
from svm_qp.homework.values import least

NEAR = 1e-3
"""How near two vectors must be, relatively."""


class Unusable(Exception):
    """No problem could be solved. The arguments are the mistake's name and its hint."""


@dataclass(frozen=True, eq=False)
class Run:
    """A builder's problem on one instance, solved.

    Attributes:
        value: The optimum, as a minimisation.
        variables: The optimal value of each variable, flat and in the order of declaration.
        expressions: That of each affine expression with an entry for each feature.
    """

    instance: Instance
    problem: Any
    value: float
    variables: list[Array]
    expressions: list[Array]

    @property
    def point(self) -> Array:
        """All the variables, end to end."""
        return np.concatenate([[], *self.variables])

    def holds(self, vector: Array) -> bool:
        """Whether this vector is somewhere among the optimal variables."""
        distances = np.linalg.norm(windows(self.point, len(vector)) - vector, axis=1)
        return bool(np.any(distances <= NEAR * np.linalg.norm(vector)))


def windows(values: Array, size: int) -> Array:
    """A row for every `size` consecutive values."""
    if len(values) < size:
        return np.empty((0, size))
    return np.lib.stride_tricks.sliding_window_view(values, size)


class Submission:
    """A builder, and the runs of it so far."""

    def __init__(self, build: Callable[..., Any]) -> None:
        self.build = build
        name = getattr(build, "__name__", "")
        self.name = name if name.isidentifier() else "your function"
        self.runs: list[Run] = []
        self.rejected_quad_form = False
        self.has_jitter = False

    @property
    def values(self) -> list[float]:
        return [run.value for run in self.runs]

    def run(self, instance: Instance) -> None:
        """Build and solve one instance."""
        problem = self._problem(instance)
        try:
            value = least(problem)
        except Exception as error:
            hard = " A hard margin has no slack, and no C in its objective." if math.isinf(instance.C) else ""
            raise Unusable("unsolved", f"cvxpy could not solve {instance}: {_said(error)}{hard}") from error
        if math.isnan(value):
            raise Unusable("unsolved", f"The solver could not settle {instance}. Look for huge or tiny constants.")
        variables = sorted(problem.variables(), key=lambda variable: variable.id)
        expressions = list(_affine_parts([problem.objective, *problem.constraints], instance.X.shape[1]))
        found = (_values(variables), _values(expressions)) if math.isfinite(value) else ([], [])
        self.runs.append(Run(instance, problem, value, *found))

    def ignores(self, argument: str) -> bool:
        """Whether the solver gets the same numbers when this argument is changed."""
        first = self.runs[0].instance
        changes: dict[str, Any] = {"X": 2 * first.X + 1, "y": np.roll(first.y, 1)}
        changes |= {name: number / 3 for name, number in first.numbers.items()}
        try:
            return self._numbers(first) == self._numbers(replace(first, **{argument: changes[argument]}))
        except Exception:  # the change made a difference
            return False

    def zero_is_optimal(self) -> bool:
        """Whether setting every variable to 0 meets the constraints and gives the optimal value."""
        import cvxpy as cp

        run = self.runs[0]
        rules = [*run.problem.constraints, *(variable == 0 for variable in run.problem.variables())]
        return abs(least(cp.Problem(run.problem.objective, rules)) - run.value) < 1e-6

    def has_no_choice(self) -> bool:
        """Whether the constraints fix every variable of the objective."""
        import cvxpy as cp

        problem = self.runs[0].problem
        rng = np.random.default_rng(0)
        probe = sum(cp.sum(cp.multiply(rng.normal(size=v.shape), v)) for v in problem.objective.variables())
        return abs(sum(least(cp.Problem(cp.Minimize(s * probe), problem.constraints)) for s in (1, -1))) < 1e-6

    def _numbers(self, instance: Instance) -> list[bytes]:
        problem = self._problem(instance)
        data = problem.get_problem_data("CLARABEL")[0]
        return [dense(data[key]).tobytes() for key in "PcAb" if key in data]

    def _problem(self, instance: Instance) -> Any:
        import cvxpy as cp

        problem = self._call(instance)
        if not isinstance(problem, cp.Problem):
            raise Unusable(
                "not_a_problem",
                f"{self.name} returned {type(problem).__name__}, not a cvxpy Problem. "
                "End it with `return cp.Problem(objective, constraints)`; there is no need to solve it.",
            )
        if not problem.variables():
            raise Unusable("no_variables", "The problem has no variables. State the model with cp.Variable.")
        if problem.is_mixed_integer():
            raise Unusable("integer", "An SVM's variables are real numbers. Remove integer= and boolean=.")
        if unset := [parameter.name() for parameter in problem.parameters() if parameter.value is None]:
            hint = f"The Parameter {unset[0]} has no value. Set it from {self.name}'s arguments."
            raise Unusable("unset_parameter", hint)
        try:
            mended = as_sums_of_squares(problem, where=wrongly_rejected)
            flaw = None if mended.is_dcp() else not_convex(mended)
            exact = mended if flaw else without_jitter(mended, instance)
        except Exception as error:
            raise Unusable("unsolved", f"cvxpy could not read the problem on {instance}: {_said(error)}") from error
        if flaw:
            raise Unusable(*flaw)
        self.rejected_quad_form |= mended is not problem
        self.has_jitter |= exact is not mended
        return exact

    def _call(self, instance: Instance) -> Any:
        X = instance.X.copy()
        y = instance.y.copy()
        given = {"X": X, "y": y, **instance.numbers}
        try:
            names = ("X", "y") if math.isinf(instance.C) and self._takes_no_C() else instance.arguments
            problem = self.build(*(given[name] for name in names))
        except (Exception, SystemExit) as error:
            hint = f"{self.name}({', '.join(instance.arguments)}) raised an error on {instance}: {_said(error)}"
            if "QuadForm" in str(error) or type(error).__name__.startswith("Arpack"):
                hint += f" Return the problem unsolved. If its matrix is right, then {QUAD_FORM}"
            raise Unusable("raised", f"{hint} {cure_for(error)}".strip()) from error
        if not (np.array_equal(X, instance.X) and np.array_equal(y, instance.y)):
            name = "y" if np.array_equal(X, instance.X) else "X"
            hint = f"{self.name} modifies its caller's {name} in place. Work on {name}.copy()."
            raise Unusable("changed_input", hint)
        return problem

    def _takes_no_C(self) -> bool:
        try:
            inspect.signature(self.build).bind("X", "y", "C")
        except TypeError:
            return True
        return False


def _affine_parts(nodes: list[Any], size: int) -> Iterator[Any]:
    """The affine expressions of this size in these trees, constants apart."""
    import cvxpy as cp

    for node in nodes:
        if isinstance(node, cp.Expression) and node.size == size and node.is_affine() and not node.is_constant():
            yield node
        yield from _affine_parts(getattr(node, "args", []), size)


def _values(expressions: list[Any]) -> list[Array]:
    return [np.ravel(dense(value)) for expression in expressions if (value := expression.value) is not None]


def _said(error: BaseException) -> str:
    text = " ".join("".join(traceback.format_exception_only(error)).split())
    return text if len(text) <= 300 else text[:300] + "..."
