"""Seeded random DCP problems, over cvxpy's atoms, cones, attributes, axes, broadcasts and Parameters.

`random_problem` is well posed. `edge_problem` may be anything: its domains bind, and its constants are 0, negative or
infinite. `planted_problem` has an optimum that is known exactly. sweep_problems.py judges the library on them.
"""

import math
from fractions import Fraction

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine import wraps
from cvxpy.transforms import indicator
from cvxpy.transforms.partial_optimize import partial_optimize


def psd(rng, n):
    A = rng.normal(size=(n + 1, n))
    return A.T @ A / n


class Draw(np.random.Generator):
    """The random choices of one problem. With `edges`, arguments may leave their domains."""

    def __init__(self, seed, *, edges=False):
        super().__init__(np.random.PCG64(seed))
        self.edges = edges

    def pick(self, *options):
        return options[self.integers(len(options))]

    def positive(self, e):
        """An affine argument. Without `edges` it is well inside the domain on the problem's box."""
        return e + self.pick(0, 0.5, 3) if self.edges else 2 + e / 20

    def numbers(self, shape=(), *, nonneg=False):
        """Halves from -2 to 2, often 0."""
        values = self.integers(0 if nonneg else -4, 5, size=shape) / 2
        return np.where(self.random(shape) < 0.1, 0.0, values)

    def constant(self, shape=(), *, nonneg=False):
        """An array, a sparse matrix or a Parameter."""
        value, kind = self.numbers(shape, nonneg=nonneg), self.random()
        if kind < 0.25:
            return cp.Parameter(shape, value=value, nonneg=nonneg)
        return cp.Constant(sp.csr_array(value) if kind < 0.35 and len(shape) == 2 else value)

    def like(self, e):
        """Another affine expression of the same shape, or a constant."""
        if self.random() < 0.3:
            return self.constant(e.shape)
        return cp.reshape(flat(e)[::-1], e.shape, order="C") * self.pick(1, -0.5) + self.numbers(e.shape)

    def axes(self, e):
        """Any `axis` that an atom may take, negative or several."""
        several = [(0, 2), (1, 2)] if e.ndim == 3 else []
        return {"axis": self.pick(None, *range(-e.ndim, e.ndim), *several), "keepdims": self.pick(False, True)}


def square_of(e):
    return cp.reshape(cp.vec(e, order="F")[np.arange(9) % e.size], (3, 3), order="F")


def symmetric(e):
    return square_of(e) + square_of(e).T


def flat(e):
    return cp.vec(e, order="C")


def shaped(e, *shape):
    """The entries of e, repeated as often as this shape needs."""
    return cp.reshape(flat(e)[np.arange(math.prod(shape)) % e.size], shape, order="C")


def axis(rng, e):
    if rng.edges:
        return rng.axes(e)
    return {"axis": int(rng.integers(e.ndim)), "keepdims": bool(rng.integers(2))} if e.ndim == 2 else {}


