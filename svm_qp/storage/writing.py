"""From a solution to the sections of a file."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

import svm_qp
from formulations.kernels.kernel import is_precomputed
from svm_qp.core.solution import Solution
from svm_qp.storage import derived, envelope, fingerprint, values
from svm_qp.storage.columns import write_columns, write_reading
from svm_qp.storage.problems import write_problem

_OPTIONS_OF_VERSION_2 = ("one_hot", "precomputed", "not_missing")


def save(solution: Solution, path: str | PathLike[str], *, reading: Mapping[str, Any] | None = None) -> None:
    """Write a solution to one JSON file, atomically. `reading` is how the command line read the data.

    Raises:
        ValueError: The model holds code, such as a callable kernel, or labels that JSON cannot hold.
    """
    if not isinstance(solution, Solution):
        raise ValueError(f"Only what solve returns can be saved, not {type(solution).__name__}.")
    solution._require_its_data()
    formulation = solution.formulation
    certificate = solution.certificate
    data = formulation.data
    labels = formulation.labels
    reading = reading or {}
    is_derived = solution._is_derived
    own = derived.sections(solution) if is_derived else _sections(solution)
    sections = {
        "written_by": f"svm-qp {svm_qp.__version__}",
        "formulation": own["formulation"],
        "labels": None if labels is None else values.write_names("label", labels),
        "columns": write_columns(data.columns),
        "data": {
            "rows": len(data),
            "X": fingerprint.of_rows(data.X),
            "y": fingerprint.of_targets(formulation),
            "sample_weight": None if np.all(data.sample_weight == 1) else data.sample_weight.tolist(),
            **write_reading(reading),
        },
        "claim": {
            "certified": certificate.ok,
            "tol": certificate.tol,
            "primal": values.write_number(certificate.primal),
            "dual": values.write_number(certificate.dual),
            "b": np.asarray(solution.b).tolist(),
            **({"shift_cost": certificate.shift_cost} if certificate.shift_cost else {}),
        },
    }
    is_newer = is_derived or any(option in reading for option in _OPTIONS_OF_VERSION_2)
    envelope.write(Path(path), sections | own, version=2 if is_newer else 1)


def _sections(solution: Solution) -> dict[str, Any]:
    """Those of a model that has a standard form."""
    prices = {name: np.ravel(price, order="F").tolist() for name, price in solution.prices.items()}
    return {
        "formulation": write_problem(solution.formulation),
        "model": _model(solution),
        "multipliers": {"alpha": solution.alpha.tolist(), "prices": prices},
    }


def _model(solution: Solution) -> dict[str, Any]:
    """The weights are those that the checker judged. The model's own are these over `unit`."""
    model = solution._model
    point = solution._point
    formulation = solution.formulation
    expansion = model.landmarks is not None
    copied = expansion and not is_precomputed(model.kernel)
    return {
        "weights": (point.w[point.w != 0] if expansion else point.w).tolist(),
        "unit": formulation.model_from_form(point.b)[0],
        "offset": model.b,
        "intercepts": point.b.tolist(),
        "shift": values.write_optional(model.shift),
        "landmark_rows": formulation.data.kept[point.w != 0].tolist() if expansion else None,
        "landmarks": values.write_matrix(model.landmarks) if copied else None,
    }
