"""Models that are written by hand and given to `Custom`, against the same functions on Clarabel."""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

import svm_qp
from benchmarks import timing
from benchmarks.data import Source
from benchmarks.linear import SUITE
from benchmarks.report import Table
from benchmarks.timing import Timed, apart, race
from formulations import Custom, Dataset
from formulations.numerics.arrays import Array, Matrix

TAU = 0.5  # the pinball loss's slope beyond the margin

Build = Callable[..., Any]


def hinge(X: Matrix, y: Array) -> Any:
    """The soft margin, with slack variables."""
    w, b, xi = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b"), cp.Variable(len(y), name="xi")
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(xi)), [cp.multiply(y, X @ w + b) >= 1 - xi, xi >= 0])


def weighted(X: Matrix, y: Array) -> Any:
    """The hinge loss, with the same total weight on each class."""
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + _balanced(y) @ cp.pos(1 - cp.multiply(y, X @ w + b))))


def pinball(X: Matrix, y: Array) -> Any:
    """A loss that also charges the rows beyond the margin."""
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    r = 1 - cp.multiply(y, X @ w + b)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(cp.maximum(r, -TAU * r))))


def custom(source: Source) -> Iterator[Table]:
    """Each model on a9a and ijcnn1."""
    table = Table("Written by hand")
    for name in ("a9a", "ijcnn1"):
        form, published, _ = SUITE[name]
        X, y = source.load(name, form)
        for build in (hinge, weighted, pinball):
            run, _ = race(partial(_ours, build, X, y), {})
            optimum = run.result.objective
            if build is hinge:
                source.confirm(optimum, published)
            peer = apart(_on_clarabel, build, X, y, limit=timing.limit + 0.5) or Timed(timing.limit, cut_off=True)
            gap = None if peer.cut_off else abs(_objective(build, X, y, *peer.result) - optimum) / optimum
            table.add(f"{name}, {build.__name__}", run.seconds, {"Clarabel": (peer, gap)})
    yield table


def _balanced(y: Array) -> Array:
    return np.where(y > 0, 0.5 / np.mean(y > 0), 0.5 / np.mean(y < 0))


def _ours(build: Build, X: Matrix, y: Array) -> Any:
    return svm_qp.solve(Custom(Dataset(X, y), build))


def _on_clarabel(build: Build, X: Matrix, y: Array) -> Timed:
    started = time.perf_counter()
    problem = build(X, y)
    with warnings.catch_warnings(action="ignore"):
        problem.solve(solver="CLARABEL")
    return Timed(time.perf_counter() - started, (problem.var_dict["w"].value, problem.var_dict["b"].value))


def _objective(build: Build, X: Matrix, y: Array, w: Array, b: float) -> float:
    """Of the model w, b, with the least slacks."""
    r = 1 - y * (X @ w + b)
    losses = np.maximum(r, -TAU * r if build is pinball else 0.0)
    return float(w @ w / 2 + (_balanced(y) @ losses if build is weighted else losses.sum()))
