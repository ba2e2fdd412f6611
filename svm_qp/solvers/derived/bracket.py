"""The best feasible point that has been offered on each side, and the certificate that the two give."""

import math
from dataclasses import dataclass, field

import numpy as np

from formulations.derivation.derivation import Derivation
from formulations.derivation.dual import ByName
from formulations.derivation.evaluation import Point
from formulations.derivation.nodes import Problem, Unknown
from formulations.numerics.arrays import Array
from svm_qp.duality.certificate import KKT, Certificate
from svm_qp.duality.derived.checker import certify
from svm_qp.duality.derived.lagrangian import Lagrangian
from svm_qp.duality.derived.region import Region, Standing
from svm_qp.duality.reasons import Reason
from svm_qp.solvers.derived.repair import repaired
from svm_qp.solvers.derived.slopes import Correspondence


@dataclass(eq=False)
class Side:
    """The primal or the dual. Until a feasible point comes, `best` is the last infeasible one and `value` is infinite.

    Attributes:
        given: The last point that was proposed, before any repair.
    """

    region: Region
    best: Standing = field(init=False)
    given: Standing | None = None
    value: float = math.inf

    @classmethod
    def of(cls, problem: Problem) -> "Side":
        return cls(Region(problem))

    @property
    def origin(self) -> dict[Unknown, Array]:
        return {unknown: np.zeros(unknown.shape) for unknown in self.region.jacobians.unknowns}

    def propose(self, point: Point) -> None:
        """Anyone's point. It is repaired if need be."""
        self.given = self.region.standing({unknown: point[unknown] for unknown in self.region.jacobians.unknowns})
        self.offer(repaired(self.region, self.given))

    def offer(self, standing: Standing | None, *, margin: float = 0.0) -> None:
        """Keep the point unless it is worse, by more than `margin`, than the best so far."""
        if standing is not None and (value := self.region.value(standing)) <= self.value + margin:
            self.best, self.value = standing, value


class Bracket:
    """A problem and its simplified dual, with the best point of each."""

    def __init__(self, derived: Derivation) -> None:
        self.derived = derived
        self.primal = Side.of(derived.primal.problem)
        self.dual = Side.of(derived.dual)
        self._correspondence = Correspondence(derived, self.primal.region)
        self._latest: tuple[Standing, Lagrangian] | None = None

    def named_values(self) -> ByName:
        """Each variable's value at the best primal point. One that has dropped out of the problem is 0."""
        primal = self.derived.primal
        point = {part.unknown: np.zeros(part.unknown.shape) for part in primal.variables.values()}
        point |= self.primal.best.point
        return ByName(((name, part.value(point)) for name, part in primal.variables.items()), primal.aliases)

    def named_multipliers(self) -> ByName:
        """Each constraint's multiplier at the best dual point, in the shape and with the sign that cvxpy gives it."""
        primal, multipliers = self.derived.primal, self.multipliers()
        return ByName(((name, part.value(multipliers)) for name, part in primal.multipliers.items()), primal.aliases)

    def lagrangian(self) -> Lagrangian:
        """The stated problem's Lagrangian at the best dual point."""
        if self._latest is None or self._latest[0] is not self.dual.best:
            self._latest = self.dual.best, self._correspondence.lagrangian(self.dual.best.point, self.primal.best.point)
        return self._latest[1]

    def multipliers(self) -> dict[Unknown, Array]:
        """The multiplier of each primal constraint, at the best dual point."""
        used = self.lagrangian().multipliers
        return {unknown: used[rule] for rule, unknown in self.derived.primal.unknown_of.items()}

    def certificate(self, tol: float) -> Certificate:
        """The checker's verdict on the two best points. Both sides must have been given one."""
        primal, x, kkt = self.derived.primal, self.primal.best, self._kkt(self.multipliers())
        certificate = certify(primal, x, self.lagrangian(), tol, kkt)
        if Reason.ROUNDING not in certificate.codes:
            return certificate
        x = self.primal.region.standing(x.point, compensated=True)
        precise = self._correspondence.lagrangian(self.dual.best.point, x.point, compensated=True)
        return min(certificate, certify(primal, x, precise, tol, kkt), key=lambda each: each.relative_gap)

    def _kkt(self, multipliers: dict[Unknown, Array]) -> KKT:
        x, nu = self.primal.given or self.primal.best, self.dual.given or self.dual.best
        parts = [np.ravel(multipliers[each]) if not each.symmetric else [0.0] for each in multipliers]
        prices = np.concatenate([np.zeros(0), *parts])
        with np.errstate(invalid="ignore"):
            products = np.abs(prices * x.value[: len(prices)])[~x.is_equality[: len(prices)]]
        return KKT(
            stationarity=float(nu.violation[nu.is_equality].max(initial=0.0)),
            primal_feasibility=float(x.violation.max(initial=0.0)),
            dual_feasibility=float(nu.violation[~nu.is_equality].max(initial=0.0)),
            complementarity=float(products.max(initial=0.0)),
        )