# Each is convex in an affine expression of any shape.
CONVEX = {
    "abs": lambda r, e: cp.abs(e),
    "pos": lambda r, e: cp.pos(e),
    "neg": lambda r, e: cp.neg(e),
    "maximum": lambda r, e: cp.maximum(e, r.normal(size=e.shape), 0.3 - 2 * e),
    "minimum": lambda r, e: -cp.minimum(e, 0.2),
    "pinball": lambda r, e: cp.maximum(e, -0.4 * e),
    "scalene": lambda r, e: cp.scalene(e, 1, 2),
    "square": lambda r, e: cp.square(e),
    "squared hinge": lambda r, e: cp.square(cp.pos(e)),
    "tube": lambda r, e: cp.pos(cp.abs(e) - 0.1),
    "squared tube": lambda r, e: cp.square(cp.pos(cp.abs(e) - 0.1)),
    "fourth": lambda r, e: cp.power(e / 2, 4),
    "cube": lambda r, e: cp.power(r.positive(e), 3),
    "abs power": lambda r, e: cp.power(cp.abs(e), 1.5),
    "sqrt": lambda r, e: -cp.sqrt(r.positive(e)),
    "root": lambda r, e: -cp.power(r.positive(e), 0.3),
    "inv_pos": lambda r, e: cp.inv_pos(r.positive(e)),
    "inverse square": lambda r, e: cp.power(r.positive(e), -2),
    "huber": lambda r, e: cp.huber(e, 0.6),
    "huber hinge": lambda r, e: cp.huber(cp.pos(e), 0.6),
    "exp": lambda r, e: cp.exp(e / 2),
    "exp of abs": lambda r, e: cp.exp(cp.abs(e) / 2),
    "log": lambda r, e: -cp.log(r.positive(e)),
    "log of min": lambda r, e: -cp.log(cp.minimum(r.positive(e), r.positive(-e))),
    "log1p": lambda r, e: -cp.log1p(r.positive(e)),
    "logistic": lambda r, e: cp.logistic(e),
    "entr": lambda r, e: -cp.entr(r.positive(e)),
    "rel_entr": lambda r, e: cp.rel_entr(r.positive(e), r.positive(-2 * e)),
    "kl_div": lambda r, e: cp.kl_div(r.positive(e), 1.5),
    "kl_div from": lambda r, e: cp.kl_div(1.5, r.positive(e)),
    "xexp": lambda r, e: cp.xexp(cp.abs(e) / 4),
    "norm1": lambda r, e: cp.norm1(e, **axis(r, e)),
    "norm2": lambda r, e: cp.pnorm(e, 2, **axis(r, e)),
    "norm3": lambda r, e: cp.pnorm(flat(e), 3),
    "norm_inf": lambda r, e: cp.norm_inf(e, **axis(r, e)),
    "squared norm": lambda r, e: cp.norm(flat(e)) ** 2,
    "squared norm1": lambda r, e: cp.norm1(e) ** 2 / e.size,
    "norm of pos": lambda r, e: cp.norm(cp.pos(flat(e))),
    "half norm": lambda r, e: -cp.pnorm(r.positive(flat(e)), 0.5) / e.size**2,
    "max": lambda r, e: cp.max(e, **axis(r, e)),
    "min": lambda r, e: -cp.min(e, **axis(r, e)),
    "max of squares": lambda r, e: cp.max(cp.square(e)),
    "sum_largest": lambda r, e: cp.sum_largest(flat(e), 2),
    "sum_smallest": lambda r, e: -cp.sum_smallest(flat(e), 1.5),
    "log_sum_exp": lambda r, e: cp.log_sum_exp(e, **axis(r, e)),
    "sum_squares": lambda r, e: cp.sum_squares(e),
    "quad_over_lin": lambda r, e: cp.quad_over_lin(e, r.positive(cp.sum(e) / e.size)),
    "quad_form": lambda r, e: cp.quad_form(flat(e), psd(r, e.size)),
    "singular quad_form": lambda r, e: -cp.quad_form(flat(e), -np.ones((e.size, e.size))),
    "matrix_frac": lambda r, e: cp.matrix_frac(square_of(e)[0], 2 * np.eye(3) + symmetric(e) / 50),
    "geo_mean": lambda r, e: -cp.geo_mean(r.positive(square_of(e)[0])),
    "harmonic_mean": lambda r, e: -cp.harmonic_mean(r.positive(square_of(e)[0])),
    "cummax": lambda r, e: cp.cummax(flat(e)),
    "dotsort": lambda r, e: cp.dotsort(square_of(e)[0], np.array([1.0, 2.0])),
    "tv": lambda r, e: cp.tv(square_of(e)),
    "var": lambda r, e: cp.var(square_of(e)),
    "lambda_max": lambda r, e: cp.lambda_max(symmetric(e)),
    "lambda_min": lambda r, e: -cp.lambda_min(symmetric(e)),
    "sigma_max": lambda r, e: cp.sigma_max(square_of(e)[:2]),
    "nuclear": lambda r, e: cp.normNuc(square_of(e)[:2]),
    "log_det": lambda r, e: -cp.log_det(2 * np.eye(3) + symmetric(e) / 50),
    "tr_inv": lambda r, e: cp.tr_inv(2 * np.eye(3) + symmetric(e) / 50),
}


