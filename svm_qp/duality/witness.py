"""Proof that the hard rows of a form contradict each other.

By Farkas' lemma they do exactly when some weights lambda >= 0 give

    sum_i lambda_i a_i = 0,    sum_i lambda_i c_i = 0,    sum_i lambda_i p_i = 1,

since adding the constraints with those weights leaves 0 >= 1. For a hard margin, such weights name a point
that lies in the convex hulls of both classes (Bennett and Bredensteiner, "Duality and geometry in SVM classifiers",
2000).
"""

import math
from dataclasses import dataclass

import numpy as np

from formulations.numerics.arrays import EPS, Array, column_maxima, dense
from formulations.standard_form.form import StandardForm


@dataclass(frozen=True, eq=False)
class Witness:
    """Checked weights on the form's rows, and the length that rounding leaves of sum_i lambda_i a_i."""

    weights: Array
    distance: float


def checked_witness(form: StandardForm, rows: Array, values: Array) -> Witness | None:
    """The witness with these weights on these hard rows, if all three sums hold to rounding on the data itself."""
    if not (np.isin(rows, form.hard).all() and np.all(values >= 0)):
        return None
    gain = form.p[rows] @ values
    size = np.abs(form.p[rows]) @ values
    if not gain > 1e3 * EPS * size:
        return None
    weights = np.bincount(rows, values / gain, len(form))
    space = form.space.stated.compensated()
    leftover = space.measure_combination(form.beta(weights))
    perturbation = 16 * EPS * weights.sum()  # the weights themselves are rounded
    vanishes = space.is_zero_within(leftover, form.points(rows), perturbation)
    balanced = np.all(np.abs(weights @ form.c) <= perturbation * column_maxima(form.c[rows]))
    if not (vanishes and balanced):
        return None
    return Witness(weights, math.sqrt(space.measure_square(leftover).value))


def checked_twins(form: StandardForm, pair: Array) -> Witness | None:
    """The witness made of two hard rows, if they are on equal points and cancel exactly."""
    cancel = not form.sign[pair].sum() and not form.c[pair].sum(axis=0).any()
    is_equal = np.array_equal(*dense(form.space.stated.X[form.points(pair)]))
    if not (cancel and is_equal and np.isin(pair, form.hard).all() and form.p[pair].sum() > 0):
        return None
    return Witness(np.bincount(pair, minlength=len(form)) / form.p[pair].sum(), 0.0)
