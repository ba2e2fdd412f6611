# rounding: as written
"""The loops of the decomposition method for the kernel dual: KKT violations, the working set, and SMO on it.

svm_qp/solvers/native/kernel/dual.py states the problem. The working set takes, in each group, equally many of the worst
violators that can rise and that can fall. It also keeps free rows of the last set, against zigzagging.

Each step of sequential minimal optimisation (SMO) raises one variable and lowers another of the same group. The first has
the greatest gradient, and the second gives the greatest gain by the second-order model, as in LIBSVM. SMO's matrix and
gradient are float32, in units in which both are near 1. That only guides the search, since the caller works out the
gradient of each result afresh.

Sources: Joachims (1999), Making large-scale SVM learning practical; Platt (1998), Sequential minimal optimization: a
fast algorithm for training support vector machines; Fan, Chen and Lin (2005), Working set selection using second order
information for training support vector machines.
"""

from cython cimport final, floating
from libc.math cimport INFINITY, fabs, fmod, isfinite
from libc.string cimport memcpy

from svm_qp.compiled.dispatch cimport vectorised, vectorised_index

import numpy as np

cdef enum:
    POSITION_MASK = 4095  # the low bits of a key, which hold a position. A working set can have no more rows
    PADDING = 16  # SMO's vectors are a multiple of this long, so that no loop ends in scalar code


