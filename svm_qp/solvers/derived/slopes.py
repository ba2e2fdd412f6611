"""From a point of the simplified dual to what the checker asks for: every multiplier, and a slope for every atom.

The simplified Lagrangian put a weight on the argument of each of its atoms. A stated atom finds the weight on its own
argument there. A smooth one that finds none, as when squares were merged, takes its tangent. All this only
proposes: a mistake here costs a certificate.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsmr

from formulations.derivation import algebra as al
from formulations.derivation.atoms.entropies import Log, LogSumExp, RelativeEntropy
from formulations.derivation.atoms.piecewise import POSITIVE_PART, Largest, Maximum, Norm, PositivePart
from formulations.derivation.atoms.powers import SQUARE, Power, PowerMean
from formulations.derivation.derivation import Derivation, simplified_nodes
from formulations.derivation.evaluation import Evaluation, Jacobians, Point, value_of
from formulations.derivation.lagrangian import Step
from formulations.derivation.nodes import Apply, Constraint, Node, unknowns_in, walk
from formulations.derivation.stacks import parts_of
from formulations.numerics.arrays import EPS, Array, Matrix, dense
from svm_qp.duality.derived.lagrangian import DualPoint, Lagrangian, expression_order
from svm_qp.duality.derived.region import Region, excess_of
from svm_qp.runtime import limits

_ROUNDS = 8
_DENSE_MULTIPLICATIONS = 1e9


class Correspondence:
    """Which steps of the simplified Lagrangian belong to each atom of the stated problem.

    Attributes:
        image: Each stated atom and each of its arguments, simplified.
    """

    def __init__(self, derived: Derivation, region: Region) -> None:
        self.derived, self.region = derived, region
        atoms = [node for node in expression_order(region) if isinstance(node, Apply) and not node.constant]
        stated = list(dict.fromkeys(each for node in atoms for each in (node, *node.args)))
        self.image = dict(zip(stated, simplified_nodes(derived.primal.problem, stated), strict=True))
        self.steps: dict[Node, list[Step]] = defaultdict(list)
        for step in derived.lagrangian.steps:
            self.steps[step.atom].append(step)
        claimed = {atom for node in atoms for atom in _outermost_atoms(self.image[node])}
        self.unclaimed = [step for step in derived.lagrangian.steps if step.atom not in claimed]
        self._formulas = dict(derived.values)

    def in_dual(self, node: Node) -> Node:
        """An expression in the unknowns of the simplified Lagrangian, in those of the dual."""
        return al.substituted(node, self._formulas)

    def lagrangian(self, dual: Point, x: Point, *, compensated: bool = False) -> Lagrangian:
        """The stated Lagrangian at this point of the simplified dual. The primal point x only supplies tangents."""
        with np.errstate(all="ignore"):
            proposal = _Proposal(self, dual, x)
            point = DualPoint(proposal.multipliers, proposal.slopes)
            found = Lagrangian(self.region, point, compensated=compensated)
            if proposal.add_domain_multipliers():
                found = Lagrangian(self.region, point, compensated=compensated)
            return _stationary(found, compensated)


@dataclass(frozen=True, eq=False)
class _Weight:
    """A weight that the simplified Lagrangian puts on an expression."""

    node: Node
    value: Array


class _Proposal:
    """The multipliers and the slopes at one point of the dual."""

    def __init__(self, correspondence: Correspondence, dual: Point, x: Point) -> None:
        self._known, self._x = correspondence, x
        self._point = dict(dual)
        self._at = Evaluation(self._point)
        self._handed_down: dict[Node, list[_Weight]] = defaultdict(list)
        self._on_domains: dict[Constraint, Array] = {}
        self._tangent_point: Evaluation | None = None
        unknown_of = correspondence.derived.primal.unknown_of
        self.multipliers = {rule: self._value(unknown) for rule, unknown in unknown_of.items()}

    def add_domain_multipliers(self) -> bool:
        """Take in what `slopes` found to be the multiplier of an atom's domain, and say if there was any."""
        self.multipliers |= self._on_domains
        self._on_domains, found = {}, bool(self._on_domains)
        self._handed_down.clear()
        return found

    def _value(self, node: Node) -> Array:
        """At the dual point. An unknown that has dropped out of the dual is 0, and so is what is all rounding."""
        formula = self._known.in_dual(node)
        self._point.update({each: np.zeros(each.shape) for each in unknowns_in(formula) if each not in self._point})
        ball = self._at.ball(formula)
        return np.where(np.abs(ball.value) <= 8 * ball.error, 0.0, ball.value)

    def slopes(self, node: Apply, m: Array) -> list[Array]:
        """The slope in each argument of a stated atom whose weight is m."""
        atom, image = node.atom, self._known.image
        args = [image[arg] for arg in node.args[: len(node.args) - atom.settings]]
        weights = [None if arg.constant else self._weight_on(arg, node, m) for arg in args]
        if not atom.over and (k := _idle_argument(image[node], args)) is not None:
            ratio = _direction(image[node])[1] / _direction(args[k])[1]
            return [np.full(node.shape, atom.curvature * ratio * (j == k)) for j in range(len(args))]
        if all(weight is None for weight in weights):
            return [_finite(atom.curvature * slope) for slope in self._tangent(node)[: len(args)]]

        spread = np.expand_dims(m, atom.over)
        for arg, weight in zip(node.args, weights, strict=False):
            if weight is not None and arg in atom.domain(*node.args) and np.any((spread == 0) & (weight < 0)):
                rule = self._known.region.domains[arg]
                self._on_domains[rule] = self._on_domains.get(rule, 0.0) - np.where(spread == 0, weight, 0.0)
        g = [None if weight is None else np.where(spread > 0, weight / spread, 0.0) for weight in weights]
        slopes = _completed(node, args, g)
        is_open = np.all([np.isnan(each) for each in g if each is not None], axis=0)
        if is_open.any() and not atom.over:  # the constant part of a stack
            tangents = self._tangent(node)
            slopes = [np.where(is_open, atom.curvature * tangents[k], slope) for k, slope in enumerate(slopes)]
        return list(map(_finite, slopes))

    def _weight_on(self, arg: Node, node: Apply, m: Array) -> Array | None:
        """The share of a stated atom in the weight on this simplified argument of it."""
        known, weights = self._known, []
        scalar, core = al.split_scalar(known.image[node])
        atoms = _outermost_atoms(core)
        steps = [step for atom in atoms for step in known.steps.get(atom, [])]
        handed_down = [weight for atom in atoms for weight in self._handed_down.get(atom, [])]
        if not (steps or handed_down or node.atom == SQUARE):
            steps = [step for step in known.unclaimed if _are_akin(step.atom, node)]
        for step in steps:
            share = np.ones(())
            if step.atom is core and not handed_down:  # several stated atoms may have become this one
                own, whole = m * abs(float(value_of(scalar))), self._value(step.weight)
                share = np.expand_dims(np.where(own < 0.999999 * whole, own / whole, 1.0), core.atom.over)
            moving = [(leaf, weight) for leaf, weight in step.conjugate.weights if not leaf.constant]
            weights += [_Weight(leaf, share * self._value(weight)) for leaf, weight in moving]
        return self._find(arg, weights + handed_down, node.atom.over)

    def _find(self, arg: Node, weights: list[_Weight], over: tuple[int, ...] = ()) -> Array | None:
        """The weight on `arg`: that on a multiple of it, on its own argument, or on its parts."""
        if arg.constant or not weights:
            return None
        direction, factor = _direction(arg)
        matches = [each for each in weights if _direction(each.node)[0] == direction]
        if len(matches) > 2 and (exact := [each for each in matches if each.node in (arg, al.negative(arg))]):
            matches = exact
        if matches:
            return np.asarray(sum(each.value * (_direction(each.node)[1] / factor) for each in matches))

        product = al.Product.of(arg)
        if isinstance(inner := product.rest, Apply) and isinstance(inner.atom, PositivePart | Norm):
            if (weight := self._find(inner.args[0], weights)) is None:
                return None
            self._handed_down[inner].append(_Weight(inner.args[0], weight))
            scale = dense(value_of(al.Product(product.number, product.constants, None).node(arg.shape)))
            return np.where(scale == 0, 0.0, _least_weight(inner, weight) / scale)

        places = al.every_position(arg.shape)
        rows = list(np.moveaxis(places, over[0], 0)) if len(over) == 1 and arg.shape[over[0]] == 2 else []
        for parts in (parts_of(arg), rows):
            found = [(part, self._find(al.take(arg, np.asarray(part)), weights)) for part in parts]
            if any(weight is not None for _, weight in found):
                whole = np.full(arg.size, np.nan)
                for part, weight in found:
                    whole[part] = np.nan if weight is None else weight
                return whole.reshape(arg.shape)
        return None

    def _tangent(self, node: Apply) -> list[Array]:
        """The atom's gradient where stationarity puts the variables, or else at the primal point."""
        if self._tangent_point is None:
            implied = {x: self._value_of_formula(f) for x, f in self._known.derived.stationarity.items()}
            usable = {x: np.where(np.isfinite(value), value, self._x[x]) for x, value in implied.items()}
            self._tangent_point = Evaluation({**self._x, **usable})
        return list(node.atom.slopes(*(np.asarray(dense(self._tangent_point.value(arg))) for arg in node.args)))

    def _value_of_formula(self, formula: Node) -> Array:
        self._point.update({each: np.zeros(each.shape) for each in unknowns_in(formula) if each not in self._point})
        return np.asarray(dense(self._at.value(formula)))


