"""A user's cvxpy problem as a primal: checked for convexity, with its loops stacked and a name for each part."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from formulations.derivation import algebra as al
from formulations.derivation.convexity import require_convex
from formulations.derivation.evaluation import Point, value_of
from formulations.derivation.loops import LEAST_REPEATS, grouped
from formulations.derivation.nodes import (
    Constraint,
    Data,
    Node,
    Number,
    Problem,
    Put,
    Shape,
    Take,
    Unknown,
    squeezed,
    walk,
)
from formulations.derivation.translation import cones
from formulations.derivation.translation.translator import Translator, declared
from formulations.numerics.arrays import Array, dense, stored

if TYPE_CHECKING:
    import cvxpy as cp

_GREEK = ["alpha", "beta", "gamma", "eta", "theta", "kappa", "zeta", "omega"]


@dataclass(frozen=True, eq=False)
class Part:
    """A variable or a multiplier as the user knows it: some entries of an unknown, in cvxpy's shape."""

    node: Node
    shape: Shape

    @property
    def unknown(self) -> Unknown:
        (unknown,) = (node for node in walk(self.node) if isinstance(node, Unknown))
        return unknown

    def value(self, point: Point) -> Any:
        """A float for a scalar, and otherwise an array."""
        return in_shape(value_of(self.node, point), self.shape)

    def assign(self, point: dict[Unknown, Array], value: Array) -> None:
        """The inverse of `value`. Entries that no part has been assigned to are NaN."""
        unknown = self.unknown
        target = point.setdefault(unknown, np.full(unknown.shape, np.nan))
        entries = np.ravel(value_of(self.node, {unknown: 1.0 + al.every_position(unknown.shape)})) - 1
        if unknown.symmetric:
            target[...] = np.reshape(value, unknown.shape)
        else:
            target.flat[entries[entries >= 0].astype(int)] = np.ravel(value)[entries >= 0]


def in_shape(value: Any, shape: Shape) -> Any:
    return np.array(dense(value)).reshape(shape) if shape else float(value)


@dataclass(frozen=True, eq=False)
class Primal:
    """A problem with names.

    Attributes:
        unknown_of: The multiplier of each constraint of `problem`, with cvxpy's sign.
        variables, multipliers: The user's, by name. A loop of constraints has a name too.
        aliases: The name of each cvxpy variable and constraint, by its id.
        labels: The constant vector of -1 and +1 that marks an SVM, if there is one.
        source: The user's cvxpy problem.
        as_read: Each of its constraints by its id, as it was read before loops were stacked.
    """

    problem: Problem
    unknown_of: dict[Constraint, Unknown]
    variables: dict[str, Part]
    multipliers: dict[str, Part]
    aliases: dict[int, str]
    letters: "Letters"
    labels: Node | None
    source: "cp.Problem"
    as_read: dict[int, Constraint]


class Letters:
    """Hands out names that are not yet taken."""

    def __init__(self, taken: set[str], *, is_svm: bool) -> None:
        self.taken = taken
        self.is_svm = is_svm

    def first_free(self, *wishes: str) -> str:
        numbered = (f"{wishes[0]}_{k}" for k in itertools.count(len(self.taken) if len(self.taken) > 50 else 2))
        name = next(name for name in itertools.chain(wishes, numbered) if name not in self.taken)
        self.taken.add(name)
        return name

    def for_dual(self, unknown: Unknown, first: str) -> str:
        """`first` is the letter that a course in optimisation would use. An SVM starts at alpha."""
        if unknown.symmetric:
            return self.first_free("Z", "Y", "S")
        if self.is_svm and first != "mu" and unknown.shape:
            return self.first_free(*_GREEK)
        return self.first_free(first, *_GREEK[1:])


