"""Solve the standard form with a kernel and coupled equalities, by the method of multipliers around decomposition.

A step of SMO moves two multipliers, which can keep one equality and no more. So the equalities go into the objective:

    maximise  the dual objective - b.(c' alpha - q) - 1/2 |M' (c' alpha - q)|^2    over the box alone,

after which b grows by M M' (c' alpha - q). The matrix M makes the columns of E = c M orthogonal and of one length, so
the penalty adds E E' to Q and weighs all equalities alike. Once the free rows show, the active-set method solves for
them under the true equalities.

Source: Nocedal and Wright (2006), Numerical Optimization, section 17.4, for the bound-constrained formulation.
"""

from dataclasses import replace

import numpy as np

from formulations.numerics.arrays import Array
from formulations.standard_form.form import Candidate, StandardForm
from svm_qp.solvers.base import Start, Status
from svm_qp.solvers.finish.active_set import settle
from svm_qp.solvers.linalg.coupling import InterceptBasis
from svm_qp.solvers.linalg.kkt import TooLargeError
from svm_qp.solvers.native.budget import Budget, StopError
from svm_qp.solvers.native.kernel.decomposition import ROUNDING_LEVEL, Decomposition
from svm_qp.solvers.native.kernel.dual import Dual
from svm_qp.solvers.native.kernel.hessian import Hessian
from svm_qp.solvers.spaces import CachedKernelSpace

_PENALTY = 0.3
"""The mean diagonal entry of E E', relative to that of Q. A greater one would shorten the steps of SMO."""
_TOLERANCES = (1e-2, 1e-3, 1e-4, 1e-6, 1e-8, 1e-10, 1e-12, 1e-14)
_FIRST_TO_SETTLE = 1e-4
_MAX_UPDATES = 30
"""Of b, at one tolerance."""


class _PenalisedHessian(Hessian):
    """Q + E E'"""

    def __init__(self, Q: Hessian, E: Array) -> None:
        super().__init__(Q.space, Q.point, Q.e, Q.curvature, Q.memory)
        self.E = E
        self.diagonal = self.diagonal + np.einsum("ij,ij->i", E, E)

    def block(self, rows: Array, columns: Array, ridge: float = 0.0) -> Array:
        Q = super().block(rows, columns, ridge)
        Q += self.E[rows] @ self.E[columns].T
        return Q

    def times(self, columns: Array, step: Array, at: Array) -> Array:
        return np.asarray(super().times(columns, step, at) + self.E[at] @ (step @ self.E[columns]))


class _MethodOfMultipliers:
    """`dual` is the problem over the box, whose variables are the form's alpha."""

    def __init__(self, form: StandardForm, start: Start | None, budget: Budget) -> None:
        assert isinstance(form.space, CachedKernelSpace)
        self.form = form
        box_only = replace(form, c=form.c[:, :0], q=form.q[:0])
        self.dual = Dual(box_only, form.space, None, budget.settings.memory, merge=False)

        basic = InterceptBasis(form, np.arange(len(form))).basic
        R = np.linalg.qr(form.c[:, basic], mode="r")
        square_length = _PENALTY * (self.dual.Q.diagonal.sum() or 1.0) / len(R)
        self.M = np.zeros((len(form.q), len(R)))
        self.M[basic] = np.linalg.inv(R) * np.sqrt(square_length)
        self.dual.Q = _PenalisedHessian(self.dual.Q, form.c @ self.M)

        self.b = np.zeros(len(form.q)) if start is None or start.b is None else start.b.copy()
        if start is not None:
            self.dual.x[:] = np.clip(start.alpha, 0.0, form.u)
        self.unshrink()
        self.dual.target_scale = form.target_size or float(np.abs(self.dual.g).max())
        self.decomposition = Decomposition(self.dual, budget)

    def _pull(self) -> Array:
        """The penalty's own estimate of what b lacks."""
        return np.asarray(-self.M @ (self.form.imbalance(self.dual.x).value @ self.M))

    def point(self) -> Candidate:
        """The present point, in the terms of the form."""
        alpha = self.dual.x.copy()
        return Candidate(alpha, self.form.combine(alpha), self.b + self._pull())

    def unshrink(self) -> None:
        """Make every row active, and rebuild the gradient."""
        self.dual.unshrink()
        self.dual.g -= self.form.offsets(self.b + self._pull())

    def run(self, tolerance: float) -> bool:
        """Until neither a row's violation nor an update of b exceeds the relative tolerance. False if it stalls."""
        dual = self.dual
        goal = tolerance * dual.target_scale
        for _ in range(_MAX_UPDATES):
            if not self.decomposition.run(tolerance, ROUNDING_LEVEL * dual.target_scale):
                return False
            step = self._pull()
            self.b += step
            self.unshrink()
            if np.abs(self.form.offsets(step)).max() <= 10 * goal and dual.violation() <= 10 * goal:
                return True
        return False


def solve_penalised(form: StandardForm, start: Start | None, budget: Budget) -> tuple[Candidate, Status]:
    """Tighten the tolerance until the active-set method reaches the optimum, or decomposition stalls."""
    method = _MethodOfMultipliers(form, start, budget)
    can_factorise = True
    try:
        for tolerance in _TOLERANCES:
            if not method.run(tolerance):
                break
            if tolerance <= _FIRST_TO_SETTLE and can_factorise:
                try:
                    if optimum := settle(form, method.point(), rounds=6):
                        return optimum, "converged"
                except TooLargeError:
                    can_factorise = False
    except StopError as stop:
        return method.point(), stop.status
    return method.point(), "stalled"