def _completed(node: Apply, args: list[Node], g: list[Array | None]) -> list[Array]:
    """With the best slope in each constant argument or entry, where the simplified Lagrangian has none."""
    atom, shape = node.atom, args[0].shape
    slopes = [np.full(shape, np.nan) if each is None else each for each in g]
    missing = [np.isnan(each) for each in slopes]
    if isinstance(atom, Maximum):
        if len(args) == 2 and not any(map(np.all, missing)) and _direction(args[0])[0] == _direction(args[1])[0]:
            ratio = _direction(args[1])[1] / _direction(args[0])[1]  # both are multiples of one expression
            share = (atom.sign * slopes[0] - ratio) / (1 - ratio) if ratio != 1 else np.ones(shape)
            return [atom.sign * share, atom.sign * (1 - share)]
        values = np.array([dense(value_of(arg)) if arg.constant else np.full(shape, np.nan) for arg in args])
        best = np.argmax(np.where(missing, np.nan_to_num(atom.sign * values, nan=-1e300), -np.inf), axis=0)
        rest = _unless_rounding(atom.sign - np.nansum(slopes, axis=0))
        return [np.where(missing[k], rest * (best == k), slopes[k]) for k in range(len(args))]
    if isinstance(atom, Log | Power) and atom.curvature < 0:  # a level line lies above neither
        return [np.where(slopes[0] >= 0, -EPS, slopes[0])]
    if isinstance(atom, RelativeEntropy):
        return [
            np.where(missing[0], 1 + np.maximum(np.log(np.abs(slopes[1])), -750), slopes[0]),
            np.nan_to_num(slopes[1]),
        ]
    if isinstance(atom, PowerMean):
        q, (a, b) = atom.q, np.abs(slopes)
        if q > 1:
            a = np.sign(dense(value_of(args[0]))) * q * (b / (q - 1)) ** (1 - 1 / q) if args[0].constant else slopes[0]
            return [a, np.nan_to_num(slopes[1])]
        partners = -q * (b / (1 - q)) ** (1 - 1 / q), -(1 - q) * (a / q) ** (q / (q - 1))
        return [np.where(missing[k], partners[k], slopes[k]) for k in range(2)]
    if missing[0].any() and isinstance(atom, Largest | LogSumExp):
        total = atom.k if isinstance(atom, Largest) else 1
        rest = _unless_rounding(total - np.nansum(slopes[0], axis=atom.over, keepdims=True))
        return [np.where(missing[0], rest, slopes[0])]
    return slopes


