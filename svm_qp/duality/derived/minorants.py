"""A linear function below each convex atom, from a proposed slope.

Fenchel's inequality (Boyd and Vandenberghe, Convex Optimization, section 3.3.2) says that for every x

    f(x) >= <g, x> - f*(g),      where f* is the conjugate of f.

Each rule moves the proposed slope g into the domain of f*, so the inequality holds whatever was proposed. A concave
atom has the rule of -f.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from formulations.derivation.atoms.atom import Atom
from formulations.derivation.atoms.entropies import Exp, Log, Logistic, LogSumExp, RelativeEntropy
from formulations.derivation.atoms.piecewise import Largest, Maximum, Norm, PositivePart
from formulations.derivation.atoms.powers import Huber, Power, PowerMean
from formulations.derivation.atoms.spectral import LargestEigenvalue, LogDet, MatrixNorm, symmetric_part
from formulations.derivation.evaluation import Ball
from formulations.numerics.arrays import EPS, Array
from formulations.numerics.rounding import sum_error


@dataclass(frozen=True, eq=False)
class Minorant:
    """sum_k <slopes_k, x_k> + offset. Some exact slopes and offset within these balls lie below the atom."""

    slopes: list[Ball]
    offset: Ball


def minorant(atom: Atom, g: list[Array], settings: list[Array]) -> Minorant:
    """The minorant whose slopes are nearest to g. `settings` are constant arguments, such as Huber's M."""
    over = atom.over
    match atom:
        case PositivePart():
            return _through_origin(_rounded(np.clip(g[0], 0.0, 1.0), 0))
        case Maximum():
            shares = _in_simplex(atom.sign * np.array(g), (0,))
            return _through_origin(*(_rounded(atom.sign * share, len(g)) for share in shares))
        case Largest():
            return _through_origin(_in_capped_simplex(g[0], over, atom.k))
        case Norm():
            q = 1.0 if math.isinf(atom.p) else atom.p / (atom.p - 1)
            dual_norm = np.expand_dims(Norm(q, over=over).value(g[0]), over)
            return _through_origin(_rounded(g[0] / np.maximum(dual_norm, 1.0), _sum_units(g[0], over)))
        case Power(p=p):
            slope = g[0] if p > 1 else np.minimum(g[0], 0.0)
            return _with_offset(slope, _power(np.abs(slope / p), p / (p - 1), abs(p - 1) * (1 if p < 0 else -1)))
        case Huber():
            slope = np.clip(g[0], -2 * settings[0], 2 * settings[0])
            return _with_offset(slope, _rounded(-(slope**2) / 4, 1))
        case PowerMean(q=q) if q > 1:
            limit = _power(np.abs(g[0] / q), q / (q - 1), 1 - q)
            return _through_origin(_rounded(g[0], 0), Ball(np.minimum(g[1], limit.value), limit.error))
        case PowerMean(q=q):
            a, b = np.minimum(g[0], 0.0), np.minimum(g[1], 0.0)
            mean = np.where(np.isinf(a) | np.isinf(b), 1.0, np.minimum((-a / q) ** q * (-b / (1 - q)) ** (1 - q), 1.0))
            units = 4 + np.abs(np.nan_to_num(np.log(a / b), posinf=0.0, neginf=0.0))
            return _through_origin(_rounded(a / mean, units), _rounded(b / mean, units))
        case Exp():
            slope = np.maximum(g[0], 0.0)
            return _with_offset(slope, _sum_of(slope, -xlogy(slope, slope)))
        case Log():
            slope = np.minimum(g[0], 0.0)
            return _with_offset(slope, _sum_of(np.ones(slope.shape), np.log(-slope)))
        case Logistic():
            slope = np.clip(g[0], 0.0, 1.0)
            return _with_offset(slope, _sum_of(-xlogy(slope, slope), (slope - 1) * np.log1p(-slope * (slope < 1))))
        case LogSumExp():
            shares, units = _in_simplex(g[0], over), _sum_units(g[0], over)
            entropy = -xlogy(shares, shares).sum(axis=over)
            return Minorant([_rounded(shares, units)], Ball(entropy, 2 * units * EPS * (1 + entropy)))
        case RelativeEntropy():
            limit = _rounded(-np.exp(g[0] - 1), 2 + np.minimum(np.abs(g[0]), 750))
            return _through_origin(_rounded(g[0], 0), Ball(np.minimum(g[1], limit.value), limit.error))
        case LargestEigenvalue():
            Z = semidefinite_part(g[0])
            Z = Z if np.trace(Z.value) > 0 else _rounded(np.eye(len(g[0])), 0)
            trace = np.trace(Z.value)
            slope = Z.value / trace
            return _through_origin(Ball(slope, (Z.error + np.trace(Z.error) * np.abs(slope)) / trace))
        case LogDet():
            Z = -symmetric_part(g[0])
            log_det, error = atom.value(Z), atom.error([Z], [np.zeros(Z.shape)])
            return _with_offset(-Z, Ball(log_det + len(Z), error + 4 * EPS * len(Z)))
        case MatrixNorm():
            dual_norm = MatrixNorm(not atom.nuclear).value(g[0])
            return _through_origin(_rounded(g[0] / max(float(dual_norm), 1.0), 4 * min(g[0].shape)))
    raise ValueError(f"The checker has no rule for the atom {type(atom).__name__}.")


