"""Calls of LIBSVM, through scikit-learn's public classes.

Source: Chang and Lin (2011), LIBSVM: a library for support vector machines. Its kernel cache is float32, so its answer
is right to some six digits at best. It can also loop for ever, and does not hear Ctrl-C. So its iterations are capped,
and a long run goes to another thread.
"""

import warnings
from functools import cache
from typing import Any

import numpy as np

from formulations.numerics.arrays import Array, Matrix
from svm_qp.runtime import interrupts

_LONG_ROWS = 400
_MANY_CLASSES = 6
_UNUSED_SEEDS = np.random.RandomState(0)  # scikit-learn would otherwise draw from the user's global generator


@cache
def sklearn_classes() -> dict[str, Any]:
    """Looked up once, so that a program that puts our estimators in their place does not make us call ourselves."""
    from sklearn import svm

    return {name: getattr(svm, name) for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")}


def fitted(name: str, K: Matrix, y: Array | None, bounds: Array, **parameters: Any) -> Any:
    """The class of this name in `sklearn.svm`, fitted with these upper bounds. None if it finds no finite answer.

    K is the Gram matrix, or the rows of the data if the parameters name a `kernel`.
    """
    from sklearn import config_context

    model = sklearn_classes()[name](**{"kernel": "precomputed", **parameters})
    weights: Array | None = bounds
    takes_C = name in ("SVC", "SVR", "NuSVR")
    if bounds.min() == bounds.max() and (takes_C or bounds[0] == 1):  # weights take long to check
        model.C, weights = bounds[0], None
    model.random_state = _UNUSED_SEEDS

    def fit() -> Any:
        with config_context(assume_finite=True, skip_parameter_validation=True):
            try:
                return model.fit(K, y, sample_weight=weights)
            except ValueError:
                return None

    with warnings.catch_warnings(action="ignore"):
        is_short = K.shape[0] < _LONG_ROWS and (y is None or name.endswith("SVR") or y.max() < _MANY_CLASSES)
        return fit() if is_short else interrupts.interruptible(fit)
