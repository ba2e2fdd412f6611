"""A set of standard forms whose points lie in one space, such as the pairs of classes of one fit.

The problems are independent. Their rows are laid end to end, and so are the parts of a candidate: alpha has an entry
for each row, and w and b hold the first problem's entries, then the second's, and so on. A sum over each problem's
rows is then one array operation. A single problem is a set of one, whose candidate is its own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from formulations.naming.pickling import filled
from formulations.numerics.arrays import Array, Matrix
from formulations.numerics.rounding import Measured, sum_error
from formulations.standard_form.form import Candidate, StandardForm
from formulations.standard_form.penalties import Penalty
from formulations.standard_form.space import Space


class Segments:
    """Consecutive runs of an array, none empty. Each method that reduces gives one number for each run."""

    def __init__(self, sizes: Array) -> None:
        self.sizes = sizes
        self.ends = sizes.cumsum()
        self.starts = self.ends - sizes

    def __getitem__(self, k: int) -> slice:
        return self.slices[k]

    @cached_property
    def slices(self) -> list[slice]:
        """Where the runs are."""
        return list(map(slice, self.starts.tolist(), self.ends.tolist()))

    @cached_property
    def owner(self) -> Array:
        """The run to which each entry belongs."""
        return np.arange(len(self.sizes)).repeat(self.sizes)

    def split(self, values: Array) -> list[Array]:
        """The runs, as views."""
        return [values[at] for at in self.slices]

    def sum(self, values: Array) -> Array:
        """Sum along the last axis. NumPy adds each run pairwise, as `sum_error` assumes."""
        return np.asarray(np.add.reduceat(values, self.starts, axis=-1))

    def max(self, values: Array) -> Array:
        """The largest entry of each run, or NaN if it has one."""
        return np.asarray(np.maximum.reduceat(values, self.starts))

    def all(self, conditions: Array) -> Array:
        """Whether every entry of a run is true."""
        return np.asarray(np.logical_and.reduceat(conditions, self.starts))

    def spread(self, values: Array) -> Array:
        """Repeat each run's value for its entries. A single run's value is left to broadcast."""
        return values[0] if len(values) == 1 else values.repeat(self.sizes, axis=0)


@dataclass(frozen=True, eq=False)
class Forms:
    """A set of problems. `len(forms)` counts them, and `forms[k]` is the k-th as a `StandardForm` on its own points.

    Attributes:
        joined: All the rows, end to end. In a set of one it is the problem itself. Otherwise its space is a
            `ProductSpace`, and its own q is unused.
        rows: Where each problem's rows are.
        q: The costs of the intercepts, with a line for each problem.
    """

    joined: StandardForm
    rows: Segments
    q: Array

    @classmethod
    def of(cls, form: StandardForm) -> "Forms":
        """The set of one problem. Nothing is copied."""
        return cls(form, Segments(np.array([len(form)])), form.q[None])

    @classmethod
    def sharing(
        cls,
        space: Space,
        sizes: Array,
        point: Array,
        *,
        sign: Array,
        p: ArrayLike,
        u: ArrayLike,
        c: Array,
        q: Array,
        d: ArrayLike = 0.0,
        shift: Array | None = None,
        penalty: Penalty | None = None,
    ) -> "Forms":
        """Problems with `sizes` rows each. Row i is on the point `point[i]` of `space`.

        The penalty is 1/2 |w|^2, or else `Lasso`.
        c has a line for each row, q a line for each problem, and both a column for each intercept. `shift` is what
        has been subtracted from the points. If the space `is_shifted`, every problem has that shift on its diagonal.
        """
        rows, n = Segments(np.asarray(sizes)), len(point)
        p, u, d = (np.full(n, values, dtype=float) for values in (p, u, d))
        own = space.stated.subspace(point) if len(sizes) == 1 else cast(Space, ProductSpace(space, point, rows))
        joined = StandardForm(own, None, sign, p, u, d, c, q[0], np.arange(n), n, shift, penalty or Penalty())
        return cls(joined, rows, q)

    def __len__(self) -> int:
        return len(self.q)

    def __getitem__(self, k: int) -> StandardForm:
        k = range(len(self))[k]
        if len(self) == 1:
            return self.joined
        if k not in self._latest:  # only one is kept, since each holds a copy of its points
            self._latest.clear()
            self._latest[k] = self._member(k)
        return self._latest[k]

    def __iter__(self) -> Iterator[StandardForm]:
        return (self[k] for k in range(len(self)))

    @cached_property
    def _latest(self) -> dict[int, StandardForm]:
        return {}

    def _member(self, k: int) -> StandardForm:
        at, size = self.rows[k], int(self.rows.sizes[k])
        own = {name: getattr(self.joined, name)[at] for name in ("sign", "p", "u", "d", "c")}
        space = self.space.stated.subspace(self.point[at])
        return replace(self.joined, space=space, q=self.q[k], sample=np.arange(size), samples=size, **own)

    @property
    def space(self) -> Space:
        """The space that the problems share."""
        space = self.joined.space
        return space.shared if isinstance(space, ProductSpace) else space

    @property
    def point(self) -> Array:
        """Each row's point in the shared space."""
        space = self.joined.space
        return space.point if isinstance(space, ProductSpace) else self.joined.points(np.arange(len(self.joined)))

    @cached_property
    def weights(self) -> Segments:
        """Where each problem's entries of w are."""
        space = self.joined.space
        return space.weights if isinstance(space, ProductSpace) else Segments(np.array([space.dimension]))

    def part(self, candidate: Candidate, k: int) -> Candidate:
        """The k-th problem's share of a candidate for the set."""
        if len(self) == 1:
            return candidate
        return Candidate(
            None if candidate.alpha is None else candidate.alpha[self.rows[k]],
            None if candidate.w is None else candidate.w[self.weights[k]],
            None if candidate.b is None else candidate.b.reshape(self.q.shape)[k],
        )

    def parts(self, candidate: Candidate) -> list[Candidate]:
        """Every problem's share of a complete candidate for the set."""
        if len(self) == 1:
            return [candidate]
        shares = self.rows.split(candidate.alpha), self.weights.split(candidate.w), candidate.b.reshape(self.q.shape)
        return [filled(Candidate, alpha=alpha, w=w, b=b) for alpha, w, b in zip(*shares, strict=True)]

    def join(self, parts: Sequence[Candidate]) -> Candidate:
        """The candidate for the set, from one for each problem. It has the parts that all of them have."""
        if len(self) == 1:
            return parts[0]
        columns = [part.alpha for part in parts], [part.w for part in parts], [part.b for part in parts]
        return Candidate(*(None if type(None) in map(type, each) else np.concatenate(each) for each in columns))

    def residuals(self, w: Array, b: Array, scores: Measured | None = None) -> Measured:
        """r_i = p_i - a_i.w - c_i.b for every row, with its own problem's w and b."""
        return self.joined.residuals(w, self.rows.spread(b.reshape(self.q.shape)), scores=scores)

    def imbalance(self, alpha: Array) -> Measured:
        """q - sum_i alpha_i c_i, with a line for each problem."""
        terms = np.multiply(self.joined.c.T, alpha, order="C")
        size = self.rows.sum(np.abs(terms)).T + np.abs(self.q)
        return Measured(self.q - self.rows.sum(terms).T, sum_error(len(alpha)) * size, size)


