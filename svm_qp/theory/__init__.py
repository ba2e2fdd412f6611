"""The theory around SVMs, as functions that can be tried on data."""

from svm_qp.theory.game import Lagrangian
from svm_qp.theory.geometry import distances, hinge_losses, margin, margins, normalize
from svm_qp.theory.mistakes import mistake_bound, separable_bound
from svm_qp.theory.online import perceptron
from svm_qp.theory.shattering import count_labellings, labellings
from svm_qp.theory.tails import chernoff_lower, chernoff_sample_size, chernoff_upper, hoeffding, sample_size

__all__ = [
    "Lagrangian",
    "chernoff_lower",
    "chernoff_sample_size",
    "chernoff_upper",
    "count_labellings",
    "distances",
    "hinge_losses",
    "hoeffding",
    "labellings",
    "margin",
    "margins",
    "mistake_bound",
    "normalize",
    "perceptron",
    "sample_size",
    "separable_bound",
]
