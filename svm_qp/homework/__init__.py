"""A checker for people who write the SVM in cvxpy themselves."""

from svm_qp.homework.checking import check_model

__all__ = ["check_model"]
