"""LinearSVC has no free intercept. It appends a column of the constant `intercept_scaling`, and solves

    minimise    1/2 |w|^2 + 1/2 (b / intercept_scaling)^2 + C sum_i s_i loss(1 - y_i (w.x_i + b))

with the hinge or, by default, its square.
"""

import inspect
from typing import Any

import numpy as np

from formulations import Dataset
from formulations.liblinear import LinearProblems
from formulations.numerics.arrays import Array, dense
from svm_qp.core.certifying import certify
from svm_qp.core.solving import attempt
from svm_qp.duality.certificate import Certificate


def certificate(model: Any, data: Dataset, tol: float) -> Certificate:
    """Judge the model's w and b. It keeps no multipliers, so any that give a good lower bound will do."""
    if model.penalty != "l2" or model.multi_class != "ovr":
        raise ValueError(
            'audit takes a LinearSVC with penalty="l2" and multi_class="ovr", the defaults. '
            f"This one has penalty={model.penalty!r} and multi_class={model.multi_class!r}."
        )
    constant = float(model.intercept_scaling) if model.fit_intercept else 0.0
    problems = LinearProblems(model.loss, model.C, constant, class_weight=_class_weights(model, data))
    (problem,) = problems.on(data, np.asarray(data.y))
    (w,) = problems.joined(dense(model.coef_), np.atleast_1d(model.intercept_))
    fitted = certify(problem, w=w, tol=tol)
    if fitted.ok:
        return fitted
    # Multipliers fitted to a poor point make it look poorer than it is. The optimal ones show the true distance.
    solved = certify(problem, w=w, alpha=attempt(problem).solution.alpha, tol=tol)
    return solved if solved.dual > fitted.dual else fitted


def _class_weights(model: Any, data: Dataset) -> Array:
    """LinearSVC does not keep them. Where "balanced" can count the sample weights, it does."""
    from sklearn.utils import compute_class_weight

    weighs = "sample_weight" in inspect.signature(compute_class_weight).parameters
    more = {"sample_weight": data.sample_weight} if weighs else {}
    return np.asarray(
        compute_class_weight(model.class_weight, classes=model.classes_, y=model.classes_[data.y], **more)
    )