@final
cdef class Iterate:
    """The point x, its gradient g, its bounds, each row's group and the groups' intercepts b. None is copied."""

    cdef const double[::1] x, g, low, high
    cdef const Py_ssize_t[::1] group
    cdef double[::1] b

    def __init__(self, x, g, low, high, group, b):
        self.x, self.g, self.low, self.high, self.group, self.b = x, g, low, high, group, b

    def update_intercepts(self, const Py_ssize_t[::1] active):
        """Put each group's b at its free rows' mean gradient, or without any, in the middle of its interval.

        Returns the violation of the maximal violating pair, which LIBSVM writes m - M.
        """
        cdef Py_ssize_t k, m, i, free, last = self.b.shape[0] - 1  # the last group has no equality
        cdef double worst = 0, rising, falling, total
        cdef bint can_rise, can_fall
        for k in range(last + 1):
            rising = 0 if k == last else -INFINITY  # the greatest gradient of a row that can rise
            falling = 0 if k == last else INFINITY  # the least of one that can fall
            total = free = 0
            for m in range(active.shape[0]):
                i = active[m]
                if self.group[i] == k:
                    can_rise, can_fall = self.x[i] < self.high[i], self.x[i] > self.low[i]
                    rising = max(self.g[i] - barrier(can_rise), rising)
                    falling = min(self.g[i] + barrier(can_fall), falling)
                    total += self.g[i] * (can_rise & can_fall)
                    free += can_rise & can_fall
            worst = max(worst, rising - falling)
            if k == last:
                self.b[k] = 0
            elif free:
                self.b[k] = total / free
            elif isfinite(rising) and isfinite(falling):
                self.b[k] = (rising + falling) / 2
            elif isfinite(rising) or isfinite(falling):
                self.b[k] = rising if isfinite(rising) else falling
        return worst

    def kkt_violations(self, const Py_ssize_t[::1] rows):
        """By how much each row violates its KKT condition. Below 0, it is at a bound with so much to spare."""
        result = np.empty(rows.shape[0])
        cdef double[::1] violations = result
        cdef Py_ssize_t m, i
        cdef double r
        for m in range(rows.shape[0]):
            i = rows[m]
            r = self.g[i] - self.b[self.group[i]]
            violations[m] = max(r - barrier(self.x[i] < self.high[i]), -r - barrier(self.x[i] > self.low[i]))
        return result

    def select_working_set(self, const Py_ssize_t[::1] active, const Py_ssize_t[::1] last, Py_ssize_t size):
        """About `size` rows: the worst violators among the active rows, and up to half from the free ones of `last`."""
        result = np.zeros(self.x.shape[0], bool)
        cdef unsigned char[::1] taken = result.view(np.uint8), is_present = np.zeros(self.b.shape[0], np.uint8)
        cdef float[::1] violations = np.empty(active.shape[0], np.float32)
        cdef const double[::1] bound
        cdef Py_ssize_t m, i, k, direction, share, free = 0, kept = 0, groups = 0
        for m in range(last.shape[0]):
            free += self.is_free(last[m])
        for m in range(last.shape[0]):
            i = last[m]
            if self.is_free(i):  # of too many, a hash keeps a different part each time, and the same part in every run
                taken[i] = fmod(i * 40503.0 + 1e6 * fabs(self.b[0] + self.g[i]), 1024) < 512.0 * size / free
                kept += taken[i]
        for m in range(active.shape[0]):
            is_present[self.group[active[m]]] = True
        for k in range(self.b.shape[0]):
            groups += is_present[k]
        share = max(max(size - kept, size // 4) // max(2 * groups, 1), 1)
        cdef double unit = 0
        for m in range(active.shape[0]):
            unit = max(fabs(self.g[active[m]] - self.b[self.group[active[m]]]), unit)
        unit = 1 / unit if unit > 1e-300 else 1
        for k in range(self.b.shape[0]):
            for direction in range(1, -2 if is_present[k] else 1, -2):
                bound = self.high if direction > 0 else self.low
                for m in range(active.shape[0]):
                    i = active[m]
                    violations[m] = direction * unit * (self.g[i] - self.b[k]) - barrier(
                        (self.group[i] == k) & (self.x[i] != bound[i]) & (taken[i] == 0)
                    )
                vectorised(take_greatest, violations, share, active, taken)
        return result.nonzero()[0]

    cdef inline bint is_free(self, Py_ssize_t i) noexcept nogil:
        return self.low[i] < self.x[i] < self.high[i]

    def solve_subproblem(
        self, block, const Py_ssize_t[::1] working, double unit, double violation, double tolerance, Py_ssize_t max_steps
    ):
        """SMO on the working set, until its violation is below `tolerance` times the whole problem's `violation`.

        `block` is Q on that set, in float64 or float32, and `unit` is the size of its diagonal. Returns the rows that
        moved, their new values, and the number of steps. A dummy variable is added, with no effect and no bounds.
        Paired with it, a row without an equality moves alone.
        """
        cdef Py_ssize_t n = working.shape[0], padded = (n // PADDING + 1) * PADDING, m, i, steps, count = 0
        if n >= POSITION_MASK:
            raise ValueError("The working set is too large.")
        cdef Py_ssize_t groups = self.b.shape[0]
        cdef float[:, ::1] Q = np.empty((n + 1, padded), np.float32)
        cdef float[:, ::1] vectors = np.zeros((2 + 2 * groups, padded), np.float32)
        values, moved = np.zeros((3, n + 1)), np.empty(n + 1, np.intp)
        cdef double[:, ::1] box = values
        cdef Py_ssize_t[::1] group = moved
        cdef float[::1] floors = np.full(groups, -2, np.float32)
        cdef Py_ssize_t[::1] present = np.flatnonzero(np.bincount(np.asarray(self.group)[working]))
        if block.dtype == np.float32:
            scale_into[float](block, 1 / unit, Q)
        else:
            scale_into[double](block, 1 / unit, Q)
        with nogil:
            for m in range(n):
                i = working[m]
                box[0, m], box[1, m], box[2, m], group[m] = self.x[i], self.low[i], self.high[i], self.group[i]
                vectors[0, m] = (self.g[i] - self.b[group[m]]) / violation
            box[1, n], box[2, n], group[n] = -INFINITY, INFINITY, groups - 1
            steps = vectorised_index(smo, Q, vectors, box, group, present, floors, violation / unit, tolerance, max_steps)
            for m in range(n):
                group[count], box[0, count] = working[m], box[0, m]
                count += box[0, m] != self.x[working[m]]
        return moved[:count], values[0, :count], steps


cdef double[2] BARRIERS = [INFINITY, 0]


cdef inline double barrier(bint is_open) noexcept nogil:
    """0 or infinity, without a branch that the processor could not predict."""
    return BARRIERS[is_open]


cdef void take_greatest(
    const float[::1] values, Py_ssize_t count, const Py_ssize_t[::1] rows, unsigned char[::1] taken
) noexcept nogil:
    """Mark the rows of about the `count` greatest values in [-1, 1], by bisection on the threshold."""
    cdef float top = 1, bottom = -1.001, middle
    cdef int above, found = 0
    cdef Py_ssize_t m, _
    for _ in range(30):
        middle = (top + bottom) / 2
        above = 0
        for m in range(values.shape[0]):
            above += values[m] > middle
        if above > count:
            bottom = middle
        else:
            top, found = middle, above
        if 0.95 * count <= above <= count:
            bottom = top
            break
    for m in range(values.shape[0]):
        if values[m] > bottom and (values[m] > top or found < count):  # ties fill what room is left
            taken[rows[m]] = True
            found += values[m] <= top


cdef void scale_into(floating[:, ::1] block, double scale, float[:, ::1] Q) noexcept:
    """Q = scale block, with zeros around it."""
    cdef Py_ssize_t n = block.shape[0], m, k
    cdef floating factor = scale, least = 1e-20  # subnormal numbers are slow
    with nogil:
        for m in range(n):
            for k in range(n):
                Q[m, k] = block[m, k] * factor + least
            for k in range(n, Q.shape[1]):
                Q[m, k] = 0
        for k in range(Q.shape[1]):
            Q[n, k] = 0


cdef inline int key(float value, int position) noexcept nogil:
    """An integer that holds a float's leading bits, and then a position."""
    cdef int bits = 0
    memcpy(&bits, &value, 4)
    return (bits & ~(<int>POSITION_MASK)) | position


cdef Py_ssize_t smo(
    const float[:, ::1] Q, float[:, ::1] vectors, double[:, ::1] box, const Py_ssize_t[::1] group,
    const Py_ssize_t[::1] present, float[::1] floors, double unit, double tolerance, Py_ssize_t max_steps,
) noexcept nogil:
    """Improve x in place until no pair's gradients differ by `tolerance`. A step of t changes x by t unit.

    `box` is (x, low, high). `vectors` is the gradient, Q's diagonal, and two masks for each group: added to the
    gradient, they shut out the rows that cannot rise, or cannot fall, within it.

    A best row is found as the greatest `key`, because a maximum of integers vectorises and a search for a position
    does not. Keys order only positive numbers, and by their leading bits. So each group's gradients are measured from
    a floor just below those that mattered on its last turn, and if none is above it, the search is made without one.
    """
    cdef float tau = 1e-7, excluded = 1e15, no_floor = -1e6, zero = 0, two = 2  # tau is the least curvature of a pair
    cdef float t = 0  # the last step, which the gradient does not reflect yet
    cdef float floor, gi, Qii, slope, curvature, violation = 0
    cdef int n = Q.shape[1], m, best, steepest
    cdef Py_ssize_t steps = 0, converged_groups = 0, turn = 0, i = 0, j = 0, k, up, down
    cdef double room_i, room_j, step
    for k in range(floors.shape[0]):
        for m in range(n):
            vectors[2 + 2 * k, m], vectors[3 + 2 * k, m] = -excluded, excluded
    for m in range(Q.shape[0]):
        vectors[1, m] = Q[m, m]
        vectors[2 + 2 * group[m], m] = zero if box[0, m] < box[2, m] else -excluded
        vectors[3 + 2 * group[m], m] = zero if box[0, m] > box[1, m] else excluded

    while steps < max_steps and converged_groups < present.shape[0]:
        k = present[turn]
        turn = turn + 1 if turn + 1 < present.shape[0] else 0
        up, down, floor = 2 + 2 * k, 3 + 2 * k, floors[k]

        # Update the gradient, and in the same pass choose i.
        best = -1
        for m in range(n):
            gi = vectors[0, m] - t * (Q[i, m] - Q[j, m])
            vectors[0, m] = gi
            best = max(best, key(gi + vectors[up, m] - floor, m))
        t = 0
        if best < 0:
            converged_groups += floor == no_floor
            floors[k] = no_floor
            continue
        if best & POSITION_MASK >= Q.shape[0]:  # only a gradient that has overflowed can choose the padding
            break
        i = best & POSITION_MASK

        # Choose j by its gain, and measure the group's violation.
        gi, Qii = vectors[0, i], vectors[1, i]
        best = steepest = -1
        for m in range(n):
            slope = max(gi - (vectors[0, m] + vectors[down, m]), zero)
            curvature = max(Qii + vectors[1, m] - two * Q[i, m], tau)
            steepest = max(steepest, key(slope, m))
            best = max(best, key(slope * slope / curvature, m))
        memcpy(&violation, &steepest, 4)
        floors[k] = gi - max(violation, <float>tolerance)
        if violation < tolerance:
            converged_groups += floor > no_floor
            continue
        if best < 0 or best & POSITION_MASK >= Q.shape[0]:
            break
        j = best & POSITION_MASK

        # Take the Newton step along the pair, clipped to the box.
        room_i, room_j = box[2, i] - box[0, i], box[0, j] - box[1, j]
        step = min(unit * (gi - vectors[0, j]) / max(Qii + vectors[1, j] - 2.0 * Q[i, j], tau), room_i, room_j)
        box[0, i] = box[2, i] if step == room_i else box[0, i] + step
        box[0, j] = box[1, j] if step == room_j else box[0, j] - step
        vectors[up, i] = zero if box[0, i] < box[2, i] else -excluded
        vectors[up, j] = zero if box[0, j] < box[2, j] else -excluded
        vectors[down, i] = zero if box[0, i] > box[1, i] else excluded
        vectors[down, j] = zero if box[0, j] > box[1, j] else excluded
        t = step / unit
        converged_groups = 0
        steps += 1
    return steps
