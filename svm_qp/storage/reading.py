"""From the sections of a file to a model."""

import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.data import checks
from formulations.data.dataset import Columns
from formulations.kernels.kernel import Kernel, is_precomputed
from formulations.kernels.standard import Linear
from formulations.numerics.arrays import Array, read_only
from svm_qp.core.model import Model
from svm_qp.duality.reasons import NotCertifiedWarning
from svm_qp.storage import derived, envelope
from svm_qp.storage.columns import read_columns, read_reading
from svm_qp.storage.estimator import SavedEstimator
from svm_qp.storage.estimator_format import read_estimator
from svm_qp.storage.linear import read_linear
from svm_qp.storage.problems import read_problem
from svm_qp.storage.saved import SavedModel
from svm_qp.storage.values import (
    read_matrix,
    read_names,
    read_number,
    read_optional,
    read_positions,
    read_vector,
    typed,
)
from svm_qp.storage.verifying import Record

_REMEDY = "Restore it, or fit the model again."


def load(path: str | PathLike[str]) -> SavedModel | SavedEstimator:
    """Read a model that `Solution.save`, an estimator's `save` or `svm-qp fit` wrote. No code in the file can run.

    Raises:
        ValueError: The file is damaged, or of a newer version, or no model.

    Warns:
        NotCertifiedWarning: The solution that was saved was not certified.
    """
    saved = read(Path(path))
    if not saved._record.intact:
        raise ValueError(f"{path} is damaged or was edited: its checksum does not match. {_REMEDY}")
    if not saved.certified:
        warnings.warn(f"The model in {path} was not certified when it was saved.", NotCertifiedWarning, stacklevel=2)
    return saved


def read(path: Path) -> SavedModel | SavedEstimator:
    """The model even if it was edited, so that `verify` can say what is wrong with it."""
    document, intact = envelope.read(path)
    try:
        if document["version"] > 1 and "estimator" in document:
            return read_estimator(document, intact)
        if document["version"] > 1 and "linear" in document:
            return read_linear(document, intact)
        return _saved(document, intact)
    except KeyError as error:
        raise ValueError(f"{path} is damaged: the key {error} is missing. {_REMEDY}") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {str(error).rstrip('.')}. {_REMEDY}") from None


def _saved(document: dict[str, Any], intact: bool) -> SavedModel:
    sections = ("data", "claim", "model", "multipliers")
    data, claim, model, multipliers = (typed(key, document[key], dict) for key in sections)
    columns = read_columns(document["columns"], read_reading(data))
    rows = typed("rows", data["rows"], int)
    is_derived = document["version"] > 1 and "derived" in document
    labels = document["labels"]
    if labels is not None:
        labels = read_only(np.array(read_names("labels", labels, max(2, len(labels)) if is_derived else 2)))
    common: dict[str, Any] = {
        "intact": intact,
        "X": typed("X", data["X"], str),
        "y": data["y"],
        "sample_weight": read_optional(data, "sample_weight", rows),
        "reading": read_reading(data),
        "tol": checks.positive("tol", claim["tol"]),
        "dual": read_number("dual", claim["dual"]),
        "shift_cost": checks.real("shift_cost", claim.get("shift_cost", 0.0)),
    }
    if is_derived:
        return derived.read(document, columns, labels, common)

    name, parameters = read_problem(document["formulation"], columns.count)
    alpha = read_vector("alpha", multipliers["alpha"], rows)
    weights = read_vector("weights", model["weights"])
    at = model["landmark_rows"]
    record = Record(
        **common,
        weights=weights,
        landmark_rows=None if at is None else read_positions("landmark_rows", at, len(alpha), len(weights)),
        intercepts=read_vector("intercepts", model["intercepts"]),
        prices={key: read_vector("prices", v) for key, v in typed("prices", multipliers["prices"], dict).items()},
    )
    return SavedModel(
        name,
        parameters,
        objective=read_number("primal", claim["primal"]) + record.shift_cost,
        certified=typed("certified", claim["certified"], bool),
        b=checks.real("b", claim["b"]),
        alpha=alpha,
        _model=_model(model, columns, parameters.get("kernel", Linear()), labels, record),
        _record=record,
    )


def _model(section: dict[str, Any], columns: Columns, kernel: Kernel, labels: Array | None, record: Record) -> Model:
    weights = read_only(record.weights / checks.positive("unit", section["unit"]))
    offset = checks.real("offset", section["offset"])
    at = record.landmark_rows
    if at is None:
        features = kernel.features(sp.csr_array((1, columns.count)))
        if features is None or features.shape[1] != len(weights):
            raise ValueError("weights must have an entry for each of the kernel's features.")
        return Model(columns, kernel, weights, offset, None, read_optional(section, "shift", len(weights)), labels)
    if is_precomputed(kernel):
        landmarks = read_positions("landmark_rows", at.tolist(), columns.count).astype(np.intp)[:, None]
    else:
        landmarks = read_matrix("landmarks", section["landmarks"], (len(at), columns.count))
    return Model(columns, kernel, weights, offset, landmarks, None, labels)
