"""The checker. It sees the data and a candidate answer, and nothing of the solver that proposed it."""
