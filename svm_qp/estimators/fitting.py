"""Solve an estimator's problems side by side, and keep of each only what the estimator needs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from formulations.base.classifier import Classifier
from formulations.base.formulation import Formulation
from formulations.numerics.arrays import Array
from svm_qp.core.model import Model
from svm_qp.core.solution import Solution
from svm_qp.core.solving import attempt
from svm_qp.duality.certificate import Certificate
from svm_qp.duality.certificate import Certificates as Certificates  # released pickles look for it here
from svm_qp.runtime import threads


@dataclass(frozen=True, eq=False)
class Task:
    """A formulation on these rows of the training data, what to call it, and an earlier solution to start from."""

    formulation: Formulation
    rows: Array
    name: str = ""
    start: Solution | None = None


@dataclass(frozen=True, eq=False)
class Fits:
    """Some of an estimator's problems, each solved to f(x) = sum_j coefficients_j K(x, x_(support_j)) + b.

    Attributes:
        problems: Their numbers. The next five fields have an entry for each.
        explicit: The same function in the kernel's own features, where it has few. That is quicker and more accurate.
        owners: The number of the problem to which each term of the sums belongs.
        support: The term's position in the whole training data.
    """

    problems: Array
    b: Array
    iterations: Array
    certificates: list[Certificate]
    explicit: list[Model | None]
    solvers: list[str]
    owners: Array
    support: Array
    coefficients: Array

    @classmethod
    def joined(cls, parts: list["Fits"]) -> "Fits":
        """All the problems, in the order of their numbers."""
        if len(parts) == 1 and len(parts[0].problems) == 1:
            return parts[0]
        order = np.argsort(np.concatenate([part.problems for part in parts]))

        def array(name: str) -> Array:
            return np.concatenate([getattr(part, name) for part in parts])

        def in_order(name: str) -> list[Any]:
            entries = [entry for part in parts for entry in getattr(part, name)]
            return [entries[k] for k in order.tolist()]

        return cls(
            array("problems")[order],
            array("b")[order],
            array("iterations")[order],
            in_order("certificates"),
            in_order("explicit"),
            in_order("solvers"),
            array("owners"),
            array("support"),
            array("coefficients"),
        )

    def rescaled(self, factors: Array, offsets: Array) -> "Fits":
        """The functions factor f(x) + offset."""
        explicit = [
            model and replace(model, weights=factor * model.weights, b=factor * model.b + offset)
            for model, factor, offset in zip(self.explicit, factors, offsets, strict=True)
        ]
        coefficients = factors[self.owners] * self.coefficients
        return replace(self, coefficients=coefficients, b=factors * self.b + offsets, explicit=explicit)


@dataclass(frozen=True, eq=False)
class Outcome:
    """One problem that was solved alone, what is wrong with its answer, and its solution if that is to be kept."""

    fit: Fits
    name: str
    complaint: str
    solution: Solution | None


def fit_each(task: Callable[[int], Task], problems: list[int], n_jobs: int | None, **settings: Any) -> list[Outcome]:
    """The outcome of task(k) for each of these numbers. A task's copy of its rows is made only when its turn comes."""
    if len(problems) == 1 or (n_jobs is None and effective_n_jobs(None) == 1):
        return threads.in_turns(lambda k: _fit(k, task(k), **settings), problems)
    return list(Parallel(n_jobs, prefer="threads")(delayed(_fit)(k, task(k), **settings) for k in problems))


def _fit(number: int, task: Task, keep: bool, **settings: Any) -> Outcome:
    formulation = task.formulation
    try:
        result = attempt(formulation, warm_start=task.start, **settings)
    except ValueError as error:
        if task.name:
            error.add_note(f"This is the problem of {task.name}.")
        vars(error)["rows"] = task.rows  # those that any witness weighs
        raise
    solution = result.solution
    point = result.solution._point
    explicit = solution._model if solution._model.landmarks is None else None
    if explicit is None and point.w.any():
        beta = point.w  # the certified model itself, which is y alpha wherever the finish has settled
    else:
        beta = solution.alpha * formulation.y if isinstance(formulation, Classifier) else solution.alpha
    used = np.flatnonzero(beta)
    unit = formulation.model_from_form(point.b)[0]
    complaint = f"{task.name}: {result.complaint}" if task.name and result.complaint else result.complaint
    fit = Fits(
        np.array([number]),
        np.array([solution.b]),
        np.array([max(solution.stats.iterations, 1)]),
        [solution.certificate],
        [explicit],
        [solution.stats.solver],
        np.full(len(used), number),
        task.rows[used],
        beta[used] / unit,
    )
    return Outcome(fit, task.name, complaint, solution if keep else None)
