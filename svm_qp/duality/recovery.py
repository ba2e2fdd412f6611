"""The missing half of a candidate: w from the multipliers, or multipliers from w and b.

Both come from the KKT conditions. Under a smooth penalty, stationarity is an equation between the two halves. Under
|w|_1 it is an inclusion, and complementary slackness must do the work. `_method` is the one place that chooses.
Nothing here is trusted: a poor guess gives weak bounds, never false ones.
"""

from collections.abc import Iterator

import numpy as np

from formulations.numerics.arrays import Array
from formulations.numerics.rounding import Measured, zero_tolerance
from formulations.standard_form.form import Candidate, StandardForm
from formulations.standard_form.penalties import Lasso
from svm_qp.duality.complementary import ByComplementarity
from svm_qp.duality.stationarity import ByStationarity
from svm_qp.runtime import limits

_BAND_WIDTHS = (0.0, 1e-11, 1e-9, 1e-7, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)  # relative to a typical score


def _method(form: StandardForm) -> ByStationarity | ByComplementarity:
    return ByComplementarity(form) if isinstance(form.penalty, Lasso) else ByStationarity(form)


def recover_w(form: StandardForm, alpha: Array) -> Array:
    """The w that these multipliers imply."""
    return _method(form).recover_w(alpha)


def fitted_multipliers(form: StandardForm, w: Array, r: Measured) -> Iterator[Array]:
    """Guesses at alpha, from ever wider bands around the margin.

    A row outside the band gets the slope of its loss. Those inside get the values in their box that come
    nearest to stationarity and to the equalities, which an optimal point satisfies exactly.
    """
    if form.lower is not None:
        shifted = Measured(r.value - form.d * form.lower, r.error, r.size)
        yield from map(
            form.from_excess, fitted_multipliers(form.excess, form.point_in_excess(Candidate(w=w)).w, shifted)
        )
        return
    method = _method(form)
    typical_score = np.median(np.abs(form.p - r.value)[form.sample >= 0])
    scale = max(form.target_size or r.size.mean(), typical_score)
    previous_count = -1
    for width in _BAND_WIDTHS:
        band = np.flatnonzero((np.abs(r.value) <= 8 * zero_tolerance(r) + width * scale) & (form.d == 0))
        thresholded = method.thresholded(w, width * scale)
        count = len(band) + int(np.sum(thresholded == 0))
        if count == previous_count:  # both sets only grow, so this guess would be the last one again
            continue
        previous_count = count
        alpha = form.slope(r.value)
        fitted = not limits.current().overdue and (len(band) == 0 or method.fit_alpha(thresholded, alpha, band))
        yield alpha
        if not fitted:
            return