class ProductSpace:
    """The Cartesian product of the problems' spaces, with those methods of a `Space` that the checker calls.

    A vector holds a w for each problem: coordinates, or under a kernel a coefficient for each of its rows. Where a
    `Space` returns a number, this returns one for each problem. Each product is one pass over the shared points.
    """

    def __init__(self, shared: Space, point: Array, rows: Segments) -> None:
        self.shared, self.point, self.rows = shared, point, rows
        self.is_shifted, self.diagonal_shift = shared.is_shifted, shared.diagonal_shift
        self.weights = Segments(np.full(len(rows.sizes), shared.dimension)) if shared.explicit else rows
        self.count, self.dimension = len(point), int(self.weights.ends[-1])

    @property
    def stated(self) -> "ProductSpace":
        """The same on the shared space as it was stated."""
        return self if self.shared.stated is self.shared else ProductSpace(self.shared.stated, self.point, self.rows)

    def _columns(self, beta: Array) -> Matrix:
        """The coefficients as a sparse matrix, with a row for each shared point and a column for each problem."""
        used = beta.nonzero()[0]
        starts = used.searchsorted(np.concatenate(([0], self.rows.ends)))
        return sp.csc_array((beta[used], self.point[used], starts), (self.shared.count, len(self.rows.sizes)))

    def combine(self, beta: Array) -> Array:
        """sum_j beta_j phi_j for each problem."""
        return np.asarray(self.measure_combination(beta).value)

    def measure_combination(self, beta: Array) -> Measured:
        """`combine`, with its rounding."""
        if not self.shared.explicit:
            return self.shared.measure_combination(beta)
        v = self.shared.measure_combination(self._columns(beta))
        return Measured(v.value.T.ravel(), v.error.T.ravel(), v.size.T.ravel())

    def measure_scores(self, w: Array) -> Measured:
        """phi_j . w for every row's point and its problem's w, with their rounding."""
        W = w.reshape(-1, self.shared.dimension).T if self.shared.explicit else self._columns(w)
        return self.shared.measure_scores(W, self.point, self.rows.owner)

    def measure_square(self, w: Measured, scores: Measured | None = None) -> Measured:
        """|w|^2 for each problem, with its rounding."""
        if self.shared.explicit:
            square = self.weights.sum(w.value**2)
            return Measured(square, self.weights.sum((2 * np.abs(w.value) + w.error) * w.error), square)
        scores, weights = scores or self.measure_scores(w.value), np.abs(w.value)
        error = self.rows.sum(weights * (scores.error + sum_error(self.count) * np.abs(scores.value)))
        square = np.maximum(self.rows.sum(w.value * scores.value), 0.0)
        return Measured(square, error, self.rows.sum(weights * scores.size))

    def total(self, errors: Array) -> Array:
        """The allowance for each problem's sum of scores whose errors are these: the worst case."""
        return self.rows.sum(errors)
