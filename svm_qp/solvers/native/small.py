"""Solve all the small problems of a set in compiled code, to rounding level.

1. SMO with second-order selection guesses which multipliers are free. It takes a few steps for each row at most, which
   is too few for shrinking to pay.
2. A primal active-set method makes the guess exact. It keeps a Cholesky factor of the Hessian on independent free rows,
   and updates it as a row enters or leaves. A row that depends on those, as happens with few features or with copies,
   moves along a direction of no curvature until some row meets a bound.
3. The gradient is computed afresh, and the last Newton step repeated, until the KKT conditions hold to rounding.

The loops are in `svm_qp/compiled/small.pyx`.

Sources: Fan, Chen and Lin (2005), Working set selection using second order information for training support vector
machines; Scheinberg (2006), An efficient implementation of an active set method for SVMs.
"""

import time

import numpy as np
import scipy.sparse as sp

from formulations.naming.pickling import filled
from formulations.numerics.arrays import Array, dense, used_columns
from formulations.standard_form.form import Candidate
from formulations.standard_form.forms import Forms
from formulations.standard_form.kernel_space import KernelSpace
from formulations.standard_form.space import Space
from svm_qp.compiled.small import Outcome, solve_duals
from svm_qp.runtime import limits, threads
from svm_qp.solvers.base import Proposal, Settings, Status
from svm_qp.solvers.gram.cache import shared
from svm_qp.solvers.gram.evaluation import gram_of
from svm_qp.solvers.spaces import working_coefficients

MAX_ROWS = 1_500
"""Beyond this the general methods are quicker."""
_MAX_FEATURE_ENTRIES = 10**6
_ENTRIES_FOR_A_THREAD = 200_000
"""Problems whose Hessians have so many entries in all take about a millisecond."""
_ENTRIES_FOR_A_CALL = 100_000
"""So many kernel values take as long as the Python around one problem."""


def solve_small(forms: Forms, settings: Settings, max_iter: float) -> list[Proposal[Candidate] | None]:
    """Return a proposal for each small problem, and None for the others. One that "stalled" can start another method.

    The multipliers' lower bounds must be 0.
    """
    form, space, sizes = forms.joined, forms.space.stated, forms.rows.sizes
    room = limits.Limits(memory=settings.memory)
    small = (sizes <= room.order(3, MAX_ROWS)).nonzero()[0]
    if form.coupled or len(small) == 0:
        return [None] * len(forms)
    started = time.perf_counter()
    entries = int(sizes[small] @ sizes[small])
    is_worth_sharing = space.explicit or space.count**2 <= 2 * entries + _ENTRIES_FOR_A_CALL * len(small)
    points, columns = _points(space, room) if is_worth_sharing or len(forms) == 1 else (None, None)
    if points is None and len(forms) == 1:
        return [None]
    if points is None:  # each problem takes its own
        return [solve_small(Forms.of(each), settings, max_iter)[0] for each in forms]

    count = len(forms)
    alpha = np.zeros(len(form)) if settings.start is None else np.array(settings.start.alpha, dtype=float)
    W, b = np.empty((count, points.shape[1] if space.explicit else 0)), np.empty(forms.q.shape)
    outcomes, iterations = np.zeros((2, count), np.intp)
    rows = forms.rows.starts, forms.rows.ends, forms.point, form.sign, form.p, form.u, form.d
    c = working_coefficients(form)
    max_iter = 0 if settings.expired else max_iter

    def solve(problems: Array) -> None:
        results = alpha, W, b, outcomes, iterations
        solve_duals(
            points, space.explicit, *rows, c, forms.q, problems, max_iter, lambda: not settings.expired, *results
        )

    parts = min(len(small), entries // _ENTRIES_FOR_A_THREAD)
    threads.each(solve, np.array_split(small, min(parts, 4 * threads.thread_count())) if parts > 1 else [small])

    if not space.explicit:
        w = form.beta(alpha)
    elif columns is None:
        w = W.ravel()
    else:
        w = np.zeros(count * space.dimension)
        w.reshape(count, -1)[:, columns] = W
    statuses: dict[int, Status] = {
        Outcome.UNSOLVED: "stalled",
        Outcome.STOPPED: "time_limit" if settings.expired else "iteration_limit",
    }
    settled = Outcome.SETTLED if len(form.side_rows) == 0 else None  # the finish puts a weight exactly on its bound
    seconds = (time.perf_counter() - started) / len(small)
    proposals: list[Proposal[Candidate] | None] = [None] * count
    candidates, ends, steps = forms.parts(Candidate(alpha, w, b.ravel())), outcomes.tolist(), iterations.tolist()
    for k in small.tolist():
        status = statuses.get(ends[k], "converged")
        proposals[k] = filled(
            Proposal,
            candidate=candidates[k] if status == "converged" else Candidate(candidates[k].alpha),
            status=status,
            iterations=steps[k],
            is_settled=ends[k] == settled,
            seconds=seconds,
            sides={},
        )
    return proposals


def _points(space: Space, room: limits.Limits) -> tuple[Array | None, Array | None]:
    """Return the Gram matrix or the dense features, or None if too large, and the columns kept of sparse features."""
    if not space.explicit:
        return (_gram(space) if space.count <= room.order(2, 4 * MAX_ROWS) else None), None
    X, columns = used_columns(space.X) if sp.issparse(space.X) else (space.X, None)
    if X.shape[0] * X.shape[1] > room.entries(6, _MAX_FEATURE_ENTRIES):
        return None, None
    return np.ascontiguousarray(dense(X)), columns


def _gram(space: Space) -> Array:
    """Return the whole Gram matrix, from a cache if other problems on the same data keep one."""
    assert isinstance(space, KernelSpace)
    everything = np.arange(space.count)
    if space.matrix is not None:
        return np.ascontiguousarray(space.matrix)
    if common := shared(space.kernel, space.data):
        return common.block(space.rows, space.rows)
    return gram_of(space.kernel, space.X, space.landmarks).block(everything, everything)
