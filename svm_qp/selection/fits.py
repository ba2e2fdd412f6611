"""Fit to some of the rows and score the others, with the same kernel values and each solution starting the next."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formulations.arrays import Array
from formulations.formulation import Formulation
from formulations.kernel_space import shared_gram
from svm_qp.selection.scope import mean_error, predicted
from svm_qp.solution import Solution
from svm_qp.solving import attempt


@dataclass(frozen=True, eq=False)
class Fold:
    """The weights to fit with, which are 0 on the rows that are held out, and the positions of the rows to score."""

    weights: Array
    test: Array


@dataclass(frozen=True)
class Score:
    """What cross-validation keeps of one fit."""

    error: float
    support: int
    relative_gap: float
    complaint: str


def walk(formulation: Formulation, Cs: Sequence[float], tol: float, fold: Fold) -> list[Score]:
    """One fold at every C, in rising order."""
    data, solution, scores = formulation.data.reweighted(fold.weights), None, []
    with shared_gram(formulation.kernel, data.X) as K:
        for C in Cs:
            fit = attempt(formulation.replace(data=data, C=C), tol=tol, warm_start=solution)
            solution = fit.solution
            error = mean_error(formulation, predicted(formulation, decisions(solution, fold.test, K)), fold.test)
            scores.append(Score(error, len(solution.support), solution.certificate.relative_gap, fit.complaint))
    return scores


def decisions(solution: Solution, rows: Array, K: Array | None) -> Array:
    """The decision values of these rows of the solution's own data, from its whole Gram matrix if that is at hand."""
    data, model = solution.formulation.data, solution._model
    if K is None:
        return model.on_prepared(data.X[rows])
    used = data.kept[np.flatnonzero(solution._point.w)]
    return np.asarray(K[np.ix_(rows, used)] @ model.weights + model.b)