def _finite(slope: Array) -> Array:
    """A steep slope in the place of a vertical one, as a square root has at 0."""
    return np.clip(slope, -1e100, 1e100)


def _unless_rounding(share: Array) -> Array:
    return np.where(np.abs(share) < 1e-15, 0.0, share)


def _idle_argument(image: Node, args: list[Node]) -> int | None:
    """The argument of which the atom is just a multiple, as max(xi, 0) is where xi >= 0."""
    direction = _direction(image)[0]
    return next((k for k, arg in enumerate(args) if not arg.constant and _direction(arg)[0] == direction), None)


def _least_weight(node: Apply, weight: Array) -> Array:
    """The least weight under which a positive part or a norm can put this weight on its argument."""
    if node.atom == POSITIVE_PART:
        return np.maximum(weight, 0.0)
    p = node.atom.p
    return Norm(1.0 if np.isinf(p) else p / (p - 1), over=node.atom.over).value(weight)


def _is_smooth(node: Apply) -> bool:
    return not isinstance(node.atom, PositivePart | Maximum | Largest | Norm)


def _are_akin(simplified: Apply, stated: Apply) -> bool:
    """Whether simplification could have made the one from the other."""
    return simplified.atom == stated.atom or not (_is_smooth(simplified) or _is_smooth(stated))