def semidefinite_part(Z: Array) -> Ball:
    """A ball near Z that holds a positive semidefinite matrix.

    The test is made at a unit diagonal, so that the rounding of a large entry cannot excuse a small one.
    """
    Z = symmetric_part(np.nan_to_num(Z, posinf=0.0, neginf=0.0))
    is_kept = np.diag(Z) > 0  # any other row of a semidefinite matrix is 0
    Z = Z * np.outer(is_kept, is_kept)
    shortfall, rounding = _shortfall(Z)
    if shortfall > 64 * rounding:
        eigenvalues, vectors = np.linalg.eigh(Z)
        Z = symmetric_part((vectors * np.maximum(eigenvalues, 0.0)) @ vectors.T)
        shortfall, rounding = _shortfall(Z)
    return Ball(Z, np.diag(max(shortfall + rounding, 0.0) * np.diag(Z)))


def _shortfall(Z: Array) -> tuple[float, float]:
    """How far below 0 the least eigenvalue of Z is, once Z is scaled to a unit diagonal, and the rounding of that."""
    roots = np.sqrt(np.diag(Z))
    with np.errstate(all="ignore"):
        scaled = np.where(Z == 0, 0.0, Z / roots / roots[:, None])
        size = float(np.linalg.norm(scaled))
    return (-float(np.linalg.eigvalsh(scaled)[0]), 4 * EPS * size) if math.isfinite(size) else (math.inf, 0.0)


def _in_simplex(g: Array, over: tuple[int, ...]) -> Array:
    """Shares that are at least 0 and add up to 1 along these axes."""
    g = np.maximum(g, 0.0)
    g = g + ~g.any(axis=over, keepdims=True)
    return np.asarray(g / g.sum(axis=over, keepdims=True))


def _in_capped_simplex(g: Array, over: tuple[int, ...], k: float) -> Ball:
    """Shares between 0 and 1 that add up to k. Those strictly between take up the difference, if they can."""
    k = min(k, math.prod(g.shape[axis] for axis in over))
    g, rounding = np.clip(g, 0.0, 1.0), _sum_units(g, over) * EPS * k
    for inner_only in (True, False):
        lack = k - g.sum(axis=over, keepdims=True)
        room = g * (1 - g) if inner_only else np.where(lack > 0, 1 - g, g)
        step = np.clip(lack / np.maximum(room.sum(axis=over, keepdims=True), 1e-300), -1.0, 1.0)
        g = g + step * room * (np.abs(lack) > rounding)
    return Ball(g, 2 * rounding * (g > 0))


def _power(base: Array, exponent: float, factor: float) -> Ball:
    """factor base^exponent, where the base and the exponent have been rounded themselves."""
    logarithm = np.abs(np.log(np.where(base > 0, base, 1.0))) * (exponent != 2)
    return _rounded(factor * base**exponent, 2 + abs(exponent) * (1 + logarithm))


def _sum_of(first: Array, second: Array) -> Ball:
    return Ball(first + second, 3 * EPS * (np.abs(first) + np.abs(second)))


def _sum_units(g: Array, over: tuple[int, ...]) -> float:
    """The relative error, in units of eps, of a sum or a norm along these axes."""
    terms = math.prod(g.shape[axis] for axis in over)
    return 2 + (sum_error(terms) / EPS if len(over) == g.ndim else terms / 2) if over else 0.0


def _rounded(value: Array, units: float | Array) -> Ball:
    return Ball(np.asarray(value), np.asarray(units * EPS * np.where(np.isinf(value), 0.0, np.abs(value))))


def _with_offset(slope: Array, offset: Ball) -> Minorant:
    return Minorant([_rounded(slope, 0)], offset)


def _through_origin(*slopes: Ball) -> Minorant:
    """The conjugate of a positively homogeneous function is 0 on its domain."""
    return Minorant(list(slopes), _rounded(np.zeros(()), 0))
