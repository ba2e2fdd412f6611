"""A start for wide, sparse problems, by dual coordinate ascent with shrinking. Each step reads one row.

A single multiplier cannot move under an equality. The equalities are therefore penalised, as in an augmented
Lagrangian, and b is their multiplier.

Source: Hsieh, Chang, Lin, Keerthi and Sundararajan (2008), A dual coordinate descent method for large-scale linear SVM,
which has no equalities.
"""

import numpy as np

from formulations.numerics.arrays import Array
from svm_qp.solvers.base import Settings
from svm_qp.solvers.linalg.rows import Rows

_UNSHRINKING_EPOCHS = (8, 40)


def coordinate_ascent(rows: Rows, v: Array, alpha: Array, passes: float, settings: Settings) -> float:
    """Improve v and alpha in place, for the work of so many passes over the data. Returns the violation left."""
    form = rows.form
    all_rows = np.arange(len(alpha))
    lengths = rows.squared_lengths
    penalty = 0.1 * float(lengths.mean()) or 1.0
    penalties = penalty / (len(form.q) * form.intercept_sizes**2) if form.coupled else np.full(len(form.q), penalty)
    curvature = np.maximum(lengths + form.d + (penalties * form.c**2).sum(axis=1), 1e-9 * penalty)
    v[: rows.features] = rows.add(all_rows, alpha, np.zeros(rows.size))[: rows.features]
    imbalance = -form.imbalance(alpha).value
    coefficients = np.column_stack([form.p, form.u, form.d, 1 / curvature])
    random = np.random.default_rng(0)
    active = all_rows
    violation = np.inf
    work = 0
    for epoch in range(int(20 * passes)):
        if epoch in _UNSHRINKING_EPOCHS:
            active = all_rows
        work += len(active)
        active = random.permutation(active)
        kept, violation = rows.products.ascend(coefficients, active, v, alpha, penalties, imbalance, violation)
        active = active[:kept]
        v[rows.features :] += penalties * imbalance
        if work > passes * len(alpha) or violation < 1e-4 * np.abs(form.p[:1]).max() or settings.expired:
            break
    return violation
