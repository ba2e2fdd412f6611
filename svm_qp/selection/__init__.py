"""Choosing C: the exact path, cross-validation and exact leave-one-out."""