def as_matrix(e):
    return e if e.ndim == 2 else cp.reshape(e, (e.size, 1), order="F")


AFFINE = [
    lambda r, e: e + r.normal(size=e.shape),
    lambda r, e: cp.multiply(r.normal(size=e.shape), e),
    lambda r, e: e / r.uniform(1, 2, size=e.shape),
    lambda r, e: r.normal(size=(3, as_matrix(e).shape[0])) @ as_matrix(e) / 2,
    lambda r, e: as_matrix(e) @ r.normal(size=as_matrix(e).shape[1]) / 2,
    lambda r, e: as_matrix(e) @ r.normal(size=(as_matrix(e).shape[1], 2)) / 2,
    lambda r, e: sp.csr_array(r.normal(size=(4, e.size)) * (r.random((4, e.size)) < 0.6)) @ flat(e) / 2,
    lambda r, e: e.T,
    lambda r, e: flat(e)[::-1],
    lambda r, e: flat(e)[r.integers(e.size, size=4)],
    lambda r, e: as_matrix(e)[:, 0],
    lambda r, e: as_matrix(e)[:1, :],
    lambda r, e: cp.vec(e, order="F"),
    lambda r, e: cp.reshape(e, as_matrix(e).shape[::-1], order="F"),
    lambda r, e: cp.hstack([flat(e)[:2], -flat(e)[-1], np.array([0.3])]),
    lambda r, e: cp.vstack([flat(e)[:3], 0.5 * flat(e)[:3]]),
    lambda r, e: cp.hstack([r.normal() * flat(e)[k % e.size] + 0.1 * k for k in range(6)]),
    lambda r, e: sum(r.normal(size=e.size) @ flat(e) for _ in range(5)) / 5 + e,
    lambda r, e: cp.sum(e, **axis(r, e)) / 3,
    lambda r, e: cp.cumsum(flat(e)) / 3,
    lambda r, e: cp.diag(flat(e)[:3]),
    lambda r, e: cp.diag(square_of(e)),
    lambda r, e: cp.trace(square_of(e)) + flat(e),
    lambda r, e: flat(cp.upper_tri(square_of(e))),
    lambda r, e: cp.diff(square_of(e), axis=1),
    lambda r, e: cp.kron(r.normal(size=(2, 1)), as_matrix(e)[:2, :2]),
    lambda r, e: cp.convolve(np.array([1.0, -0.5]), flat(e)[:3]),
    lambda r, e: cp.outer(flat(e)[:2], r.normal(size=3)),
    lambda r, e: as_matrix(e)[:, :1] - r.normal(size=(1, 3)),
    lambda r, e: r.normal(size=(3, 1)) - cp.reshape(flat(e)[:2], (1, -1), order="F"),
]


def random_problem(seed, atom=None):
    """Feasible with room to spare at a known point, and bounded by a box."""
    rng = Draw(seed)
    shapes = [(), (3,), (4,), (2, 3), (3, 1), (1, 2)]
    variables = [cp.Variable(shapes[k]) for k in rng.choice(len(shapes), rng.integers(1, 4))]
    for x in variables:
        x.value = rng.uniform(-0.5, 0.5, x.shape)

    def affine():
        e = variables[rng.integers(len(variables))]
        for k in rng.integers(len(AFFINE), size=rng.integers(3)):
            e = AFFINE[k](rng, e)
        e = e - 0.3 * cp.sum(variables[0]) if rng.random() < 0.3 else e
        return e if e.ndim else cp.hstack([e, 0.2 - e])

    def convex(name=None):
        return CONVEX[name or rng.choice(list(CONVEX))](rng, affine())

    in_objective = rng.random() < 0.5
    terms = [convex(atom if in_objective else None), convex(), affine()]
    cost = 10 + sum(cp.sum(cp.multiply(rng.uniform(0.2, 1, term.shape), term)) for term in terms)
    rules = [rule for x in variables for rule in (x <= 1, x >= -1)]
    rules += [
        term <= term.value + rng.uniform(0.05, 0.3) for term in (convex(None if in_objective else atom), affine())
    ]
    if rng.random() < 0.4:
        rules.append((entry := flat(affine())[0]) == entry.value)
    for x in variables:
        x.value = None
    return cp.Problem(cp.Minimize(cost) if rng.random() < 0.7 else cp.Maximize(-cost), rules)


