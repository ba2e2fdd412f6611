"""Newton's method on the weights themselves: for the penalty |w|_1, and for 1/2 |w|^2 on few dense columns.

This is the method of multipliers. A round adds -|alpha - alpha_0|^2 / (2 sigma) to the dual, which turns each hinge
into Huber's loss, with the slope alpha_i = clip(alpha_0i + sigma r_i, 0, u_i). It minimises the smoothed primal, takes
those slopes as the next alpha_0, and raises sigma. A squared hinge needs no smoothing once sigma has passed 1 / d.

A step minimises the penalty plus the quadratic model of the losses, to whose Hessian only the rows with a free
multiplier add, and then searches along that line. Under 1/2 |w|^2 that is one Cholesky factorisation. Under |w|_1 it is
a lasso on a working set of columns, damped as by Levenberg and Marquardt. An active-set method solves it exactly,
whatever the scales of the columns. On many sparse columns, coordinate descent goes first and often suffices.

The residuals are updated and never recomputed, so the last rounds act as iterative refinement. The method ends when the
KKT conditions hold to rounding. All of it is in `svm_qp/compiled/primal.pyx`, since a small fit has no time for Python.

Sources: Rockafellar (1976), Augmented Lagrangians and applications of the proximal point algorithm in convex
programming. Mangasarian (2002), A finite Newton method for classification. Lee, Sun and Saunders (2014), Proximal
Newton-type methods for minimizing composite functions. For the lasso: Osborne, Presnell and Turlach (2000), A new
approach to variable selection in least squares problems; and Yuan, Ho and Lin (2012), An improved GLMNET for
L1-regularized logistic regression.
"""

import math
import time

import numpy as np
import scipy.sparse as sp

from formulations.standard_form.form import Candidate
from formulations.standard_form.forms import Forms
from formulations.standard_form.penalties import Lasso
from svm_qp.runtime import limits
from svm_qp.solvers.base import Proposal, Settings, Status

_MOST_COLUMNS = 150
_MOST_WORK = 5e7
"""The multiplications that form one Hessian, if every row is free."""
_NARROW_STEPS, _L1_STEPS = 300, 2_000
"""After so many steps, a problem counts as stalled."""
_WORK_BETWEEN_CHECKS = 2e7


def has_l1_penalty(forms: Forms) -> bool:
    """Whether w is charged |w|_1, which no other native method takes."""
    return isinstance(forms.joined.penalty, Lasso)


def is_narrow(forms: Forms) -> bool:
    """Whether the problems have few dense columns, a loss on every row, and no intercept."""
    form, space = forms.joined, forms.space
    if not space.explicit or sp.issparse(space.X) or forms.q.size or len(form.hard) or form.lower is not None:
        return False
    columns, rows = space.dimension, int(forms.rows.sizes.max())
    return columns <= _MOST_COLUMNS and rows * columns**2 <= _MOST_WORK


def solve_primal(forms: Forms, settings: Settings, max_iter: float = math.inf) -> list[Proposal[Candidate]]:
    """Propose an answer to each problem of the set, from 0. The time is shared equally among them."""
    from svm_qp.compiled.primal import Newton

    started = time.perf_counter()
    form, X, is_l1 = forms.joined, forms.space.X, has_l1_penalty(forms)
    most_steps = math.ceil(min(max_iter, _L1_STEPS if is_l1 else _NARROW_STEPS))
    method = Newton(
        X if sp.issparse(X) else np.ascontiguousarray(X),
        np.ascontiguousarray(forms.point, np.intp),
        np.ascontiguousarray(forms.rows.ends, np.intp),
        **{name: np.ascontiguousarray(getattr(form, name), float) for name in ("sign", "p", "u", "d", "c")},
        q=np.ascontiguousarray(forms.q, float),
        is_l1=is_l1,
        largest_order=limits.current().order(matrices=2.5, most=2**15),
        most_steps=most_steps,
    )
    while method.solved < len(forms) and not settings.expired:
        method.advance(_WORK_BETWEEN_CHECKS)
        if settings.report:
            settings.report(method.error)

    seconds, columns = (time.perf_counter() - started) / len(forms), X.shape[1]
    proposals = []
    for k, (x, steps) in enumerate(zip(method.points, method.steps.tolist(), strict=True)):
        status: Status = "converged"
        if not method.converged[k]:
            status = "time_limit" if k >= method.solved else "iteration_limit" if steps >= max_iter else "stalled"
        point = Candidate(method.alphas[forms.rows[k]], x[:columns], x[columns:])
        proposals.append(Proposal(point, status, steps, is_settled=status == "converged", seconds=seconds))
    return proposals
