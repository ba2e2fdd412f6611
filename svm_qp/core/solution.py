"""A solved problem, in the user's terms."""

from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from formulations.base.formulation import Formulation
from formulations.naming.pickling import Named
from formulations.numerics.arrays import Array, checksum
from formulations.standard_form.form import Candidate
from svm_qp.core.model import Model
from svm_qp.duality.certificate import Certificate, bounds_of
from svm_qp.stats import Stats
from svm_qp.text.tables import verdict_table

if TYPE_CHECKING:
    import pandas as pd

ROLES = ("ignored", "beyond", "on", "inside", "misclassified")


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Named):
    """A model, its multipliers, and the proof of how near the optimum they are.

    Attributes:
        w: The weights of the features, after any standardising. None under a kernel other than Linear.
        b: The intercept; the middle of `b_interval` where that is not a single point.
        b_interval: The least and the greatest optimal intercept.
        margin: 1 / |w|.
        alpha: Each row's multiplier.
        slack: How far each row falls short of its margin.
    """

    formulation: Formulation
    certificate: Certificate
    stats: Stats
    w: Array | None
    b: float
    b_interval: tuple[float, float]
    margin: float
    alpha: Array
    slack: Array
    _roles: Array = field(kw_only=True)
    _model: Model = field(kw_only=True)
    _point: Candidate = field(kw_only=True)
    """The answer in the terms of the formulation's centred standard form."""
    _residuals: Array = field(kw_only=True)
    """How far each row of that form falls short; below 0 if it has room to spare."""
    _checksum: int | None = field(default=None, kw_only=True)
    """Of the rows that were solved on. A Dataset only views them, so their owner may change them afterwards."""

    @property
    def objective(self) -> float:
        """The primal objective of the model that predicts, whichever side was solved."""
        return self.certificate.primal + self.certificate.shift_cost

    @cached_property
    def support(self) -> Array:
        """The sorted positions of the rows whose multiplier is not 0."""
        return np.flatnonzero(self.alpha if self.alpha.ndim == 1 else self.alpha.any(axis=1))

    @property
    def prices(self) -> dict[str, Any]:
        """For each side constraint, by name and in its own shape, the rise in the optimum per unit of tightening.

        For an equality it is the rise per unit added to the right side, and may be negative.
        """
        return self.formulation.prices_from_form(self._point.alpha)

    @cached_property
    def roles(self) -> Array:
        """Where each row lies: "beyond", "on" or "inside" the margin, "misclassified", or "ignored"."""
        self._model.require_decision()
        return np.asarray(np.array(ROLES)[self._roles])

    def decision_function(self, X: Any) -> Array:
        """f(x) for each row. Rows are raw, and a frame's columns are matched by name."""
        return self._model.decision_function(X)

    def predict(self, X: Any) -> Array:
        """The predicted label of each row, as the labels were given."""
        return self._model.predict(X)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each training row, under the data's own index."""
        import pandas as pd

        self._require_its_data()
        data = self.formulation.data
        columns: dict[str, Any] = {
            "y": data.y,
            "decision": self._model.on_prepared(data.X),
            "alpha": self.alpha,
            "slack": self.slack,
            "role": self.roles,
            "gap": self.certificate.row_gaps if len(self.certificate.row_gaps) else None,
        }
        for name in [name for name, values in columns.items() if np.ndim(values) == 2]:  # one for each class
            labels = np.asarray(self.formulation.labels)
            columns |= {f"{name} {label}": values for label, values in zip(labels, columns.pop(name).T, strict=False)}
        return pd.DataFrame({name: v for name, v in columns.items() if v is not None}, index=data.index)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the solution to a file that `svm_qp.load` reads."""
        import_module("svm_qp.storage").save(self, path)

    def _require_its_data(self) -> None:
        if self._checksum not in (None, checksum(self.formulation.data.X)):
            raise ValueError(
                "X has been changed in place since this was solved, so the certificate is about other rows. "
                "Restore X or solve again. To be free to change it, give Dataset a copy."
            )

    def __repr__(self) -> str:
        return (
            f"Solution({type(self.formulation).__name__}, solver={self.stats.solver!r}, "
            f"objective={self.objective:.10g}, relative_gap={self.certificate.relative_gap:.1e}, "
            f"{len(self.support)} support vectors, {'certified' if self.certificate.ok else 'NOT certified'})"
        )

    def _repr_html_(self) -> str:
        return solution_html(self)


_SHOWN_WEIGHTS = 8


def solution_html(solution: "Solution") -> str:
    """The verdict, the bounds, the model, and where the rows lie."""
    if np.ndim(solution.b) or solution._model.refusal:
        facts = {
            "problem": repr(solution.formulation),
            **bounds_of(solution.certificate),
            "solver": solution.stats.solver,
        }
        return verdict_table(solution.certificate.ok, solution.certificate.reason, facts)
    stats, (low, high) = solution.stats, solution.b_interval
    roles = zip(*np.unique(solution.roles, return_counts=True), strict=True)
    facts = {"problem": repr(solution.formulation), **bounds_of(solution.certificate)}
    if solution.w is not None:
        facts["w"] = _weights(solution)
    if prices := solution.prices:
        facts["prices"] = "; ".join(f"{name}: {_price(price)}" for name, price in prices.items())
    facts |= {
        "b": f"{solution.b:.6g}" + f" (any value from {low:.6g} to {high:.6g})" * (low < high),
        "margin, 1 / |w|": f"{solution.margin:.6g}",
        "support vectors": f"{len(solution.support):,} of {len(solution.alpha):,} rows",
        "roles": ", ".join(f"{count:,} {role}" for role, count in roles),
        "solver": f"{stats.solver}: {stats.status}, {stats.iterations:,} iterations; finish {stats.finish}",
    }
    return verdict_table(solution.certificate.ok, solution.certificate.reason, facts)


def _price(price: Any) -> str:
    if np.size(price) == 1:
        return f"{np.ravel(price)[0]:.6g}"
    return f"{np.count_nonzero(price):,} of {np.size(price):,} not 0, the largest {np.abs(price).max():.6g}"


def _weights(solution: "Solution") -> str:
    """All of w, or its largest entries."""
    w, columns = np.asarray(solution.w), solution.formulation.data.columns
    shown = np.argsort(-np.abs(w), kind="stable")[:_SHOWN_WEIGHTS] if len(w) > _SHOWN_WEIGHTS else np.arange(len(w))
    text = ", ".join(f"{columns.names[j] if columns.names else f'w[{j}]'} = {w[j]:.6g}" for j in shown)
    rest = len(w) - len(shown)
    return text + f", and {rest:,} no larger" * bool(rest) + " (standardised features)" * (columns.mean is not None)
