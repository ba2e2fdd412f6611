"""The missing half of a candidate, from the KKT conditions: w from the multipliers, or multipliers from w and b.

Under a smooth penalty, stationarity is the equation w = sum_i alpha_i a_i. Given w, that is a least-squares problem for
alpha in its box, which SciPy solves by the method of Stark and Parker, "Bounded-variable least-squares" (1995).

Under |w|_1, with v = sum_i alpha_i a_i, the halves are optimal together exactly when

    v_j = sign(w_j) where w_j is not 0,    r_i <= 0 where alpha_i < u_i,    r_i >= 0 where alpha_i > 0.

This is the complementary slackness of a linear program. Given one half, it describes a polyhedron for the other.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from formulations.numerics.arrays import EPS, Array, Matrix, dense, stored, used_columns
from formulations.numerics.rounding import Measured, zero_tolerance
from formulations.standard_form.form import Candidate, StandardForm
from formulations.standard_form.penalties import Lasso
from svm_qp.runtime import limits
from svm_qp.solvers.linalg.projection import project, scaled_rows

_MAX_ENTRIES = 30_000_000
_BAND_WIDTHS = (0.0, 1e-11, 1e-9, 1e-7, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)  # relative to a typical score


def _method(form: StandardForm) -> "ByStationarity | ByComplementarity":
    return ByComplementarity(form) if isinstance(form.penalty, Lasso) else ByStationarity(form)


def recover_w(form: StandardForm, alpha: Array) -> Array:
    """The w that these multipliers imply."""
    return _method(form).recover_w(alpha)


def fitted_multipliers(form: StandardForm, w: Array, r: Measured) -> Iterator[Array]:
    """Guesses at alpha, from ever wider bands around the margin.

    A row outside the band gets the slope of its loss. Those inside get the values in their box that come
    nearest to stationarity and to the equalities, which an optimal point satisfies exactly.
    """
    if form.lower is not None:
        shifted = Measured(r.value - form.d * form.lower, r.error, r.size)
        yield from map(
            form.from_excess, fitted_multipliers(form.excess, form.point_in_excess(Candidate(w=w)).w, shifted)
        )
        return
    method = _method(form)
    typical_score = np.median(np.abs(form.p - r.value)[form.sample >= 0])
    scale = max(form.target_size or r.size.mean(), typical_score)
    previous_count = -1
    for width in _BAND_WIDTHS:
        band = np.flatnonzero((np.abs(r.value) <= 8 * zero_tolerance(r) + width * scale) & (form.d == 0))
        thresholded = method.thresholded(w, width * scale)
        count = len(band) + int(np.sum(thresholded == 0))
        if count == previous_count:  # both sets only grow, so this guess would be the last one again
            continue
        previous_count = count
        alpha = form.slope(r.value)
        fitted = not limits.current().overdue and (len(band) == 0 or method.fit_alpha(thresholded, alpha, band))
        yield alpha
        if not fitted:
            return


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


@dataclass(frozen=True)
class ByComplementarity:
    """Recovery under |w|_1. The unknown weights are scaled by their columns' sizes."""

    form: StandardForm

    def recover_w(self, alpha: Array) -> Array:
        """The best w found by reading alpha with several tolerances for what is at a bound."""
        form = self.form
        beta = form.beta(alpha)
        v = form.space.measure_combination(beta)
        magnitude = np.abs(v.value) / form.penalty.dual_scaling(form.space, beta) + zero_tolerance(v)
        rows = scaled_rows(form, np.arange(len(form)), form.column_sizes)
        best: Array = np.zeros(form.space.dimension)
        least = np.inf
        seen = set()
        for tolerance in (1e-13, 1e-8, 1e-5):
            if limits.current().overdue:
                break
            J = np.flatnonzero(magnitude >= 1 - tolerance)  # the weights that need not be 0
            positive = alpha > tolerance * alpha.max()
            below_bound = alpha < form.u * (1 - tolerance)
            pattern = (len(J), np.count_nonzero(positive), np.count_nonzero(below_bound))
            if len(J) == 0 or pattern in seen:
                continue
            seen.add(pattern)
            M = rows[:, np.concatenate([J, len(best) + np.arange(len(form.q))])]
            low = np.where(below_bound, form.p, -np.inf)
            high = np.where(positive, form.p, np.inf)
            signs = np.concatenate([np.sign(v.value[J]), np.zeros(len(form.q))])
            x = _feasible_point(M, low, high, *_half_lines(signs))
            w = np.bincount(J, x[: len(J)] / form.column_sizes[J], len(best))
            b = x[len(J) :]
            objective = np.abs(w).sum() + form.q @ b + form.loss(form.residuals(w, b).value).sum()
            if objective < least:
                best = w
                least = objective
        return best

    def thresholded(self, w: Array, negligible: float) -> Array:
        """w with 0 for each weight that moves no score by more than `negligible`. That frees its v_j."""
        return np.asarray(w * (np.abs(w) * self.form.column_sizes > negligible))

    def fit_alpha(self, w: Array, alpha: Array, band: Array) -> bool:
        """Set alpha in the band, given w and the multipliers outside it. No band is too large."""
        form = self.form
        alpha[band] = 0.0
        v = form.space.measure_combination(form.beta(alpha)).value
        imbalance = form.imbalance(alpha).value
        low = np.concatenate([(np.where(w == 0, -1, np.sign(w)) - v) / form.column_sizes, imbalance])
        high = np.concatenate([(np.where(w == 0, 1, np.sign(w)) - v) / form.column_sizes, imbalance])
        M = scaled_rows(form, band, form.column_sizes).T.tocsr()
        alpha[band] = _feasible_point(M, low, high, np.zeros(len(band)), form.u[band])
        return True


def _half_lines(signs: Array) -> tuple[Array, Array]:
    """The bounds that give each unknown its sign. A sign of 0 leaves it free."""
    return np.where(signs > 0, 0.0, -np.inf), np.where(signs < 0, 0.0, np.inf)


def _feasible_point(M: Matrix, low: Array, high: Array, least: Array, most: Array) -> Array:
    """An x in its box with low <= M x <= high, or near that. Mostly the equalities alone give it."""
    x = np.zeros(M.shape[1])
    equal = np.flatnonzero(low == high)
    if 0 < len(equal) * len(x) <= limits.current().entries(4, _MAX_ENTRIES) and not limits.current().overdue:
        E = M[equal].toarray()
        for _ in range(2):
            x += np.linalg.lstsq(E, low[equal] - E @ x)[0]
    identity = sp.eye_array(len(x))
    G = sp.vstack([M, -M, identity, -identity], format="csr")
    h = np.concatenate([low, -high, least, -most])
    G, h = G[np.isfinite(h)], h[np.isfinite(h)]
    for _ in range(2):
        if np.all(h - G @ x <= 8 * EPS * (abs(G) @ np.abs(x) + np.abs(h))):
            break
        x += project(G, h - G @ x)[0]
    return np.asarray(np.clip(x, least, most))
