"""Certificates for scikit-learn's models. Each kind has a module that works out the problem it was meant to solve."""

from svm_qp.auditing.fitted import audit

__all__ = ["audit"]