# Problems at the edges.


def definite(r, e):
    """A 2 x 2 matrix, symmetric or not, that is positive definite where e is small."""
    M = shaped(e, 2, 2)
    return r.pick(1, 3) * np.eye(2) + r.pick(M, (M + M.T) / 2)


def shares(r, *shape, axis=0):
    weights = r.integers(1, 5, size=shape)
    return weights / weights.sum(axis=axis, keepdims=True)


def perspective(r, e):
    x, s = cp.Variable(2), cp.Variable(nonneg=True)
    f = r.pick(cp.sum_squares(x) + 1, cp.norm1(x - 1), cp.log_sum_exp(x), cp.max(x) + r.constant())
    return cp.perspective(f, s) + cp.abs(s - 1) + cp.norm1(x - shaped(e, 2))


def support_function(r, e):
    z = cp.Variable(r.pick((2,), (2, 2)))
    sets = [[z >= 0, z <= 1], [cp.norm(flat(z)) <= 2], [cp.exp(z) <= 2, z >= -1], [cp.sum(z) == 1, z >= 0]]
    sets += [[z >> 0, z == z.T, cp.trace(z) <= 1]] if z.ndim == 2 else []
    return cp.suppfunc(z, r.pick(*sets))(shaped(e, *z.shape))


def partial_minimum(r, e):
    z = cp.Variable(e.shape, nonneg=r.pick(False, True))
    if r.random() < 0.5:
        return partial_optimize(cp.Problem(cp.Minimize(cp.sum(cp.abs(z))), [z >= e]), opt_vars=[z])
    return -partial_optimize(cp.Problem(cp.Maximize(-cp.sum(cp.square(z))), [z >= e]), opt_vars=[z])


def parameter(value, **attributes):
    return cp.Parameter(np.shape(value), value=value, **attributes)


