"""Solve and judge the problems of `formulations/liblinear.py`."""

from dataclasses import dataclass

import numpy as np

from formulations.base.formulation import Formulation
from formulations.custom import Custom
from formulations.liblinear import crammer_singer
from formulations.numerics.arrays import Array
from svm_qp.core.certifying import certify
from svm_qp.core.solving import attempt
from svm_qp.duality.certificate import Certificate
from svm_qp.duality.reasons import Reason
from svm_qp.solvers.native.multiclass import solve_crammer_singer

_STRETCHES = (0.0, 1e-13, 1e-12, 1e-11, 1e-10)
"""A slightly longer W clears the margins by more than rounding, which C would otherwise multiply."""


@dataclass(frozen=True, eq=False)
class LinearFit:
    """One problem's answer, who proposed it, and what is wrong with it."""

    w: Array
    alpha: Array
    certificate: Certificate
    solver: str
    iterations: int
    complaint: str = ""


def fit_linear(problem: Formulation, solver: str, tol: float) -> LinearFit:
    """By a native method made for this problem, if that is allowed and is certified. Otherwise as `solve` would."""
    is_joint = isinstance(problem, Custom) and problem.function is crammer_singer
    special = None
    if is_joint and isinstance(solver, str) and solver.lower() in ("auto", "native"):
        special = _jointly(problem, tol)
    if special and (special.certificate.ok or (is_joint and _is_final(special, solver))):
        return special
    result = attempt(problem, solver, tol=tol)
    solution = result.solution
    alpha = np.asarray(solution.multipliers["margin"]) if solution.multipliers else solution.alpha
    stats = solution.stats
    return LinearFit(
        np.asarray(solution.w), alpha, solution.certificate, stats.solver, stats.iterations, result.complaint
    )


def judge_linear(problem: Formulation, w: Array, alpha: Array, tol: float) -> Certificate:
    """The slacks follow from w, so no solver has to complete the answer."""
    if problem.has_standard_form():
        return certify(problem, w=w, alpha=alpha, tol=tol)
    xi = np.maximum(problem.shortfalls(problem.data.X @ w, 0.0), 0.0)
    multipliers = {"margin": alpha}
    if w.ndim == 2:
        others = alpha * (problem.y[:, None] != np.arange(w.shape[1]))
        multipliers = {"margin": others, "slack": np.maximum(problem.C * problem.s - others.sum(axis=1), 0.0)}
    return certify(problem, values={"w": w, "xi": xi}, multipliers=multipliers, tol=tol)


def _jointly(problem: Formulation, tol: float) -> LinearFit:
    W, alpha, steps = solve_crammer_singer(problem.data.X, problem.y, problem.C * problem.s)
    tries = []
    for stretch in _STRETCHES:
        stretched = W * (1 + stretch)
        certificate = judge_linear(problem, stretched, alpha, tol)
        complaint = "" if certificate.ok else f"Not certified. {certificate.reason} Scale the features, or lower C."
        tries.append(LinearFit(stretched, alpha, certificate, "native", steps, complaint))
        if certificate.ok:
            return tries[-1]
    return min(tries, key=lambda fit: fit.certificate.relative_gap)


def _is_final(fit: LinearFit, solver: str) -> bool:
    """Whether no other solver may be tried, or none would do better."""
    return solver.lower() == "native" or Reason.ROUNDING in fit.certificate.codes
