"""Judge an answer to the problems of `formulations/liblinear.py`."""

from formulations.base.formulation import Formulation
from formulations.liblinear import answer_by_name
from formulations.numerics.arrays import Array
from svm_qp.core.certifying import certify
from svm_qp.duality.certificate import Certificate


def judge_linear(problem: Formulation, w: Array, alpha: Array, tol: float) -> Certificate:
    """The slacks follow from w, so no solver has to complete the answer."""
    if problem.has_standard_form():
        return certify(problem, w=w, alpha=alpha, tol=tol)
    values, multipliers = answer_by_name(problem, w, alpha)
    return certify(problem, values=values, multipliers=multipliers, tol=tol)
