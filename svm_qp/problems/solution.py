"""A user's own problem, solved."""

from dataclasses import dataclass

import numpy as np

from formulations.derivation.dual import ByName
from formulations.naming.pickling import Named
from svm_qp.duality.certificate import Certificate, bounds_of
from svm_qp.problems.bracket import Bracket
from svm_qp.stats import Stats
from svm_qp.text.tables import verdict_table


def values_of(bracket: Bracket) -> ByName:
    """Each variable's value at the best primal point. One that has dropped out of the problem is 0."""
    primal = bracket.derived.primal
    point = {part.unknown: np.zeros(part.unknown.shape) for part in primal.variables.values()}
    point |= bracket.primal.best.point
    return ByName(((name, part.value(point)) for name, part in primal.variables.items()), primal.aliases)


@dataclass(frozen=True, eq=False, repr=False)
class ProblemSolution(Named):
    """A feasible point, multipliers, and the proof of how near the optimum they are.

    Attributes:
        values: Each variable's value, by name. The variable itself is a key too.
        multipliers: Each constraint's multiplier, likewise, with the sign of cvxpy's `dual_value`.
    """

    values: ByName
    multipliers: ByName
    certificate: Certificate
    stats: Stats

    @classmethod
    def of(cls, bracket: Bracket, certificate: Certificate, stats: Stats) -> "ProblemSolution":
        primal, multipliers = bracket.derived.primal, bracket.multipliers()
        return cls(
            values_of(bracket),
            ByName(((name, part.value(multipliers)) for name, part in primal.multipliers.items()), primal.aliases),
            certificate,
            stats,
        )

    @property
    def objective(self) -> float:
        """The objective at `values`, with its rounding against it."""
        return self.certificate.primal

    def __repr__(self) -> str:
        verdict = "certified" if self.certificate.ok else "NOT certified"
        return (
            f"ProblemSolution(solver={self.stats.solver!r}, objective={self.objective:.10g}, "
            f"relative_gap={self.certificate.relative_gap:.1e}, {verdict})"
        )

    def _repr_html_(self) -> str:
        solver = f"{self.stats.solver}: {self.stats.status}, {self.stats.iterations:,} iterations"
        facts = {**bounds_of(self.certificate), "variables": ", ".join(list(self.values)[:20]), "solver": solver}
        return verdict_table(self.certificate.ok, self.certificate.reason, facts)
