"""The kind of cone program that a problem and its dual are, which decides the solvers that can take them."""

import math

from formulations.derivation.atoms import entropies, spectral
from formulations.derivation.atoms.piecewise import Norm, is_short_fraction
from formulations.derivation.atoms.powers import Huber, Power, PowerMean, QuadraticForm
from formulations.derivation.nodes import Apply, Problem, walk
from svm_qp.solvers.base import CONES


def cone_of(*problems: Problem) -> str:
    """The hardest of `CONES` that any of them needs."""
    needed = ["linear"]
    for problem in problems:
        atoms = [node for node in walk(*problem.parts) if isinstance(node, Apply) and not node.constant]
        bounded = set(walk(*problem.parts[1:], *(arg for node in atoms for arg in node.args)))
        needed += [_cone(node, is_bounded=node in bounded) for node in atoms]
        needed += ["semidefinite" for rule in problem.constraints if rule.relation == "<<"]
    return max(needed, key=CONES.index)


def _cone(node: Apply, *, is_bounded: bool) -> str:
    """A square needs a cone once it is in a constraint or inside another atom."""
    match node.atom:
        case Power(p=2) | Huber() | QuadraticForm():
            return "second-order cone" if is_bounded else "quadratic"
        case Norm(p=p) if not node.atom.over or math.isinf(p):
            return "linear"
        case Power(p=p) | Norm(p=p):
            return "second-order cone" if is_short_fraction(p) else "power cone"
        case PowerMean(q=q):
            return "second-order cone" if q in (2, 0.5) else "power cone"
    module = type(node.atom).__module__
    return {entropies.__name__: "exponential cone", spectral.__name__: "semidefinite"}.get(module, "linear")
