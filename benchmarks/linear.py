"""Linear models, with and without side constraints."""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from sklearn.svm import LinearSVC

import svm_qp
from benchmarks import timing
from benchmarks.data import Source
from benchmarks.report import Peers, Table
from benchmarks.timing import Timed, apart, race
from formulations import Dataset, SoftMargin
from formulations.numerics.arrays import Array, Matrix, dense

SUITE = {  # the form of the data, and the optima at C = 1 and C = 100
    "spambase": ("dense", 882.648345, 84492.9716),
    "magic04": ("standardised", 9118.88145, 911794.837),
    "ijcnn1": ("dense", 8590.15991, 853925.992),
    "mnist5k": ("dense", 964.038990, 81842.3468),
    "a9a": ("sparse", 11433.3872, 1142271.14),
    "w8a": ("sparse", 1486.82059, 140593.323),
    "reuters": ("sparse", 291.628299, 3063.94358),
}

Sides = tuple[Array, Array] | None  # G and h of the constraints G w >= h


def linear(source: Source) -> Iterator[Table]:
    """The linear suite."""
    table = Table("Linear")
    for name, (form, *optima) in SUITE.items():
        X, y = source.load(name, form)
        for C, published in zip((1, 100), optima, strict=True):
            run, peers = against_peers(X, y, C)
            source.confirm(run.result.objective, published)
            table.add(f"{name}, C = {C}", run.seconds, peers)
    yield table


def against_peers(X: Matrix, y: Array, C: float) -> tuple[Timed, Peers]:
    """Our run on the soft margin, and each peer's with its true gap."""
    ours, liblinear = partial(_ours, X, y, C, None), partial(_liblinear, X, y, C)
    run, runs = race(ours, {"LinearSVC": liblinear, "ReHLine": _rehline(X, y, C, None)})
    general = _general(X, y, C, None, "CLARABEL", timing.limit)
    if "ECOS" in cp.installed_solvers():
        second = _general(X, y, C, None, "ECOS", general.seconds)
        general = general if second.cut_off or second.seconds > general.seconds else second
    return run, _with_gaps({"Clarabel or ECOS": general, **runs}, X, y, C, run.result.objective)


def constrained(source: Source) -> Iterator[Table]:
    """a9a with w >= 0, and with a bound on the covariance between the score and column 72, which is sex."""
    X, y = source.load("a9a", "sparse")
    group = np.ravel(dense(X[:, 71]))
    covariance = (group - group.mean()) @ X / len(y)
    table = Table("Side constraints")
    for name, sides in {
        "a9a, signs": (np.eye(X.shape[1]), np.zeros(X.shape[1])),
        "a9a, fairness": (np.array([covariance, -covariance]), np.full(2, -0.001)),
    }.items():
        run, runs = race(partial(_ours, X, y, 1, sides), {"ReHLine": _rehline(X, y, 1, sides)})
        runs = {"Clarabel": _general(X, y, 1, sides, "CLARABEL", timing.limit), **runs}
        table.add(name, run.seconds, _with_gaps(runs, X, y, 1, run.result.objective))
    yield table


def _state(X: Matrix, y: Array, C: float, sides: Sides) -> Any:
    f = SoftMargin(Dataset(X, y), C)
    return f if sides is None else f.subject_to(side=lambda w, b: sides[0] @ w >= sides[1])


def _ours(X: Matrix, y: Array, C: float, sides: Sides) -> svm_qp.Solution:
    return svm_qp.solve(_state(X, y, C, sides))


def _with_gaps(runs: dict[str, Timed], X: Matrix, y: Array, C: float, optimum: float) -> dict[str, Any]:
    def gap(w: Array, b: float) -> float:
        objective = w @ w / 2 + C * np.maximum(1 - y * (X @ w + b), 0).sum()
        return float(abs(objective - optimum) / max(objective, optimum))

    return {name: (run, None if run.result is None else gap(*run.result)) for name, run in runs.items()}


def _liblinear(X: Matrix, y: Array, C: float) -> tuple[Array, float]:
    model = LinearSVC(loss="hinge", C=C, random_state=0).fit(X, y)
    return model.coef_[0], model.intercept_[0]


def _rehline(X: Matrix, y: Array, C: float, sides: Sides) -> Callable[[], tuple[Array, float]]:
    """It takes dense rows and has no intercept, so it gets a column of ones. Making that array is not timed."""
    from rehline import ReHLine

    rows = np.column_stack([dense(X), np.ones(len(y))])
    limits = {} if sides is None else {"A": np.column_stack([sides[0], np.zeros(len(sides[1]))]), "b": -sides[1]}

    def fit() -> tuple[Array, float]:
        model = ReHLine(U=-C * y[None, :], V=np.full((1, len(y)), float(C)), **limits)
        model.fit(rows)
        return model.coef_[:-1], model.coef_[-1]

    return fit


def _general(X: Matrix, y: Array, C: float, sides: Sides, solver: str, limit: float) -> Timed:
    run: Timed | None = apart(_through_cvxpy, X, y, C, sides, solver, limit=limit + 0.5)
    return run or Timed(limit, cut_off=True)


def _through_cvxpy(X: Matrix, y: Array, C: float, sides: Sides, solver: str) -> Timed | None:
    started = time.perf_counter()
    program = _state(X, y, C, sides).build()
    try:
        with warnings.catch_warnings(action="ignore"):
            program.problem.solve(solver=solver)
    except cp.SolverError:
        return None
    w, b = program.variables["w"].value, program.variables["b"].value
    return None if w is None else Timed(time.perf_counter() - started, (w, b))
