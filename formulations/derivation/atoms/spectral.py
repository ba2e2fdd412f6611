"""Functions of the eigenvalues of a matrix's symmetric part, and of a matrix's singular values."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from formulations.derivation import algebra as al
from formulations.derivation.atoms.atom import Atom, Conjugate
from formulations.derivation.atoms.entropies import RELATIVE_ENTROPY
from formulations.derivation.evaluation import value_of
from formulations.derivation.nodes import ONE, ZERO, Constraint, Node, Number, Shape, Unknown
from formulations.numerics.arrays import EPS, Array


def symmetric_part(M: Any) -> Any:
    return (M + M.T) / 2


def semidefinite(node: Node) -> Constraint:
    return Constraint(al.fill(ZERO, node.shape), "<<", node)


def _perturbation(M: Array, errors: Array) -> Array:
    """How far an eigenvalue or a singular value can move: by Weyl's inequality, and by LAPACK's own rounding."""
    return np.asarray(np.linalg.norm(errors) + 4 * EPS * np.linalg.norm(M))


@dataclass(frozen=True)
class _OfMatrix(Atom):
    over: Shape = field(default=(0, 1), kw_only=True)


@dataclass(frozen=True)
class LargestEigenvalue(_OfMatrix):
    def value(self, *x: Array) -> Array:
        return np.asarray(np.linalg.eigvalsh(symmetric_part(x[0]))[-1] if np.isfinite(x[0]).all() else np.inf)

    def slopes(self, *x: Array) -> list[Array]:
        vector = np.linalg.eigh(symmetric_part(x[0]))[1][:, -1]
        return [np.outer(vector, vector)]

    def error(self, x: list[Array], errors: list[Array]) -> Array:
        return _perturbation(x[0], errors[0])

    def write(self, extra: list[Any], *x: Any) -> Any:
        import cvxpy as cp

        t = cp.Variable()
        extra.append(x[0] << t * np.eye(x[0].shape[0]))
        return t

    def conjugate(self, m: Node, *x: Node) -> Conjugate:
        Z = Unknown(x[0].shape, symmetric=True)
        trace = al.total(al.take(Z, al.every_position(Z.shape).diagonal()))
        return Conjugate([Z], [(x[0], Z)], domain=[semidefinite(Z), al.equal(trace, m)])


LARGEST_EIGENVALUE = LargestEigenvalue()


@dataclass(frozen=True)
class LogDet(_OfMatrix):
    """It has a rule for a constant weight only."""

    @property
    def curvature(self) -> int:
        return -1

    def value(self, *x: Array) -> Array:
        return np.asarray(np.sum(np.log(np.maximum(np.linalg.eigvalsh(symmetric_part(x[0])), 0.0))))

    def slopes(self, *x: Array) -> list[Array]:
        return [np.linalg.pinv(symmetric_part(x[0]), hermitian=True)]

    def error(self, x: list[Array], errors: list[Array]) -> Array:
        eigenvalues = np.linalg.eigvalsh(symmetric_part(x[0]))
        lowest = np.maximum(eigenvalues - _perturbation(x[0], errors[0]), 0.0)
        return np.asarray(np.sum(np.log(eigenvalues / lowest) + 16 * EPS * np.abs(np.log(eigenvalues))))

    def write(self, extra: list[Any], *x: Any) -> Any:
        import cvxpy as cp

        return cp.log_det(symmetric_part(x[0]))

    def domain(self, *x: Node) -> list[Node]:
        return [al.negative(LARGEST_EIGENVALUE(al.negative(x[0])))]

    def conjugate(self, m: Node, *x: Node) -> Conjugate:
        Z = Unknown(x[0].shape, symmetric=True)
        if m.literal and value_of(m):
            term = al.multiply(m, al.add(self(al.divide(Z, m)), Number(Z.shape[0])))
        else:  # the same without a division, since m may be 0
            term = al.add(al.multiply(m, self(Z)), al.scale(Z.shape[0], al.subtract(m, RELATIVE_ENTROPY(m, ONE))))
        return Conjugate([Z], [(x[0], al.negative(Z))], term)

    def recession(self, *d: Node) -> tuple[Node, list[Constraint]]:
        return ZERO, [semidefinite(d[0])]


@dataclass(frozen=True)
class MatrixNorm(_OfMatrix):
    """The largest singular value, or their sum, which is the `nuclear` norm. Each is the other's dual norm."""

    nuclear: bool = False

    nonnegative = True

    def value(self, *x: Array) -> Array:
        return np.asarray(np.linalg.norm(x[0], "nuc" if self.nuclear else 2))

    def slopes(self, *x: Array) -> list[Array]:
        U, _, Vt = np.linalg.svd(x[0], full_matrices=False)
        return [U @ Vt if self.nuclear else np.outer(U[:, 0], Vt[0])]

    def error(self, x: list[Array], errors: list[Array]) -> Array:
        return np.asarray(_perturbation(x[0], errors[0]) * (min(x[0].shape) if self.nuclear else 1))

    def write(self, extra: list[Any], *x: Any) -> Any:
        import cvxpy as cp

        return cp.normNuc(x[0]) if self.nuclear else cp.sigma_max(x[0])

    def conjugate(self, m: Node, *x: Node) -> Conjugate:
        Z = Unknown(x[0].shape)
        return Conjugate([Z], [(x[0], Z)], domain=[al.at_most(MatrixNorm(not self.nuclear)(Z), m)])
