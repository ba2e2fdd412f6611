"""The one problem that most SVMs are.

    primal   min  1/2 |w|^2 + q.b + sum_i loss_i(r_i),     r_i = p_i - a_i.w - c_i.b
    dual     max  p.alpha - 1/2 |sum_i alpha_i a_i|^2 - 1/2 sum_i d_i alpha_i^2
             with sum_i alpha_i c_i = q,  0 <= alpha <= u

loss_i(r) is the greatest value of alpha r - d_i alpha^2 / 2 over 0 <= alpha <= u_i. That is 0 for r <= 0, then
r^2 / (2 d_i) up to r = d_i u_i, and linear beyond: Huber's loss. It is the hinge if d_i is 0, the squared hinge if u_i
is infinite, and the constraint r <= 0 if both hold. The checker and the finish know this form and no formulation.

A multiplier may have another lower bound. One below 0 becomes a second row, the mirror image of the first. One above 0
stays in the form, where the checker honours it, and the solvers work on the `excess` over it.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from formulations.data.dataset import Dataset
from formulations.kernels.kernel import Kernel, as_kernel
from formulations.naming.pickling import Named
from formulations.numerics import compensated
from formulations.numerics.arrays import EPS, Array, Matrix, leading_rows, rows_at
from formulations.numerics.rounding import Measured, sum_error
from formulations.standard_form.arguments import checked_arguments, checked_lower
from formulations.standard_form.feature_space import FeatureSpace
from formulations.standard_form.kernel_space import KernelSpace
from formulations.standard_form.penalties import Penalty
from formulations.standard_form.space import Space


@dataclass(frozen=True, eq=False)
class Candidate(Named):
    """Multipliers and, apart from them, a primal point, in the terms of a form. Any part may be missing."""

    alpha: Any = None
    w: Any = None
    b: Any = None


Point = TypeVar("Point", bound=Candidate)


def space_of(data: Dataset, kernel: Kernel, rows: Array) -> Space:
    """The images of these rows under the kernel: as coordinates if it has few features, and otherwise by its values."""
    with np.errstate(over="ignore", invalid="ignore"):
        if len(rows) == len(data):
            features = kernel.features(data.X)
        elif kernel.features(data.X[:1]) is not None:  # only then are the rows worth copying
            features = kernel.features(rows_at(data.X, rows))
        else:
            features = None
    if features is None:
        return KernelSpace(kernel, data.X, rows)
    if kernel.feature_error and not np.abs(features).max() < 1e150:
        raise ValueError("The kernel's values overflow on this data. Scale the features.")
    return FeatureSpace(features, kernel.feature_error)


@dataclass(frozen=True, eq=False)
class StandardForm(Named):
    """Rows a_i = sign_i phi_(point_i), with their targets p, bounds u, curvatures d and intercept terms c.

    c has a column for each intercept. Unless they are `coupled`, each intercept and its equality is treated alone.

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

    @classmethod
    def of(
        cls,
        data: Dataset,
        kernel: Kernel,
        *,
        sign: Any,
        p: Any,
        u: Any,
        d: Any = 0.0,
        c: Any = None,
        q: Any = 0.0,
        lower: Any = 0.0,
    ) -> "StandardForm":
        """The form whose rows are the samples of positive weight, in order, once or several times over.

        `sign` has an entry for each row; the others may be scalars. Without `c` there is no intercept.
        Each multiplier lies between `lower` and `u`.
        """
        kept = data.kept
        sign, p, u, d, c, q = checked_arguments(len(kept), sign, p, u, d, c, q)
        lower = checked_lower(lower, u)
        space = space_of(data, as_kernel(kernel), kept)
        copies = len(sign) // len(kept)
        point = None if copies == 1 else np.tile(np.arange(len(kept)), copies)
        form = cls(space, point, sign, p, u, d, c, q, np.tile(kept, copies), len(data))
        return form._bounded_below(np.broadcast_to(lower, len(sign))) if lower.any() else form

    def _bounded_below(self, lower: Array) -> "StandardForm":
        """A multiplier that may be negative is the difference of two that may not, on (a, p, c) and on -(a, p, c)."""
        mirrored = np.flatnonzero(lower < 0)
        raised = np.append(np.maximum(lower, 0.0), np.zeros(len(mirrored))) if lower.max() > 0 else None
        if len(mirrored) == 0:
            return replace(self, lower=raised)
        rows = np.concatenate([np.arange(len(self)), mirrored])
        direction = np.repeat([1.0, -1.0], [len(self), len(mirrored)])
        return replace(
            self,
            point=self.points(rows),
            sign=direction * self.sign[rows],
            p=direction * self.p[rows],
            u=np.concatenate([self.u, -lower[mirrored]]),
            d=self.d[rows],
            c=direction[:, None] * self.c[rows],
            sample=self.sample[rows],
            lower=raised,
            mirrored=mirrored,
        )

    def __len__(self) -> int:
        return len(self.sign)

    @cached_property
    def hard(self) -> Array:
        """The positions of the rows that are constraints."""
        return np.flatnonzero(np.isinf(self.u) & (self.d == 0))

    @cached_property
    def side_rows(self) -> Array:
        """The positions of the side rows."""
        return np.flatnonzero(self.sample < 0)

    @cached_property
    def target_size(self) -> float:
        """The size of the targets. That of a side row which is met with room to spare at 0 says nothing."""
        sizes = np.abs(self.p)
        sizes[self.side_rows] = self.p[self.side_rows]
        return float(sizes.max())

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
    def curved(self) -> Array:
        """The positions of the rows with a curvature, whose loss is smooth."""
        return np.flatnonzero(self.d)

    @cached_property
    def hinge_weight(self) -> Array:
        """u for the rows whose loss is the hinge, and 0 for the others."""
        if len(self.hard) + len(self.curved) == 0:
            return self.u
        return np.where(np.isinf(self.u) | (self.d > 0), 0.0, self.u)

    @cached_property
    def huber(self) -> Array:
        """The positions of the curved rows whose loss turns linear, at r = d u."""
        return self.curved[np.isfinite(self.u[self.curved])]

    @cached_property
    def coupled(self) -> bool:
        """Whether some row involves more than one intercept."""
        return len(self.q) > 1 and bool(np.count_nonzero(self.c, axis=1).max() > 1)

    @cached_property
    def intercept_sizes(self) -> Array:
        """The largest entry in each column of c, or 1 if it has none."""
        largest = np.abs(self.c).max(axis=0)
        return np.where(largest > 0, largest, 1.0)

    # Products with the matrix A whose rows are the a_i.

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

    def combine(self, alpha: Array) -> Array:
        """w(alpha) = sum_i alpha_i a_i"""
        return self.space.combine(self.beta(alpha))

    def matching_w(self, w: Array, alpha: Array) -> Array:
        """The w to keep beside alpha, where the two agree to rounding."""
        return self.space.matching(w, self.beta(alpha))

    def scores(self, w: Array) -> Array:
        """a_i . w"""
        return np.asarray(self.sign * self.on_rows(self.space.scores(w)))

    def gram(self, rows: Array) -> Array:
        """a_i . a_j among these rows."""
        K = self.space.gram(self.points(rows))
        K *= self.sign[rows]
        K *= self.sign[rows, None]
        return K

    def vectors(self, rows: Array) -> Matrix:
        """The a_i of these rows, in an explicit space."""
        X = self.space.X[self.points(rows)]
        return sp.csr_array(X.multiply(self.sign[rows, None])) if sp.issparse(X) else X * self.sign[rows, None]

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

    @cached_property
    def _side_row_norms(self) -> Array:
        """|a_i|_1 for the side rows, and 0 for the samples."""
        return np.bincount(self.side_rows, np.ravel(abs(self.vectors(self.side_rows)).sum(axis=1)), len(self))

    def imbalance(self, alpha: Array) -> Measured:
        """q - sum_i alpha_i c_i, with its rounding."""
        terms = np.multiply(self.c.T, alpha, order="C")  # contiguous rows are summed pairwise
        size = np.abs(terms).sum(axis=1) + np.abs(self.q)
        return Measured(self.q - terms.sum(axis=1), sum_error(len(self)) * size, size)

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

    def per_sample(self, values: Array, merge: np.ufunc = np.add) -> Array:
        """A value for each row, merged into one for each of the user's rows."""
        if self.point is None and len(self) == self.samples and self.sample[-1] >= 0:
            return values
        merged = np.zeros(self.samples + 1, dtype=values.dtype)
        merge.at(merged, self.sample, values)
        return merged[:-1]

    # Lower bounds.

    @property
    def mirror_images(self) -> slice:
        """Where the mirror images are: after the stated rows, and before the side rows."""
        end = len(self) - len(self.side_rows)
        return slice(end if self.mirrored is None else end - len(self.mirrored), end)

    def split(self, stated: Any) -> Any:
        """The form's multipliers, from one of either sign for each row that is no mirror image. None stays None."""
        if self.mirrored is None or stated is None or len(stated) == len(self):
            return stated
        alpha = np.insert(stated, self.mirror_images.start, np.maximum(-stated[self.mirrored], 0.0))
        alpha[self.mirrored] = np.maximum(stated[self.mirrored], 0.0)
        return alpha

    def net(self, alpha: Array) -> Array:
        """alpha with the mirror images' multipliers negated, so that a sample's add up to the stated one."""
        if self.mirrored is None:
            return alpha
        signed = alpha.copy()
        signed[self.mirror_images] *= -1
        return signed

    @cached_property
    def excess(self) -> "StandardForm":
        """The same problem, to rounding and up to a constant, in the unknowns alpha - lower and w - w(lower)."""
        assert self.lower is not None
        imbalance = self.imbalance(self.lower)
        return replace(
            self,
            p=self.p - self.d * self.lower - self.scores(self._w_of_lower),
            u=self.u - self.lower,
            q=np.where(np.abs(imbalance.value) > imbalance.error, imbalance.value, 0.0),
            lower=None,
        )

    @cached_property
    def _w_of_lower(self) -> Array:
        assert self.lower is not None
        return self.space.measure_combination(self.beta(self.lower)).value

    def from_excess(self, excess: Array) -> Array:
        """lower + excess, which is on a bound exactly where the excess is."""
        return np.where(excess >= self.excess.u, self.u, np.minimum(self.lower + excess, self.u))

    def point_in_excess(self, point: Point) -> Point:
        """A candidate in the terms of `excess`, with its multipliers clipped to their box."""
        alpha = None if point.alpha is None else np.clip(point.alpha, self.lower, self.u) - self.lower
        return replace(point, alpha=alpha, w=None if point.w is None else point.w - self._w_of_lower)

    def point_from_excess(self, point: Candidate) -> Candidate:
        """The inverse of `point_in_excess`, for a candidate that has multipliers."""
        alpha = self.from_excess(point.alpha)
        return Candidate(
            alpha, None if point.w is None else self.matching_w(point.w + self._w_of_lower, alpha), point.b
        )

    # The same problem in other terms.

    def compensated(self) -> "StandardForm":
        """The same form with slower and more accurate sums."""
        return replace(self, space=self.space.compensated())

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

    def translated(self, shift: Array | None) -> "StandardForm":
        """The same problem on the points phi - shift, where the intercepts can make up for that."""
        if shift is None or self.intercept_direction is None:
            return self
        total = shift if self.shift is None else self.shift + shift
        return replace(self, space=self.space.translated(shift, self._sample_point_count), shift=total)

    def centred(self) -> "StandardForm":
        """The same problem, exactly, without the offsets that would cost digits in every product."""
        return self.translated(self.space.exact_offset(self._sample_point_count)) if len(self.q) else self

    def mean_centred(self) -> "StandardForm":
        """The same problem, to rounding, on points of mean 0, where the space and the intercepts allow that."""
        return self.translated(self.space.mean(self._sample_point_count))

    def shift_of_b(self, w: Array) -> Array:
        """This form's intercepts less those of the points as the user gave them."""
        if self.shift is None or self.intercept_direction is None:
            return np.zeros(len(self.q))
        return self.intercept_direction * compensated.dot(self.shift, w)
