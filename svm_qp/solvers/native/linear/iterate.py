"""The state of the augmented Lagrangian method, and the screening of rows.

Screening does for this method what shrinking does in LIBSVM. A row at a bound is screened out if its residual would
have to change by more than a `band` to free it. It keeps its multiplier, and is not read until the next screening.
That is a heuristic, so all rows are screened again before the method ends.

A screening need not read every row. By the Cauchy-Schwarz inequality, a move dv changes r_i by at most
|(a_i, c_i)| |dv|, so a row that had more than this to spare beyond the band is still outside it.
"""

import numpy as np

from formulations.numerics.arrays import Array
from formulations.standard_form.form import Candidate
from svm_qp.compiled import working_rows
from svm_qp.solvers.linalg.coupling import InterceptBasis
from svm_qp.solvers.linalg.rows import Rows


class Iterate:
    """v = (w, b), and alpha_i = clip(z_i, 0, u_i) with z_i = (centre_i + sigma r_i) / (1 + sigma d_i).

    Arrays named `all_...` have an entry for every row. r, z, alpha, centre, u and rate have one for each working row.

    Attributes:
        working: The rows that are not screened out.
        free: The positions in `working` of the free rows.
        rate: dz_i / dr_i.
        total: sum_i alpha_i (a_i, c_i), over all rows.
        band: The band of the last screening; infinite if no row is screened out.
        drift: The root mean square change of the working residuals since then. It stands in for that of the others.
        decrement: Minus the slope at the start of the last step.
        squared_move: |alpha - centre|^2 after that step.
        path_length: The sum of the root mean square changes over the steps since the caller last set it to 0.
        never_screen: Which rows were once screened out wrongly.
        clearance: For each screened-out row, a lower bound on the change in its residual that would have freed it at
            the last screening.
    """

    alpha: Array
    centre: Array
    u: Array

    def __init__(self, rows: Rows, v: Array, centre: Array, sigma: float, unit: float, band: float = np.inf) -> None:
        """`unit` is the size of a typical residual."""
        form = self.form = rows.form
        self.rows = rows
        self.v = v
        self.sigma = sigma
        self.steps = 0
        self.path_length = 0.0
        self.target_scale = form.target_size or 1e-6 * unit
        all_rows = np.arange(len(form))
        self.all_p = np.array(form.p)
        self.all_u = np.array(form.u)
        self.all_centre = centre
        r = self.all_p - rows.times(all_rows, v) if v.any() else self.all_p
        damping = 1 + sigma * form.d if len(form.curved) else 1
        self.all_alpha = np.clip((centre + sigma * r) / damping, 0, self.all_u)
        self.total = rows.add(all_rows, self.all_alpha, np.zeros(rows.size))
        self.never_screen = np.zeros(len(form), dtype=np.uint8)
        self.clearance = np.full(len(form), working_rows.WORKING)
        self.c_is_full = bool(form.c.all()) and not form.coupled
        self._select_working_rows(all_rows, r, band)
        self.update_multipliers()

    # What can be read from the state.

    @property
    def w(self) -> Array:
        """A view of the first part of v."""
        return self.v[: self.rows.features]

    @property
    def b(self) -> Array:
        """A view of the last part of v."""
        return self.v[self.rows.features :]

    def gradient(self) -> Array:
        """w - sum_i alpha_i a_i, and q - sum_i alpha_i c_i."""
        return np.concatenate((self.w, self.form.q)) - self.total

    def flat_intercepts(self, free: Array) -> Array | None:
        """Which intercepts none of these working rows involves, so that Newton's matrix has no curvature there.

        None if there is no such intercept.
        """
        if self.c_is_full and len(free):
            return None
        if self.form.coupled:
            flat = ~InterceptBasis(self.form, self.working[free]).basic
        else:
            flat = np.asarray(~self.form.c[self.working[free]].any(axis=0))
        return flat if flat.any() else None

    def residual_scale(self) -> float:
        """The size of the numbers in a residual, against which it counts as small."""
        b = self.b * self.form.intercept_sizes if self.form.coupled else self.b
        return float(self.target_scale + max(map(abs, b.tolist()), default=0.0))

    def estimate_gap(self) -> float:
        """The relative duality gap, as far as the working rows show it."""
        self._write_back()
        dual_gradient = self.r - self.form.d[self.working] * self.alpha
        room = np.where(np.isinf(self.u), self.alpha, self.u - self.alpha)
        objective = abs(self.all_p @ self.all_alpha - self.w @ self.w / 2)
        return float(np.maximum(room * dual_gradient, -self.alpha * dual_gradient).sum() / (objective or 1.0))

    def candidate(self) -> Candidate:
        """The present point, in the terms of the form."""
        self._write_back()
        w = np.bincount(self.rows.used, self.w, self.form.space.dimension)
        return Candidate(self.all_alpha.copy(), w, self.b.copy())

    # Steps.

    def advance(self, direction: Array, gradient: Array) -> bool:
        """Move to the minimum along a direction. False if the step stayed on one quadratic piece, uncut."""
        self.steps += 1
        change = self.rows.times(self.working, direction)
        self.decrement, t, distance, cut_short = working_rows.step(
            self.v, direction, gradient, self.rows.features, self.z, self.u, self.rate, change, self.band
        )
        if t == 0:
            return False
        crossings = self._move(change, t)
        self.path_length += distance
        return bool(crossings or cut_short)

    def minimise_flat_intercepts(self) -> None:
        """Minimise along each flat intercept alone, over all the rows, until one is free or the equality holds."""
        if self.form.coupled:
            self._minimise_flat_directions()
            return
        if (flat := self.flat_intercepts(self.free)) is None:
            return
        for k in np.flatnonzero(flat):
            self._write_back()
            imbalance = self.form.imbalance(self.all_alpha)
            unmet = imbalance.value[k] if abs(imbalance.value[k]) > imbalance.error[k] else 0.0
            place = self.rows.features + k
            self.total[place] = self.form.q[k] - unmet
            if unmet:
                self.screen(np.inf)
                self.update_multipliers()
                gradient = self.gradient()
                self.advance(-gradient * (np.arange(len(self.v)) == place) / self.sigma, gradient)

    def _minimise_flat_directions(self) -> None:
        """The same where the equalities are coupled. Each search frees a row, which takes one flat direction away."""
        for _ in self.form.q:
            basis = InterceptBasis(self.form, self.working[self.free])
            if basis.basic.all():
                return
            self._write_back()
            imbalance = self.form.imbalance(self.all_alpha)
            self.total[self.rows.features :] = self.form.q - imbalance.value
            db = basis.flat_descent(imbalance)
            if db is None:
                return
            self.screen(np.inf)
            self.update_multipliers()
            length = -(imbalance.value @ db) / self.sigma
            self.advance(np.concatenate([np.zeros(self.rows.features), length * db]), self.gradient())

    def recentre(self) -> float:
        """Make alpha the centre. Returns how far that moves it, over sigma, which is the worst KKT violation."""
        violation = np.abs(self.alpha - self.centre).max(initial=0.0) / self.sigma
        self.centre = self.alpha.copy()
        return float(violation)

    def update_multipliers(self) -> None:
        """Compute z and alpha again, after a change of the centre, of sigma or of the working rows."""
        self.rate = np.full(len(self.working), self.sigma)
        self.z = self.centre + self.sigma * self.r
        if len(self.form.curved):
            damping = 1 + self.sigma * self.form.d[self.working]
            self.rate = self.rate / damping
            self.z = self.z / damping
        self._move(np.zeros(len(self.z)), 0.0)  # a step of length 0 clips z and finds the free rows

    def _move(self, change: Array, t: float) -> int:
        """Lower the residuals by t change, which is then overwritten. Returns how many z cross a bound."""
        self.free, crossings, self.drift, self.squared_move = working_rows.move(
            self.r, self.z, self.alpha, self.centre, self.u, self.rate, self.r_screened, change, t
        )
        self.rows.add(self.working, change, self.total)
        return crossings

    # Screening.

    def screen(self, band: float) -> float:
        """Work on all the rows that a change of `band` in their residual would affect.

        Returns the worst violation among the rows that were screened out. Call `update_multipliers` next.
        """
        self._write_back()
        if self.band < np.inf:
            distance = float(np.linalg.norm(self.v - self.v_screened))
            near = working_rows.near_rows(self.clearance, self.rows.lengths, distance, band)
        else:
            near = np.flatnonzero(self.clearance <= band)
        if len(self.working) < len(self.form) / 16 or band < 1e-3 * self.target_scale:
            r = self.all_p[near] - self.rows.times(near, self.v)  # this clears the working rows' rounding too
        else:
            is_working = self.clearance[near] == working_rows.WORKING
            others = np.flatnonzero(~is_working)
            r = np.empty(len(near))
            r[np.flatnonzero(is_working)] = self.r
            r[others] = self.all_p[near[others]] - self.rows.times(near[others], self.v)
        return self._select_working_rows(near, r, band)

    def widen_band(self) -> None:
        """Screen with a wider band, and backtrack if a screened-out row now violates its KKT condition."""
        back = self.v_screened - self.v
        self.screen(2 * self.band)
        self.update_multipliers()
        self.advance(back, self.gradient())

    def bound_row_visits(self) -> int:
        """About how often rows at a bound have been read since the last screening, which a new one might save."""
        return (self.steps + 2 - self.steps_screened) * (len(self.working) - len(self.free))

    def _select_working_rows(self, near: Array, r: Array, band: float) -> float:
        """Choose among the rows `near`, whose residuals are r."""
        gradient = r - self.form.d[near] * self.all_alpha[near] if len(self.form.huber) else r  # only bounds matter
        all_rows = (self.all_alpha, self.all_centre, self.all_u, self.clearance, self.never_screen)
        kept, missed = working_rows.screen(near, gradient, *all_rows, self.sigma, band)
        self._work_on(near[kept], r[kept])
        self.band = band if len(kept) < len(self.form) else np.inf
        self.steps_screened = self.steps
        self.v_screened = self.v.copy()
        self.drift = 0.0
        return float(missed)

    def _work_on(self, working: Array, r: Array) -> None:
        self.working = working
        self.r = r
        self.r_screened = r.copy()
        self.alpha = self.all_alpha[working]
        self.centre = self.all_centre[working]
        self.u = self.all_u[working]

    def _write_back(self) -> None:
        self.all_alpha[self.working] = self.alpha
        self.all_centre[self.working] = self.centre

    # Iterative refinement.

    def fix_bound_rows(self) -> None:
        """Put multipliers that are all but at a bound on it, and work on the free rows alone."""
        near = 1e-8 * np.minimum(self.u, self.alpha.max(initial=0.0))
        snapped = np.where(self.alpha <= near, 0.0, np.where(self.alpha >= self.u - near, self.u, self.alpha))
        self.alpha = self.centre = snapped
        self._write_back()
        free = (snapped > 0) & (snapped < self.u)
        self.clearance[self.working[~free]] = 0.0
        self._work_on(self.working[free], self.r[free])
        self.band = np.inf
        support = np.flatnonzero(self.all_alpha > 0)
        self.total = self.rows.add(support, self.all_alpha[support], np.zeros(self.rows.size))

    def step_to_bound(self, move: Array) -> None:
        """A ratio test: carry the centre along a move that leaves v as it is, until a multiplier reaches its bound."""
        moving = np.flatnonzero(move)
        ratios = np.where(move < 0, self.alpha, self.u - self.alpha)[moving] / np.abs(move[moving])
        if np.isfinite(length := ratios.min()):
            self.centre = np.clip(self.alpha + length * move, 0, self.u)

    def recompute_residuals(self) -> None:
        """Clear the rounding that many small updates have left in the residuals and the equalities."""
        self._write_back()
        self.r = self.all_p[self.working] - self.rows.times(self.working, self.v)
        self.total[self.rows.features :] = self.form.q - self.form.imbalance(self.all_alpha).value
        self.update_multipliers()
