"""What earlier releases stored, as today's `Contents`: files of versions 1 and 2, and pickles of loaded models.

No other module knows these layouts. `formulations.naming.released` has the old names of pickled classes.

Version 1 holds a solution of a standard form. Version 2 holds that too, or has one of the keys "derived" (a solution
through a derived dual), "estimator" (pairs of classes) or "linear" (LinearSVC and LinearSVR). Their matrices have no
shape of their own.
"""

from typing import Any

import numpy as np

from formulations.data import checks, roles
from formulations.data.dataset import Columns
from formulations.kernels.kernel import is_precomputed
from formulations.liblinear import LinearProblems
from formulations.numerics.arrays import Array, Matrix, dense
from svm_qp.storage.columns import read_columns
from svm_qp.storage.contents import Answer, Claim, Contents, Functions, Problems, Training, stacked_shifts
from svm_qp.storage.values import (
    Json,
    read_array,
    read_constraint,
    read_labels,
    read_number,
    read_optional,
    read_parameters,
    read_positions,
    read_vector,
    typed,
)

Parts = tuple[Problems, Functions, Answer]


def of_file(document: Json) -> Contents:
    """Read a document of version 1 or 2."""
    data, claim, model = (typed(key, document[key], dict) for key in ("data", "claim", "model"))
    reading = typed("reading", data["reading"], dict) | ({"schema": data["schema"]} if "schema" in data else {})
    columns, labels = read_columns(document["columns"], reading), read_labels(document["labels"])
    training = Training.read(data, claim["tol"], reading)
    readers = {"estimator": _pairs, "linear": _linear, "derived": _derived} if document["version"] == 2 else {}
    reader = next((reader for key, reader in readers.items() if key in document), _standard)
    problems, functions, answer = reader(document, model, columns, labels, training)
    is_one = problems.scheme == "one"
    primal, dual = (
        np.array([read_number(key, bound) for bound in ([claim[key]] if is_one else typed(key, claim[key], list))])
        for key in ("primal", "dual")
    )
    claimed = Claim(
        certified=typed("certified", claim["certified"], bool),
        primal=primal,
        dual=dual,
        shift_cost=checks.real("shift_cost", claim.get("shift_cost", 0.0)),
        b=read_vector("b", np.ravel(claim["b"]).tolist()) if is_one else None,
    )
    return Contents(problems, columns, labels, training, functions, answer, claimed)


def _standard(document: Json, model: Json, columns: Columns, labels: Array | None, training: Training) -> Parts:
    problems = Problems("one", *_formulation(document["formulation"], columns.count))
    weights = read_vector("weights", model["weights"]) / checks.positive("unit", model["unit"])
    rows = None if model["landmark_rows"] is None else read_positions("landmark_rows", model["landmark_rows"])
    shift = read_optional(model, "shift") if rows is None else None
    functions = Functions(
        weights=weights[:, None],
        offsets=read_vector("offset", [model["offset"]]),
        shifts=None if shift is None else shift[None],
        landmarks=None if rows is None else _landmarks(model, problems, rows, columns),
        landmark_rows=rows,
    )
    multipliers = typed("multipliers", document["multipliers"], dict)
    answer = Answer(
        alpha=read_vector("alpha", multipliers["alpha"]),
        intercepts=read_vector("intercepts", model["intercepts"]),
        multipliers=_vectors("prices", multipliers["prices"]),
    )
    return problems, functions, answer


