"""Formulations that are solved and certified as `state` writes them, through their derived dual."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from formulations.base.coordinates import Coordinates
from formulations.base.formulation import Formulation
from formulations.derivation import algebra as al
from formulations.derivation.constants import are_equal
from formulations.derivation.derivation import Derivation, derive
from formulations.derivation.dual import primal_of
from formulations.derivation.evaluation import Point, value_of
from formulations.derivation.nodes import Data, MatMul, Node, Sum, unknowns_in
from formulations.derivation.program import BUILDING, Program
from formulations.derivation.reading import Part
from formulations.kernels.standard import Linear
from formulations.numerics.arrays import Array, Matrix, checksum, dense, read_only
from formulations.standard_form.form import Candidate
from svm_qp.core.model import Model
from svm_qp.core.solution import ROLES, Solution, primal_side
from svm_qp.duality import shift
from svm_qp.duality.certificate import Certificate
from svm_qp.solvers.derived.bracket import Bracket
from svm_qp.stats import Stats


@dataclass(frozen=True, eq=False)
class Stated:
    """A formulation's primal, written out on its coordinates."""

    formulation: Formulation
    coordinates: Coordinates
    program: Program

    @classmethod
    def of(cls, formulation: Formulation) -> "Stated":
        primal = primal_side(formulation)
        primal.require_kernel_form()
        coordinates = primal.coordinates()
        with BUILDING:
            return cls(formulation, coordinates, primal.stated_on(coordinates))

    @cached_property
    def derivation(self) -> Derivation:
        return derive(replace(primal_of(self.program, is_svm=True), factor=self.coordinates.factor))

    def model(self, values: Any) -> tuple[Model, float]:
        """The decision function at these values of the variables, and what w and b were divided by to give it."""
        import cvxpy as cp

        formulation, primal = self.formulation, primal_side(self.formulation)
        parts = [cp.Constant(0.0) + part for part in primal.model_in(self.program)]
        constants = {
            id(x): cp.Constant(np.reshape(values[x.name()], x.shape)) for part in parts for x in part.variables()
        }
        w, b, unit = (np.asarray(part.tree_copy(constants).value, float) for part in parts)
        if not unit > 0:
            raise ValueError("The margin vanishes, so there is no classifier. Raise nu, or loosen the constraints.")
        labels = formulation.labels
        is_several = labels is not None and len(labels) > 2
        weights = read_only(self.coordinates.weights_of((w if is_several else w.ravel()) / unit))
        offset: Any = np.resize(b, w.shape[1]) / unit if is_several else float(b.sum() / unit)
        landmarks = self.coordinates.landmarks
        refusal = primal.why_no_decision(self.program, self.coordinates)
        model = Model(formulation.data.columns, formulation.kernel, weights, offset, landmarks, None, labels, refusal)
        return model, float(unit)

    def solution(self, bracket: Bracket, certificate: Certificate, stats: Stats) -> Solution:
        """In the user's rows, labels and units."""
        formulation, primal = self.formulation, primal_side(self.formulation)
        data, values = formulation.data, bracket.named_values()
        model, unit = self.model(values)
        w = self.coordinates.w_of(model.weights)
        length = float(np.linalg.norm(w))
        alpha = self.alpha_at(bracket.dual.best.point)

        certificate = self.with_shift_effect(certificate, model)
        shift.require_small_effect(certificate, primal.easier())
        scores = self.coordinates.rows @ w - self.coordinates.added_scores(model.weights)
        r = primal.shortfalls(scores + model.b, length)
        r = np.full_like(r, np.nan) if model.refusal else r
        on_margin = np.abs(r) <= 1e-7 * (1 + np.abs(r).max())
        is_wrong = (r > 1) & (formulation.task == "classify")
        roles = np.where(
            on_margin, ROLES.index("on"), np.where(r < 0, ROLES.index("beyond"), ROLES.index("inside") + is_wrong)
        )

        def per_sample(values: Array) -> Array:
            spread = np.zeros((len(data), *values.shape[1:]), values.dtype)
            spread[data.kept] = values
            return read_only(spread)

        return Solution(
            formulation,
            certificate,
            stats,
            w=model.weights if formulation.kernel == Linear() else None,
            b=model.b,
            b_interval=(model.b, model.b),
            margin=1 / length if length else math.inf,
            alpha=per_sample(alpha),
            slack=per_sample(np.where(on_margin, 0.0, np.maximum(r, 0.0))),
            _roles=per_sample(roles.astype(np.int8)),
            _model=model,
            _point=Candidate(alpha, unit * model.weights, np.ravel(unit * model.b)),
            _residuals=r,
            _checksum=checksum(data.X),
            values=values,
            multipliers=bracket.named_multipliers(),
            _unit=unit,
        )

    @cached_property
    def alpha(self) -> Node:
        """The rows' multipliers, in the unknowns of the dual.

        They are those of the constraint "margin" if it has one a row. Otherwise, how hard each row pulls on w.
        """
        rows, formulation, derived = self.coordinates.rows, self.formulation, self.derivation
        n, margin = rows.shape[0], derived.primal.multipliers.get("margin")
        is_equality = any(rule.name == "margin" and rule.relation == "==" for rule in derived.simplified.constraints)
        if isinstance(margin, Part) and margin.node.size == n and formulation.task != "regress" and not is_equality:
            return derived.in_dual(al.reshape(margin.node, (n,) if n > 1 else ()))
        w = derived.primal.variables["w"].unknown
        pulls = []
        for term, c in al.terms(derived.lagrangian.coefficients.get(w, al.ZERO)).items():
            scalar, product = al.split_scalar(term)
            for is_on_rows, weights in _combinations(product, rows):
                pulls.append((is_on_rows, derived.in_dual(al.scale(-c, al.multiply(scalar, weights)))))
        if not pulls:
            return al.fill(al.ZERO, (n,))
        on_rows = [pull for is_on_rows, pull in pulls if is_on_rows]
        if not on_rows:  # the rows were multiplied by their labels beforehand
            return pulls[0][1]
        beta = al.add(*on_rows)
        is_signed = formulation.task == "classify" and len(beta.shape) == 1
        return al.multiply(Data((n,), 1.0 * primal_side(formulation).y), beta) if is_signed else beta

    def alpha_at(self, dual_point: Point) -> Array:
        """Evaluate `alpha`. An unknown that has dropped out of the dual is 0."""
        point = {each: np.zeros(each.shape) for each in unknowns_in(self.alpha)} | dict(dual_point)
        return _without_dust(np.atleast_1d(dense(value_of(self.alpha, point))))

    def with_shift_effect(self, certificate: Certificate, model: Model) -> Certificate:
        """Apply the rule for a rounded Gram matrix, which is in `duality.shift`, to this model."""
        changes = np.asarray(self.coordinates.added_scores(model.weights))
        if not changes.any():
            return certificate
        task, data = self.formulation.task, self.formulation.data
        if task == "regress":
            margin = shift.spread(np.asarray(data.y, float)[data.kept])
        else:
            margin = abs(model.b) if task == "outliers" and model.b else 1.0
        return shift.with_effect(certificate, changes, margin)


def _combinations(term: Node, rows: Matrix) -> Iterator[tuple[bool, Node]]:
    """For each sum of n weighted vectors in the term: whether the vectors are the rows, and the weights."""
    n = rows.shape[0]
    if isinstance(term, MatMul) and term.args[0].constant and term.args[1].shape[0] == n:
        yield are_equal(value_of(term.args[0]).T, rows), term.args[1]
    elif isinstance(term, Sum) and term.args[0].shape == (n,):  # with one feature, the column is a factor of a product
        for product, c in al.terms(term.args[0]).items():
            factors = [each for each in al.Product.of(product).constants if each.shape]
            columns = [each for each in factors if np.array_equal(dense(value_of(each)), np.ravel(dense(rows)))]
            if factors:
                yield bool(columns), al.scale(c, al.divide(product, (columns or factors)[0]))


def _without_dust(alpha: Array) -> Array:
    return np.where(np.abs(alpha) > 1e-10 * np.abs(alpha).max(), alpha, 0.0)
