"""A start for wide, sparse problems, by dual coordinate ascent with shrinking. Each step reads one row.

A single multiplier cannot move under an equality. The equalities are therefore penalised, as in an augmented
Lagrangian, and b is their multiplier.

Source: Hsieh, Chang, Lin, Keerthi and Sundararajan (2008), A dual coordinate descent method for large-scale linear SVM,
which has no equalities.
"""

import numpy as np

from formulations.numerics.arrays import Array
from svm_qp.runtime.jit import compiled
from svm_qp.solvers.base import Settings
from svm_qp.solvers.linalg.compressed_rows import squared_lengths
from svm_qp.solvers.linalg.row_loops import point_of, prefetch_sparse
from svm_qp.solvers.linalg.rows import Rows

_UNSHRINKING_EPOCHS = (8, 40)


def coordinate_ascent(rows: Rows, v: Array, alpha: Array, passes: float, settings: Settings) -> float:
    """Improve v and alpha in place, for the work of so many passes over the data. Returns the violation left."""
    form = rows.form
    all_rows = np.arange(len(alpha))
    lengths = form.on_rows(squared_lengths(rows.parts[1], rows.parts[3]))
    penalty = 0.1 * float(lengths.mean()) or 1.0
    penalties = penalty / (len(form.q) * form.intercept_sizes**2) if form.coupled else np.full(len(form.q), penalty)
    curvature = np.maximum(lengths + form.d + (penalties * form.c**2).sum(axis=1), 1e-9 * penalty)
    v[: rows.features] = rows.add(all_rows, alpha, np.zeros(rows.size))[: rows.features]
    imbalance = -form.imbalance(alpha).value
    coefficients = (np.array(form.p), np.array(form.u), np.array(form.d), curvature)
    random = np.random.default_rng(0)
    active = all_rows
    violation = np.inf
    work = 0
    for epoch in range(int(20 * passes)):
        if epoch in _UNSHRINKING_EPOCHS:
            active = all_rows
        work += len(active)
        active, violation = _epoch(
            *rows.parts[1:], *coefficients, random.permutation(active), v, alpha, penalties, imbalance, violation
        )
        v[rows.features :] += penalties * imbalance
        if work > passes * len(alpha) or violation < 1e-4 * np.abs(form.p[:1]).max() or settings.expired:
            break
    return violation


@compiled
def _epoch(
    data: Array, indices: Array, indptr: Array, point: Array, sign: Array, c: Array,
    p: Array, u: Array, d: Array, curvature: Array,
    active: Array, v: Array, alpha: Array, penalties: Array, imbalance: Array, band: float,
) -> tuple[Array, float]:  # fmt: skip
    """One step for each active row. Shrinking drops the rows at a bound that have more than `band` to spare."""
    width = len(v) - c.shape[1]
    kept = 0
    worst = 0.0
    for k, i in enumerate(active):
        prefetch_sparse(data, indices, indptr[point_of(point, active[min(k + 4, len(active) - 1)])])
        j = point_of(point, i)
        start, stop = indptr[j], indptr[j + np.uint64(1)]
        score = 0.0
        for e in range(start, stop):
            score += data[e] * v[indices[e]]
        r = p[i] - sign[i] * score - d[i] * alpha[i]
        for f in range(c.shape[1]):
            r -= c[i, f] * v[width + f]
        if (alpha[i] == 0 and r < -band) or (alpha[i] == u[i] and r > band):
            continue
        active[kept] = i
        kept += 1
        new = min(max(alpha[i] + r / curvature[i], 0.0), u[i])
        if new != alpha[i]:
            worst = max(worst, abs(r))
            step = new - alpha[i]
            alpha[i] = new
            for e in range(start, stop):
                v[indices[e]] += step * sign[i] * data[e]
            for f in range(c.shape[1]):
                imbalance[f] += step * c[i, f]
                v[width + f] += penalties[f] * step * c[i, f]
    return active[:kept], worst
