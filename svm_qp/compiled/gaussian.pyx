# rounding: as written
"""The RBF kernel in one pass: exp(2 gamma a.b - gamma |a|^2 - gamma |b|^2), and sums of it.

The rows of A are the targets, and those of B the sources. Some targets are laid side by side in a panel, with a line for
each feature. A source then needs one operation on a line for each of its entries that is not 0.

The formula and its allowance are those of formulations/kernels/distances.py and product.py, which explain them.
"""

from cython cimport final, floating
from libc.math cimport exp, fabs, frexp, log, rint, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy
from libcpp.algorithm cimport sort

import numpy as np


cdef extern from "gaussian.hpp" nogil:
    void exponents(...)
    void exponentiate(...)
    void add_run(...)

cdef enum:
    LINE = 256  # bytes
    LANES = 32  # of a line in float64
    RUN = 32  # sources whose values are held at a time: `run_length` in the header
    BAND = 72  # lines of a wide panel that stay in the first-level cache beside a run
    MAX_SAMPLE = 64

cdef double EPS = 2.0**-52, UNDERFLOW = 2.0**-969, EXP_ERROR = 1.5, LAST_EXPONENT = 746, PEAK = 0.75
cdef double FAR = 32, NEGLIGIBLE = 60, REMOTE = 1e5


@final
cdef class Rows:
    """X - centre in compressed rows, and gamma |x - centre|^2. A sparse X is in canonical CSR form, and is not moved."""

    cdef const double[::1] data
    cdef const float[::1] data32
    cdef const int[::1] columns
    cdef const Py_ssize_t[::1] starts
    cdef double[::1] squares
    cdef Py_ssize_t count, longest
    cdef double largest

    def __init__(self, X, const double[::1] centre, double gamma):
        cdef Py_ssize_t i, e
        cdef double total
        if isinstance(X, np.ndarray):
            self.compress(X, centre)
        else:
            self.data = np.ascontiguousarray(X.data, float) if X.nnz else np.zeros(1)  # there is always a first entry
            self.columns = np.ascontiguousarray(X.indices, np.intc) if X.nnz else np.zeros(1, np.intc)
            self.starts = np.ascontiguousarray(X.indptr, np.intp)
        self.count = self.starts.shape[0] - 1
        self.squares = np.empty(self.count)
        for i in range(self.count):
            total = 0
            for e in range(self.starts[i], self.starts[i + 1]):
                total += self.data[e] * self.data[e]
            self.squares[i] = gamma * total
            self.largest = max(self.largest, gamma * total)
            self.longest = max(self.longest, self.starts[i + 1] - self.starts[i])

    cdef compress(self, const double[:, :] X, const double[::1] centre):
        cdef Py_ssize_t i, f, e = 0
        for i in range(X.shape[0]):
            for f in range(X.shape[1]):
                e += X[i, f] != centre[f]
        cdef double[::1] data = np.zeros(e + 1)
        cdef int[::1] columns = np.empty(e + 1, np.intc)
        cdef Py_ssize_t[::1] starts = np.zeros(X.shape[0] + 1, np.intp)
        e = 0
        for i in range(X.shape[0]):
            for f in range(X.shape[1]):  # every entry is written, and a 0 is overwritten by the next
                data[e], columns[e] = X[i, f] - centre[f], f
                e += X[i, f] != centre[f]
            starts[i + 1] = e
        self.data, self.columns, self.starts = data, columns, starts

    cdef double summation_error(self, double scale) except -1:
        """`summation_error` of formulations/kernels/blocks.py."""
        if self.longest <= 6:
            return self.longest / 2.0
        cdef double[::1] magnitudes = np.empty(self.longest + 1)
        cdef Py_ssize_t i = 0, e, count, place, repeats, most = 0
        cdef int exponent
        cdef double leading_bits
        while i < self.count:
            count = place = repeats = 0
            for e in range(self.starts[i], self.starts[i + 1]):
                magnitudes[count] = fabs(scale * self.data[e])
                leading_bits = frexp(magnitudes[count], &exponent) * 4096
                count += fabs(leading_bits - rint(leading_bits)) > 0
            sort(&magnitudes[0], &magnitudes[count])
            for e in range(1, count):
                place = place + 1 if magnitudes[e] == magnitudes[e - 1] else 0
                repeats += max(2 * place - 1, 0)
            most = max(most, repeats)
            i += 1 + self.count // 8
        return min(self.longest / 2.0, 1.5 + 0.55 * sqrt(self.longest) + sqrt(most) / 6)

    cdef Py_ssize_t[::1] first_copies(self):
        """For each row, the first with the same 64-bit hash."""
        cdef Py_ssize_t[::1] first = np.empty(self.count, np.intp)
        cdef Py_ssize_t[::1] table = np.zeros(2 * self.count + 1, np.intp)  # 1 + a row, or 0
        cdef uint64_t[::1] hashes = np.empty(self.count, np.uint64)
        cdef uint64_t key, bits = 0
        cdef Py_ssize_t i, e, slot
        for i in range(self.count):
            key = 0
            for e in range(self.starts[i], self.starts[i + 1]):
                memcpy(&bits, &self.data[e], 8)
                bits = (bits ^ (bits >> 32)) * 0x9E3779B97F4A7C15ULL + self.columns[e]
                key += (bits ^ (bits >> 29)) * (bits | 1)
            hashes[i] = key
            slot = (key >> 16) % <uint64_t>table.shape[0]
            while table[slot] and hashes[table[slot] - 1] != key:
                slot = (slot + 1) % table.shape[0]
            if not table[slot]:
                table[slot] = i + 1
            first[i] = table[slot] - 1
        return first


