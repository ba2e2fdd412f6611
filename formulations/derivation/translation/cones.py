"""Constraints, and the atoms that have no rule and so become cone constraints."""

import math
from typing import Any

import numpy as np

from formulations.derivation import algebra as al
from formulations.derivation.atoms.atom import nonnegative
from formulations.derivation.atoms.entropies import RELATIVE_ENTROPY
from formulations.derivation.atoms.piecewise import ABS, Norm
from formulations.derivation.atoms.powers import PowerMean
from formulations.derivation.atoms.spectral import semidefinite
from formulations.derivation.nodes import (
    ZERO,
    Add,
    Apply,
    Constraint,
    Multiply,
    Node,
    Number,
    squeezed,
)
from formulations.derivation.translation import vocabulary
from formulations.derivation.translation.reader import (
    Reader,
    Rule,
    positions_in,
)
from formulations.numerics.arrays import EPS


def through_cones(read: Reader, e: Any) -> Node:
    """cvxpy's own epigraph of the atom, whose variables and cones join the primal."""
    from cvxpy.reductions.dcp2cone.dcp2cone import Dcp2Cone
    from cvxpy.utilities.solver_context import SolverInfo

    kind, rules = type(e).__name__, list[Any]()
    read.require_fixed(kind, *([e.f] if kind in ("PerspectiveAtom", "perspective") else []))
    args = [_stand_in(read, arg, rules) for arg in e.args]
    e = with_exact_exponents(e if all(new is old for new, old in zip(args, e.args, strict=True)) else e.copy(args))
    context = SolverInfo("CLARABEL", _plain_cones()) if kind == "SuppFuncAtom" else None
    try:
        epigraph, cones = Dcp2Cone(solver_context=context).canonicalize_tree(e, False)
    except Exception as error:  # cvxpy has no one class for these
        raise ValueError(
            f"cvxpy cannot write this {kind} with cones ({error!r}), so it has no dual. Write it with other atoms."
        ) from error
    node = read(epigraph)
    _imply(read, [*rules, *cones])
    return al.reshape(node, squeezed(e.shape))


def with_exact_exponents(e: Any) -> Any:
    """The atom at the exponents that the user gave, where cvxpy has rounded them to fractions."""
    import cvxpy as cp

    if getattr(e, "approx_error", 0) <= EPS:
        return e
    if type(e).__name__ == "PnormApprox":
        return cp.pnorm(e.args[0], e.original_p, axis=e.axis, keepdims=e.keepdims, approx=False)
    weights = np.zeros(e._keep.size)
    weights[e._keep] = e.p
    return cp.geo_mean(e.args[0], weights, approx=False, axis=e.axis, keepdims=e.keepdims)


def _plain_cones() -> set[type]:
    """The cones in which cvxpy may describe the set of a support function."""
    import cvxpy as cp

    return {cp.Zero, cp.NonNeg, cp.SOC, cp.ExpCone, cp.PowCone3D, cp.PSD}


def _imply(read: Reader, rules: list[Any]) -> None:
    read.implied.extend([part for rule in rules for part in constraint(read, rule)])


def _indicator(read: Reader, e: Any) -> Node:
    _imply(read, e.args)
    return ZERO


def _partial_problem(read: Reader, e: Any) -> Node:
    """The inner problem's objective. Its variables and constraints join the primal."""
    (problem,) = e.args
    _imply(read, problem.constraints)
    return read(problem.objective.expr)


def _stand_in(read: Reader, arg: Any, rules: list[Any]) -> Any:
    """An affine argument. DCP makes the atom monotone in one that is not, so a bound on that will do."""
    import cvxpy as cp

    if arg.is_constant() and arg.parameters() and not read.keep_parameters:
        return read.frozen(arg)
    if arg.is_affine():
        return arg
    bound = cp.Variable(arg.shape)
    rules.append(arg <= bound if arg.is_convex() else bound <= arg)
    return bound


def constraint(read: Reader, c: Any) -> list[Constraint]:
    """A cvxpy constraint as one or more of ours. A cone is an inequality on the atom whose epigraph it is."""
    from cvxpy.reductions.cone2cone.exact import PowNDConversion

    kind = vocabulary.name_of(c)
    if kind not in vocabulary.CONSTRAINTS:
        raise ValueError(f"A {kind} constraint has no dual here. Write it with atoms and <=, == or >>.")
    if kind in ("Inequality", "Equality"):
        left, right = (read.spread(arg, c.shape) for arg in c.args)
        return [Constraint(left, "<=" if kind == "Inequality" else "==", right)]
    if kind.startswith("PowCone"):
        read.require_fixed(f"the exponents of a {kind}", c.alpha)
    if kind == "PowConeND" and c.args[0].size == 1:
        return [al.at_most(Apply(ABS, read(c.args[1])), read(c.args[0]))]
    if kind == "PowConeND":
        main, others = PowNDConversion.canonicalize(c, c.args)
        return [part for rule in (main, *others) for part in constraint(read, rule)]
    x = list(map(read, c.args))
    if kind == "NonNeg" or (kind == "PSD" and c.shape[-1] == 1):
        return [nonnegative(x[0])]
    if kind == "PSD" and len(x[0].shape) == 2:
        return [semidefinite(x[0])]
    if kind == "PSD":
        return [semidefinite(al.take(x[0], each)) for each in positions_in(c.shape).reshape(-1, *c.shape[-2:])]
    if kind in ("NonPos", "Zero"):
        return [al.at_most(x[0], ZERO) if kind == "NonPos" else al.equal(x[0], ZERO)]
    if kind == "SOC":
        return [al.at_most(_lengths(x[1], c.args[1], c.axis), x[0])]
    if kind == "RSOC":
        mean = Multiply(Number(math.sqrt(2)), Apply(PowerMean(0.5), x[0], x[1]))
        return [al.at_most(_lengths(x[2], c.args[2], c.axis), mean)]
    if kind == "ExpCone":
        return [al.at_most(Add(x[0], Apply(RELATIVE_ENTROPY, x[1], x[2])), ZERO)]
    shares = np.broadcast_to(np.squeeze(c.alpha.value), x[0].shape)  # of a PowCone3D
    parts = [[al.take(arg, np.flatnonzero(shares == q).squeeze()) for arg in x] for q in np.unique(shares)]
    means = (Apply(PowerMean(float(q)), a, b) for q, (a, b, _) in zip(np.unique(shares), parts, strict=True))
    return [al.at_most(Apply(ABS, part[2]), mean) for part, mean in zip(parts, means, strict=True)]


def _lengths(node: Node, X: Any, axis: int) -> Node:
    """The lengths of the vectors in a second-order cone constraint."""
    if X.shape[axis if X.ndim == 2 else 0] == 1 if X.ndim else True:
        return Apply(ABS, node)
    return Apply(Norm(2.0, over=(axis,) if len(node.shape) == 2 else (0,)), node)


RULES: dict[str, Rule] = {"indicator": _indicator, "PartialProblem": _partial_problem}
"""By the name of cvxpy's class."""
