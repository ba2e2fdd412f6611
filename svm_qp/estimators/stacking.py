"""Fit all of an estimator's problems together: one Gram matrix, one run of LIBSVM, and a finish and a check in bulk.

Each estimator describes its problems as a `Family`. Any that is not certified this way is solved alone afterwards.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.data import checks
from formulations.data.dataset import Dataset
from formulations.gram.whole import WholeGram
from formulations.kernels.kernel import Kernel
from formulations.naming.pickling import filled
from formulations.numerics.arrays import Array, dense
from formulations.standard_form.stack import Stack
from svm_qp.core.model import Model
from svm_qp.duality.stacked import judge_stack
from svm_qp.estimators.families import Family
from svm_qp.estimators.fitting import Fits
from svm_qp.estimators.pairs import Layout
from svm_qp.runtime import threads
from svm_qp.solvers import libsvm_calls
from svm_qp.solvers.finish.stacked import settle_stack

_STACK_ENTRIES = 2**20
_UNTHREADED_ROWS = 200
"""Up to here BLAS gains nothing from being held to one thread, and holding it takes time."""
_FEW_ROWS = 1_200
"""With features and fewer rows, the finish is cheap enough to try even where LIBSVM was cut off."""
_LIBSVM_TOL = 1e-4
"""Tight enough that the free rows are right, or nearly. The finish does the rest."""

libsvm_calls.sklearn_classes()  # before anyone can replace them with ours


def fit_together(family: Family, kernel: Kernel, data: Dataset, codes: Array | None, tol: float) -> list[Fits]:
    """The fits that are certified and settled. `codes` holds each row's class, for a classifier."""
    rows = data.kept
    with threads.one_blas_thread() if len(rows) > _UNTHREADED_ROWS else nullcontext():
        y = codes if codes is not None or data.y is None else checks.vector("y", data.y, len(data))
        y = None if y is None else y[rows]
        bounds = family.cost * data.sample_weight[rows]
        layout = Layout.of(len(rows), None if codes is None else y)
        gram = WholeGram.of(kernel, data.X, rows, may_shift=family.has_intercept)
        if gram is None:
            return []
        limit = _iteration_limit(int(layout.sizes.max()))
        stopping = {"tol": _LIBSVM_TOL * family.scale(y, bounds), "max_iter": limit}
        libsvm = libsvm_calls.fitted(family.name, gram.K, y, bounds, **stopping, **family.parameters)
        if libsvm is None:
            return []
        table = np.zeros((len(rows), len(libsvm.dual_coef_)))
        table[libsvm.support_] = libsvm.dual_coef_.T
        iterations = np.maximum(np.atleast_1d(libsvm.n_iter_), 1)
        proposal = _Proposal(family, kernel, data, rows, y, bounds, gram, layout, table, iterations)
        is_promising = (iterations < limit) | (layout.sizes < _FEW_ROWS) & (gram.features is not None)
        groups = _like_sizes(layout, table, np.flatnonzero(is_promising))
        with np.errstate(all="ignore"):  # a problem whose numbers go wrong is left uncertified
            return [proposal.certified(problems, tol) for problems in groups]


def _iteration_limit(rows: int) -> int:
    """About as many as take the time that the native solver would. Each iteration is a pass over the rows."""
    return 30 * rows + min(6_000_000 // rows, 50_000)


@dataclass(frozen=True, eq=False)
class _Proposal:
    """LIBSVM's answer to every problem.

    Attributes:
        rows: The positions in the data of the Gram matrix's points. `y`, `bounds` and `table` have a line for each.
        table: LIBSVM's coefficients, with a column for each other class.
    """

    family: Family
    kernel: Kernel
    data: Dataset
    rows: Array
    y: Array | None
    bounds: Array
    gram: WholeGram
    layout: Layout
    table: Array
    iterations: Array

    def certified(self, problems: Array, tol: float) -> Fits:
        """Those of these problems that the finish settles and the checker accepts."""
        family = self.family
        points, sign, columns = self.layout.lines(problems)
        is_real = sign != 0
        form = family.form(sign, self.bounds[points] * is_real, None if self.y is None else self.y[points])
        stack = Stack(self.gram, points, *form)
        alpha, b, is_settled = settle_stack(stack, family.multipliers(stack, self.table[points, columns] * is_real))
        certificates = judge_stack(stack, alpha, b, tol)
        unit, intercepts = family.model(b)

        good = np.flatnonzero(is_settled & (unit > 0) & [each is not None for each in certificates])
        problems, points = problems[good], points[good]
        beta = stack.per_point(stack.sign * alpha)[good] / unit[good, None]
        explicit, intercepts = self._in_features(points, beta, intercepts[good])
        line, place = np.nonzero(beta)
        return Fits(
            problems=problems,
            b=intercepts,
            iterations=self.iterations[problems],
            certificates=[each for k in good.tolist() if (each := certificates[k])],
            explicit=explicit,
            solvers=["libsvm"] * len(good),
            owners=problems[line],
            support=self.rows[points[line, place]],
            coefficients=beta[line, place],
        )

    def _in_features(self, points: Array, beta: Array, b: Array) -> tuple[list[Model | None], Array]:
        """Each model as w = sum_j beta_j phi_j, if the kernel has features, and the intercepts without their shift."""
        features: Any = self.gram.features
        shift = self.gram.shift
        if features is None:
            return [None] * len(b), b
        if not sp.issparse(features) and beta.size * features.shape[1] <= _STACK_ENTRIES // 16:
            W = (beta[:, None, :] @ features[points])[:, 0]
        else:
            line, place = np.nonzero(beta)
            W = dense(
                sp.csr_array((beta[line, place], (line, points[line, place])), (len(b), len(self.rows))) @ features
            )
        pairs = zip(W, b.tolist(), strict=True)
        models: list[Model | None] = [
            filled(Model, columns=self.data.columns, kernel=self.kernel, weights=w, b=each, shift=shift)
            for w, each in pairs
        ]
        return models, b if shift is None else b - W @ shift


def _like_sizes(layout: Layout, table: Array, problems: Array) -> Iterator[Array]:
    """Groups whose blocks of K need little padding."""
    if (len(problems) and len(layout.sizes) * layout.sizes.max() ** 2 <= _STACK_ENTRIES) or len(problems) == 1:
        yield problems
        return
    supports = np.maximum(layout.counts(table != 0), 1)
    problems = problems[np.lexsort((-supports[problems], -np.log2(layout.sizes[problems]).round()))]
    while len(problems):
        count = max(_STACK_ENTRIES // int(layout.sizes[problems[0]] * supports[problems[0]]), 1)
        yield problems[:count]
        problems = problems[count:]
