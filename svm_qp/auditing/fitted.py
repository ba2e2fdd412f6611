"""From a fitted model or pipeline to its last step, and the data as that step saw it."""

from typing import Any

from formulations import Dataset, checks
from formulations.columns import Columns
from svm_qp.auditing import linear_svc, svc
from svm_qp.duality.certificate import Certificate

_REMEDY = (
    "If X, y and sample_weight are those that the model was fitted on, scale the features, or fit again with a "
    "smaller tol and a larger max_iter."
)


def audit(model: Any, X: Any, y: Any, sample_weight: Any = None, *, tol: float = 1e-5) -> Certificate:
    """Bound how far a fitted scikit-learn model is from the optimum of the problem that it was meant to solve.

    Args:
        model: A binary SVC or LinearSVC, or a Pipeline that ends in one.
        X, y, sample_weight: What it was fitted on.
        tol: The relative gap that passes. It is looser than that of `solve`, as SVC keeps its kernel in float32.

    Returns:
        A certificate whose `primal` is the model's own objective.

    Raises:
        ValueError: The model is of another kind, or was visibly fitted on other data.
    """
    from sklearn.pipeline import Pipeline
    from sklearn.svm import SVC, LinearSVC
    from sklearn.utils.validation import check_is_fitted

    tol, steps = checks.positive("tol", tol), []
    while isinstance(model, Pipeline):
        *before, model = (step for _, step in model.steps)
        steps += [step for step in before if step not in (None, "passthrough")]
    if not isinstance(model, SVC | LinearSVC):
        hint = " Pass its best_estimator_." * hasattr(model, "best_estimator_")
        raise ValueError(
            f"audit takes an SVC, a LinearSVC or a Pipeline that ends in one, not {type(model).__name__}.{hint}"
        )
    check_is_fitted(model)
    if len(model.classes_) != 2:
        raise ValueError(f"The model has {len(model.classes_)} classes, and audit takes two. Fit and audit each pair.")
    for step in steps:
        if not hasattr(step, "transform"):
            raise ValueError(f"The step {type(step).__name__} has no transform. Audit the last step on what it saw.")
        X = step.transform(X)

    judge = svc.certificate if isinstance(model, SVC) else linear_svc.certificate
    certificate = judge(model, _training_data(model, X, y, sample_weight), tol)
    return certificate if certificate.ok else certificate.faulted(_REMEDY)


def _training_data(model: Any, X: Any, y: Any, sample_weight: Any) -> Dataset:
    """With y as 0 and 1, the positions of the labels in `classes_`."""
    if y is None:
        raise ValueError("audit needs the labels y that the model was fitted on.")
    if callable(getattr(model, "kernel", None)):
        X = svc.gram_matrix(model, X)
    else:
        names = getattr(model, "feature_names_in_", None)
        X = Columns(model.n_features_in_, None if names is None else tuple(names)).prepare(X)
    data = Dataset(X, y, sample_weight=sample_weight)
    if data.classes.tolist() != model.classes_.tolist():
        raise ValueError(
            f"y has the classes {data.classes[:6].tolist()}, but the model was fitted on {model.classes_.tolist()}."
        )
    return Dataset(data.X, (data.y == data.classes[1]).astype(int), sample_weight=data.sample_weight)