cdef double[::1] centre_of(const double[:, :] X):
    """Each column's trimmed mean in a sample, or its median if that value is common, since zeros cost nothing."""
    cdef double[::1] centre = np.zeros(X.shape[1])
    cdef double sample[MAX_SAMPLE]
    cdef Py_ssize_t n = min(X.shape[0], 12 + X.shape[0] // 16, <Py_ssize_t>MAX_SAMPLE), trim = n // 8, f, k, equal
    for f in range(X.shape[1] if n else 0):
        for k in range(n):
            sample[k] = X[k * X.shape[0] // n, f]
            if sample[k] != sample[k]:  # NaN cannot be sorted
                sample[k] = 0
        sort(&sample[0], &sample[0] + n)
        equal = 0
        for k in range(trim, n - trim):
            centre[f] += sample[k] / (n - 2 * trim)
            equal += sample[k] == sample[n // 2]
        if 2 * equal >= n:
            centre[f] = sample[n // 2]
    return centre


cdef double squared_distance(Rows A, Py_ssize_t i, Rows B, Py_ssize_t j) noexcept nogil:
    cdef Py_ssize_t e = A.starts[i], f = B.starts[j], last_e = A.starts[i + 1], last_f = B.starts[j + 1]
    cdef double total = 0, difference
    while e < last_e or f < last_f:
        if f == last_f or (e < last_e and A.columns[e] < B.columns[f]):
            difference = A.data[e]
            e += 1
        elif e == last_e or B.columns[f] < A.columns[e]:
            difference = B.data[f]
            f += 1
        else:
            difference = A.data[e] - B.data[f]
            e += 1
            f += 1
        total += difference * difference
    return total


cdef inline double redone_up_to(double square) noexcept nogil:
    return LAST_EXPONENT if square > REMOTE else NEGLIGIBLE


cdef lines(Py_ssize_t count, dtype):
    """So many lines of zeros, which start a line of the processor's cache."""
    cdef unsigned char[::1] view
    room = view = np.zeros(count * LINE + 64, np.uint8)
    cdef Py_ssize_t skip = -<size_t>&view[0] % 64
    return np.ndarray((count, LINE // dtype.itemsize), dtype, room, skip)


FLOAT64, FLOAT32 = np.dtype(np.float64), np.dtype(np.float32)


@final
cdef class Gaussian:
    """K(A, B) for two dense float64 matrices, or two in canonical CSR form. Threads may share one."""

    cdef Rows A, B  # centred
    cdef Rows plain_A, plain_B  # as given, if any target is far
    cdef double gamma
    cdef Py_ssize_t width, band
    cdef readonly double summation_error, entries_per_source
    cdef readonly bint has_float32

    def __init__(self, A, B, double gamma):
        cdef double[::1] centre = centre_of(B) if isinstance(B, np.ndarray) else None
        if A.shape[1] != B.shape[1]:
            raise ValueError(f"The kernel cannot compare rows of {A.shape[1]} and of {B.shape[1]} columns.")
        self.gamma, self.width = gamma, A.shape[1]
        self.plain_B = self.B = Rows(B, centre, gamma)
        self.plain_A = self.A = self.B if A is B else Rows(A, centre, gamma)
        self.entries_per_source = self.B.starts[self.B.count] / <double>max(self.B.count, 1)
        is_banded = self.width > 2 * BAND and self.entries_per_source * BAND > 6 * self.width
        self.band = BAND if is_banded else self.width + 1
        self.summation_error = self.B.summation_error(2 * gamma)
        if A is not B:
            self.summation_error = max(self.summation_error, self.A.summation_error(2 * gamma))
        if self.A.largest > FAR and centre is not None:
            centre = np.zeros(self.width)
            self.plain_B = Rows(B, centre, gamma)
            self.plain_A = self.plain_B if A is B else Rows(A, centre, gamma)
            self.summation_error = max(self.summation_error, self.plain_B.summation_error(1))

    @property
    def squares(self):
        """gamma |x - centre|^2 for the targets, and for the sources."""
        return np.asarray(self.A.squares), np.asarray(self.B.squares)

    def allow_float32(self):
        """Get ready for results in float32, if the data is well within its range. `has_float32` says whether it is."""
        if not self.has_float32 and max(self.A.largest, self.B.largest) < REMOTE and 1e-20 < self.gamma < 1e20:
            self.B.data32 = np.asarray(self.B.data)[: max(self.B.starts[self.B.count], 1)].astype(np.float32)
            self.has_float32 = True

    def fill(self, const Py_ssize_t[::1] sources, const Py_ssize_t[::1] targets, out, Py_ssize_t start, Py_ssize_t stop):
        """out[k, i] = K(targets[i], sources[k]) for i from start to stop, in the precision of `out`."""
        room = lines(self.width + 1 + RUN, out.dtype)
        if out.dtype == FLOAT64:
            fill[double](self, sources, targets, start, stop, room, out)
        elif self.has_float32:
            fill[float](self, sources, targets, start, stop, room, out)
        else:
            raise TypeError("float32 has not been allowed.")

    def sums(
        self, const Py_ssize_t[::1] sources, const Py_ssize_t[::1] targets, const double[::1] beta,
        const double[::1] weights, double[:, ::1] out, Py_ssize_t start, Py_ssize_t stop,
    ):
        """out[:, i] = (K beta, K weights) at targets[i]. Without weights only K beta is computed, and in float32."""
        if weights is not None:
            sums[double](self, sources, targets, start, stop, lines(self.width + RUN + 4, FLOAT64), beta, weights, out)
        elif self.has_float32:
            sums[float](self, sources, targets, start, stop, lines(self.width + RUN + 4, FLOAT32), beta, beta, out)
        else:
            raise TypeError("float32 has not been allowed.")


# The lines of `room` are the panel's features, its -gamma |a|^2, a run of values, and then any sums.


cdef void set_panel(Gaussian K, const Py_ssize_t* targets, Py_ssize_t count, floating[:, ::1] room, bint on) noexcept nogil:
    """Write 2 gamma a for these targets into the lanes, or clear them again."""
    cdef Py_ssize_t lane, e
    cdef double factor = 2 * K.gamma
    for lane in range(count):
        room[K.width, lane] = -K.A.squares[targets[lane]] if on else 0
        for e in range(K.A.starts[targets[lane]], K.A.starts[targets[lane] + 1]):
            room[K.A.columns[e], lane] = factor * K.A.data[e] if on else 0


cdef void evaluate(
    Gaussian K, const Py_ssize_t* sources, Py_ssize_t run, const Py_ssize_t* targets, Py_ssize_t count,
    floating[:, ::1] room,
) noexcept nogil:
    """The values of a run of sources at the panel. Those that matter to a far target come from differences."""
    cdef Py_ssize_t lane, k, values = K.width + 1
    cdef double square, floor
    cdef const floating* data
    if floating is double:
        data = &K.B.data[0]
    else:
        data = &K.B.data32[0]
    exponents(
        &room[0, 0], K.width, K.band, data, &K.B.columns[0], &K.B.starts[0], &K.B.squares[0],
        sources, run, &room[values, 0],
    )
    for lane in range(count if K.A.largest > FAR else 0):
        square = K.A.squares[targets[lane]]
        if square > FAR:
            floor = -redone_up_to(square) - 8 * K.width * EPS * square if floating is double else -20
            for k in range(run):
                if not room[values + k, lane] <= floor:
                    room[values + k, lane] = -K.gamma * squared_distance(K.plain_A, targets[lane], K.plain_B, sources[k])
    exponentiate(&room[values, 0], run)


cdef void fill(
    Gaussian K, const Py_ssize_t[::1] sources, const Py_ssize_t[::1] targets, Py_ssize_t start, Py_ssize_t stop,
    floating[:, ::1] room, floating[:, ::1] out,
) noexcept:
    cdef Py_ssize_t count, part, first, run, k
    with nogil:
        while start < stop:
            count = min(room.shape[1], stop - start)
            set_panel(K, &targets[start], count, room, True)
            for part in range((sources.shape[0] + RUN - 1) // RUN):
                first = part * RUN
                run = min(sources.shape[0] - first, <Py_ssize_t>RUN)
                evaluate(K, &sources[first], run, &targets[start], count, room)
                for k in range(run):
                    memcpy(&out[first + k, start], &room[K.width + 1 + k, 0], count * sizeof(floating))
            set_panel(K, &targets[start], count, room, False)
            start += count


cdef void sums(
    Gaussian K, const Py_ssize_t[::1] sources, const Py_ssize_t[::1] targets, Py_ssize_t start, Py_ssize_t stop,
    floating[:, ::1] room, const double[::1] beta, const double[::1] weights, double[:, ::1] out,
) noexcept:
    cdef Py_ssize_t count, part, first, run, lane, values = K.width + 1, total = values + RUN
    cdef const Py_ssize_t* in_order = NULL
    with nogil:
        while start < stop:
            count = min(room.shape[1], stop - start)
            set_panel(K, &targets[start], count, room, True)
            for part in range((sources.shape[0] + RUN - 1) // RUN):
                first = part * RUN
                run = min(sources.shape[0] - first, <Py_ssize_t>RUN)
                evaluate(K, &sources[first], run, &targets[start], count, room)
                add_run(&room[values, 0], in_order, 0, &beta[first], &weights[first], run, &room[total, 0])
            for lane in range(count):
                out[0, start + lane], out[1, start + lane] = room[total, lane], room[total + 1, lane]
                room[total, lane] = room[total + 1, lane] = room[total + 2, lane] = 0
            set_panel(K, &targets[start], count, room, False)
            start += count


@final
cdef class Product:
    """Entries of K @ V, with their allowances and sizes.

    V is in compressed columns, with rising positions in each. The entries are (rows, columns), or else all, row by row.
    """

    cdef Gaussian K
    cdef const Py_ssize_t[::1] starts, positions, columns, sources, targets
    cdef const double[::1] coefficients, weights
    cdef double[::1] total, largest  # of each column's |v_j|; copies of a row count together towards the largest
    cdef Py_ssize_t[::1] first_entry, next_entry  # each row's entries, as a linked list that ends with -1
    cdef double[:, ::1] out
    cdef readonly object result

    def __init__(self, Gaussian K, starts, positions, coefficients, const Py_ssize_t[:] rows=None, columns=None):
        cdef Py_ssize_t width = len(starts) - 1, c, e
        cdef Py_ssize_t[::1] copy = K.B.first_copies()
        cdef double[::1] together = np.zeros(K.B.count), key
        self.K, self.starts, self.positions, self.columns = K, starts, positions, columns
        self.coefficients, self.weights = coefficients, np.abs(coefficients)
        self.total, self.largest = np.zeros(width), np.zeros(width)
        for c in range(width):
            for e in range(self.starts[c], self.starts[c + 1]):
                together[copy[self.positions[e]]] += self.coefficients[e]
            for e in range(self.starts[c], self.starts[c + 1]):
                self.total[c] += self.weights[e]
                self.largest[c] = max(self.largest[c], self.weights[e], fabs(together[copy[self.positions[e]]]))
                together[copy[self.positions[e]]] = 0
        self.sources = np.arange(K.B.count)
        self.out = self.result = np.empty((3, K.A.count * width if rows is None else rows.shape[0]))
        self.out[0, :] = np.nan  # until it is computed
        if rows is None:
            self.targets = np.arange(K.A.count)
            return
        self.first_entry, self.next_entry = np.full(K.A.count, -1, np.intp), np.empty(rows.shape[0], np.intp)
        keys = key = np.zeros(K.A.count)
        for e in range(rows.shape[0]):
            if not (0 <= rows[e] < K.A.count and 0 <= self.columns[e] < width):
                raise IndexError("An entry is outside the product.")
            self.next_entry[e], self.first_entry[rows[e]] = self.first_entry[rows[e]], e
            key[rows[e]] += 1 + self.columns[e]
        self.targets = keys.argsort()[np.count_nonzero(keys == 0) :]  # rows that want the same columns go together

    def __len__(self):
        """The number of rows that have an entry."""
        return self.targets.shape[0]

    def compute(self, Py_ssize_t start, Py_ssize_t stop):
        """Write the entries of the rows from the start-th to the stop-th into `result`."""
        cdef Py_ssize_t width = self.total.shape[0], count
        cdef double[:, ::1] room = lines(self.K.width + 1 + RUN + 3 * width, FLOAT64)
        cdef Py_ssize_t[:, ::1] lists = np.zeros((3, width), np.intp)
        with nogil:
            while start < stop:
                count = min(stop - start, <Py_ssize_t>LANES)
                self.panel(&self.targets[start], count, room, lists[0], lists[1], lists[2])
                start += count

    cdef void panel(
        self, const Py_ssize_t* targets, Py_ssize_t count, double[:, ::1] room,
        Py_ssize_t[::1] wanted, Py_ssize_t[::1] place, Py_ssize_t[::1] cursor,
    ) noexcept nogil:
        """`wanted` lists the columns that these targets want, and `place` is the line of each one's sums, or 0."""
        cdef Py_ssize_t values = self.K.width + 1, width = self.total.shape[0], listed = 0
        cdef Py_ssize_t lane, part, first, run, k, c, e, end
        cdef bint has_all = self.columns is None
        for c in range(width if has_all else 0):
            wanted[c], place[c], listed = c, values + RUN + 3 * c, c + 1
        for lane in range(0 if has_all else count):
            e = self.first_entry[targets[lane]]
            while e >= 0:
                c, e = self.columns[e], self.next_entry[e]
                if not place[c]:
                    wanted[listed], place[c] = c, values + RUN + 3 * listed
                    listed += 1
        for k in range(listed):
            cursor[k] = self.starts[wanted[k]]

        set_panel(self.K, targets, count, room, True)
        for part in range((self.sources.shape[0] + RUN - 1) // RUN):
            first = part * RUN
            run = min(self.sources.shape[0] - first, <Py_ssize_t>RUN)
            evaluate(self.K, &self.sources[first], run, targets, count, room)
            for k in range(listed):
                c = wanted[k]
                e = end = cursor[k]
                while end < self.starts[c + 1] and self.positions[end] < first + run:
                    end += 1
                if end > e:
                    add_run(
                        &room[values, 0], &self.positions[e], first, &self.coefficients[e], &self.weights[e], end - e,
                        &room[place[c], 0],
                    )
                cursor[k] = end
        set_panel(self.K, targets, count, room, False)

        for lane in range(count):
            for c in range(width if has_all else 0):
                self.write(targets[lane] * width + c, targets[lane], c, room[place[c], lane], room[place[c] + 1, lane])
            e = -1 if has_all else self.first_entry[targets[lane]]
            while e >= 0:
                c = self.columns[e]
                self.write(e, targets[lane], c, room[place[c], lane], room[place[c] + 1, lane])
                e = self.next_entry[e]
        for k in range(listed):
            c = wanted[k]
            for lane in range(LANES):
                room[place[c], lane] = room[place[c] + 1, lane] = room[place[c] + 2, lane] = 0
            place[c] = 0

    cdef void write(self, Py_ssize_t entry, Py_ssize_t i, Py_ssize_t c, double value, double size) noexcept nogil:
        """Store an entry with its allowance: `exponential_errors` and `charge` of product.py."""
        cdef double square = self.K.A.squares[i], of_values = 0, worst, scatter
        cdef double absolute = EPS * UNDERFLOW + (exp(-redone_up_to(square)) if square > FAR else 0)
        if size > 0:
            worst = self.relative_error(square, max(min(log(self.total[c] / size), LAST_EXPONENT), 0.0)) * size
            scatter = self.relative_error(square, PEAK) * sqrt(size) * sqrt(self.largest[c])
            of_values = min(worst, 1.5 * scatter + worst * fabs(value / size) / 2)
        self.out[0, entry], self.out[2, entry] = value, size
        self.out[1, entry] = EPS * (2 * size + 2 * fabs(value) + of_values) + absolute * self.total[c]

    cdef inline double relative_error(self, double square, double t) noexcept nogil:
        """`ExpansionError` of distances.py, for the value exp(-t) at a target with this gamma |a|^2."""
        cdef double reach = sqrt(square) + sqrt(t)
        cdef double terms = t if square > FAR else square + min(reach * reach, self.K.B.largest)
        return EXP_ERROR + (self.K.summation_error + 2) * terms
