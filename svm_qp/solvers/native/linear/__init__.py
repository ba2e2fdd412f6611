"""Explicit features: Newton's method on an augmented Lagrangian."""
