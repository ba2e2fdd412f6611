"""The convex and concave atoms whose conjugates are known."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from formulations.derivation import algebra as al
from formulations.derivation import quad_form
from formulations.derivation.atoms.atom import nonnegative
from formulations.derivation.atoms.entropies import EXP, LOG, RELATIVE_ENTROPY, Logistic, LogSumExp
from formulations.derivation.atoms.piecewise import ABS, POSITIVE_PART, Largest, Maximum, Norm
from formulations.derivation.atoms.powers import SQUARE, Huber, Power, QuadraticForm
from formulations.derivation.atoms.spectral import LARGEST_EIGENVALUE, LogDet, MatrixNorm
from formulations.derivation.nodes import (
    ONE,
    Add,
    Apply,
    Data,
    Factor,
    Multiply,
    Node,
    Number,
    Reciprocal,
    Shape,
    Take,
    squeezed,
)
from formulations.derivation.translation.reader import (
    Reader,
    Rule,
    product,
    reduced_axes,
    summed,
)
from formulations.numerics.arrays import EPS, Array


def _entrywise(read: Reader, atom: Any, e: Any) -> Node:
    return Apply(atom, *(read.spread(arg, e.shape) for arg in e.args))


def _reduction(read: Reader, make: Callable[[Shape], Any], e: Any, sign: float = 1.0) -> Node:
    """sign atom(sign x). The atom gets a vector or a matrix."""
    x, over = read(e.args[0]), reduced_axes(e)
    if len(x.shape) > 2:
        kept = [axis for axis in x.axes if axis not in over]
        positions = al.every_position(x.shape).transpose(*kept, *over).reshape(e.size, -1).squeeze()
        x = Take(x, positions)
        over = x.axes[-1:] if over else ()
    if not over and not isinstance(make(over), Norm):
        return al.reshape(Multiply(Number(min(getattr(make(over), "k", 1.0), 1.0)), x), squeezed(e.shape))
    signed = Apply(make(over) if over else ABS, x if sign > 0 else Multiply(Number(-1.0), x))
    return al.reshape(signed if sign > 0 else Multiply(Number(-1.0), signed), squeezed(e.shape))


def _maximum(read: Reader, e: Any) -> Node:
    return _entrywise(read, Maximum(), e)


def _minimum(read: Reader, e: Any) -> Node:
    return _entrywise(read, Maximum(-1), e)


def _abs(read: Reader, e: Any) -> Node:
    return _entrywise(read, ABS, e)


def _exp(read: Reader, e: Any) -> Node:
    return _entrywise(read, EXP, e)


def _log(read: Reader, e: Any) -> Node:
    return _entrywise(read, LOG, e)


def _log1p(read: Reader, e: Any) -> Node:
    x = read(e.args[0])
    return Apply(LOG, Add(al.fill(ONE, x.shape), x))


def _logistic(read: Reader, e: Any) -> Node:
    return _entrywise(read, Logistic(), e)


def _entr(read: Reader, e: Any) -> Node:
    x = read(e.args[0])
    return Multiply(Number(-1.0), Apply(RELATIVE_ENTROPY, x, al.fill(ONE, x.shape)))


def _rel_entr(read: Reader, e: Any) -> Node | None:
    return _entrywise(read, RELATIVE_ENTROPY, e) if e.args[1].is_affine() or e.args[0].is_constant() else None


def _kl_div(read: Reader, e: Any) -> Node:
    a, b = (read.spread(arg, e.shape) for arg in e.args)
    return Add(Apply(RELATIVE_ENTROPY, a, b), Multiply(Number(-1.0), a), b)


def _huber(read: Reader, e: Any) -> Node | None:
    if len(e.args) > 1 or not e.M.is_constant():
        return None
    return Apply(Huber(), read(e.args[0]), read.spread(e.M, e.shape))


def _power(read: Reader, e: Any) -> Node:
    read.require_fixed("an exponent", e.p)
    x, p = read(e.args[0]), float(e.p.value)
    if p in (0, 1):
        return x if p else al.fill(ONE, x.shape)
    if p > 1 and math.log2(p) % 1 and not e.args[0].is_nonneg():  # cvxpy then takes x >= 0 only
        if not x.affine:
            x = Apply(POSITIVE_PART, x)
        elif p % 2 or type(e).__name__ == "PowerApprox":  # but it solves an exact even power on all x
            read.implied.append(nonnegative(x))
    return Apply(Power(p), x)


def _quad_over_lin(read: Reader, e: Any) -> Node | None:
    x, y = e.args
    if not y.is_constant() or not (y.is_nonneg() if read.keep_parameters and y.parameters() else y.value > 0):
        return None
    return Multiply(Reciprocal(read(y)), summed(Apply(SQUARE, read(x)), reduced_axes(e)))


def _norm1(read: Reader, e: Any) -> Node:
    return summed(Apply(ABS, read(e.args[0])), reduced_axes(e))


def _norm_inf(read: Reader, e: Any) -> Node:
    return _reduction(read, lambda over: Norm(math.inf, over=over), e)


def _pnorm(read: Reader, e: Any) -> Node | None:
    p = float(e.original_p)
    return _reduction(read, lambda over: Norm(p, over=over), e) if p > 1 else None


def _max(read: Reader, e: Any) -> Node:
    return _reduction(read, lambda over: Largest(over=over), e)


def _min(read: Reader, e: Any) -> Node:
    return _reduction(read, lambda over: Largest(over=over), e, sign=-1.0)


def _sum_largest(read: Reader, e: Any) -> Node | None:
    if not isinstance(e.k, int | float | np.number):
        return None
    return _reduction(read, lambda over: Largest(float(e.k), over=over), e)


def _log_sum_exp(read: Reader, e: Any) -> Node:
    return _reduction(read, lambda over: LogSumExp(over=over), e)


def _of_matrix(read: Reader, atom: Any, e: Any) -> Node | None:
    x = read(e.args[0])
    return Apply(atom, x) if len(x.shape) == e.args[0].ndim == 2 else None


def _lambda_max(read: Reader, e: Any) -> Node | None:
    return _of_matrix(read, LARGEST_EIGENVALUE, e) if e.args[0].is_symmetric() else None


def _log_det(read: Reader, e: Any) -> Node | None:
    return _of_matrix(read, LogDet(), e) if id(e) in read.has_constant_weight else None


def _norm_nuc(read: Reader, e: Any) -> Node | None:
    return _of_matrix(read, MatrixNorm(nuclear=True), e)


def _sigma_max(read: Reader, e: Any) -> Node | None:
    return _of_matrix(read, MatrixNorm(), e)


def _quad_form(read: Reader, e: Any) -> Node | None:
    import cvxpy as cp

    x, P = map(read, e.args)
    if x.constant:
        return al.inner(x, al.matmul(P, x)) if x.shape else al.multiply(al.multiply(x, x), P)
    if (diagonal := read.diagonal(P) if x.shape else P) is not None:
        return summed(product(diagonal, Apply(SQUARE, x)), x.axes)
    sign = 1 if e.args[1].is_psd() else -1
    P = P if sign > 0 else al.negative(P)
    if P.literal:
        rows = quad_form.factor(e.args[1].value)[1]
        F: Node = Factor(rows[0] if len(rows) == 1 else rows, P, 16 * EPS)
    else:
        F = Data(P.shape, None, "", cp.CallbackParam(lambda: _square_factor(e.args[1].value), P.shape))
    return Multiply(Number(sign), Apply(QuadraticForm(P, F, over=(0,)), x))


def _square_factor(P: Any) -> Array:
    F = quad_form.factor(P)[1]
    return np.pad(F, ((0, F.shape[1] - len(F)), (0, 0)))


RULES: dict[str, Rule] = {
    "maximum": _maximum,
    "minimum": _minimum,
    "abs": _abs,
    "exp": _exp,
    "log": _log,
    "log1p": _log1p,
    "logistic": _logistic,
    "entr": _entr,
    "rel_entr": _rel_entr,
    "kl_div": _kl_div,
    "huber": _huber,
    "Power": _power,
    "PowerApprox": _power,
    "quad_over_lin": _quad_over_lin,
    "norm1": _norm1,
    "norm_inf": _norm_inf,
    "Pnorm": _pnorm,
    "PnormApprox": _pnorm,
    "max": _max,
    "min": _min,
    "sum_largest": _sum_largest,
    "log_sum_exp": _log_sum_exp,
    "lambda_max": _lambda_max,
    "log_det": _log_det,
    "normNuc": _norm_nuc,
    "sigma_max": _sigma_max,
    "QuadForm": _quad_form,
    "HuberAtom": _huber,
}
"""By the name of cvxpy's class."""
