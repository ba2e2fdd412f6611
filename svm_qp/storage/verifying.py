"""A saved model against its training data. Every number in the file is judged, or compared with one that is."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from formulations import Dataset
from formulations.base.formulation import Formulation
from formulations.data import checks
from formulations.numerics.arrays import Array
from formulations.standard_form.form import Candidate, StandardForm
from svm_qp.core.model import Model
from svm_qp.duality.certificate import KKT, Certificate
from svm_qp.duality.checker import Verdict, judge
from svm_qp.duality.reasons import Reason
from svm_qp.storage import fingerprint
from svm_qp.storage.problems import FORMULATIONS

Fault = tuple[Reason, dict[str, str]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Record:
    """What a file holds for the sake of `verify`, under the file's own keys. X and y are fingerprints."""

    intact: bool
    X: str
    y: str | None
    sample_weight: Array | None
    reading: dict[str, Any]
    tol: float
    dual: float
    weights: Array
    landmark_rows: Array | None
    intercepts: Array
    prices: dict[str, Array]
    shift_cost: float = 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Contents:
    """Everything that was read from a file. `SavedModel` describes these fields, and adds the methods."""

    name: str
    parameters: dict[str, Any]
    objective: float
    certified: bool
    b: float
    alpha: Array
    _model: Model = field(kw_only=True)
    _record: Record = field(kw_only=True)


def recheck(saved: Contents, X: Any, y: Any, tol: float | None) -> Certificate:
    """The certificate of the saved answer on these rows, with a reason for each thing that does not match."""
    record = saved._record
    X = saved._model.columns.prepare(X)
    tol = record.tol if tol is None else checks.positive("tol", tol)
    if X.shape[0] != len(saved.alpha):
        return void(tol).faulted(Reason.OTHER_DATA, how=f"it has {X.shape[0]} rows, not {len(saved.alpha)}")
    try:
        formulation = FORMULATIONS[saved.name](Dataset(X, y, sample_weight=record.sample_weight), **saved.parameters)
    except TypeError as error:
        raise ValueError(f"The saved formulation is damaged: {error}.") from None
    form = formulation.standard_form().centred()
    if (point := _point(saved, formulation, form)) is None:
        return void(tol).faulted(Reason.DAMAGED_FILE, how="its answer does not have the shape of this problem's")
    verdict = judge(form, point, tol)
    faults = [*data_faults(record, formulation)] or [*_model_faults(saved, formulation, verdict)]
    if not record.intact:
        faults.append((Reason.DAMAGED_FILE, {"how": "its checksum does not match"}))
    return explained(verdict.certificate, faults)


def explained(certificate: Certificate, faults: list[Fault]) -> Certificate:
    """The faults explain any gap, so they come before it."""
    for code, facts in reversed(faults):
        reason = f"{code.prose(**facts)} {certificate.reason}".strip()
        certificate = replace(certificate, codes=(code, *certificate.codes), reason=reason)
    return certificate


def _point(saved: Contents, formulation: Formulation, form: StandardForm) -> Candidate | None:
    record = saved._record
    w = saved._record.weights
    if record.landmark_rows is not None:
        w = np.bincount(record.landmark_rows, w, len(saved.alpha)).astype(float)[formulation.data.kept]
    if len(w) != form.space.dimension or len(record.intercepts) != len(form.q):
        return None
    # With as many features as rows, the length alone would let an expansion pass for coordinates.
    if (record.landmark_rows is None) != form.space.explicit:
        return None
    alpha = formulation.alpha_to_form(form, saved.alpha)[form.sample >= 0]
    return Candidate(np.concatenate([alpha, formulation.prices_to_form(record.prices)]), w, record.intercepts)


def data_faults(record: Record, formulation: Formulation) -> Iterator[Fault]:
    if fingerprint.of_rows(formulation.data.X) != record.X:
        yield Reason.OTHER_DATA, {"how": "the features differ in a value or in the order of the rows"}
    if fingerprint.of_targets(formulation) != record.y:
        yield Reason.OTHER_DATA, {"how": "the labels differ"}


def _model_faults(saved: Contents, formulation: Formulation, verdict: Verdict) -> Iterator[Fault]:
    record = saved._record
    model = saved._model
    data = formulation.data
    form = verdict.form
    point = verdict.candidate
    certificate = verdict.certificate
    unit, offset = formulation.model_from_form(point.b)
    same = [model.b == offset, _equal(model.weights, record.weights / unit), _equal(model.shift, form.shift)]
    same.append(_equal(model.labels, formulation.labels))
    if (at := record.landmark_rows) is not None:
        landmarks = model.kernel.landmarks(data.X, at)
        same.append(fingerprint.of_rows(landmarks) == fingerprint.of_rows(model.landmarks))
        same.append(bool(np.all(np.diff(at) > 0) and data.sample_weight[at].all()))
    if not all(same):
        yield Reason.OTHER_MODEL, {}
    if saved.alpha[data.sample_weight == 0].any():
        yield Reason.STRAY_MULTIPLIER, {}
    b = formulation.model_from_form(point.b - form.shift_of_b(point.w))[1]
    if not math.isclose(saved.b, b, rel_tol=1e-12):
        yield Reason.FALSE_CLAIM, {"claimed": f"an intercept of {saved.b:.12g}", "found": f"{b:.12g}"}
    yield from claim_faults(saved, certificate)


def claim_faults(saved: Contents, certificate: Certificate) -> Iterator[Fault]:
    record = saved._record
    if saved.certified:
        yield from bound_faults(saved.objective - record.shift_cost, record.dual, record.tol, certificate)
    if record.shift_cost and abs(record.shift_cost - certificate.shift_cost) > record.tol * abs(saved.objective):
        found = f"{certificate.primal + certificate.shift_cost:.12g}"
        yield Reason.FALSE_CLAIM, {"claimed": f"an objective of {saved.objective:.12g}", "found": found}


def bound_faults(primal: float, dual: float, tol: float, certificate: Certificate) -> Iterator[Fault]:
    """The bounds that a file claims as certified to `tol`, against those that are found."""
    for claimed, found in ((primal, certificate.primal), (dual, certificate.dual)):
        near = math.isclose(claimed, found, rel_tol=max(tol, certificate.tol), abs_tol=2 * certificate.allowance)
        if certificate.ok and not near:
            yield Reason.FALSE_CLAIM, {"claimed": f"a bound of {claimed:.12g}", "found": f"{found:.12g}"}


def _equal(one: Array | None, other: Array | None) -> bool:
    return one is other if one is None or other is None else one.tolist() == other.tolist()


def void(tol: float) -> Certificate:
    return Certificate(math.inf, -math.inf, math.inf, 0.0, tol, "", KKT(*[math.nan] * 4), np.zeros(0))
