"""A saved LinearSVC or LinearSVR: its file in format version 2, and its check. Nothing that is read is trusted."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from formulations.data.dataset import Columns, Dataset
from formulations.kernels.standard import Linear
from formulations.liblinear import LinearProblems
from formulations.numerics.arrays import Array
from svm_qp.core.model import Model
from svm_qp.core.voting import Greatest
from svm_qp.duality.certificate import Certificate
from svm_qp.duality.reasons import Reason
from svm_qp.storage import envelope, values
from svm_qp.storage.columns import read_columns, read_reading
from svm_qp.storage.estimator import SavedEstimator
from svm_qp.storage.estimator_format import common_sections, read_bounds, read_dense, read_labels, read_training
from svm_qp.storage.estimator_verifying import Training, with_claims
from svm_qp.storage.values import read_vector, typed
from svm_qp.storage.verifying import Fault


@dataclass(frozen=True, eq=False, repr=False)
class SavedLinear(SavedEstimator):
    """`name` is that of the loss. The multipliers have a line for each row of positive weight."""

    _problems: LinearProblems = field(kw_only=True)
    _multipliers: Array = field(kw_only=True)

    @classmethod
    def of(
        cls,
        problems: LinearProblems,
        weights: Array,
        intercepts: Array,
        multipliers: Array,
        *,
        labels: Array | None,
        certified: bool,
        bounds: Array,
        columns: Columns,
        record: Training,
    ) -> "SavedLinear":
        """From a row of weights, an intercept and a column of multipliers for each decision value."""
        parameters = {"C": problems.C, "intercept_scaling": problems.constant}
        kept = np.arange(record.rows) if record.sample_weight is None else np.flatnonzero(record.sample_weight)
        return cls(
            problems.name,
            parameters | ({"epsilon": problems.epsilon} if labels is None else {}),
            certified,
            _columns=columns,
            _record=record,
            _bounds=bounds,
            _support=kept[multipliers.any(axis=1)],
            _groups=[],
            _landmarks=None,
            _explicit=[Model(columns, Linear(), w, b) for w, b in zip(weights, intercepts.tolist(), strict=True)],
            _b=intercepts,
            _vote=None if labels is None else Greatest(labels),
            _problems=problems,
            _multipliers=multipliers,
        )

    def _model_faults(self, data: Dataset, numbers: Any) -> Iterator[Fault]:
        present = np.unique(numbers[data.kept])
        allowed = [[0, 1], [0], [1]] if self._problems.outputs == 1 else [list(range(self._problems.outputs))]
        has_other_classes = self.labels is not None and present.tolist() not in allowed
        if has_other_classes or (self._b.any() and not self._problems.constant):
            yield Reason.OTHER_MODEL, {}

    def _certificates(self, data: Dataset, numbers: Any, tol: float) -> Iterator[Certificate]:
        from svm_qp.core.linear_fits import judge_linear  # which a model that only predicts need not load

        problems = self._problems
        W = problems.joined(np.atleast_2d(np.asarray(self.w)), self._b)
        answers = [(W.T, self._multipliers)] if problems.is_joint else zip(W, self._multipliers.T, strict=True)
        for k, (problem, (w, alpha)) in enumerate(zip(problems.on(data, numbers), answers, strict=True)):
            certificate = with_claims(self, k, judge_linear(problem, w, alpha, tol))
            name = f"Class {np.asarray(self.labels).tolist()[k]!r}: " if len(self._bounds) > 1 else ""
            yield certificate if certificate.ok else replace(certificate, reason=name + certificate.reason)


def write_linear(saved: SavedLinear, path: str | PathLike[str]) -> None:
    """One JSON file, written whole or not at all."""
    problems = saved._problems
    stated = {"name": problems.name, "C": problems.C, "constant": problems.constant, "epsilon": problems.epsilon}
    sections = {
        "linear": stated | {"class_weight": values.write_optional(problems.class_weight)},
        "model": {"weights": values.write_matrix(np.asarray(saved.w)), "offsets": saved._b.tolist()},
        "multipliers": values.write_matrix(saved._multipliers),
    }
    envelope.write(Path(path), common_sections(saved) | sections, version=2)


def read_linear(document: dict[str, Any], intact: bool) -> SavedLinear:
    stated, data, claim, model = (typed(key, document[key], dict) for key in ("linear", "data", "claim", "model"))
    columns = read_columns(document["columns"], read_reading(data))
    labels = read_labels(document["labels"])
    class_weight = None if labels is None else read_vector("class_weight", stated["class_weight"], len(labels))
    problems = LinearProblems(stated["name"], stated["C"], stated["constant"], stated["epsilon"], class_weight)
    record = read_training(data, claim, intact)
    typed("y", record.y, str)
    kept = record.rows if record.sample_weight is None else int(np.count_nonzero(record.sample_weight))
    outputs = problems.outputs
    return SavedLinear.of(
        problems,
        read_dense("weights", model["weights"], (outputs, columns.count)),
        read_vector("offsets", model["offsets"], outputs),
        read_dense("multipliers", document["multipliers"], (kept, outputs)),
        labels=labels,
        certified=typed("certified", claim["certified"], bool),
        bounds=read_bounds(claim, 1 if problems.is_joint else outputs),
        columns=columns,
        record=record,
    )
