"""Fit to some of the rows and score the others, with the same kernel values and each solution starting the next."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulations.base.formulation import Formulation
from formulations.data.dataset import restandardized
from formulations.nu_margin import NuProblem
from formulations.numerics.arrays import Array
from svm_qp.core import ties
from svm_qp.core.solution import Solution
from svm_qp.core.solving import attempt
from svm_qp.runtime import threads
from svm_qp.selection.scope import mean_error, predicted
from svm_qp.solvers.gram.cache import GramCache, sharing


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
    score: float = math.nan


class Walk:
    """One fold at every C, in rising order. Threads may take its steps in turn, so that none is left idle."""

    def __init__(
        self, formulation: Formulation, Cs: Sequence[float], tol: float, fold: Fold, scoring: Any = None
    ) -> None:
        self.formulation = formulation
        self.Cs = Cs
        self.tol = tol
        self.fold = fold
        self.scoring = scoring
        self.data = restandardized(formulation.data.reweighted(fold.weights))
        self.scores = list[Score]()
        self._last: Solution | None = None
        self._lock = threading.Lock()

    def step(self, values: GramCache | None) -> list[Score]:
        """Fit the next C, and return its score alone."""
        threads.aside(self._lock.acquire)
        try:
            self.scores.append(self._fit(self.Cs[len(self.scores)], values))
            return self.scores[-1:]
        finally:
            self._lock.release()

    def _fit(self, C: float, values: GramCache | None) -> Score:
        try:
            problem = self.formulation.replace(data=self.data, **({} if math.isnan(C) else {"C": C}))
            fit = attempt(problem, tol=self.tol, warm_start=self._last)
        except ValueError as error:
            if not isinstance(self.formulation, NuProblem):
                raise
            return Score(math.nan, 0, math.inf, str(error))  # a nu can be too small, or too large, for one fold
        self._last = solution = fit.solution
        test = self.fold.test
        f = decisions(solution, test, values)
        score = math.nan
        if self.scoring is not None:
            from svm_qp.selection.scoring import held_out_score  # it loads scikit-learn

            score = held_out_score(self.scoring, solution, test, self.formulation.data.sample_weight[test], f)
        wrong = mean_error(self.formulation, predicted(problem, f), test)
        return Score(wrong, len(solution.support), solution.certificate.relative_gap, fit.complaint, score)


def walk(formulation: Formulation, Cs: Sequence[float], tol: float, fold: Fold, scoring: Any = None) -> list[Score]:
    """A whole `Walk`, with kernel values of its own."""
    steps = Walk(formulation, Cs, tol, fold, scoring)
    with sharing(formulation.kernel, steps.data.X) as values:
        return [steps.step(values)[0] for _ in Cs]


def decisions(solution: Solution, rows: Array, values: GramCache | None) -> Array:
    """The decision values of these rows of the solution's own data, from its kept kernel values if there are any."""
    data = solution.formulation.data
    model = solution._model
    if values is None or solution._is_derived:
        return model.on_prepared(data.X[rows])
    used = data.kept[np.flatnonzero(solution._point.w)]
    found = np.asarray(values.sums(used, rows, model.weights, np.abs(model.weights))[0] + model.b)
    if model.rule and (near := ties.may_tie(found, model.b)).any():
        found[near] = model.on_prepared(data.X[rows[near]])
    return found
