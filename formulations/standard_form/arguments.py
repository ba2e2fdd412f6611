"""Check the rows, targets and bounds from which the author of a formulation makes a standard form."""

from typing import Any

import numpy as np

from formulations.data import checks
from formulations.numerics.arrays import Array, read_only

MOST_COUPLED = 16
"""How many equalities there may be if they share rows."""


def checked_arguments(samples: int, sign: Any, p: Any, u: Any, d: Any, c: Any, q: Any) -> tuple[Array, ...]:
    """The arguments of `StandardForm.of` in their full shapes, or a ValueError that names the one at fault."""
    sign = checks.floats("sign", sign)
    if sign.ndim != 1 or len(sign) == 0 or len(sign) % samples:
        raise ValueError(
            f"sign must have an entry for each of the {samples} samples of positive weight, once or several times "
            f"over, but its shape is {sign.shape}."
        )
    n = len(sign)
    _require("sign", sign, np.abs(sign) == 1, "-1 or +1")
    p, u, d = _one_or_each("p", p, n), _one_or_each("u", u, n), _one_or_each("d", d, n)
    _require("p", p, np.isfinite(p), "finite")
    _require("u", u, u >= 0, "at least 0")
    _require("d", d, (d >= 0) & (d < np.inf), "finite and at least 0")

    c = np.zeros((n, 0)) if c is None else checks.floats("c", c)
    if c.ndim not in (1, 2) or len(c) != n:
        raise ValueError(f"c must have an entry, or a row of entries, for each of the {n} rows, not shape {c.shape}.")
    c = c[:, None] if c.ndim == 1 else c
    _require("c", c, np.isfinite(c), "finite")
    if c.shape[1] > MOST_COUPLED and np.count_nonzero(c, axis=1).max() > 1:
        raise ValueError(
            f"c must have at most {MOST_COUPLED} columns if a row involves several intercepts, but it has "
            f"{c.shape[1]}. Change their basis so that each row involves one, or state the model with Custom."
        )
    if c.shape[1] == 0 and np.any(checks.floats("q", q)):
        raise ValueError("q is the cost of the intercepts, and without c there are none. Give c, or leave out q.")
    q = np.full(c.shape[1], _one_or_each("q", q, c.shape[1]))
    _require("q", q, np.isfinite(q), "finite")
    return sign, _spread(p, n), _spread(u, n), _spread(d, n), c, q


def checked_lower(lower: Any, u: Array) -> Array:
    """One lower bound, or one for each of the upper bounds u."""
    lower = _one_or_each("lower", lower, len(u))
    _require("lower", lower, lower < np.inf, "finite or -inf")
    if lower.any():
        _require("lower", _spread(lower, len(u)), lower <= u, "at most u")
    return lower


def _one_or_each(name: str, values: Any, length: int) -> Array:
    """A single number stays single, so that it is checked once and not for every row."""
    array = checks.floats(name, values)
    if array.shape not in ((), (1,), (length,)):
        raise ValueError(f"{name} must be a number or have shape ({length},), not {array.shape}.")
    return array


def _spread(values: Array, length: int) -> Array:
    return read_only(values) if values.shape == (length,) else read_only(np.full(length, values))


def _require(name: str, values: Array, good: Array, what: str) -> None:
    if not good.all():
        raise ValueError(f"Every entry of {name} must be {what}, but it has {values[~good][0]:g}.")
