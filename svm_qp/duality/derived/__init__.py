"""The checker for any convex problem. It evaluates the problem and its Lagrangian as the user stated them."""
