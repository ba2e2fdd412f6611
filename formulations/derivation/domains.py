"""The domains of atoms, where they have to be stated as constraints.

An atom's domain reaches the dual through its conjugate. It still binds when the atom has no conjugate in the
Lagrangian: when its weight is 0, when it is only bounded by infinity, or when the argument is a constant.
"""

from collections.abc import Iterator

import numpy as np

from formulations.derivation import algebra as al
from formulations.derivation.atoms.atom import nonnegative
from formulations.derivation.evaluation import value_of
from formulations.derivation.nodes import Apply, Constraint, Node, walk
from formulations.derivation.stacks import constant_positions
from formulations.numerics.arrays import dense


def lost_domains(parts: list[Node], atoms: list[Apply]) -> list[Constraint]:
    """The conditions of the atoms, and of those in `parts`, that may fail and that the simplified parts do not keep."""
    conditions = list(_conditions(*atoms, *walk(*parts)))
    if not conditions:
        return []
    done: dict[Node, Node] = {}
    simplified = walk(*(al.substituted(part, done) for part in parts))
    kept = dict.fromkeys(each for each in _conditions(*simplified) if not each.constant)
    lost = {al.substituted(condition, done): condition for condition in conditions}
    lost = {simple: stated for simple, stated in lost.items() if simple not in kept}
    for condition in kept:  # the Lagrangian takes the constant entries of a stack apart
        if (positions := constant_positions(condition)).size:
            entries = al.take(condition, positions)
            lost[entries] = entries
    return [nonnegative(stated) for simple, stated in lost.items() if not _holds(simple)]


def _conditions(*nodes: Node) -> Iterator[Node]:
    """What the atoms among these nodes need to be at least 0."""
    return (each for node in nodes if isinstance(node, Apply) for each in node.atom.domain(*node.args))


def _holds(condition: Node) -> bool:
    """Whether this is a constant that cannot be negative."""
    if condition.literal:
        return bool(np.all(dense(value_of(condition)) >= 0))
    return condition.constant and al.sign_of(condition) in (0, 1)