def _outermost_atoms(node: Node) -> list[Node]:
    atoms = {each for each in walk(node) if isinstance(each, Apply) and not each.constant}
    found = [node, *(arg for each in walk(node, known=atoms) for arg in each.args)]
    return [each for each in dict.fromkeys(found) if each in atoms]


def _direction(node: Node) -> tuple[Hashable, float]:
    """A key that all multiples of an expression share, and which multiple this is."""
    scalar, rest = al.split_scalar(node)
    if not (terms := al.terms(rest)):
        return None, 0.0
    unit = terms[min(terms, key=lambda term: term.serial)]
    return frozenset((term, float(f"{c / unit:.12g}")) for term, c in terms.items()), unit * float(value_of(scalar))


# Stationarity.


def _stationary(lagrangian: Lagrangian, compensated: bool) -> Lagrangian:
    """With the multipliers and the slopes changed a little, relatively, until every residual is negligible.

    The simplified dual meets its equalities to the rounding of its own terms, which may be larger than the stated
    ones. These are Gauss-Newton steps. An entry that the checker puts back into its domain stays fixed thereafter.
    """
    region, best, fixed = lagrangian.region, lagrangian, np.zeros((), bool)
    stalls = 0
    for _ in range(_ROUNDS):
        if _worst_residual(best) == 0 or stalls > 1 or limits.current().overdue:
            break
        rules = [rule for rule in lagrangian.multipliers if rule.relation != "<<"]
        slots = [(node, k) for node, g in lagrangian.slopes.items() for k in range(len(g))]
        slots = [(node, k) for node, k in slots if len(node.atom.over) < 2 or isinstance(node.atom, Norm | Largest)]
        before = _entries(lagrangian, rules, slots)
        units = [np.abs(lagrangian.multipliers[rule]) for rule in rules]
        units += [_room(node, lagrangian.slopes[node][k]) for node, k in slots]
        unit = _joined(units) * ~fixed
        weight = _joined(
            [np.ones(rule.left.shape) for rule in rules] + [_spread(lagrangian, node) for node, _ in slots]
        )
        nodes = [*map(excess_of, rules), *(node.args[k] for node, k in slots)]
        step = unit * _correction(lagrangian, nodes, unit * weight)
        if not (step.any() and np.isfinite(step).all()):
            break

        step = np.where(np.abs(before + step) <= 1e-9 * np.abs(before), -before, step)  # it is to vanish
        ends = np.cumsum([node.size for node in nodes])
        moved = iter(part.reshape(node.shape) for part, node in zip(np.split(before + step, ends), nodes, strict=False))
        multipliers = lagrangian.multipliers | {rule: next(moved) for rule in rules}
        slopes = {node: list(g) for node, g in lagrangian.slopes.items()}
        for node, k in slots:
            slopes[node][k] = next(moved)
        trial = Lagrangian(region, DualPoint(multipliers, lambda node, m, g=slopes: g[node]), compensated=compensated)  # type: ignore[misc]
        if trial.slopes.keys() != slopes.keys():
            break
        fixed = fixed | (np.abs(_entries(trial, rules, slots) - before - step) > np.abs(step) / 2 + 1e-15 * unit)
        stalls += _worst_residual(trial) > _worst_residual(best) / 2
        lagrangian, best = trial, min(best, trial, key=_worst_residual)
    return best


