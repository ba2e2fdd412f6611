"""A dual as linear maps of its unknowns z, and of the products, magnitudes and squares that it holds."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from formulations.derivation import algebra as al
from formulations.derivation.atoms.piecewise import ABS, is_atom
from formulations.derivation.atoms.powers import SQUARE, InnerSquare
from formulations.derivation.evaluation import Evaluation, Jacobians
from formulations.derivation.nodes import Apply, MatMul, Multiply, Node, Reciprocal, Unknown, walk
from formulations.numerics.arrays import Array, Matrix, dense


class MisfitError(Exception):
    """The dual is not of the standard form. The message completes "its dual ..."."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Each row is `constant` plus these sparse multiples of the entries of z, the products, and the atoms."""

    direct: Matrix
    products: Matrix
    magnitudes: Matrix
    squares: Matrix
    constant: Array

    def __getitem__(self, mask: Array) -> "Rows":
        return Rows(*(part[np.flatnonzero(mask)] for part in vars(self).values()))


class Linearisation:
    """A product M (S z + s) with a matrix of data is held as its factors, so that M is never copied.

    Attributes:
        products, magnitudes, squares: The outermost nodes of each kind.
        transposes: M' for each product. It has a row for each sample.
        inner: The matrices S, one below the other.

    Raises:
        MisfitError: The expressions hold anything else that is not linear.
    """

    def __init__(self, roots: list[Node], unknowns: list[Unknown]) -> None:
        _require_quadratic(roots)
        atoms = [node for node in _outermost(roots) if isinstance(node, Apply)]
        self.magnitudes = [node for node in atoms if is_atom(node, ABS)]
        self.squares = [node for node in atoms if is_atom(node, SQUARE) or isinstance(node.atom, InnerSquare)]
        self.products = [n for n in _outermost([*roots, *(atom.args[0] for atom in atoms)]) if isinstance(n, MatMul)]
        if not all(node.affine for node in self.products):
            raise MisfitError("multiplies a square or an absolute value by a matrix")

        kinds = (self.products, self.magnitudes, self.squares)
        self._stand_ins: dict[Node, Node] = {node: Unknown(node.shape) for kind in kinds for node in kind}
        self.z = Jacobians(unknowns)
        self._all = Jacobians([*unknowns, *(each for each in self._stand_ins.values() if isinstance(each, Unknown))])
        self._ends = np.cumsum([0, self.z.width, *(sum(node.size for node in kind) for kind in kinds)])
        self._origin = Evaluation(self._all.point(np.zeros(self._all.width)))

        self.transposes = [self._origin.value(node.args[0]).T for node in self.products]
        self.inner = self.z.of([node.args[1] for node in self.products], self._origin)
        self._products_at_origin = _joined([self._origin.value(node) for node in self.products])

    def rows(self, nodes: list[Node]) -> Rows:
        """A row for each entry of each node."""
        linear = [al.substituted(node, self._stand_ins) for node in nodes]
        J = self._all.of(linear, self._origin)
        J.eliminate_zeros()
        direct, products, magnitudes, squares = (J[:, a:b] for a, b in zip(self._ends, self._ends[1:], strict=False))
        constant = _joined([self._origin.value(node) for node in linear]) + products @ self._products_at_origin
        return Rows(direct, products, magnitudes, squares, constant)

    def gradient(self, rows: Rows, weights: Array) -> Array:
        """Of the weighted sum of these rows in z, apart from their atoms."""
        shares = np.split(weights @ rows.products, np.cumsum([node.size for node in self.products]))
        pulled = _joined([X @ share for X, share in zip(self.transposes, shares, strict=False)])
        return np.asarray(weights @ rows.direct + pulled @ self.inner)

    def product_values(self, z: Array) -> Array:
        """The products at z, end to end."""
        return self._products_at_origin + self.product_changes(z)

    def product_changes(self, z: Array) -> Array:
        """The same, less their values at 0."""
        shares = np.split(self.inner @ z, np.cumsum([X.shape[0] for X in self.transposes]))
        return _joined([share @ X for X, share in zip(self.transposes, shares, strict=False)])


def entries_in(J: Matrix) -> Array:
    """How many entries each row of a sparse matrix has."""
    return np.asarray(np.diff(sp.csr_array(J).indptr))


def _require_quadratic(roots: list[Node]) -> None:
    for node in (node for node in walk(*roots) if not node.constant):
        is_known = isinstance(node, Apply) and (node.atom in (ABS, SQUARE) or isinstance(node.atom, InnerSquare))
        if isinstance(node, Apply) and not (is_known and node.args[0].affine):
            raise MisfitError("has a term that is neither linear, a square nor an absolute value")
        if isinstance(node, Reciprocal) or (isinstance(node, Multiply) and not node.args[0].constant):
            raise MisfitError("multiplies or divides one unknown by another")
        is_matrix_product = isinstance(node, MatMul) and (len(node.shape) > 1 or not node.args[0].constant)
        if is_matrix_product or (isinstance(node, Unknown) and node.symmetric):
            raise MisfitError("has a matrix of unknowns where the form has a vector")


def _outermost(roots: list[Node]) -> list[Node]:
    """The atoms and products of unknowns that lie inside no other."""
    inside = {node for node in walk(*roots) if isinstance(node, Apply | MatMul) and not node.constant}
    found = [*roots, *(arg for node in walk(*roots, known=inside) for arg in node.args)]
    return [node for node in dict.fromkeys(found) if node in inside]


def _joined(values: list[Array]) -> Array:
    return np.concatenate([np.zeros(0), *(np.ravel(dense(value)) for value in values)])
