"""The fits that people make every day, through the estimators: 50 to 3,000 rows, and 2 to 30 classes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from sklearn import datasets, svm
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

from benchmarks.data import Source, noisy_plane, noisy_shell
from benchmarks.report import Table
from benchmarks.timing import race
from formulations.numerics.arrays import Array
from svm_qp import estimators

_GRID = {"C": [0.1, 1, 10, 100], "gamma": [0.001, 0.01, 0.1, 1]}


@dataclass(frozen=True)
class Case:
    """An estimator's name and parameters, its data, and perhaps a grid to search."""

    data: tuple[Array, Array]
    estimator: str = "SVC"
    parameters: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, list[float]] | None = None

    def fit_with(self, library: ModuleType) -> Callable[[], Any]:
        model = getattr(library, self.estimator)(**self.parameters)
        return partial((GridSearchCV(model, self.grid) if self.grid else model).fit, *self.data)


def everyday(source: Source) -> Iterator[Table]:
    """Both libraries have their default tolerance, so only ours finds the optimum."""
    table = Table("Everyday")
    for name, case in cases(source).items():
        ours, peers = race(case.fit_with(estimators), {"scikit-learn": case.fit_with(svm)}, least_seconds=0.5)
        table.add(name, ours.seconds, {key: (run, None) for key, run in peers.items()})
    yield table


def cases(source: Source) -> dict[str, Case]:
    """By name."""

    def sample(name: str, rows: int) -> tuple[Array, Array]:
        X, y = source.load(name, "standardised")
        chosen = np.random.default_rng(0).permutation(len(y))[:rows]
        return X[chosen], y[chosen]

    iris, digits = datasets.load_iris(return_X_y=True), datasets.load_digits(return_X_y=True)
    wine, wdbc, diabetes = (
        (scale(X), y)
        for X, y in (
            load(return_X_y=True) for load in (datasets.load_wine, datasets.load_breast_cancer, datasets.load_diabetes)
        )
    )
    blobs = datasets.make_blobs(600, 8, centers=30, cluster_std=4, random_state=0)
    friedman = datasets.make_friedman1(2_000, noise=1, random_state=0)
    linear = {"kernel": "linear"}
    return {
        **{f"RBF, {n:,} rows": Case(noisy_shell(n, 10)) for n in (50, 200, 600, 1_500, 3_000)},
        **{f"linear, {n:,} rows": Case(noisy_plane(n, 10), parameters=linear) for n in (50, 100, 600, 3_000)},
        "wdbc": Case(wdbc),
        "wdbc, linear": Case(wdbc, parameters=linear),
        "wdbc, cubic": Case(wdbc, parameters={"kernel": "poly"}),
        "wdbc, gamma 2": Case(wdbc, parameters={"gamma": 2}),
        "spambase, 2,000 rows, C 10": Case(sample("spambase", 2_000), parameters={"C": 10}),
        "magic04, 1,000 rows, gamma 8": Case(sample("magic04", 1_000), parameters={"gamma": 8}),
        "iris": Case(iris),
        "iris, linear": Case(iris, parameters=linear),
        "wine": Case(wine),
        "digits": Case(digits),
        "digits, linear": Case(digits, parameters=linear),
        "letter, 3,000 rows": Case(sample("letter", 3_000)),
        "30 classes of 20": Case(blobs),
        "30 classes of 20, linear": Case(blobs, parameters=linear),
        "NuSVC, iris": Case(iris, "NuSVC"),
        "NuSVC, wdbc": Case(wdbc, "NuSVC", {"nu": 0.2}),
        "SVR, diabetes": Case(diabetes, "SVR", {"C": 100}),
        "SVR, 2,000 rows": Case(friedman, "SVR"),
        "NuSVR, diabetes": Case(diabetes, "NuSVR", {"C": 100}),
        **{
            f"LinearSVC, {variant}{name}": Case(data, "LinearSVC", parameters)
            for variant, parameters in {"": {}, "hinge, ": {"loss": "hinge"}, "L1, ": {"penalty": "l1"}}.items()
            for name, data in {"iris": iris, "wdbc": wdbc, "digits": digits}.items()
        },
        "LinearSVR, diabetes": Case(diabetes, "LinearSVR"),
        "OneClassSVM, 100 rows": Case(noisy_shell(100, 10), "OneClassSVM"),
        "OneClassSVM, 2,000 rows": Case(sample("magic04", 2_000), "OneClassSVM", {"nu": 0.1}),
        "GridSearchCV, wdbc": Case(wdbc, grid=_GRID),
    }