EDGE_CONVEX = CONVEX | {
    "any power": lambda r, e: cp.power(r.positive(e), r.pick(6, 1, 1.5, 2, 3, 4, -1, -0.5), approx=r.pick(False, True)),
    "any root": lambda r, e: -cp.power(r.positive(e), r.pick(0.25, 0.5, 0.7), approx=r.pick(False, True)),
    "power of a Parameter": lambda r, e: cp.power(r.constant(nonneg=True), 2) * cp.abs(e),
    "power of convex": lambda r, e: cp.power(cp.abs(e) - 1, 3),
    "root of concave": lambda r, e: -cp.sqrt(r.pick(1, 2) - cp.abs(e)),
    "log of log": lambda r, e: -cp.log(cp.log(r.positive(e) + 1)),
    "any pnorm": lambda r, e: cp.pnorm(e, r.pick(1, 1.5, 2, 3, "inf"), approx=r.pick(False, True)),
    "concave pnorm": lambda r, e: -cp.pnorm(r.positive(e), r.pick(0.5, -1, -2), approx=r.pick(False, True)),
    "matrix norm": lambda r, e: cp.norm(as_matrix(e), r.pick(1, 2, "inf", "fro", "nuc")),
    "mixed_norm": lambda r, e: cp.mixed_norm(as_matrix(e), r.pick(1, 2, "inf"), r.pick(1, 2)),
    "maximum with": lambda r, e: cp.maximum(e, r.pick(r.like(e), r.constant(), cp.abs(e))),
    "minimum with": lambda r, e: -cp.minimum(r.pick(r.like(e), r.constant(e.shape[-1:])), e),
    "any huber": lambda r, e: cp.huber(e, r.constant(nonneg=True)),
    "huber perspective": lambda r, e: cp.huber(e, 1, t=r.positive(cp.sum(e))),
    "any rel_entr": lambda r, e: cp.rel_entr(*r.pick((r.positive(e), r.like(e) + 1), (r.like(e) + 1, r.positive(e)))),
    "any kl_div": lambda r, e: cp.kl_div(*r.pick((r.positive(e), r.like(e) + 1), (r.like(e) + 1, r.positive(e)))),
    "rel_entr of concave": lambda r, e: cp.rel_entr(r.constant(nonneg=True), 2 - cp.abs(e)),
    "any quad_over_lin": lambda r, e: cp.quad_over_lin(  # cvxpy would divide by a negative constant, outside the domain
        e, r.pick(r.constant(nonneg=True), r.positive(cp.sum(e))), **r.axes(e)
    ),
    "constant over lin": lambda r, e: cp.quad_over_lin(r.constant((2,)), r.positive(cp.sum(e))),
    "any sum_squares": lambda r, e: cp.sum_squares(e, **r.axes(e)),
    "any sum_largest": lambda r, e: cp.sum_largest(e, r.pick(0.5, 1, 2, 2.5, 9), **r.axes(e)),
    "any cummax": lambda r, e: cp.cummax(e, axis=r.pick(0, e.ndim - 1)),
    "any dotsort": lambda r, e: cp.dotsort(e, r.constant((min(e.size, 2),))),
    "any geo_mean": lambda r, e: (
        -cp.geo_mean(
            r.positive(shaped(e, 3, 2)),
            r.pick(None, [1, 2, 1], [0, 1, 3], [0, 0, 1], [0.1, np.pi, 1]),
            approx=r.pick(False, True),
            axis=0,
            keepdims=r.pick(False, True),
        )
    ),
    "inv_prod": lambda r, e: cp.inv_prod(r.positive(shaped(e, 2))),
    "cvar": lambda r, e: cp.cvar(flat(e), r.pick(0, 0.3, 0.9)),
    "ptp": lambda r, e: cp.ptp(e, **r.axes(e)),
    "std": lambda r, e: cp.std(e),
    "loggamma": lambda r, e: cp.loggamma(r.positive(cp.sum(e))),
    "log_normcdf": lambda r, e: -cp.log_normcdf(cp.sum(e)),
    "quad_form of a Parameter": lambda r, e: cp.quad_form(flat(e), parameter(psd(r, e.size), PSD=True)),
    "diagonal quad_form": lambda r, e: cp.quad_form(flat(e), np.diag(r.numbers((e.size,), nonneg=True))),
    "wrapped quad_form": lambda r, e: r.pick(
        cp.quad_form(flat(e), wraps.psd_wrap(psd(r, e.size))), -cp.quad_form(flat(e), wraps.nsd_wrap(-psd(r, e.size)))
    ),
    "wrapped signs": lambda r, e: cp.square(r.pick(wraps.nonneg_wrap(cp.abs(e)), wraps.nonpos_wrap(-cp.abs(e)))),
    "any lambda_max": lambda r, e: cp.lambda_max(r.pick(definite(r, e), shaped(e, 1, 1), shaped(e, 2, 2, 2))),
    "lambda_sum_largest": lambda r, e: cp.lambda_sum_largest(definite(r, e), r.pick(1, 1.5, 2)),
    "any log_det": lambda r, e: -cp.log_det(r.pick(definite(r, e), r.positive(shaped(e, 1, 1)))),
    "any tr_inv": lambda r, e: cp.tr_inv(definite(r, e)),
    "any matrix_frac": lambda r, e: cp.matrix_frac(r.pick(shaped(e, 2), r.constant((2, 2))), definite(r, e)),
    "von_neumann_entr": lambda r, e: -cp.von_neumann_entr(wraps.psd_wrap(np.eye(2) + (M := shaped(e, 2, 2)) + M.T)),
    "perspective": perspective,
    "suppfunc": support_function,
    "partial_optimize": partial_minimum,
    "indicator": lambda r, e: indicator([r.pick(e >= -1, cp.abs(e) <= 1, cp.sum(e) == 1)]),
}

