"""Reads leaves itself, and hands each atom to its rule."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.derivation import algebra as al
from formulations.derivation.convexity import abridged
from formulations.derivation.evaluation import value_of
from formulations.derivation.nodes import (
    Broadcast,
    Data,
    Node,
    Put,
    Take,
    Unknown,
    squeezed,
)
from formulations.derivation.translation import affine, cones, nonlinear, vocabulary
from formulations.derivation.translation.reader import Reader, positions_in
from formulations.numerics.arrays import dense

RULES = affine.RULES | nonlinear.RULES | cones.RULES


class Translator(Reader):
    """A reader with every rule."""

    def _expression(self, e: Any) -> Node:
        import cvxpy as cp

        if not e.size:
            raise ValueError(f"The expression {abridged(e)} has no entries: its shape is {e.shape}. Leave it out.")
        if isinstance(e, cp.Variable):
            return self.variables.get(e.id) or self._own_variable(e)
        kind = "" if isinstance(e, cp.Constant | cp.Parameter) else vocabulary.name_of(e)
        is_fixed = e.is_constant() and not e.variables() and kind != "indicator"  # cvxpy calls x ** 0 constant
        if is_fixed and (constant := self._constant(e)) is not None:
            return constant
        if kind in RULES and (node := RULES[kind](self, e)) is not None:
            return node
        if kind in vocabulary.UNCHANGED:
            return self(e.args[0])
        if kind in vocabulary.SELECTIONS:
            return affine.selection(self, e)
        if kind in vocabulary.STACKS:
            return affine.stack(self, e)
        if e.is_constant():
            return self._value(e)
        if kind in vocabulary.LINEAR_MAPS:
            return affine.by_jacobian(self, e)
        if kind in vocabulary.CONIC:
            return cones.through_cones(self, e)
        raise ValueError(f"The atom {kind} has no dual here. Write it with other atoms.")

    def _own_variable(self, variable: Any) -> Node:
        """One that cvxpy's cones have brought in."""
        self.variables[variable.id] = node = declared(variable)
        self.implied += [part for rule in variable.domain for part in cones.constraint(self, rule)]
        return node

    def _constant(self, e: Any) -> Node | None:
        """None for a constant that is worth reading piece by piece, since its pieces have names."""
        import cvxpy as cp

        if isinstance(e, cp.Constant):
            return self.constants.node(e.value, e._name or "", e)
        if isinstance(e, cp.Parameter):
            name = "" if e.name() == f"param{e.id}" else e.name()
            if self.keep_parameters:
                return Data(squeezed(e.shape), None, name, e)
            return self.constants.node(e.value.copy() if hasattr(e.value, "copy") else e.value, name)
        is_affine_atom = isinstance(e, cp.atoms.affine.affine_atom.AffAtom)
        if not e.is_constant() or (is_affine_atom and not _holds_sparse(e)):
            return None
        return self._value(e)

    def _value(self, e: Any) -> Node:
        if self.keep_parameters and e.parameters():
            return Data(squeezed(e.shape), None, "", e)
        return self.constants.node(self._computed(e))

    def _computed(self, e: Any) -> Any:
        """e.value, for which cvxpy would spread a sparse matrix's factor over all of its entries."""
        if not e.args or not _holds_sparse(e):
            return e.value
        kind = type(e).__name__
        if kind in ("multiply", "DivExpression") and len(squeezed(e.shape)) == e.ndim == 2:
            matrix, other = e.args if kind != "multiply" or _holds_sparse(e.args[0]) else e.args[::-1]
            if matrix.shape == e.shape and _holds_sparse(matrix) and sp.issparse(M := self._computed(matrix)):
                factor = _unspread(al.substituted(self.spread(other, e.shape), {}))
                return sp.csr_array(M.multiply(factor if kind == "multiply" else 1 / dense(factor)))
        values = list(map(self._computed, e.args))
        fills_in = kind == "broadcast_to" or (kind == "AddExpression" and not all(map(sp.issparse, values)))
        return e.numeric(list(map(dense, values)) if fills_in else values)


def declared(variable: Any) -> Node:
    """A variable in terms of its unknown.

    One that is diagonal, sparse or a stack of symmetric matrices has an unknown for its free entries only.
    """
    vocabulary.require_known_attributes(variable)
    shape, attributes = squeezed(variable.shape), variable.attributes
    if shape and (attributes["diag"] or attributes["sparsity"] is not False):
        positions = positions_in(variable.shape)
        places = np.squeeze(positions.diagonal() if attributes["diag"] else positions[variable.sparse_idx])
        return Put(Unknown(places.shape), places, shape)
    is_symmetric = any(attributes[name] for name in ("symmetric", "PSD", "NSD")) and variable.shape[-1] > 1
    if is_symmetric and len(shape) > 2:
        positions = positions_in(variable.shape)
        free, places = np.unique(np.minimum(positions, positions.swapaxes(-1, -2)), return_inverse=True)
        return Take(Unknown(free.shape), places.reshape(shape))
    return Unknown(shape, symmetric=is_symmetric)


def _holds_sparse(e: Any) -> bool:
    return any(sp.issparse(each.value) for each in e.constants())


def _unspread(node: Node) -> Any:
    """Its value, with length 1 on each axis along which it only repeats."""
    return np.expand_dims(value_of(node.args[0]), node.over) if isinstance(node, Broadcast) else value_of(node)