def _derived(document: Json, model: Json, columns: Columns, labels: Array | None, training: Training) -> Parts:
    """Of the variables these files hold only w, b and rho, and of the multipliers only alpha."""
    section = typed("formulation", document["formulation"], dict)
    if section["name"] == "Custom":
        given = {key: _side_data(value) for key, value in typed("parameters", section["parameters"], dict).items()}
        own = {"task": typed("task", section["task"], str), "kernel": _kernel(section["kernel"])}
        name, parameters = "Custom", roles.with_implied_roles(read_parameters(own | given), training.sample_weight)
    else:
        name, parameters = _formulation(section, columns.count)
    sides = typed("constraints", document["derived"]["constraints"], list)
    points = tuple(_counted_rows(side["points"], columns.count) for side in sides)
    widths = [columns.count if each is None else each.shape[0] for each in points]
    constraints = tuple(map(read_constraint, map(_constraint, sides, widths)))
    problems = Problems("one", name, parameters, constraints, points)
    is_given = is_precomputed(problems.kernel)
    landmarks = _counted_rows(model["landmarks"], 1 if is_given else columns.count)
    weights = read_array("weights", model["weights"], 0)
    functions = Functions(
        weights=weights if weights.ndim == 2 else weights[:, None],
        offsets=np.atleast_1d(read_array("offset", model["offset"], 0)),
        landmarks=dense(landmarks).astype(np.intp) if is_given and landmarks is not None else landmarks,
        refusal=typed("refusal", model.get("refusal", ""), str),
    )
    alpha = read_array("alpha", document["multipliers"]["alpha"], 0)
    return problems, functions, Answer(alpha=alpha, values=_vectors("intercepts", model["intercepts"]))


def _pairs(document: Json, model: Json, columns: Columns, labels: Array | None, training: Training) -> Parts:
    problems = Problems("pairs", *_formulation(document["formulation"], columns.count))
    rows, offsets = read_positions("landmark_rows", model["landmark_rows"]), read_vector("offsets", model["offsets"])
    table = _dense("coefficients", model["coefficients"], len(rows), 1 if labels is None else len(labels) - 1)
    is_explicit = model["weights"] is not None
    weights = _dense("weights", model["weights"], len(offsets), -1).T if is_explicit else table
    shifts = typed("shifts", model["shifts"], list) if is_explicit else []
    estimator = typed("estimator", document["estimator"], dict)
    vote = {"shape": "ovr", "break_ties": False} if labels is None else typed("vote", estimator["vote"], dict)
    sigmoids = None if labels is None else estimator["sigmoids"]
    functions = Functions(
        weights=weights,
        offsets=offsets,
        shifts=stacked_shifts([None if each is None else read_vector("shifts", each) for each in shifts]),
        landmarks=None if is_explicit else _landmarks(model, problems, rows, columns),
        landmark_rows=rows,
        counts=read_positions("counts", model["counts"]),
        vote=typed("shape", vote["shape"], str),
        break_ties=typed("break_ties", vote["break_ties"], bool),
        sigmoids=None if sigmoids is None else np.array([read_vector(key, sigmoids[key]) for key in "AB"]),
    )
    return problems, functions, Answer(alpha=table if is_explicit else None)


def _linear(document: Json, model: Json, columns: Columns, labels: Array | None, training: Training) -> Parts:
    stated = typed("linear", document["linear"], dict)
    class_weight = None if labels is None else read_vector("class_weight", stated["class_weight"])
    linear = LinearProblems(stated["name"], stated["C"], stated["constant"], stated["epsilon"], class_weight)
    weights = _dense("weights", model["weights"], linear.outputs, -1).T
    alpha = _dense("multipliers", document["multipliers"], -1, linear.outputs)
    functions = Functions(weights=weights, offsets=read_vector("offsets", model["offsets"]))
    return Problems.of_linear(linear), functions, Answer(alpha=alpha)


def _formulation(section: Json, features: int) -> tuple[str, dict[str, Any]]:
    parameters = dict(typed("formulation", section, dict))
    name = typed("name", parameters.pop("name"), str)
    return name, read_parameters({key: _parameter(key, value, features) for key, value in parameters.items()})


# These four rewrite a part of the document as the present format has it.


def _kernel(section: Json) -> Json:
    parameters = dict(typed("kernel", section, dict))
    return {"class": parameters.pop("name")} | {key: _parameter(key, value, 0) for key, value in parameters.items()}


def _parameter(key: str, value: Json, features: int) -> Json:
    if key in ("kernel", "left", "right"):
        return _kernel(value)
    if key == "constraints":
        return [_constraint(side, features) for side in typed(key, value, list)]
    return value if isinstance(value, bool) else {"number": value}


def _constraint(side: Json, features: int) -> Json:
    return side | {"G": side["G"] | {"shape": [len(side["h"]), features]}}


