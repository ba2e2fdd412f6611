"""The first fit of a new process against its second."""

import statistics
import time
import warnings
from collections.abc import Iterator
from importlib import import_module

import numpy as np

import svm_qp
from benchmarks import timing
from benchmarks.data import Source
from benchmarks.report import duration
from formulations import RBF, Dataset, Linear, SoftMargin
from formulations.numerics.arrays import Array, Matrix

_PROBLEMS = [
    *(("magic04", "standardised", rows, kernel) for kernel in ("rbf", "linear") for rows in (100, 5_000)),
    ("a9a", "sparse", 10_000, "linear"),
    ("letter", "standardised", 3_000, "rbf"),
]
_CALLERS = {"SVC": "svm_qp.estimators", "solve": "svm_qp.core.solving"}


def first_call(source: Source) -> Iterator[str]:
    """Medians over new processes. `solve` takes two classes, so it has no time on letter."""
    lines = ["### The first call\n", "| Problem | Call | First | Second | Difference | Same bits |", "| --- " * 6 + "|"]
    for name, form, rows, kernel in _PROBLEMS:
        X, y = source.load(name, form)
        chosen = np.random.default_rng(0).permutation(len(y))[:rows]
        problem = f"{name}, {len(chosen):,} rows, {kernel.replace('rbf', 'RBF')}"
        for caller in _CALLERS if len(np.unique(y)) == 2 else ["SVC"]:
            runs = [timing.apart(_two_fits, caller, X[chosen], y[chosen], kernel) for _ in range(min(timing.rounds, 3))]
            first, second, same = zip(*runs, strict=True)
            medians = " | ".join(duration(statistics.median(each)) for each in (first, second))
            difference = f"{1e3 * np.median(np.subtract(first, second)):+.0f} ms"
            lines.append(f"| {problem} | `{caller}` | {medians} | {difference} | {'yes' if all(same) else 'NO'} |")
            print(lines[-1], flush=True)
    yield "\n".join(lines) + "\n"


def _two_fits(caller: str, X: Matrix, y: Array, kernel: str) -> tuple[float, float, bool]:
    """The seconds of two equal fits, once the caller is imported, and whether their decision values are the same."""
    warnings.simplefilter("error", svm_qp.NotCertifiedWarning)
    call, gamma = getattr(import_module(_CALLERS[caller]), caller), 1 / X.shape[1]
    seconds, models = [], []
    for _ in range(2):
        started = time.perf_counter()
        if caller == "SVC":
            models.append(call(kernel=kernel, gamma=gamma).fit(X, y))
        else:
            models.append(call(SoftMargin(Dataset(X, y), kernel=RBF(gamma) if kernel == "rbf" else Linear())))
        seconds.append(time.perf_counter() - started)
    return seconds[0], seconds[1], np.array_equal(*(model.decision_function(X[:1_000]) for model in models))