EDGE_AFFINE = [
    *AFFINE,
    lambda r, e: e + r.constant(r.pick((), e.shape, e.shape[-1:], (2, *[1] * min(e.ndim, 2)))),
    lambda r, e: cp.multiply(r.constant(r.pick((), e.shape, e.shape[-1:])), e),
    lambda r, e: r.constant() * e,
    lambda r, e: e / r.pick(parameter(r.pick(2.0, -0.5)), parameter(np.full(e.shape, 2.0), pos=True), -2),
    lambda r, e: r.constant((r.pick(1, 2), e.size)) @ flat(e),
    lambda r, e: flat(e) @ r.constant((e.size, *r.pick((), (1,), (2,)))),
    lambda r, e: r.constant((2, 1, 2)) @ shaped(e, *r.pick((2, 2), (2, 2, 1))),
    lambda r, e: shaped(e, 2, 1, 2) @ r.constant((2, 2)),
    lambda r, e: cp.diag(shaped(e, r.pick(1, 2)), r.pick(-1, 0, 1)),
    lambda r, e: cp.diag(shaped(e, 2, 2), r.pick(-1, 0, 1)),
    lambda r, e: cp.vec_to_upper_tri(shaped(e, r.pick(1, 3)), strict=r.pick(False, True)),
    lambda r, e: cp.upper_tri(shaped(e, 2, 2)),
    lambda r, e: cp.trace(shaped(e, *r.pick((1, 1), (2, 2), (2, 2, 2)))),
    lambda r, e: cp.transpose(shaped(e, 2, 1, 3), r.pick(None, (1, 0, 2), (2, 0, 1))),
    lambda r, e: cp.transpose(shaped(e, 2, 2), r.pick((0, 1), (1, 0))),
    lambda r, e: cp.broadcast_to(e, (2, *e.shape)[-3:]),
    lambda r, e: cp.concatenate([e, r.like(e)], axis=r.pick(None, 0, e.ndim - 1)),
    lambda r, e: cp.stack([flat(e)[:2], r.like(flat(e)[:2])], axis=r.pick(0, 1)),
    lambda r, e: r.pick(cp.hstack, cp.vstack)(r.pick([e], [e, r.like(e)])),
    lambda r, e: cp.bmat([[shaped(e, 1, 1), r.constant((1, 1))], [r.constant((1, 1)), -shaped(e, 1, 1)]]),
    lambda r, e: cp.cumsum(e, axis=r.pick(None, 0, -1)),
    lambda r, e: cp.mean(e, **r.axes(e)),
    lambda r, e: cp.kron(*r.pick((shaped(e, 1, 2), r.constant((2, 1))), (r.constant((1, 2)), shaped(e, 1, 1)))),
    lambda r, e: r.pick(cp.conv, cp.convolve)(r.constant((2,)), shaped(e, r.pick(1, 2))),
    lambda r, e: cp.einsum("ij,j->i", shaped(e, 2, 2), r.constant((2,))),
    lambda r, e: r.pick(cp.partial_trace, cp.partial_transpose)(shaped(e, 2, 2), r.pick((1, 2), (2, 1)), 0),
    lambda r, e: e[(r.random(e.shape) < 0.5) | (np.arange(e.size).reshape(e.shape) == 0)],
    lambda r, e: r.pick(cp.real, cp.conj, cp.squeeze)(e),
    lambda r, e: e + cp.imag(e),
    lambda r, e: r.pick(e - e, 0 * e),
    lambda r, e: r.pick(wraps.symmetric_wrap, wraps.hermitian_wrap)(shaped(e, 2, 2) + shaped(e, 2, 2).T),
    lambda r, e: wraps.skew_symmetric_wrap(shaped(e, 2, 2) - shaped(e, 2, 2).T),
    lambda r, e: cp.quad_form(r.constant((2,)), cp.diag(shaped(e, 2))),
]


