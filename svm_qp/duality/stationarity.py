"""The missing half of a candidate under a smooth penalty, from stationarity: w = sum_i alpha_i a_i.

Given alpha, that is a formula for w. Given w, it is a least-squares problem for alpha in its box, which SciPy solves
by the method of Stark and Parker, "Bounded-variable least-squares: an algorithm and applications" (1995).
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from formulations.numerics.arrays import EPS, Array, dense, stored, used_columns
from formulations.standard_form.form import StandardForm
from svm_qp.runtime import limits

_MAX_ENTRIES = 30_000_000


def cancels(form: StandardForm, alpha: Array) -> bool:
    """Whether sum_i alpha_i a_i cannot be told from 0."""
    return form.space.is_zero(form.space.measure_combination(form.beta(alpha)))


@dataclass(frozen=True)
class ByStationarity:
    """Recovery where the Lagrangian has one minimiser in w."""

    form: StandardForm

    def recover_w(self, alpha: Array) -> Array:
        """That minimiser, or exactly 0 where sum_i alpha_i a_i cancels down to rounding."""
        form = self.form
        v = form.space.measure_combination(form.beta(alpha))
        return np.zeros_like(v.value) if form.space.is_zero(v) else form.penalty.recover(v.value, alpha)

    def thresholded(self, w: Array, negligible: float) -> Array:
        """w as it is, since a weight of 0 means nothing special here."""
        return w

    def fit_alpha(self, w: Array, alpha: Array, band: Array) -> bool:
        """Set alpha in the band, given w and the multipliers outside it. False if the band is too large for that."""
        from scipy.optimize import lsq_linear

        form = self.form
        A, used = used_columns(form.vectors(band))
        if A.shape[0] * A.shape[1] > limits.current().entries(4, _MAX_ENTRIES) and sp.issparse(A):
            return False

        # M has a row for each coordinate's stationarity, and then one for each intercept's equality.
        gradient = form.penalty.tightening_gradient(w)
        M = np.hstack([dense(A) if gradient is None else dense(A) - gradient[used], form.c[band]]).T
        weights = np.abs(M).max(axis=1)
        weights = 1 / np.where(weights > 0, weights, max(np.abs(stored(A)).max(initial=0.0), 1.0))
        weights[len(used) :] *= 1e3  # the dual bound needs the equalities more than it needs stationarity
        # At the tightening's kink no exact fit need exist, and the least |sum_i alpha_i a_i| is wanted.
        at_kink = gradient is not None and not w.any()
        if at_kink:
            weights[: len(used)] = weights[: len(used)].min()
        M *= weights[:, None]

        def residual() -> Array:
            stationarity = form.penalty.gradient(w) - form.space.measure_combination(form.beta(alpha)).value
            if gradient is not None:
                stationarity += gradient * alpha.sum()
            return np.asarray(weights * np.concatenate([stationarity[used], form.imbalance(alpha).value]))

        alpha[band] = 0.0
        target = residual()
        unit = np.abs(target).max()
        if unit == 0:
            return True
        u = form.u[band]
        fit = lsq_linear(M, target / unit, (0, u / unit), method="bvls", tol=EPS**2, max_iter=10 * min(M.shape) + 50)
        alpha[band] = np.where(fit.active_mask > 0, u, np.clip(fit.x * unit, 0, u))

        free = np.flatnonzero((alpha[band] > 0) & (alpha[band] < u))
        equations = slice(len(used) if at_kink else 0, None)
        for _ in range(2):  # iterative refinement
            step = np.linalg.lstsq(M[equations, free], residual()[equations])[0]
            alpha[band[free]] = np.clip(alpha[band[free]] + step, 0, u[free])
        return True
