"""The missing half of a candidate under the penalty |w|_1, where neither half gives the other by a formula.

With v = sum_i alpha_i a_i, the two are optimal together exactly when

    v_j = sign(w_j) where w_j is not 0,    r_i <= 0 where alpha_i < u_i,    r_i >= 0 where alpha_i > 0.

This is the complementary slackness of a linear program. Given one half, it describes a polyhedron for the other.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from formulations.numerics.arrays import EPS, Array, Matrix
from formulations.numerics.rounding import zero_tolerance
from formulations.standard_form.form import StandardForm
from svm_qp.duality.projection import project
from svm_qp.duality.side_rows import scaled_rows
from svm_qp.runtime import limits

_MAX_ENTRIES = 30_000_000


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