def _worst_residual(lagrangian: Lagrangian) -> float:
    """The largest coefficient that should be negligible and is not, in units of its rounding error."""
    ratios = (
        (np.abs(g.value) / g.error)[_is_linear(lagrangian, x) & ~lagrangian.is_negligible(x)]
        for x, g in lagrangian.g.items()
    )
    return max((float(np.nan_to_num(each, nan=np.inf).max(initial=0.0)) for each in ratios), default=0.0)


def _is_linear(lagrangian: Lagrangian, x: Node) -> Array:
    return np.asarray(lagrangian.q.get(x, np.zeros(x.shape)) == 0)  # type: ignore[call-overload]


def _room(node: Apply, g: Array) -> Array:
    """The unit in which a slope may change. That of a piecewise linear atom is 0 at either end of its range."""
    size = np.where(np.isfinite(g), np.abs(g), 0.0)
    if node.atom == SQUARE:
        return np.asarray(size + 1e-3 * size.max())
    return size if _is_smooth(node) or (isinstance(node.atom, Norm) and node.atom.over) else size * (size != 1)


def _spread(lagrangian: Lagrangian, node: Apply) -> Array:
    return np.broadcast_to(np.expand_dims(lagrangian.weights[node], node.atom.over), node.args[0].shape)


def _entries(lagrangian: Lagrangian, rules: list[Constraint], slots: list[tuple[Apply, int]]) -> Array:
    return _joined([lagrangian.multipliers[rule] for rule in rules] + [lagrangian.slopes[n][k] for n, k in slots])


def _joined(arrays: list[Array]) -> Array:
    return np.concatenate([np.zeros(0), *map(np.ravel, arrays)])


def _correction(lagrangian: Lagrangian, nodes: list[Node], units: Array) -> Array:
    """The shortest change of the weights on these nodes, in these units, that removes the residuals."""
    variables = list(lagrangian.g)

    def slopes(node: Apply, at: Evaluation) -> list[Array]:
        chosen = [np.nan_to_num(g, posinf=0.0, neginf=0.0) for g in lagrangian.slopes.get(node, [])]
        return [node.atom.curvature * g for g in chosen] + [np.zeros(node.args[0].shape)] * (
            len(node.args) - len(chosen)
        )

    J = Jacobians(variables, slopes).of(nodes, Evaluation({}))
    residual, error = (_joined([getattr(lagrangian.g[x], part) for x in variables]) for part in ("value", "error"))
    rows = np.flatnonzero(_joined([_is_linear(lagrangian, x) for x in variables]) * (error > 0))
    columns, change = np.flatnonzero(units), np.zeros(len(units))
    M: Matrix = sp.diags_array(1 / error[rows]) @ J[columns].T.tocsr()[rows] @ sp.diags_array(units[columns])
    target = -residual[rows] / error[rows]
    if not (M.nnz and np.isfinite(M.data).all() and np.isfinite(target).all()):
        return change
    if M.shape[0] * M.shape[1] * min(M.shape) <= _DENSE_MULTIPLICATIONS:
        change[columns] = np.linalg.lstsq(M.toarray(), target, rcond=1e-12)[0]
    else:
        change[columns] = lsmr(M, target, atol=1e-12, btol=1e-9, maxiter=300)[0]
    return change
