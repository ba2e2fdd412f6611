"""Solve the linear solver's Newton equations  (E + sum_(i in F) rate_i m_i m_i') dv = -gradient.

Here v = (w, b), m_i = (a_i, c_i), and E is the identity on w and 0 on b. This is the system of `kkt.py` with
rho = 1 / rate, so it is definite, and the free rows F change little from step to step. Each step takes the cheapest of:

    by columns            the matrix as it stands, with rank-one updates of its factor (`updating.py`)
    by rows               (K_FF + 1 / rate) dalpha + c db = A_F g,  c' dalpha = h,  with bordering (`bordering.py`)
    conjugate gradients   the system by rows, projected on its equalities, with a diagonal preconditioner

Source: Nocedal and Wright (2006), Numerical Optimization, chapter 16, for the Schur-complement method and for
projected conjugate gradients.
"""

from functools import partial

import numpy as np

from formulations.numerics.arrays import Array, spans
from svm_qp.compiled.stored_rows import gather
from svm_qp.runtime import limits, threads
from svm_qp.solvers.linalg.bordering import BorderedCholesky
from svm_qp.solvers.linalg.cholesky import ridged_cholesky
from svm_qp.solvers.linalg.coupling import left_inverse
from svm_qp.solvers.linalg.rows import Rows
from svm_qp.solvers.linalg.updating import UpdatedCholesky

_MAX_COLUMNS = 2500
_MAX_ROWS = 3000
_MAX_CG_STEPS = 500
_STEPS_PER_FACTOR = 5
"""About how many Newton steps one factorisation serves."""


class NewtonSystem:
    """Picks the cheapest way for each F, and keeps what can be used again."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.identity_on_w = np.repeat([1.0, 0.0], [rows.features, rows.size - rows.features])
        self.by_columns = UpdatedCholesky(rows)
        self.by_rows = _ByRows(rows)
        self.max_columns = limits.current().order(4, _MAX_COLUMNS)
        self.max_rows = limits.current().order(3, _MAX_ROWS)
        self.cg_steps = 40.0
        """How many steps conjugate gradients have lately needed."""

    def solve(self, F: Array, rate: Array, sigma: float, flat: Array | None, gradient: Array, accuracy: float) -> Array:
        """The direction dv. `accuracy` is the relative residual at which an iterative method may stop.

        The `flat` intercepts, which no row of F involves, stay where they are. Where intercepts are coupled, the flat
        ones are those whose columns of c_F depend on the others. A diagonal entry for each makes the matrix definite,
        and leaves the direction a solution of the singular equations if they have one. None says that none is flat.
        """
        rows = self.rows
        diagonal = self.identity_on_w
        if flat is not None:
            diagonal = np.append(diagonal[: rows.features], sigma * flat)
            if rows.form.coupled:
                diagonal[rows.features :] *= rows.form.intercept_sizes**2
            else:
                gradient = np.where(np.append(np.zeros(rows.features, dtype=bool), flat), 0.0, gradient)
        if len(F) == 0:
            return -gradient / diagonal
        if self._prefers_cg(len(F)):
            direction, steps = _conjugate_gradients(rows, F, rate, diagonal, gradient, accuracy)
            self.cg_steps = (self.cg_steps + steps) / 2
            return direction
        if rows.features > self.max_columns or (rows.features > 150 and len(F) < 0.9 * rows.features):
            return self.by_rows.solve(F, rate, sigma, diagonal, gradient)
        return self.by_columns.solve(F, rate / sigma, diagonal, sigma, gradient)

    def _prefers_cg(self, free: int) -> bool:
        """Whether conjugate gradients cost less than a factorisation, or no factor fits in the memory."""
        if self.rows.features > self.max_columns and free > self.max_rows:
            return True
        order = min(free, self.rows.features)
        factor_cost = order**3 / 24 + 8 * order**2
        cg_step_cost = 4 * free * self.rows.entries + 100_000
        return factor_cost > _STEPS_PER_FACTOR * self.cg_steps * cg_step_cost


class _ByRows:
    """Cholesky on K_FF + 1 / rate, bordered while sigma stays the same."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.gram = _RecentBlock(rows)
        self.ridge = np.zeros(len(rows.form))
        self.sigma = 0.0
        self.factor: BorderedCholesky | None = None

    def solve(self, F: Array, rate: Array, sigma: float, diagonal: Array, gradient: Array) -> Array:
        rows = self.rows
        d = rows.features
        self.ridge[F] = 1 / rate
        if self.gram.make_room(F):
            self.factor = None  # its base may have rows that were dropped
        self.gram.include(F)
        if self.factor is None or sigma != self.sigma or not self.factor.suits(F):
            self.factor = None  # so that the new factor takes the old one's memory
            L = ridged_cholesky(lambda: self.gram.block(F, F), 1 / rate).T
            # A method of this object would make a cycle, which keeps the matrices until the garbage is collected.
            self.factor = BorderedCholesky(partial(_ridged_block, self.gram, self.ridge), F, L, len(rows.form))
            self.sigma = sigma
        direction = np.concatenate([-gradient[:d], np.zeros(rows.size - d)])
        dalpha, db = self.factor.solve_kkt(F, rows.form.c[F], -rows.times(F, direction), gradient[d:], diagonal[d:])
        rows.add(F, dalpha, direction)
        direction[d:] = db
        return direction


