"""Proof that a problem has no optimum (Boyd and Vandenberghe, Convex Optimization, section 5.8).

It is infeasible if, with the objective 0, its dual has a point of positive value. It is unbounded if it has a
feasible point, and a direction of recession along which the objective falls. A solver proposes each, and the
checker decides.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from formulations.derivation import algebra as al
from formulations.derivation.atoms.atom import nonnegative
from formulations.derivation.derivation import derive
from formulations.derivation.dual import ByName
from formulations.derivation.evaluation import Point
from formulations.derivation.nodes import ZERO, Add, Apply, Constraint, Node, Problem, Unknown, fold, walk
from formulations.derivation.reading import Primal
from svm_qp.duality.derived.rays import proves_infeasible, proves_unbounded
from svm_qp.solvers.base import Settings
from svm_qp.solvers.derived.bracket import Bracket, Side
from svm_qp.solvers.derived.proposals import solved, squared_distance
from svm_qp.solvers.derived.repair import on_face
from svm_qp.solvers.via_cvxpy.solver import CvxpySolver


class InfeasibleError(ValueError):
    """No point meets the constraints.

    Attributes:
        ray: A multiplier for each constraint, by name. The constraints, weighted by these and added, cannot hold.
    """

    ray: ByName


class UnboundedError(ValueError):
    """The objective improves without limit.

    Attributes:
        point: A feasible value for each variable, by name.
        ray: A direction for each variable, along which the point stays feasible and the objective improves.
    """

    point: ByName
    ray: ByName


def refuse_if_proved(primal: Primal, solver: CvxpySolver, settings: Settings) -> None:
    """Raise the error that a checked ray proves, if one is found."""
    settings = replace(settings, options={})
    feasibility = _feasibility(primal)
    inside = _feasible_side(feasibility.problem, solver, settings)
    if inside is None:
        _refuse_if_infeasible(feasibility, solver, settings)
        return
    zeros = {x: np.zeros(x.shape) for x in primal.problem.unknowns}
    point = zeros | dict(inside.best.point)
    directions = (zeros | dict(ray.best.point) for ray in _rays(_recession(primal.problem), solver, settings))
    if direction := next((each for each in directions if proves_unbounded(primal.problem, point, each)), None):
        error = UnboundedError(
            "The problem is unbounded: from the error's point, the objective improves without limit along its ray. "
            "Look for a missing constraint, or a wrong sign in the objective."
        )
        error.point, error.ray = _variables(primal, point), _variables(primal, direction)
        raise error


def _refuse_if_infeasible(feasibility: Primal, solver: CvxpySolver, settings: Settings) -> None:
    bracket = Bracket(derive(feasibility))
    bracket.primal.best = bracket.primal.region.standing(bracket.primal.origin)
    for ray in _rays(bracket.derived.dual, solver, settings):
        bracket.dual = ray
        if proves_infeasible(bracket.lagrangian()):
            break
    else:
        return
    point = bracket.multipliers()
    unit = max((float(np.abs(each).max()) for each in point.values()), default=0.0) or 1.0
    point = {unknown: value / unit for unknown, value in point.items()}
    values = {name: part.value(point) for name, part in feasibility.multipliers.items()}
    arrays = {name: value if isinstance(value, list) else [value] for name, value in values.items()}
    needed = [repr(name) for name, parts in arrays.items() if any(np.abs(each).max() > 1e-7 for each in parts)]
    error = InfeasibleError(
        f"The problem is infeasible: no point meets {', '.join(needed[:8]) or 'its domain'}"
        f"{' and others' if needed[8:] else ''}. The error's ray holds the multipliers that prove it. "
        "Loosen or drop a constraint."
    )
    error.ray = ByName(values.items(), feasibility.aliases)
    raise error


def _feasibility(primal: Primal) -> Primal:
    """The constraints and the objective's domain, with nothing to minimise."""
    atoms = [node for node in walk(primal.problem.objective) if isinstance(node, Apply)]
    domain = [nonnegative(inside) for node in atoms for inside in node.atom.domain(*node.args) if not inside.constant]
    unknown_of = primal.unknown_of | {rule: Unknown(rule.left.shape) for rule in domain}
    return replace(primal, problem=Problem(1, ZERO, tuple(unknown_of)), unknown_of=unknown_of)


def _feasible_side(problem: Problem, solver: CvxpySolver, settings: Settings) -> Side | None:
    side = Side.of(problem)
    point = solved(replace(problem, objective=squared_distance({}, problem.unknowns)), solver, settings).point
    if point is None:
        return None
    side.propose(point)
    return side if math.isfinite(side.value) else None


def _rays(cone: Problem, solver: CvxpySolver, settings: Settings) -> Iterator[Side]:
    """Points of a homogeneous problem that may be better than 0. A penalty on their length keeps them finite."""
    length = al.scale(cone.sense / 2, squared_distance({}, cone.unknowns))
    point = solved(replace(cone, objective=al.add(cone.objective, length)), solver, settings).point
    if point is None:
        return
    side = Side.of(cone)
    side.propose(point)
    yield side
    for closeness in (1e-9, 1e-6, 1e-4):
        side.offer(on_face(side.region, side.region.standing(point), closeness), margin=math.inf)
        yield side


def _recession(problem: Problem) -> Problem:
    """The problem in a direction: without constant terms, and with each atom's slope at infinity."""
    rules: list[Constraint] = []

    def far(node: Node) -> Node:
        return al.fill(ZERO, node.shape) if node.constant else node

    def step(node: Node, *args: Node) -> Node:
        if node.constant:
            return node
        if isinstance(node, Apply):
            count = len(args) - node.atom.settings
            slope, domain = node.atom.recession(*map(far, args[:count]), *args[count:])
            rules.extend(domain)
            return slope
        return al.rebuilt(node, *(map(far, args) if isinstance(node, Add) else args))

    done: dict[Node, Node] = {}
    objective = far(fold(problem.objective, step, done))
    for rule in problem.constraints:
        rules.append(replace(rule, left=far(fold(rule.left, step, done)), right=far(fold(rule.right, step, done))))
    return Problem(problem.sense, objective, tuple(rule for rule in rules if not al.excess(rule).constant))


def _variables(primal: Primal, point: Point) -> ByName:
    whole = {part.unknown: np.zeros(part.unknown.shape) for part in primal.variables.values()} | dict(point)
    return ByName(((name, part.value(whole)) for name, part in primal.variables.items()), primal.aliases)
