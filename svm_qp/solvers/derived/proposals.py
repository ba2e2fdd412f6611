"""Points from cvxpy's solvers, for a problem, its dual, or a problem made from either."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formulations.derivation import algebra as al
from formulations.derivation.atoms import entropies, spectral
from formulations.derivation.atoms.piecewise import Norm, is_short_fraction
from formulations.derivation.atoms.powers import SQUARE, Huber, Power, PowerMean, QuadraticForm
from formulations.derivation.derivation import Derivation
from formulations.derivation.evaluation import Point, value_of
from formulations.derivation.nodes import Apply, Constraint, Data, Node, Number, Problem, Unknown, walk
from formulations.derivation.program import BUILDING
from formulations.derivation.writing import Writer
from formulations.numerics.arrays import Array
from svm_qp.duality.derived.region import Region
from svm_qp.solvers.base import CONES, Proposal, Settings, Structure
from svm_qp.solvers.derived.bracket import Bracket, Side
from svm_qp.solvers.derived.repair import repaired, towards
from svm_qp.solvers.via_cvxpy.builtin import CLARABEL
from svm_qp.solvers.via_cvxpy.solver import CvxpySolver


@dataclass(frozen=True, eq=False)
class Solved:
    """How a solver ended, its point if it gave one, and its multipliers."""

    proposal: Proposal[Any]
    seconds: float
    point: dict[Unknown, Array] | None = None
    multipliers: dict[Constraint, Any] | None = None


def tightened(settings: Settings) -> Settings:
    """What a solver is asked for. Its own test is on scaled residuals, and repair costs digits."""
    return replace(settings, tol=max(1e-3 * settings.tol, 1e-14))


def propose_both(
    derived: Derivation, solver: CvxpySolver, settings: Settings, unit: float, both: bool
) -> Proposal[Bracket]:
    """A point of the problem and one of its dual, which is solved too if `both` or if the multipliers fall short."""
    bracket, asked = Bracket(derived), tightened(settings)
    runs = {"primal": solved(derived.simplified, solver, asked, unit)}
    bracket.primal.propose(bracket.primal.origin | (runs["primal"].point or {}))
    multipliers = None if both else dual_point(derived, runs["primal"])
    if multipliers is not None:
        bracket.dual.propose(multipliers)
    if multipliers is None or not (bracket.certificate(settings.tol).ok or settings.expired):
        runs["dual"] = solved(derived.dual, solver, asked, unit)
        bracket.dual.propose(runs["dual"].point or multipliers or bracket.dual.origin)
    for side, name in ((bracket.primal, "primal"), (bracket.dual, "dual")):
        if math.isinf(side.value) and name in runs and runs[name].point:
            step_inside(side, solver, asked)

    sides = {name: replace(run.proposal, seconds=run.seconds) for name, run in runs.items()}
    return Proposal(
        bracket if any(run.point is not None for run in runs.values()) else None,
        next((each.status for each in sides.values() if each.status != "converged"), "converged"),
        sum(each.iterations for each in sides.values()),
        sum(each.build_seconds for each in sides.values()),
        sides["primal"].message,
        seconds=sum(each.seconds for each in sides.values()),
        sides=sides,
    )


def solved(problem: Problem, solver: CvxpySolver, settings: Settings, unit: float = 1.0) -> Solved:
    """The solver is given the objective divided by `unit`, since its tolerances are partly absolute."""
    started, writer = time.perf_counter(), Writer()
    if not problem.unknowns:
        return Solved(Proposal(None, "converged"), 0.0, {}, {})
    with BUILDING:
        written = writer.problem(
            replace(problem, objective=al.scale(1 / unit, problem.objective)) if unit != 1 else problem
        )
    writing = time.perf_counter() - started
    with np.errstate(all="ignore"):
        run = solver.run(written, settings)
    run = replace(run, build_seconds=run.build_seconds + writing)
    point = writer.solved_point(problem.unknowns)
    if not run.is_empty and not all(np.isfinite(x).all() for x in point.values()):
        run = replace(run, status="failed", message="it returned NaN or infinity", is_empty=True)
    if run.is_empty:
        return Solved(run, time.perf_counter() - started)
    prices = {rule: each.dual_value for rule, each in writer.constraints.items()}
    multipliers = {rule: unit * np.asarray(price) for rule, price in prices.items() if price is not None}
    return Solved(run, time.perf_counter() - started, point, multipliers)


def in_dual(derived: Derivation, multipliers: Point) -> dict[Unknown, Array]:
    """The values of those unknowns of the dual that are multipliers. Some have been given the other sign."""
    kept = [unknown for unknown in derived.dual.unknowns if unknown in multipliers]
    return {each: np.asarray(value_of(derived.values.get(each, each), {each: multipliers[each]})) for each in kept}


def dual_point(derived: Derivation, primal: Solved) -> dict[Unknown, Array] | None:
    """What the solver's multipliers give, if the dual has no other unknowns."""
    given = {
        unknown: np.reshape(price, unknown.shape)
        for rule, unknown in zip(derived.simplified.constraints, derived.primal.unknown_of.values(), strict=True)
        if (price := (primal.multipliers or {}).get(rule)) is not None
        and price.size == unknown.size
        and np.isfinite(price).all()
    }
    point = in_dual(derived, given)
    return point if len(point) == len(derived.dual.unknowns) else None


