"""Many sparse rows on a moderate number of columns, and how the time grows with the rows."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn.svm import LinearSVC

import svm_qp
from benchmarks.custom import hinge
from benchmarks.data import Source
from benchmarks.report import Table, duration
from benchmarks.timing import race
from formulations import Custom, Dataset, SoftMargin
from formulations.numerics.arrays import Array, Matrix

ROWS, COLUMNS, ENTRIES = 30_000, 1_400, 10


def sparse(source: Source) -> Iterator[Table | str]:
    """The soft margin at C = 1 against `LinearSVC` run to convergence, and then on ten times the rows."""
    X, y = _noisy_sparse_plane(ROWS)
    peer = LinearSVC(loss="hinge", tol=1e-6, max_iter=10**7, random_state=0)
    run, runs = race(partial(_solve, SoftMargin, X, y), {"LinearSVC": partial(peer.fit, X, y)})
    w, b = peer.coef_[0], peer.intercept_[0]
    gap = (w @ w / 2 + np.maximum(1 - y * (X @ w + b), 0).sum()) / run.result.objective - 1
    table = Table("Sparse rows")
    table.add(f"plane, {ROWS:,} × {COLUMNS:,}", run.seconds, {"LinearSVC at tol=1e-6": (runs["LinearSVC"], gap)})
    yield table

    lines = ["### Ten times the sparse rows\n", f"| Problem | {ROWS:,} rows | {10 * ROWS:,} rows | Ratio |"]
    lines.append("| --- | --- | --- | --- |")
    sizes = (X, y), _noisy_sparse_plane(10 * ROWS)
    models: dict[str, Callable[..., SoftMargin | Custom]] = {
        "`SoftMargin`": SoftMargin,
        "hinge through `Custom`": partial(Custom, build=hinge),
    }
    for name, state in models.items():
        few, many = (race(partial(_solve, state, *data), {})[0].seconds for data in sizes)
        lines.append(f"| {name} | {duration(few)} | {duration(many)} | {many / few:.1f} |")
    yield "\n".join(lines) + "\n"


def _solve(state: Callable[..., SoftMargin | Custom], X: Matrix, y: Array) -> svm_qp.Solution:
    return svm_qp.solve(state(Dataset(X, y)))


def _noisy_sparse_plane(n: int) -> tuple[Matrix, Array]:
    """Rows with normal entries in random columns, labelled by a hyperplane with noise."""
    random = np.random.default_rng(0)
    columns = random.integers(COLUMNS, size=n * ENTRIES, dtype=np.int32)
    starts = ENTRIES * np.arange(n + 1, dtype=np.int32)
    X = sp.csr_matrix((random.normal(size=n * ENTRIES), columns, starts), (n, COLUMNS))
    X.sum_duplicates()
    scores = X @ random.normal(size=COLUMNS)
    return X, np.where(scores / scores.std() + 0.5 * random.normal(size=n) > 0, 1.0, -1.0)
