"""The estimator that the flags describe, for many classes, for probabilities and for the folds of a search."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from formulations import Dataset
from formulations.naming.registry import named
from formulations.numerics.arrays import Array
from svm_qp import estimators
from svm_qp.cli import model
from svm_qp.estimators.one_versus_one import OneVersusOne

_NAMESAKES = {"soft": "SVC", "nu": "NuSVC", "regression": "SVR", "nu-regression": "NuSVR", "one-class": "OneClassSVM"}


@dataclass(kw_only=True, eq=False, repr=False)
class AnyPairs(OneVersusOne):
    """One against one, for a two-class formulation that has no estimator of its own."""

    formulation: str = "SquaredHinge"
    keywords: dict[str, Any] = field(default_factory=dict)

    def _primal(self, totals: Array) -> Callable[[Dataset], Any]:
        return partial(named(self.formulation), **self.keywords)

    def _stated(self) -> tuple[str, dict[str, Any]]:
        return self.formulation, self.keywords


def fitted(arguments: Namespace, data: Dataset, setting: model.Setting, *, probability: bool) -> Any:
    """The estimator, fitted to data that is already scaled."""
    keywords = model.keywords(arguments, setting)
    options = {"kernel": model.kernel_of(arguments, data, setting), "solver": arguments.solver, "tol": arguments.tol}
    if model.task(arguments) == "classify":
        options |= {"class_weight": arguments.class_weight, "probability": probability, "random_state": 0}
    if arguments.formulation in _NAMESAKES:
        options |= {"fit_intercept" if name == "intercept" else name: value for name, value in keywords.items()}
        estimator = getattr(estimators, _NAMESAKES[arguments.formulation])(**options)
    else:
        estimator = AnyPairs(formulation=model.KINDS[arguments.formulation].name, keywords=keywords, **options)
    if arguments.time_limit is not None or not arguments.refine:
        estimator._limits = {"time_limit": arguments.time_limit, "refine": arguments.refine}
    return estimator.fit(data.X, data.y)