def _side_data(value: Json) -> Json:
    if not isinstance(value, dict):
        return value
    if "role" in value:
        return value | {"value": _side_data(value["value"])}
    if "sparse" in value:
        return value["sparse"] | {"shape": value["shape"]}
    return {"shape": value["shape"], "type": "text", "entries": value["text"]} if "text" in value else value


def _landmarks(model: Json, problems: Problems, rows: Array, columns: Columns) -> Matrix:
    if is_precomputed(problems.kernel):
        return rows.astype(np.intp)[:, None]
    return _matrix("landmarks", model["landmarks"], len(rows), columns.count)


def _counted_rows(section: Json, width: int) -> Matrix | None:
    return None if section is None else _matrix("rows", section["rows"], section["count"], width)


def _matrix(key: str, parts: Json, rows: int, columns: int) -> Matrix:
    return read_array(key, typed(key, parts, dict) | {"shape": [rows, columns], "type": "float64"})


def _dense(key: str, parts: Json, rows: int, columns: int) -> Array:
    return read_vector(key, typed(key, parts, dict)["entries"]).reshape(rows, columns)


def _vectors(key: str, section: Json) -> dict[str, Array]:
    return {name: read_vector(key, values) for name, values in typed(key, section, dict).items()}


def of_pickle(fields: dict[str, Any]) -> Contents:
    """Convert the fields of what `load` returned in 3a3c6a9, which had a class for each kind of file."""
    return _of_pickled_solution(fields) if "_model" in fields else _of_pickled_estimator(fields)


def _of_pickled_solution(fields: dict[str, Any]) -> Contents:
    model, record, alpha = fields["_model"], fields["_record"], fields["alpha"]
    kept = {key: getattr(record, key) for key in ("X", "y", "sample_weight", "tol", "reading", "intact")}
    parameters = fields["parameters"]
    if fields["name"] == "Custom":
        parameters = roles.with_implied_roles(parameters, record.sample_weight)
    functions = Functions(
        weights=model.weights if model.weights.ndim == 2 else model.weights[:, None],
        offsets=np.atleast_1d(model.b),
        shifts=stacked_shifts([model.shift]),
        landmarks=model.landmarks,
        landmark_rows=record.landmark_rows,
    )
    primal, dual, b = map(np.atleast_1d, (fields["objective"], record.dual, fields["b"]))
    return Contents(
        Problems("one", fields["name"], parameters, fields.get("_constraints", ()), fields.get("_points", ())),
        model.columns,
        model.labels,
        Training(rows=len(alpha), **kept),
        functions,
        Answer(alpha=alpha, intercepts=record.intercepts, values=fields.get("_scalars"), multipliers=record.prices),
        Claim(certified=fields["certified"], primal=primal, dual=dual, b=b),
    )


def _of_pickled_estimator(fields: dict[str, Any]) -> Contents:
    models, vote, groups = fields["_explicit"], fields["_vote"], fields["_groups"]
    if "_problems" in fields:
        problems = Problems.of_linear(fields["_problems"])
        functions = Functions(weights=np.column_stack([model.weights for model in models]), offsets=fields["_b"])
        answer = Answer(alpha=fields["_multipliers"])
    else:
        problems = Problems("pairs", fields["name"], fields["parameters"])
        table = np.vstack([group.coefficients for group in groups])
        functions = Functions(
            weights=np.column_stack([model.weights for model in models]) if models else table,
            offsets=fields["_b"],
            shifts=stacked_shifts([model.shift for model in models]),
            landmarks=fields["_landmarks"],
            landmark_rows=fields["_support"],
            counts=np.array([len(group.coefficients) for group in groups]),
            vote=getattr(vote, "shape", "ovr"),
            break_ties=getattr(vote, "break_ties", False),
            sigmoids=fields["_sigmoids"],
        )
        answer = Answer(alpha=table if models else None)
    claim = Claim(certified=fields["certified"], primal=fields["_bounds"][:, 0], dual=fields["_bounds"][:, 1])
    labels = None if vote is None else vote.labels
    return Contents(problems, fields["_columns"], labels, fields["_record"], functions, answer, claim)
