"""Saved models: one JSON file, set out in docs/saved-models.md. Loading runs no code."""

from svm_qp.storage.reading import load
from svm_qp.storage.writing import save

__all__ = ["load", "save"]
