"""The RBF suite: fitting, and predicting the training rows."""

import importlib.util
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.svm import SVC

import svm_qp
from benchmarks.data import Source
from benchmarks.report import Peers, Table
from benchmarks.timing import Timed, race
from formulations import RBF, Dataset, KernelDual
from formulations.numerics.arrays import Array
from svm_qp.solvers.gram.evaluation import expand

SUITE = {  # the form of the data, C, gamma and the optimum
    "spambase": ("standardised", 10, 1 / 57, 4898.42126),
    "mnist5k": ("dense", 10, 0.02, 686.821682),
    "magic04": ("standardised", 10, 0.1, 53711.4319),
    "phishing": ("dense", 10, 0.5, 11617.9389),
    "a9a": ("dense", 1, 0.05, 10725.8516),
    "ijcnn1": ("dense", 32, 2, 33139.9394),
}
PREDICTED = 5_000


def rbf(source: Source) -> Iterator[Table]:
    """The RBF suite."""
    fitting, predicting = Table("RBF"), Table("RBF prediction")
    for name, (form, C, gamma, published) in SUITE.items():
        X, y = source.load(name, form)
        run, fits = against_peers(X, y, C, gamma)
        source.confirm(run.result.objective, published)
        fitting.add(name, run.seconds, fits)
        rows = X[np.random.default_rng(0).permutation(len(X))[:PREDICTED]]
        calls = {key: partial(fit.result.predict, rows) for key, (fit, _) in fits.items()}
        run, others = race(partial(run.result.predict, rows), calls)
        predicting.add(name, run.seconds, {key: (other, None) for key, other in others.items()})
    yield from (fitting, predicting)


def against_peers(X: Array, y: Array, C: float, gamma: float) -> tuple[Timed, Peers]:
    """Our fit, and each peer's with its true gap. scikit-learn-intelex, which is only for x86, runs if installed."""
    peers = {"SVC": SVC}
    if importlib.util.find_spec("sklearnex"):
        peers["SVC (intelex)"] = importlib.import_module("sklearnex.svm").SVC
    calls = {key: partial(kind(C=C, gamma=gamma, cache_size=2000).fit, X, y) for key, kind in peers.items()}
    run, fits = race(partial(_ours, X, y, gamma, C), calls)
    return run, {key: (fit, _gap(fit.result, X, y, run.result.objective)) for key, fit in fits.items()}


def _ours(X: Array, y: Array, gamma: float, C: float) -> svm_qp.Solution:
    return svm_qp.solve(KernelDual(Dataset(X, y), RBF(gamma), C))


def _gap(model: Any, X: Array, y: Array, optimum: float) -> float:
    """How far the primal objective of the peer's model is above the optimum, relatively."""
    beta = np.ravel(model.dual_coef_).astype(float)
    scores = expand(RBF(model.gamma), X, X[model.support_], beta)
    loss = np.maximum(1 - y * (scores + model.intercept_[0]), 0).sum()
    return float(1 - optimum / (beta @ scores[model.support_] / 2 + model.C * loss))
