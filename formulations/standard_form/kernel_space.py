"""Points known only through a kernel: w is sum_j beta_j phi(x_j), its scores are K beta and |w|^2 is beta' K beta."""

import copy
import math
from functools import cached_property

import numpy as np

from formulations.kernels import extended
from formulations.kernels.definiteness import is_psd, make_psd
from formulations.kernels.kernel import Kernel, Precomputed, blocks_of, is_precomputed
from formulations.kernels.product import finite, kernel_product
from formulations.kernels.standard import is_plain_rbf
from formulations.numerics.arrays import EPS, Array, Index, Matrix, first_copies, rows_at, spans
from formulations.numerics.double_double import Double
from formulations.numerics.rounding import Measured
from formulations.standard_form.space import Space

MAX_TESTED_ROWS = 10_000
MAX_DIFFERENCED_ROWS = 5_000
MAX_DIFFERENCED_COLUMNS = 64


class KernelSpace(Space):
    """The images under a kernel of the rows of `data` at the positions `rows`.

    A kernel that is not known to be positive semidefinite is tested on these rows.

    Attributes:
        matrix: The Gram matrix that passed that test, where the problem is stated on it and not on the kernel: if it
            is shifted, or if its values come from a user's function, which may not give the same last bits twice.
        from_differences: Whether an RBF kernel's distances are taken from differences.
    """

    explicit = False
    matrix: Array | None = None
    from_differences = False
    _skew: Array | None = None  # (K - K') / 2, if rounding left K asymmetric

    def __init__(self, kernel: Kernel, data: Matrix, rows: Array) -> None:
        self._place(kernel, data, rows)
        if not kernel.psd:
            self._require_psd()

    def subspace(self, at: Array) -> "KernelSpace":
        """A principal submatrix of a positive semidefinite matrix needs no test of its own."""
        space = object.__new__(KernelSpace)
        space._place(self.kernel, self.data, self.rows[at])
        space.is_shifted, space.diagonal_shift = self.is_shifted, self.diagonal_shift
        space.matrix, space._skew = (None if K is None else K[np.ix_(at, at)] for K in (self.matrix, self._skew))
        return space

    def _place(self, kernel: Kernel, data: Matrix, rows: Array) -> None:
        self.kernel = kernel
        self.data = data
        self.rows = rows
        self.universal = kernel.universal
        self.count = self.dimension = len(rows)
        small = len(rows) <= MAX_DIFFERENCED_ROWS and data.shape[1] <= MAX_DIFFERENCED_COLUMNS
        self.precise = not (small and is_plain_rbf(kernel) and kernel.psd)

    def _require_psd(self) -> None:
        """Test K, and go over to (K + K') / 2 + shift I if only the rounding of its entries makes it fail."""
        if self.count > MAX_TESTED_ROWS:
            raise ValueError(
                f"This kernel may not be positive semidefinite, and that is tested only up to "
                f"{MAX_TESTED_ROWS:,} rows; there are {self.count:,}. If you know that it is, pass "
                "kernel.assume_psd(), or as_kernel(function).assume_psd() for a function."
            )
        K = self.gram(np.arange(self.count))
        if not is_psd(K.copy()):
            self._skew = None if np.array_equal(K, K.T) else (K - K.T) / 2
            self.is_shifted = True
            self.diagonal_shift = make_psd(K, full_precision=self.kernel.full_precision)
        if self.is_shifted or not (self.kernel.full_precision or is_precomputed(self.kernel)):
            self.matrix = K

    @cached_property
    def X(self) -> Matrix:
        return self.data if self.count == self.data.shape[0] else rows_at(self.data, self.rows)

    @cached_property
    def landmarks(self) -> Matrix:
        """What stands for the points as the second argument of the kernel."""
        return self.kernel.landmarks(self.data, self.rows) if is_precomputed(self.kernel) else self.X

    @cached_property
    def first_copies(self) -> Array:
        """For each point, the position of an equal one that stands for all its copies. Small spaces do not look."""
        return first_copies(self.X) if self.count > 2_000 and self.universal else np.arange(self.count)

    def measure_scores(self, w: Matrix, at: Array | None = None, columns: Array | None = None) -> Measured:
        wanted = self.first_copies if at is None else self.first_copies[at]
        is_wanted = np.bincount(wanted, minlength=self.count) > 0
        place = (np.cumsum(is_wanted) - 1)[wanted]
        if self.matrix is None:
            kernel, A, B = self.kernel, self.X, self.landmarks
        else:
            kernel, A, B = Precomputed(), self.matrix, np.arange(self.count)[:, None]
        A = A if is_wanted.all() else rows_at(A, np.flatnonzero(is_wanted))
        f = kernel_product(kernel, A, B, w, None if columns is None else (place, columns), self.from_differences)
        error = f.error + EPS / 2 * f.size if self.is_shifted else f.error  # mending rounded each entry once
        order = place if columns is None else slice(None)
        return Measured(f.value[order], error[order], f.size[order])

    def gram(self, at: Array) -> Array:
        if self.matrix is not None:
            return self.matrix[np.ix_(at, at)]
        K = np.empty((len(at), len(at)))
        with np.errstate(over="ignore", invalid="ignore"):
            values = blocks_of(self.kernel, rows_at(self.X, at), rows_at(self.landmarks, at)).at
            for rows in spans(len(at), 256):
                K[rows] = finite(values(rows, slice(None)))
        return K

    def diagonal(self, at: Array | None = None) -> Array:
        return self._diagonal if at is None else self._diagonal[at]

    @cached_property
    def _diagonal(self) -> Array:
        if self.matrix is not None:
            return self.matrix.diagonal().copy()
        return finite(self.kernel.diagonal(self.X, self.landmarks))

    def added_scores(self, w: Array) -> Array:
        return self.diagonal_shift * w - (0.0 if self._skew is None else self._skew @ w)

    def compensated(self) -> "KernelSpace":
        """An RBF kernel on small data can afford to take every distance from differences."""
        if self.precise:
            return self
        space = copy.copy(self)
        space.precise = space.from_differences = True
        return space

    @property
    def has_extended_scores(self) -> bool:
        return extended.values_of(self.kernel) is not None

    def extended_scores(self, w: Array, at: Array, deadline: float = math.inf) -> tuple[Double, Array]:
        values = extended.values_of(self.kernel)
        assert values is not None
        used = np.flatnonzero(w)
        return extended.scores(values, rows_at(self.X, at), rows_at(self.X, used), w[used], deadline)

    def expansion(self, w: Array) -> tuple[Index, Matrix | None]:
        used = np.flatnonzero(w)
        return used, rows_at(self.landmarks, used)