def cone_arguments(r, e, count):
    """Affine expressions or constants of one shape, of which at least one is not constant."""
    e = shaped(e, *r.pick((), (1,), (2,), (2, 2)))
    args = [e + 1, *(r.like(e) + r.pick(0, 2) for _ in range(count - 1))]
    return [args[k] for k in r.permutation(count)]


def cone_of_vectors(r, e):
    """A matrix or a vector, the axis along which its vectors lie, and an expression with an entry for each."""
    X = shaped(e, *r.pick((1,), (3,), (2, 3), (1, 2), (3, 1)))
    along = r.pick(0, X.ndim - 1)
    return X, along, shaped(e, *(X.shape[1 - along : 2 - along] if X.ndim == 2 else ()))


def second_order_cone(r, e):
    X, along, t = cone_of_vectors(r, e)
    return cp.SOC(r.like(t) + 2, r.pick(X, r.like(X)), axis=along)


def rotated_cone(r, e):
    X, along, t = cone_of_vectors(r, e)
    return cp.RSOC(r.like(t) + r.pick(0, 2), r.like(t) + 2, X, axis=along)


def power_cone(r, e):
    x, y, z = cone_arguments(r, e, 3)
    return r.pick(cp.PowCone3D, cp.constraints.PowCone3DApprox)(
        x, y, z, r.pick(0.5, 0.3, r.choice([0.25, 0.6], x.shape))
    )


def long_power_cone(r, e):
    W, along, z = cone_of_vectors(r, e)
    return cp.PowConeND(r.pick(W, r.like(W)) + 1, r.like(z), shares(r, *W.shape, axis=along), axis=along)


def limits(r, shape, end):
    """Bounds of which some or all are infinite. Seldom, one has the sign that no point can meet."""
    bounds = np.where(r.random(shape) < r.pick(0.5, 1), end, np.sign(end) * (1 + r.numbers(shape, nonneg=True)))
    return -bounds if r.random() < 0.03 else bounds


CONSTRAINTS = [
    lambda r, e: e <= r.constant(r.pick((), e.shape)),
    lambda r, e: e >= r.like(e),
    lambda r, e: flat(e)[:2] == r.constant(),
    lambda r, e: r.pick(e <= limits(r, e.shape, np.inf), e >= limits(r, e.shape, -np.inf)),
    lambda r, e: r.pick(cp.NonNeg(e + 1), cp.NonPos(e - 1), cp.Zero(flat(e)[0])),
    lambda r, e: shaped(e, *(shape := r.pick((1, 1), (2, 2), (2, 2, 2), (2, 1, 1)))) + np.eye(shape[-1]) >> 0,
    lambda r, e: shaped(e, 2, 2) << r.constant((2, 2)) + 2 * np.eye(2),
    lambda r, e: cp.ExpCone(*cone_arguments(r, e, 3)),
    *[second_order_cone, rotated_cone, power_cone, long_power_cone],
]


def variable(r):
    if r.random() < 0.2:
        shape = r.pick((2, 2), (2, 2), (1, 1), (2, 2, 2))
        return cp.Variable(shape, **{r.pick("symmetric", "PSD", "NSD", *["diag"] * (len(shape) == 2)): True})
    shape = r.pick((), (1,), (2,), (3,), (3,), (2, 2), (2, 3), (3, 1), (1, 2), (2, 1, 2), (2, 2, 2))
    attributes = [
        {r.pick("nonneg", "nonpos", "pos", "neg"): True},
        {
            "bounds": r.pick(
                [-1, 2], [None, 1], [-np.ones(shape), np.abs(limits(r, shape, np.inf))], [parameter(0.5), 2]
            )
        },
        {"sparsity": np.unravel_index(np.arange(0, math.prod(shape), 2), shape)} if shape else {},
    ]
    return cp.Variable(shape, **r.pick(*attributes, *[{}] * 6))