def read(problem: Any, names: Mapping[int, str], *, keep_parameters: bool, is_svm: bool = False) -> Primal:
    """The primal of a cvxpy Problem. `names` are for its constraints, by their ids, and come before their labels.

    Raises:
        ValueError: The problem is not convex and continuous, or holds a number that is not finite.
    """
    import cvxpy as cp

    variables = sorted(problem.variables(), key=lambda variable: variable.id)
    objective, *constraints = require_convex(problem, needs_values=not keep_parameters)
    translate = Translator(keep_parameters=keep_parameters)
    translate.has_constant_weight.update(_outermost(objective.expr))
    _declare(variables, translate)
    goal = translate(objective.expr)

    stated = [
        (old.id, names.get(old.id) or old.label or "", new)
        for old, new in zip(problem.constraints, constraints, strict=True)
    ]
    stated += [(rule.id, "", rule) for variable in variables for rule in variable.domain]
    members = []
    for key, name, rule in stated:
        own, *others = cones.constraint(translate, rule)
        translate.implied += others
        shape = rule.shape if squeezed(rule.shape) == own.left.shape else own.left.shape
        members.append(_Member(key, name, own, shape))
    families = [_Family.of(group, translate) for group in _families(members, translate)]

    rules = (*(family.constraint for family in families if family.constraint), *translate.implied)
    result = Problem(1 if isinstance(objective, cp.Minimize) else -1, goal, rules)
    data = [node for node in walk(*result.parts) if isinstance(node, Data)]
    _require_finite(result)
    labels = next((node for node in data if _is_labels(node)), None)
    given = {_own_name(variable) for variable in variables} | {node.name for node in data} | {m.name for m in members}
    letters = Letters(given, is_svm=is_svm or labels is not None)

    aliases: dict[int, str] = {}
    parts = _name_variables(variables, translate, letters, labels, aliases)
    multipliers: dict[str, Part] = {}
    unknown_of = {family.constraint: family.name(letters, multipliers, aliases) for family in families}
    unknown_of |= {rule: Unknown(rule.left.shape, symmetric=rule.relation == "<<") for rule in translate.implied}
    for unknown in result.unknowns:
        unknown.name = unknown.name or letters.first_free("t", "u", "v")
    unknown_of, as_read = {rule: unknown_of[rule] for rule in rules}, {m.key: m.constraint for m in members}
    return Primal(result, unknown_of, parts, multipliers, aliases, letters, labels, problem, as_read)


def _outermost(expression: Any) -> Iterator[int]:
    """The ids of the atoms of an objective that lie inside no other."""
    from cvxpy.atoms.affine.affine_atom import AffAtom

    stack, seen = [expression], set()
    while stack:
        if id(each := stack.pop()) not in seen:
            seen.add(id(each))
            yield id(each)
            stack += each.args if isinstance(each, AffAtom) else []


def _require_finite(problem: Problem) -> None:
    for node in walk(*problem.parts):
        if isinstance(node, Data | Number) and node.literal and not np.isfinite(stored(node.value)).all():
            raise ValueError("The problem holds NaN or infinity. Only a whole side of an inequality may be infinite.")


def _is_labels(node: Data) -> bool:
    return node.literal and len(node.shape) == 1 and node.size > 2 and bool(np.all(np.abs(node.value) == 1))


# Variables.


def _own_name(variable: Any) -> str:
    return "" if variable.name() == f"var{variable.id}" else str(variable.name())


def _stem(name: str) -> str:
    """A name without the index that a loop gave it, as in "margin[3]"."""
    return re.sub(r"[\W\d_]+$", "", name) if re.search(r"\d\W*$", name) else name


def _declare(variables: list[Any], translate: Translator) -> None:
    """Variables that a loop made become the rows of one unknown."""
    nodes = {variable.id: declared(variable) for variable in variables}
    keys = [(_stem(_own_name(each)), nodes[each.id].shape) for each in variables]
    for group in grouped(variables, keys):
        shape = nodes[group[0].id].shape
        if len(group) >= LEAST_REPEATS and len(shape) < 2 and all(isinstance(nodes[v.id], Unknown) for v in group):
            pool = Unknown((len(group), *shape), _stem(_own_name(group[0])))
            rows = al.every_position(pool.shape)
            nodes |= {variable.id: Take(pool, np.asarray(row)) for variable, row in zip(group, rows, strict=True)}
    translate.variables.update(nodes)


def _name_variables(
    variables: list[Any], translate: Translator, letters: Letters, labels: Node | None, aliases: dict[int, str]
) -> dict[str, Part]:
    parts: dict[str, Part] = {}
    for variable in variables:
        part, name = Part(translate.variables[variable.id], variable.shape), _own_name(variable)
        name = letters.first_free(name) if name in parts else name
        unknown = part.unknown
        if not unknown.name:
            is_whole = not isinstance(part.node, Take)
            unknown.name = name if name and is_whole else letters.first_free(*_letters_for(unknown, labels))
        if not name and isinstance(part.node, Take):
            name = letters.first_free(f"{unknown.name}_{part.node.positions.flat[0] // part.node.size}")
        aliases[variable.id] = name or unknown.name
        parts[name or unknown.name] = part
    return parts