def inner_point(region: Region, near: Point, solver: CvxpySolver, settings: Settings) -> Point | None:
    """A point that meets every inequality with room to spare, as far as there is one (Slater's condition)."""
    room, rules = Unknown(()), []
    for row, rule in zip(region.rows, region.constraints, strict=True):
        if not row.constant:
            rules.append(rule if rule.relation == "==" else al.at_most(al.add(row, room), al.ZERO))
    size = max(float(np.abs(region.jacobians.flat(near)).max(initial=0.0)), 1e-6)
    distance = squared_distance(near, region.jacobians.unknowns)
    objective = al.subtract(al.scale(0.01 / size, distance), room)
    problem = Problem(1, objective, (*rules, al.at_most(room, Number(size))))
    point = solved(problem, solver, replace(settings, options={})).point
    return point and {unknown: point[unknown] for unknown in region.jacobians.unknowns}


def squared_distance(point: Point, unknowns: list[Unknown]) -> Node:
    """From the unknowns to the point, which is 0 where it says nothing."""
    offsets = (al.subtract(x, Data(x.shape, np.asarray(point[x]))) if x in point else x for x in unknowns)
    return al.add(*(al.total(SQUARE(offset)) for offset in offsets))


def step_inside(side: Side, solver: CvxpySolver, settings: Settings) -> None:
    """Where projection fails, a short step towards a point well inside the region still gives a bound."""
    assert side.given is not None
    solver = CLARABEL if solver.refusal(Structure("", "second-order cone", False)) else solver
    if not settings.expired and (point := inner_point(side.region, side.given.point, solver, settings)):
        inside = repaired(side.region, side.region.standing(point))
        side.offer(towards(side.region, side.given.point, inside))


def cone_of(*problems: Problem) -> str:
    """The hardest of `CONES` that any of them needs."""
    needed = ["linear"]
    for problem in problems:
        atoms = [node for node in walk(*problem.parts) if isinstance(node, Apply) and not node.constant]
        bounded = set(walk(*problem.parts[1:], *(arg for node in atoms for arg in node.args)))
        needed += [_cone(node, is_bounded=node in bounded) for node in atoms]
        needed += ["semidefinite" for rule in problem.constraints if rule.relation == "<<"]
    return max(needed, key=CONES.index)


def _cone(node: Apply, *, is_bounded: bool) -> str:
    """A square needs a cone once it is in a constraint or inside another atom."""
    match node.atom:
        case Power(p=2) | Huber() | QuadraticForm():
            return "second-order cone" if is_bounded else "quadratic"
        case Norm(p=p) if not node.atom.over or math.isinf(p):
            return "linear"
        case Power(p=p) | Norm(p=p):
            return "second-order cone" if is_short_fraction(p) else "power cone"
        case PowerMean(q=q):
            return "second-order cone" if q in (2, 0.5) else "power cone"
    module = type(node.atom).__module__
    return {entropies.__name__: "exponential cone", spectral.__name__: "semidefinite"}.get(module, "linear")