def edge_problem(seed):
    """One or two atoms or cones, of a few variables. A draw that cvxpy rejects, or that is not DCP, is made again."""
    r = Draw(seed, edges=True)
    while True:
        try:
            problem = _edge_problem(r)
        except (ValueError, TypeError, IndexError, NotImplementedError, AttributeError, AssertionError):
            continue
        if problem.is_dcp():
            return problem


def _edge_problem(r):
    variables = [variable(r) for _ in range(r.pick(1, 1, 1, 2))]

    def affine():
        e = r.pick(*variables)
        for _ in range(r.pick(0, 0, 1, 1, 2)):
            e = r.pick(*EDGE_AFFINE)(r, e)
        return e if e.size <= 9 else flat(e)[-4:]

    def convex():
        term = r.pick(*EDGE_CONVEX.values())(r, affine())
        if r.random() < 0.05:  # an atom that has no effect but its domain
            return r.pick(cp.hstack([flat(term), cp.sum(affine())])[-1], cp.power(cp.sum(term), 0), -0.0 * term)
        return cp.multiply(r.constant(r.pick((), term.shape), nonneg=True), term) if r.random() < 0.4 else term

    cost, rules = cp.Constant(r.numbers()), []
    for x in variables:
        if (kind := r.random()) < 0.6:
            cost += cp.sum_squares(x - r.numbers(x.shape))
        else:
            cost += cp.sum(cp.multiply(r.numbers(x.shape), x))
            rules += [x <= 2, x >= -2] if kind < 0.9 else []
    for _ in range(r.pick(1, 1, 1, 2)):
        if (kind := r.random()) < 0.4:
            cost += cp.sum(term := convex())
            rules += [term <= 3] if r.random() < 0.1 else []
        elif kind < 0.65:
            term = convex()
            rules.append(term <= r.pick(r.constant() + 1, 2, 4, limits(r, term.shape, np.inf)))
        else:
            rules += [r.pick(*CONSTRAINTS)(r, e) for e in [affine()] * r.pick(*[1] * 9, 5)]
    return cp.Problem(cp.Minimize(cost) if r.random() < 0.7 else cp.Maximize(-cost), rules)


def planted_problem(seed):
    """An LP or a QP that is built around its KKT conditions or a ray, and its optimum as a Fraction or an infinity.

    The data are integers times powers of two, so float64 holds them exactly. The minimiser is in thirds.
    """
    r = Draw(seed)
    n, m = r.integers(1, 5), r.integers(1, 7)
    A, F = r.integers(-3, 4, (m, n)), r.integers(-2, 3, (r.integers(1, n + 1), n)) * r.pick(0, 1)
    thrice, prices = r.integers(-6, 7, n), r.integers(0, 4, m) * r.integers(0, 2, m)
    b = A @ thrice + r.integers(0, 3, m) * (prices == 0)
    c = -2 * F.T @ F @ thrice - 3 * A.T @ prices
    optimum = Fraction(int(np.sum((F @ thrice) ** 2) + c @ thrice), 3)
    if (kind := r.random()) < 0.1:  # the rows add up to 0 <= -1
        A, b, optimum = np.vstack([A, -A.sum(axis=0)]), np.append(b, -b.sum() - 1), math.inf
    elif kind < 0.2:  # a new variable only loosens the rows, and pays
        A, F = np.c_[A, -r.integers(0, 2, m)], np.c_[F, np.zeros(len(F))]
        c, optimum = np.append(c, -1), -math.inf
    x, unit, row_units = cp.Variable(len(c)), 2.0 ** r.pick(0, 0, -20, 20), 2.0 ** r.choice([0, 0, -8, 8], len(b))
    cost = unit * c @ x + (3 * unit * cp.sum_squares(F @ x) if F.any() else 0)
    problem = cp.Problem(cp.Minimize(cost), [3 * row_units[:, None] * A @ x <= row_units * b])
    return problem, optimum * Fraction(unit)
