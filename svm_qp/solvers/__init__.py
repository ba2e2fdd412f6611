"""Solvers propose answers. None of them is trusted: `svm_qp.duality` judges what they return."""
