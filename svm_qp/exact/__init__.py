"""Proofs in rational arithmetic. As in floating point, one part proposes (`pivoting`) and one proves (`checking`)."""

from svm_qp.exact.proving import prove

__all__ = ["prove"]
