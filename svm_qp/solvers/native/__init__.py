"""The native solver, which works on the standard form and builds no cvxpy problem."""