def _ridged_block(gram: "_RecentBlock", ridge: Array, rows: Array, columns: Array) -> Array:
    return np.asarray(gram.block(rows, columns) + (rows[:, None] == columns) * ridge[columns])


class _RecentBlock:
    """a_i . a_j among the rows that have lately been free.

    `svm_qp.solvers.gram.cache` keeps whole rows of a Gram matrix, each of which would cost a pass over all the data.
    Only this small square is ever read here, and its rows change as the method goes on.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.known = np.zeros(0, dtype=int)
        self.position = np.full(len(rows.form), -1)
        self.K = np.zeros((0, 0))

    def block(self, rows: Array, columns: Array) -> Array:
        """A fresh copy of the entries among these known rows."""
        block = np.empty((len(rows), len(columns)))
        gather(self.K, self.position[rows], self.position[columns], block)
        return block

    def make_room(self, F: Array) -> bool:
        """If F does not fit beside the known rows, drop those outside it. Returns whether that was so."""
        if len(self.known) + np.count_nonzero(self.position[F] < 0) <= len(self.K):
            return False
        kept = F[self.position[F] >= 0]
        capacity = 3 * len(F) // 2 + 64
        K = np.empty((capacity, capacity))
        K[: len(kept), : len(kept)] = self.block(kept, kept)
        self.K = K
        self.position[self.known] = -1
        self.position[kept] = np.arange(len(kept))
        self.known = kept
        return True

    def include(self, F: Array) -> None:
        """Compute the entries of the rows of F that are new."""
        new = F[self.position[F] < 0]
        first = len(self.known)
        self.known = np.concatenate([self.known, new])
        self.position[new] = np.arange(first, len(self.known))

        def work(part: slice) -> None:
            start, stop = first + part.start, first + part.stop
            block = self.rows.gram(new[part], self.known[:stop])
            self.K[start:stop, :stop] = block
            self.K[:start, start:stop] = block[:, :start].T

        threads.each(work, spans(len(new), 64)[::-1])


def _conjugate_gradients(
    rows: Rows, F: Array, rate: Array, diagonal: Array, gradient: Array, accuracy: float
) -> tuple[Array, int]:
    """The direction dv, and the number of steps. dalpha is not kept, only its effect on dw."""
    form = rows.form
    d = rows.features
    c = form.c[F]
    preconditioner = 1 / (rows.squared_lengths[F] + 1 / rate)
    flat = diagonal[d:] > 0
    if form.coupled:
        root = np.sqrt(preconditioner)
        c_inverse = left_inverse(c * root[:, None], ~flat) * root
    else:
        c_inverse = (c * preconditioner[:, None] / np.maximum(preconditioner @ c**2, 1e-300)).T

    def product(dalpha: Array, start: Array) -> tuple[Array, Array]:
        dw = rows.add(F, dalpha, start)
        dw[d:] = 0.0
        return dw, rows.times(F, dw) + dalpha / rate

    direction, image = product(gradient[d:] @ c_inverse, -gradient)  # a start that meets the equalities
    residual = -image
    db = np.zeros(rows.size - d)
    search = np.zeros(len(F))
    residual_square = 1.0
    steps = 0
    while steps < min(2 * len(F) + 10, _MAX_CG_STEPS):
        along_c = c_inverse @ residual
        residual -= c @ along_c
        db += along_c
        last_square = residual_square
        residual_square = float(residual @ (preconditioner * residual))
        # The primal feels the residual magnified by the rate. Compare that with Newton's decrement.
        decrement = -(gradient @ direction + gradient[d:] @ db)
        if residual @ (rate * residual) <= accuracy**2 * decrement or not residual_square > 0:
            break
        search = preconditioner * residual + (residual_square / last_square) * search
        dw, image = product(search, np.zeros(rows.size))
        length = residual_square / (search @ image)
        direction += length * dw
        residual -= length * image
        steps += 1
    direction[d:] = db
    return direction, steps