def _letters_for(unknown: Unknown, labels: Node | None) -> list[str]:
    if len(unknown.shape) > 1:
        return ["W", "U", "V"] if labels else ["X", "U", "V"]
    if labels is None:
        return ["x", "z", "u", "v", "r"] if unknown.shape else ["t", "s", "r", "z"]
    if not unknown.shape:
        return ["b", "rho", "t"]
    return ["xi", "u", "v"] if unknown.shape == labels.shape else ["w", "u", "v"]


# Constraints.


@dataclass(frozen=True, eq=False)
class _Member:
    key: int
    name: str
    constraint: Constraint
    shape: Shape


def _families(members: list[_Member], translate: Translator) -> list[list[_Member]]:
    """Constraints with one name are a family, and so are many with one pattern, unless their names differ."""

    def stackable(group: list[_Member]) -> bool:
        return group[0].constraint.relation != "<<" and len(group[0].constraint.left.shape) < 2

    def key(member: _Member) -> Any:
        rule, repeats = member.constraint, counts[member.name]
        if member.name and repeats > 1:
            return member.name, rule.relation, rule.left.shape
        return _stem(member.name), rule.relation, *map(translate.loops.pattern, (rule.left, rule.right))

    counts = {group[0].name: len(group) for group in grouped(members, (member.name for member in members))}
    families = []
    for group in grouped(members, map(key, members)):
        is_loop = len(group) >= LEAST_REPEATS or (group[0].name and counts[group[0].name] > 1)
        families += [group] if is_loop and stackable(group) else [[member] for member in group]
    return families


@dataclass(frozen=True, eq=False)
class _Family:
    """One constraint for some of the user's. `multiplier` has an entry for each of theirs: 0 where it is void."""

    members: list[_Member]
    constraint: Any
    unknown: Unknown
    multiplier: Node

    @classmethod
    def of(cls, members: list[_Member], translate: Translator) -> "_Family":
        rule = members[0].constraint
        if members[1:]:
            left, right = (
                translate.loops.stack([getattr(m.constraint, side) for m in members]) for side in ("left", "right")
            )
            rule = replace(rule, left=left, right=right)
        shape, void = rule.left.shape, _void_entries(rule)
        if not void.any():
            unknown = Unknown(shape, symmetric=rule.relation == "<<")
            return cls(members, replace(rule, name=_family_name(members)), unknown, unknown)
        kept = np.flatnonzero(~void).squeeze()
        unknown = Unknown(kept.shape if kept.size else shape)
        if not kept.size:  # stated as 0 <= 1, whose multiplier is 0
            return cls(members, al.at_most(al.fill(al.ZERO, shape), al.ONE), unknown, unknown)
        left, right = (
            translate.constants.node(np.ravel(value_of(side))[kept]) if side.literal else Take(side, kept)
            for side in (rule.left, rule.right)
        )
        return cls(members, Constraint(left, "<=", right, _family_name(members)), unknown, Put(unknown, kept, shape))

    def name(self, letters: Letters, multipliers: dict[str, Part], aliases: dict[int, str]) -> Unknown:
        """Give the multiplier a letter, and enter it under the family's name and under those of its members."""
        rule, members = self.constraint, self.members
        first = "nu" if rule.relation == "==" else "mu" if is_bound(rule) else "lambda"
        self.unknown.name = letters.for_dual(self.unknown, first)
        name = _family_name(members) or self.unknown.name
        name = letters.first_free(name) if name in multipliers else name
        shape = (len(members), *members[0].shape) if members[1:] else members[0].shape
        multipliers[name] = Part(self.multiplier, shape)
        rows = al.every_position(self.multiplier.shape)
        for k, member in enumerate(members):
            if members[1:] and member.name != _family_name(members):
                multipliers[member.name] = Part(Take(self.multiplier, np.asarray(rows[k])), member.shape)
                aliases[member.key] = member.name
            elif not members[1:]:
                aliases[member.key] = name
        return self.unknown


def _family_name(members: list[_Member]) -> str:
    return members[0].name if members[0].name == members[-1].name else _stem(members[0].name)


def _void_entries(rule: Constraint) -> Array:
    """Where an inequality says only that something is below infinity."""
    void = np.zeros(rule.left.shape, dtype=bool)
    for side, end in ((rule.left, -np.inf), (rule.right, np.inf)):
        if rule.relation == "<=" and side.literal:
            void = void | (dense(value_of(side)) == end)
    return void


def is_bound(rule: Constraint) -> bool:
    """Whether this bounds the entries of a variable by constants."""
    moving = [side for side in (rule.left, rule.right) if not side.constant]
    if len(moving) != 1 or rule.relation == "==":
        return False
    core = al.Product.of(moving[0]).rest
    return isinstance(core.args[0] if isinstance(core, Take) else core, Unknown)
