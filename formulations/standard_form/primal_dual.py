"""The primal and the dual of the standard form, the one problem that most SVMs are.

    primal   min  1/2 |w|^2 + q.b + sum_i loss_i(r_i),     r_i = p_i - a_i.w - c_i.b
    dual     max  p.alpha - 1/2 |sum_i alpha_i a_i|^2 - 1/2 sum_i d_i alpha_i^2
             with sum_i alpha_i c_i = q,  0 <= alpha <= u

loss_i(r) is the greatest value of alpha r - d_i alpha^2 / 2 over 0 <= alpha <= u_i. That is 0 for r <= 0, then
r^2 / (2 d_i) up to r = d_i u_i, and linear beyond: Huber's loss. It is the hinge if d_i is 0, the squared hinge if u_i
is infinite, and the constraint r <= 0 if both hold. The checker and the finish know this form and no formulation.

A multiplier may have a lower bound above 0, which then takes the place of 0 in the box and in the loss.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from formulations.numerics.arrays import EPS, Array, Matrix, leading_rows
from formulations.numerics.rounding import Measured
from formulations.standard_form.penalties import Penalty
from formulations.standard_form.space import Space


@dataclass(frozen=True, eq=False)
class PrimalDual:
    """The coefficients, and all that the checker computes from them. `StandardForm` adds what solvers need.

    Rows are a_i = sign_i phi_(point_i), with their targets p, bounds u, curvatures d and intercept terms c.
    c has a column for each intercept.

    Attributes:
        point: Each row's point in the space, or None where row i is point i.
        sample: Each row's position in the user's data, or -1 for a side row. Those come last.
        samples: How many rows the user's data has.
        shift: What was subtracted from the points. The intercepts are those of the shifted points.
        penalty: 1/2 |w|^2, except for a formulation that says it is not `in_standard_form`.
        lower: The multipliers' lower bounds, none below 0; None if all are 0.
        mirrored: The rows whose stated multiplier may be negative. Their mirror images follow the stated rows.
    """

    space: Space
    point: Array | None
    sign: Array
    p: Array
    u: Array
    d: Array
    c: Array
    q: Array
    sample: Array
    samples: int
    shift: Array | None = None
    penalty: Penalty = field(default_factory=Penalty)
    lower: Array | None = None
    mirrored: Array | None = None

    def __len__(self) -> int:
        return len(self.sign)

    @cached_property
    def hard(self) -> Array:
        """The positions of the rows that are constraints."""
        return (np.isinf(self.u) & (self.d == 0)).nonzero()[0]

    @cached_property
    def side_rows(self) -> Array:
        """The positions of the side rows."""
        return (self.sample < 0).nonzero()[0]

    @cached_property
    def curved(self) -> Array:
        """The positions of the rows with a curvature, whose loss is smooth."""
        return self.d.nonzero()[0]

    @cached_property
    def hinge_weight(self) -> Array:
        """u for the rows whose loss is the hinge, and 0 for the others."""
        if len(self.hard) + len(self.curved) == 0:
            return self.u
        return np.where(np.isinf(self.u) | (self.d > 0), 0.0, self.u)

    @cached_property
    def coupled(self) -> bool:
        """Whether some row involves more than one intercept."""
        return len(self.q) > 1 and bool(np.count_nonzero(self.c, axis=1).max() > 1)

    # The loss, a row at a time.

    def slope(self, r: Array) -> Array:
        """The alpha in its box at which alpha r - d alpha^2 / 2 is greatest: the left derivative of `loss`.

        A constraint that does not hold gets its lower bound, and so is charged nothing here.
        """
        slope = self.hinge_weight * (r > 0)
        if len(curved := self.curved):
            slope[curved] = np.clip(r[curved] / self.d[curved], 0.0, self.u[curved])
        return np.asarray(slope if self.lower is None else np.maximum(slope, self.lower))

    def loss(self, r: Array) -> Array:
        """loss_i(r_i), by its definition."""
        alpha = self.slope(r)
        return np.asarray(alpha * (r - self.d * alpha / 2 if len(self.curved) else r))

    # The rows, through their points.

    def points(self, rows: Array) -> Array:
        """The point of each of these rows."""
        return rows if self.point is None else self.point[rows]

    def on_rows(self, values: Array) -> Array:
        """A value for each point, repeated for each of its rows."""
        return values if self.point is None else values[self.point]

    def beta(self, alpha: Array) -> Array:
        """The coefficient of each point in sum_i alpha_i a_i."""
        signed = self.sign * alpha
        return signed if self.point is None else np.bincount(self.point, signed, self.space.count)

    def offsets(self, b: Array) -> Array:
        """c_i . b, where b may have a line for each row."""
        if len(self.q) == 1:
            return np.asarray(self.c[:, 0] * b[..., 0])
        return np.asarray(self.c @ b if b.ndim == 1 else (self.c * b).sum(axis=1))

    def residuals(self, w: Array, b: Array, rows: Array | None = None, scores: Measured | None = None) -> Measured:
        """r_i = p_i - a_i.w - c_i.b, by how much each row falls short, with its rounding.

        `scores` may give those of w at every point, which spares a pass.
        """
        if rows is None:
            scores = scores or self.space.measure_scores(w)
            value, error, size = map(self.on_rows, (scores.value, scores.error, scores.size))
            offsets = self.offsets(b)
        else:
            scores = self.space.measure_scores(w, self.points(rows))
            value, error, size = scores.value, scores.error, scores.size
            offsets = self.c[rows] @ b
        at = slice(None) if rows is None else rows
        p = self.p[at]
        if tightening := self.penalty.tightening(w):
            p = p + tightening
            error = error + 2 * EPS * tightening
        other_terms = np.abs(p) + np.abs(offsets)
        if self.coupled:  # c_i.b is a sum, whose terms may cancel
            terms = np.abs(self.c[at] * b).sum(axis=1)
            error = error + len(self.q) * EPS / 2 * terms
            other_terms = np.abs(p) + terms
        if len(self.side_rows):  # an unknown that should be 0 carries the rounding of the others
            size = size + self._side_row_norms[at] * np.abs(w).max() + self.target_size * (self.sample[at] < 0)
        return Measured(
            (p - offsets) - self.sign[at] * value, error + EPS * (other_terms + np.abs(value)), size + other_terms
        )

    def per_sample(self, values: Array, merge: np.ufunc = np.add) -> Array:
        """A value for each row, merged into one for each of the user's rows."""
        if self.point is None and len(self) == self.samples and self.sample[-1] >= 0:
            return values
        merged = np.zeros(self.samples + 1, dtype=values.dtype)
        merge.at(merged, self.sample, values)
        return merged[:-1]

    # Sizes, against which a rounding error or a repair is measured.

    @cached_property
    def target_size(self) -> float:
        """The size of the targets. That of a side row which is met with room to spare at 0 says nothing."""
        sizes = np.abs(self.p)
        sizes[self.side_rows] = self.p[self.side_rows]
        return float(sizes.max())

    @cached_property
    def _side_row_norms(self) -> Array:
        """|a_i|_1 for the side rows, and 0 for the samples."""
        points = self.space.X[self.points(self.side_rows)]
        return np.bincount(self.side_rows, np.ravel(abs(points).sum(axis=1)), len(self))

    @property
    def _sample_point_count(self) -> int:
        """Each side row has a point of its own, after the samples'."""
        return self.space.count - len(self.side_rows)

    @property
    def sample_points(self) -> Matrix:
        """The space's X without the side rows, and without a copy."""
        return leading_rows(self.space.X, self._sample_point_count)

    @cached_property
    def column_sizes(self) -> Array:
        """For each coordinate of an explicit space, the power of two just above the samples' largest entry."""
        X = self.sample_points
        if sp.issparse(X):
            largest = np.zeros(X.shape[1])
            np.maximum.at(largest, X.indices, np.abs(X.data))
        else:
            largest = np.maximum(X.max(axis=0), -X.min(axis=0))
        return np.asarray(np.ldexp(1.0, np.frexp(np.where(largest > 0, largest, largest.max()))[1]))

    @cached_property
    def intercept_sizes(self) -> Array:
        """The largest entry in each column of c, or 1 if it has none."""
        largest = np.abs(self.c).max(axis=0)
        return np.where(largest > 0, largest, 1.0)

    @cached_property
    def intercept_direction(self) -> Array | None:
        """The change of b that adds 1 to every point's score at no cost, if there is one."""
        if self.c[self.side_rows].any():  # a side row would have to change with b, and that would round it
            return None
        c, sign = self.c[self.sample >= 0], self.sign[self.sample >= 0]
        if self.coupled:  # only a column that is the signs themselves makes up for a shift without rounding
            same = np.flatnonzero((c == sign[:, None]).all(axis=0) & (self.q == 0))
            return np.eye(len(self.q))[same[0]] if len(same) else None
        change = (sign @ c) / np.maximum(np.einsum("ij,ij->j", c, c), 1.0)
        return change if np.array_equal(c @ change, sign) and self.q @ change == 0 else None
