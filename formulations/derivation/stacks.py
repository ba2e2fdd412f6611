"""An atom of a stack, such as |(w, b)|^2, gets an unknown for each part. Each variable can then eliminate its own."""

from dataclasses import replace

import numpy as np

from formulations.derivation import algebra as al
from formulations.derivation.atoms.atom import Conjugate
from formulations.derivation.evaluation import value_of
from formulations.derivation.nodes import Add, Apply, Multiply, Node, Put, Unknown
from formulations.numerics.arrays import Array

MOST_PARTS = 8


def by_parts(node: Node) -> Node | None:
    """An entrywise atom of a stack, as the stack of the atom of each part."""
    if not isinstance(node, Apply) or node.atom.over or not (parts := parts_of(node.args[0])):
        return None
    pieces = [node.atom(*(al.take(arg, part) for arg in node.args)) for part in parts]
    constants = [piece for piece in pieces if piece.constant] if node.atom.domain(*node.args) else []
    if not all(piece.literal and np.isfinite(value_of(piece)).all() for piece in constants):
        return None  # the dual would hold a constant such as log 0
    return al.add(*(al.put(piece, part, node.shape) for piece, part in zip(pieces, parts, strict=True)))


def with_unknown_split(conjugate: Conjugate, node: Apply) -> Conjugate:
    """An atom that couples the parts, as a norm does, stays whole. Its unknown becomes a stack like its argument."""
    x = node.args[0]
    if [each.shape for each in conjugate.unknowns] != [x.shape] or not (node.atom.even or len(x.shape) == 1):
        return conjugate
    if not x.affine or not (parts := parts_of(x)):
        return conjugate
    unknowns = [Unknown(part.shape) for part in parts]
    stack = al.add(*(al.put(each, part, x.shape) for each, part in zip(unknowns, parts, strict=True)))
    values: dict[Node, Node] = {conjugate.unknowns[0]: stack}

    def split(expression: Node) -> Node:
        return al.substituted(expression, values)

    return Conjugate(
        unknowns,
        [(arg, split(weight)) for arg, weight in conjugate.weights],
        split(conjugate.term),
        [replace(rule, left=split(rule.left), right=split(rule.right)) for rule in conjugate.domain],
        conjugate.argument and (conjugate.argument[0], split(conjugate.argument[1])),
    )


def parts_of(node: Node) -> list[Array]:
    """The positions of each part, the constant ones together. There are none if splitting would eliminate nothing."""
    parts = _places(node)
    if not 0 < len(parts) <= MOST_PARTS or any(part.size == node.size for part in parts):
        return []
    taken = np.concatenate([part.ravel() for part in parts])
    pieces = (al.take(node, part) for part in parts)
    if not al.are_distinct(taken) or not any(al.is_bare(piece) or not piece.affine for piece in pieces):
        return []
    constant = constant_positions(node)
    return [*parts, constant] if constant.size else parts


def constant_positions(node: Node) -> Array:
    """The entries of a stack that hold no unknown."""
    taken = np.concatenate([np.zeros(0, int), *(place.ravel() for place in _places(node))])
    return np.asarray(np.setdiff1d(np.arange(node.size), taken).squeeze())


def _places(node: Node) -> list[Array]:
    """Where each term that holds an unknown has its entries."""
    if node.constant:
        return []
    match node:
        case Put():
            return [np.asarray(node.positions.ravel()[place]) for place in _places(node.args[0])]
        case Add() | Multiply():
            return [place for arg in node.args for place in _places(arg)]
    return [al.every_position(node.shape)]
