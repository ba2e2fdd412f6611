"""Format version 2: a model that was solved through its derived dual. The file holds numbers and no code."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations import Custom, Dataset
from formulations.base.formulation import Formulation
from formulations.base.subject_to import SubjectTo
from formulations.data import checks, roles
from formulations.data.dataset import Columns
from formulations.kernels.kernel import Kernel, is_precomputed
from formulations.kernels.standard import Linear
from formulations.numerics.arrays import Array, dense, read_only
from svm_qp.core.model import Model
from svm_qp.duality.certificate import Certificate
from svm_qp.duality.reasons import Reason
from svm_qp.storage import fingerprint, problems, values
from svm_qp.storage.saved import SavedModel
from svm_qp.storage.verifying import Fault, Record, claim_faults, data_faults, explained, void


@dataclass(frozen=True, eq=False, repr=False)
class SavedDerived(SavedModel):
    """`name` and `parameters` are those of the primal, without its further constraints."""

    _constraints: tuple[Any, ...] = field(kw_only=True)
    _points: tuple[Any, ...] = field(kw_only=True)
    _unit: float = field(kw_only=True)
    _scalars: dict[str, Array] = field(kw_only=True)

    def verify(self, X: Any, y: Any = None, *, tol: float | None = None, build: Any = None) -> Certificate:
        """Recompute the certificate of the saved w and b. Solvers propose the rest; the checker judges it.

        A `Custom` model needs its function again, as `build`.
        """
        from svm_qp.core.derived import Stated
        from svm_qp.storage.derived_verifying import alpha_faults, certificate_of

        record = self._record
        tol = record.tol if tol is None else checks.positive("tol", tol)
        X = self._model.columns.prepare(X)
        if X.shape[0] != len(self.alpha):
            return void(tol).faulted(Reason.OTHER_DATA, how=f"it has {X.shape[0]} rows, not {len(self.alpha)}")
        data = Dataset(X, y, sample_weight=record.sample_weight)
        data.columns = self._model.columns  # by which Points are standardised
        formulation = self._formulation(data, build)
        stated = Stated.of(formulation)
        faults: list[Fault] = [*data_faults(record, formulation)]
        if not record.intact:
            faults.append((Reason.DAMAGED_FILE, {"how": "its checksum does not match"}))
        if not self._has_landmarks_of(stated.coordinates.landmarks):
            return explained(void(tol), faults or [(Reason.OTHER_MODEL, {})])

        given = {**self._scalars, "w": self._unit * stated.coordinates.w_of(self._model.weights)}
        if set(given) != {"w", "b", "rho"}.intersection(stated.program.variables):
            return explained(void(tol), faults or [(Reason.OTHER_MODEL, {})])
        certificate = certificate_of(stated, given, tol)
        model, unit = stated.model(given)
        certificate = stated.with_shift_effect(certificate, model)
        same = [np.array_equal(np.asarray(model.labels), np.asarray(self._model.labels)), unit == self._unit]
        same += [np.array_equal(model.b, self._model.b), bool(self._model.refusal or not model.refusal)]
        if not faults and not all(same):
            faults.append((Reason.OTHER_MODEL, {}))
        if not faults and not np.array_equal(self.b, model.b):
            faults.append((Reason.FALSE_CLAIM, {"claimed": f"an intercept of {self.b}", "found": f"{model.b}"}))
        if not faults and certificate.ok:
            faults += [*claim_faults(self, certificate), *alpha_faults(stated, self.alpha, certificate)]
        return explained(certificate, faults)

    def _formulation(self, data: Dataset, build: Any) -> Formulation:
        if self.name == "Custom" and build is None:
            raise ValueError("A file holds no code, so give the model's function again: verify(X, y, build=...).")
        arguments = {"build": build} if self.name == "Custom" else {}
        kind: Any = Custom if self.name == "Custom" else problems.FORMULATIONS[self.name]
        model = kind(data, **arguments, **self.parameters)
        return SubjectTo(data, model, self._constraints, self._points) if self._constraints else model

    def _has_landmarks_of(self, landmarks: Any) -> bool:
        own = self._model.landmarks
        if own is None or landmarks is None:
            return own is landmarks
        return fingerprint.of_rows(1.0 * own) == fingerprint.of_rows(1.0 * landmarks)


def sections(solution: Any) -> dict[str, Any]:
    """Those that differ from version 1."""
    formulation, model = solution.formulation, solution._model
    primal = formulation if formulation.side == "primal" else formulation.counterpart()
    added = zip(primal.constraints, primal.points, strict=True) if isinstance(primal, SubjectTo) else ()
    primal = primal.model if isinstance(primal, SubjectTo) else primal
    intercepts = {name: np.ravel(solution.values[name]).tolist() for name in ("b", "rho") if name in solution.values}
    return {
        "formulation": _write_custom(primal) if type(primal) is Custom else problems.write_problem(primal),
        "derived": {
            "constraints": [{**problems.write_constraint(side), "points": _write_rows(at)} for side, at in added],
        },
        "model": {
            "weights": _write_array(model.weights),
            "unit": solution._unit,
            "offset": _write_array(model.b),
            "intercepts": intercepts,
            "landmarks": _write_rows(model.landmarks),
            **({"refusal": model.refusal} if model.refusal else {}),
        },
        "multipliers": {"alpha": _write_array(solution.alpha)},
    }


def read(document: dict[str, Any], columns: Columns, labels: Array | None, common: dict[str, Any]) -> SavedDerived:
    """`common` holds the fields of the record that both versions share."""
    derived, section = (values.typed(key, document[key], dict) for key in ("derived", "model"))
    parameters: dict[str, Any]
    if values.typed("formulation", document["formulation"], dict)["name"] == "Custom":
        name, parameters = "Custom", _read_custom(document["formulation"], columns.count)
        parameters = roles.with_implied_roles(parameters, common["sample_weight"])
    else:
        name, parameters = problems.read_problem(document["formulation"], columns.count)
    kernel: Kernel = parameters.get("kernel", Linear())
    weights, offset = (_read_array(key, section[key]) for key in ("weights", "offset"))
    landmarks = _read_rows(section["landmarks"], 1 if is_precomputed(kernel) else columns.count)
    if is_precomputed(kernel) and landmarks is not None:
        landmarks = values.read_positions("landmarks", dense(landmarks).astype(int).ravel().tolist(), columns.count)[
            :, None
        ]
    features = kernel.features(sp.csr_array((1, columns.count))) if landmarks is None else landmarks.T
    classes = (len(labels),) if labels is not None and len(labels) > 2 else ()
    if features is None or weights.shape != (features.shape[1], *classes) or offset.shape != classes:
        raise ValueError("weights and offset do not have the shapes of this model's.")

    sides = values.typed("constraints", derived["constraints"], list)
    points = tuple(_read_rows(side["points"], columns.count) for side in sides)
    widths = [columns.count if at is None else at.shape[0] for at in points]
    b: Any = offset if classes else float(offset)
    claimed_b: Any = values.read_vector("b", np.ravel(document["claim"]["b"]).tolist(), offset.size).reshape(
        offset.shape
    )
    refusal = values.typed("refusal", section.get("refusal", ""), str)
    nothing = np.zeros(0)
    return SavedDerived(
        name,
        parameters,
        objective=values.read_number("primal", document["claim"]["primal"]),
        certified=values.typed("certified", document["claim"]["certified"], bool),
        b=claimed_b if classes else float(claimed_b),
        alpha=_read_array("alpha", document["multipliers"]["alpha"]),
        _model=Model(columns, kernel, weights, b, landmarks, None, labels, refusal),
        _record=Record(**common, weights=nothing, landmark_rows=None, intercepts=nothing, prices={}),
        _constraints=tuple(map(problems.read_constraint, sides, widths)),
        _points=points,
        _unit=checks.positive("unit", section["unit"]),
        _scalars={
            key: values.read_vector(key, v)
            for key, v in values.typed("intercepts", section["intercepts"], dict).items()
        },
    )


def _write_custom(model: Custom) -> dict[str, Any]:
    parameters = {name: _write_parameter(name, value, model.data.columns) for name, value in model.parameters.items()}
    return {
        "name": "Custom",
        "task": model.task,
        "kernel": problems.write_parameter(model.kernel),
        "parameters": parameters,
    }


def _read_custom(section: Mapping[str, Any], features: int) -> dict[str, Any]:
    given = values.typed("parameters", section["parameters"], dict)
    parameters = {name: _read_parameter(name, value) for name, value in given.items()}
    kernel = problems.read_parameter("kernel", section["kernel"], features)
    return {"task": values.typed("task", section["task"], str), "kernel": kernel, **parameters}


def _write_parameter(name: str, value: Any, columns: Columns) -> Any:
    if isinstance(value, roles.Role):
        is_points = isinstance(value, roles.Points)  # a frame's columns are put in X's order
        inner = Columns(columns.count, columns.names).prepare(value.value) if is_points else value.value
        return {"role": type(value).__name__, "value": _write_parameter(name, inner, columns)}
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int) or (isinstance(value, numbers.Real) and math.isfinite(value)):
        return value
    if sp.issparse(value) and value.ndim == 2:
        return {"shape": list(value.shape), "sparse": values.write_matrix(1.0 * value)}
    if not sp.issparse(value) and (array := np.asarray(value)).dtype.kind in "biuf":
        return _write_array(value)
    if not sp.issparse(value) and array.ndim and all(isinstance(entry, str) for entry in array.flat):
        return {"shape": list(array.shape), "text": array.ravel().tolist()}
    raise ValueError(f"The parameter {name} cannot be saved: a file holds only numbers, text and arrays of them.")


def _read_parameter(name: str, section: Any) -> Any:
    if not isinstance(section, dict):
        return section
    if "role" in section:
        if section["role"] not in roles.ROLES:
            raise ValueError(f"{name} has an unknown role.")
        return roles.ROLES[section["role"]](_read_parameter(name, section["value"]))
    if "sparse" in section:
        rows, width = values.read_positions("shape", section["shape"], 2**27, 2).tolist()
        return values.read_matrix(name, section["sparse"], (rows, width))
    if "text" in section:
        texts = [values.typed(name, entry, str) for entry in values.typed(name, section["text"], list)]
        return np.array(texts).reshape(values.typed("shape", section["shape"], list))
    return _read_array(name, section)


def _write_array(value: Any) -> dict[str, Any]:
    array = np.asarray(value)
    entries = [values.write_number(entry) for entry in array.ravel().astype(float).tolist()]
    return {"shape": list(array.shape), "type": _TYPES[array.dtype.kind], "entries": entries}


def _read_array(key: str, section: Any) -> Array:
    section = values.typed(key, section, dict)
    entries = np.array([values.read_number(key, entry) for entry in values.typed(key, section["entries"], list)])
    if section["type"] not in _TYPES.values():
        raise ValueError(f"{key} has an unknown type.")
    return read_only(entries.reshape(values.typed("shape", section["shape"], list)).astype(section["type"]))


_TYPES = {"b": "bool", "i": "int64", "u": "int64", "f": "float64"}


def _write_rows(rows: Any) -> dict[str, Any] | None:
    return None if rows is None else {"count": rows.shape[0], "rows": values.write_matrix(1.0 * rows)}


def _read_rows(section: Any, width: int) -> Any:
    if section is None:
        return None
    return values.read_matrix("rows", section["rows"], (values.typed("count", section["count"], int), width))
