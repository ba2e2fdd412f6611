"""Data files for the command line. Every row is used, or counted in a note, or named in an error."""

from svm_qp.files.options import ReadOptions
from svm_qp.files.reading import Labelled, Unlabelled, read_labelled, read_unlabelled

__all__ = ["Labelled", "ReadOptions", "Unlabelled", "read_labelled", "read_unlabelled"]
