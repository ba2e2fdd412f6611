"""Solvers propose what the file of a derived model lacks. Older files hold only w, b, rho and alpha."""

import contextlib
import math
from dataclasses import replace

import numpy as np

from formulations.derivation import algebra as al
from formulations.derivation.atoms.powers import SQUARE
from formulations.derivation.nodes import Data
from formulations.derivation.program import BUILDING
from formulations.numerics.arrays import Array
from svm_qp.core.derived import Stated
from svm_qp.core.solving import attempt
from svm_qp.duality.certificate import Certificate
from svm_qp.solvers.base import Settings
from svm_qp.solvers.derived.judging import judge
from svm_qp.solvers.derived.proposals import solved
from svm_qp.solvers.via_cvxpy.builtin import CLARABEL, OSQP


def judge_with_the_best_rest(stated: Stated, given: dict[str, Array], tol: float) -> Certificate:
    """Certify the given variables, with the best values of the others.

    If one run of Clarabel does not find those accurately enough, they are sought by every means that `solve` has.
    """
    from cvxpy import Problem

    certificate = judge(stated.derivation, given, None, tol)
    if certificate.ok or len(given) == len(stated.program.variables):
        return certificate
    problem, variables = stated.program.problem, stated.program.variables
    with BUILDING:
        held = [variables[name] == np.reshape(value, variables[name].shape) for name, value in given.items()]
        rest = Problem(problem.objective, [*problem.constraints, *held])
    with contextlib.suppress(ValueError):  # the given values are infeasible, as the first certificate says
        found = attempt(rest, tol=tol / 10).solution.values or {}
        second = judge(stated.derivation, {**found, **given}, None, tol)
        return second if second.ok else certificate
    return certificate


def distance_to_optimal_alpha(stated: Stated, alpha: Array, optimum: float, enough: float) -> float:
    """Find an optimum of the dual near alpha, and return its distance. The search stops at one within `enough`.

    That optimum need not be unique, so the dual is solved with a proximal term, |optimum| |a - alpha|^2 / |alpha|^2.
    If alpha is within tol of optimal, the answer a is within sqrt(tol) |alpha| of it.
    """
    from cvxpy.error import DCPError

    dual, length, size = stated.derivation.dual, float(np.linalg.norm(alpha)) or 1.0, abs(optimum) or 1.0
    step = al.subtract(stated.alpha, Data(stated.alpha.shape, alpha.reshape(stated.alpha.shape)))
    nearness = al.scale(dual.sense * size, al.total(SQUARE(al.scale(1 / length, step))))
    proximal = replace(dual, objective=al.add(dual.objective, nearness))
    distance = math.inf
    for problem, solver in ((proximal, CLARABEL), (dual, CLARABEL), (proximal, OSQP)):
        with contextlib.suppress(DCPError):  # alpha is not affine in the dual's unknowns
            if (point := solved(problem, solver, Settings(1e-12), size).point) is not None:
                distance = min(distance, float(np.linalg.norm(stated.alpha_at(point).ravel() - alpha.ravel())))
        if distance <= enough:
            break
    return distance
