"""The rule for a Gram matrix K that rounding has left indefinite.

The bounds are proved on (K + K') / 2 + shift I, and predictions use K as it was given. An answer is accepted only if
the two give each training row the same decision value, to within a tenth of the margin.
"""

import math
from dataclasses import replace

import numpy as np

from formulations.data.errors import NotPSDError
from formulations.numerics.arrays import Array
from formulations.standard_form.form import Candidate, StandardForm
from svm_qp.duality.certificate import Certificate
from svm_qp.duality.reasons import Reason

LARGEST_EFFECT = 0.1  # of the margin


def residual_changes(form: StandardForm, w: Array) -> Array:
    """Each row's residual on the Gram matrix as given, less its residual on the shifted matrix."""
    return np.asarray(form.sign * form.on_rows(form.space.added_scores(w)))


def charged(certificate: Certificate, form: StandardForm, point: Candidate, r: Array) -> Certificate:
    """The certificate with the shift's effect on the model and its objective, faulted if that effect is too large.

    r holds the point's residuals on the shifted matrix.
    """
    if not form.space.is_shifted or not (changes := residual_changes(form, point.w)).any():
        return certificate
    cost = (form.loss(r + changes) - form.loss(r)).sum() - point.w @ form.space.added_scores(point.w) / 2
    certificate = replace(certificate, shift_cost=float(cost) if math.isfinite(cost) else 0.0)
    return with_effect(certificate, changes, _margin(form, point))


def with_effect(certificate: Certificate, changes: Array, margin: float) -> Certificate:
    """The rule itself: fault the certificate if a decision value changes by more than a tenth of the margin."""
    effect = float(np.abs(changes).max()) / margin if margin else math.inf
    certificate = replace(certificate, shift_effect=effect)
    if effect <= LARGEST_EFFECT:
        return certificate
    return certificate.faulted(Reason.SHIFT, shift=certificate.shift, effect=effect, limit=LARGEST_EFFECT)


def with_objective(certificate: Certificate, objective: float) -> Certificate:
    """Record the model's objective on K as it was given. The bounds stay those of the shifted problem."""
    return replace(certificate, shift_cost=objective - certificate.primal if math.isfinite(objective) else 0.0)


def require_small_effect(certificate: Certificate, easier: list[str]) -> None:
    """Raise NotPSDError if the shift changes the model. `easier` names the changes that shrink its multipliers."""
    if Reason.SHIFT in certificate.codes:
        cause = Reason.SHIFT.prose(shift=certificate.shift, effect=certificate.shift_effect, limit=LARGEST_EFFECT)
        remedies = ["Compute the Gram matrix in float64 and keep all its digits", *easier]
        raise NotPSDError(f"{cause} {', or '.join(remedies)}.")


def spread(targets: Array) -> float:
    """The margin of a regression: the mean distance of these values from their median, or 1 if they are all equal."""
    return float(np.abs(targets - np.median(targets)).mean()) or 1.0


def _margin(form: StandardForm, point: Candidate) -> float:
    """The unit of the residuals: 1 for a classifier, the targets' spread in regression, and rho if p is 0."""
    if form.point is not None and form.intercept_direction is not None:  # a row for each wall of a tube
        return spread(form.sign * form.p)
    if form.p.any():
        return float(np.abs(form.p).mean())
    total = float(np.abs(form.q).sum())
    return abs(float(form.q @ point.b)) / total if total else 0.0
