"""`solve` against our own estimator, on so few rows that the fixed costs of each are most of its time."""

from collections.abc import Iterator
from functools import partial

import svm_qp
from benchmarks.data import Source, noisy_plane, noisy_shell
from benchmarks.report import Table
from benchmarks.timing import race
from formulations import RBF, Dataset, Linear, SoftMargin
from formulations.kernels.kernel import Kernel
from formulations.numerics.arrays import Array
from svm_qp.estimators import SVC


def hundred_rows(source: Source) -> Iterator[Table]:
    """The estimator is the peer, so at 0.5 `solve` takes twice its time."""
    table = Table("A hundred rows")
    for name, kernel, rows in (("linear", Linear(), noisy_plane(100, 10)), ("rbf", RBF(0.1), noisy_shell(100, 10))):
        fit = partial(SVC(kernel=name, gamma=0.1).fit, *rows)
        run, peers = race(partial(_solve, *rows, kernel), {"estimator": fit}, least_seconds=0.5)
        table.add(f"`solve`, {name.replace('rbf', 'RBF')}", run.seconds, {"svm-qp's `SVC`": (peers["estimator"], None)})
    yield table


def _solve(X: Array, y: Array, kernel: Kernel) -> svm_qp.Solution:
    return svm_qp.solve(SoftMargin(Dataset(X, y), kernel=kernel))
