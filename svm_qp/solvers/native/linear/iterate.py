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
from svm_qp.compiled.working_rows import WorkingRows
from svm_qp.solvers.linalg.coupling import InterceptBasis
from svm_qp.solvers.linalg.rows import Rows


class Iterate:
    """v = (w, b), and alpha_i = clip(z_i, 0, u_i) with z_i = (centre_i + sigma r_i) / (1 + sigma d_i).

    Arrays named `all_...` have an entry for every row. r, z, alpha, centre, u and rate have one for each working row.
    The compiled `loops` share these arrays and v, so all are changed in place.

    Attributes:
        working: The rows that are not screened out.
        rate: dz_i / dr_i.
        total: sum_i alpha_i (a_i, c_i), over all rows.
        band: The band of the last screening; infinite if no row is screened out.
        decrement: Minus the slope at the start of the last step.
        path_length: The sum of the root mean square changes over the steps since the caller last set it to 0.
        loops: They also keep `squared_move`, which is |alpha - centre|^2, and `drift`, the root mean square change of
            the working residuals since the last screening. That stands in for the change of the others.
    """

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
        self.all_p = form.p
        self.all_r = form.p - rows.times(all_rows, v) if v.any() else np.array(form.p)
        all_u, all_d = np.ascontiguousarray(form.u), np.ascontiguousarray(form.d if len(form.curved) else ())
        z = centre + sigma * self.all_r
        self.all_alpha = np.minimum(np.maximum(z / (1 + sigma * all_d) if len(all_d) else z, 0.0), all_u)
        self.total = rows.add(all_rows, self.all_alpha, np.zeros(rows.size))
        self._indices, self._values = np.empty((2, len(form)), np.intp), np.empty((6, len(form)))
        self.loops = WorkingRows(
            self._indices, self._values, v, rows.features, self.all_r, self.all_alpha, centre, all_u, all_d
        )
        self.c_is_full = bool(form.c.all()) and not form.coupled
        self._select_working_rows(band)
        self.update_multipliers()

    # What can be read from the state.

    @property
    def free(self) -> Array:
        """The positions in `working` of the free rows, until the next step."""
        return self._indices[1, : self.loops.free_count]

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
        gradient = self.v.copy()
        gradient[self.rows.features :] = self.form.q
        gradient -= self.total
        return gradient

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
        self.loops.write_back()
        dual_gradient = self.r - self.form.d[self.working] * self.alpha
        room = np.where(np.isinf(self.u), self.alpha, self.u - self.alpha)
        objective = abs(self.all_p @ self.all_alpha - self.w @ self.w / 2)
        return float(np.maximum(room * dual_gradient, -self.alpha * dual_gradient).sum() / (objective or 1.0))

    def candidate(self) -> Candidate:
        """The present point, in the terms of the form."""
        self.loops.write_back()
        w = np.bincount(self.rows.used, self.w, self.form.space.dimension)
        return Candidate(self.all_alpha.copy(), w, self.b.copy())

    # Steps.

    def advance(self, direction: Array, gradient: Array) -> bool:
        """Move to the minimum along a direction. False if the step stayed on one quadratic piece, uncut."""
        self.steps += 1
        change = self.rows.times(self.working, direction)
        step = self.loops.advance(direction, gradient, change, self.band)
        if step is None:
            self.decrement = 0.0
            return False
        self.decrement, distance, has_left_piece = step
        self.rows.add(self.working, change, self.total)  # by now it is the change of alpha
        self.path_length += distance
        return has_left_piece

    def minimise_flat_intercepts(self) -> None:
        """Minimise along each flat intercept alone, over all the rows, until one is free or the equality holds."""
        if self.form.coupled:
            self._minimise_flat_directions()
            return
        if (flat := self.flat_intercepts(self.free)) is None:
            return
        for k in np.flatnonzero(flat):
            self.loops.write_back()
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
            self.loops.write_back()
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
        return self.loops.recentre() / self.sigma

    def update_multipliers(self) -> None:
        """Compute z and alpha again, after a change of the centre, of sigma or of the working rows."""
        self.rows.add(self.working, self.loops.update_multipliers(self.sigma), self.total)

    # Screening.

    def screen(self, band: float) -> float:
        """Work on all the rows that a change of `band` in their residual would affect.

        Returns the worst violation among the rows that were screened out. Call `update_multipliers` next.
        """
        self.loops.write_back()
        distance = float(np.linalg.norm(self.v - self.v_screened))
        # Where it costs little or matters, the working rows' residuals are cleared of their rounding too.
        with_working = len(self.working) < len(self.form) / 16 or band < 1e-3 * self.target_scale
        stale = self.loops.find_near(self.rows.lengths, distance, band, with_working)
        self.all_r[stale] = self.all_p[stale] - self.rows.times(stale, self.v)
        return self._select_working_rows(band)

    def widen_band(self) -> None:
        """Screen with a wider band, and backtrack if a screened-out row now violates its KKT condition."""
        back = self.v_screened - self.v
        self.screen(2 * self.band)
        self.update_multipliers()
        self.advance(back, self.gradient())

    def bound_row_visits(self) -> int:
        """About how often rows at a bound have been read since the last screening, which a new one might save."""
        return (self.steps + 2 - self.steps_screened) * (self.loops.count - self.loops.free_count)

    def _select_working_rows(self, band: float) -> float:
        missed = self.loops.select(self.sigma, band)
        self._view_working_rows()
        self.band = band if len(self.working) < len(self.form) else np.inf
        self.steps_screened = self.steps
        self.v_screened = self.v.copy()
        return missed

    def _view_working_rows(self) -> None:
        self.working = self._indices[0, : self.loops.count]
        self.r, self.z, self.alpha, self.centre, self.u, self.rate = self._values[:, : self.loops.count]

    # Iterative refinement.

    def fix_bound_rows(self) -> None:
        """Put multipliers that are all but at a bound on it, and work on the free rows alone."""
        near = 1e-8 * np.minimum(self.u, self.alpha.max(initial=0.0))
        snapped = np.where(self.alpha <= near, 0.0, np.where(self.alpha >= self.u - near, self.u, self.alpha))
        self.alpha[:] = self.centre[:] = snapped
        self.loops.write_back()
        self.loops.keep_free()
        self._view_working_rows()
        self.band = np.inf
        self.total = self.rows.add(np.arange(len(self.form)), self.all_alpha, np.zeros(self.rows.size))

    def step_to_bound(self, move: Array) -> None:
        """A ratio test: carry the centre along a move that leaves v as it is, until a multiplier reaches its bound."""
        moving = np.flatnonzero(move)
        ratios = np.where(move < 0, self.alpha, self.u - self.alpha)[moving] / np.abs(move[moving])
        if np.isfinite(length := ratios.min()):
            self.centre[:] = np.clip(self.alpha + length * move, 0, self.u)

    def recompute_residuals(self) -> None:
        """Clear the rounding that many small updates have left in the residuals and the equalities."""
        self.loops.write_back()
        self.r[:] = self.all_p[self.working] - self.rows.times(self.working, self.v)
        self.total[self.rows.features :] = self.form.q - self.form.imbalance(self.all_alpha).value
        self.update_multipliers()
