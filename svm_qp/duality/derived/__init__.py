"""The checker for any convex problem. It evaluates the problem and its Lagrangian as the user stated them.

checker.py      the two bounds make a certificate
region.py       the upper bound: the objective at a feasible point
lagrangian.py   the lower bound: the least value of a function below the Lagrangian
minorants.py    a linear function below each atom
agreement.py    our reading of the problem against cvxpy's own values of it
kernel.py       the charge for a model that was stated on a factor of its Gram matrix
rays.py         proofs that there is no optimum
"""
