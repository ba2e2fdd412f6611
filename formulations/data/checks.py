"""Turn what a user passes into numbers, or say what is wrong with it."""

import math
import numbers
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.numerics.arrays import Array, Matrix, read_only, stored

MAX_FEATURES = 2**24
MAX_MAGNITUDE = 1e100


def is_frame(value: Any) -> bool:
    """Whether this is a data frame, without importing pandas."""
    return hasattr(value, "columns") and hasattr(value, "to_numpy")


def positive(name: str, value: Any, *, infinite: bool = False, zero: bool = False) -> float:
    """A parameter that must be above 0 (or at least 0, with `zero`), and finite unless `infinite`."""
    number = real(name, value, infinite=infinite)
    if number < 0 or (number == 0 and not zero):
        raise ValueError(f"{name} must be {'at least' if zero else 'greater than'} 0, not {value!r}.")
    return number


def cost(C: Any, weights: Array, least: float = 1e-300) -> float:
    """The cost of slack: infinite, or such that float64 can compute with C times the rows' weights."""
    C = positive("C", C, infinite=True)
    if math.isfinite(C) and not least <= C * float(weights.max()) <= 1e300:
        weighted = "" if weights.max() == 1 else ", times the largest sample weight,"
        raise ValueError(
            f"C = {C:g}{weighted} is outside the range that float64 can work with, {least:g} to 1e+300. "
            "Choose a C within it, or C=math.inf for no slack at all."
        )
    return C


def real(name: str, value: Any, *, infinite: bool = False) -> float:
    """A parameter that must be a number."""
    if isinstance(value, bool) or not isinstance(value, (float, int, numbers.Real)) or math.isnan(value):
        raise ValueError(f"{name} must be a number, not {value!r}.")
    if math.isinf(value) and not infinite:
        raise ValueError(f"{name} must be finite, not {value!r}.")
    return float(value)


def floats(name: str, values: Any) -> Array:
    """A float64 array of any shape; no copy is made of one that is so already."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Fill them in or drop their rows.")
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"its type is {array.dtype}")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None


def vector(name: str, values: Any, length: int) -> Array:
    """`length` finite numbers."""
    array = floats(name, values)
    if array.shape != (length,):
        raise ValueError(f"{name} must have shape ({length},), not {array.shape}.")
    if not np.isfinite(array).all():
        position = np.flatnonzero(~np.isfinite(array))[0]
        raise ValueError(f"{name} has {_fault(array[position])} at position {position}.")
    return array


def matrix(X: Any, *, allow_empty: bool = False) -> Matrix:
    """Rows of finite numbers, as a read-only float64 array or CSR array."""
    frame = X if is_frame(X) else None
    if frame is not None:
        X = _frame_values(frame)
    elif not sp.issparse(X):
        X = floats("X", X)
    if 0 in X.shape and not (allow_empty and X.ndim == 2 and X.shape[1]):
        raise ValueError(f"X is empty: its shape is {X.shape}. It needs at least one row and one column.")
    if X.ndim != 2:
        raise ValueError(
            f"X must have two dimensions, a row for each sample, but its shape is {X.shape}. "
            "Use X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one sample."
        )
    if X.shape[1] > MAX_FEATURES:
        raise ValueError(f"X has {X.shape[1]:,} columns and the limit is {MAX_FEATURES:,}. Drop the unused ones.")
    X = _csr(X) if sp.issparse(X) else read_only(X)
    _check_entries(X, frame)
    return X


def _csr(X: Any) -> Matrix:
    X = sp.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    parts = (floats("X", X.data), X.indices, X.indptr)
    return sp.csr_array(tuple(read_only(part) for part in parts), shape=X.shape)


def _frame_values(frame: Any) -> Array:
    if not hasattr(frame, "iloc"):
        return floats("X", frame.to_numpy())
    values = np.empty(frame.shape)
    for j, (name, column) in enumerate(frame.items()):
        try:
            if column.dtype.kind in "cmM":
                raise TypeError(f"its type is {column.dtype}")
            values[:, j] = column.to_numpy(dtype=np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Column {name!r} is not numeric ({error}). Leave it out or encode it.") from None
    return values


def _check_entries(X: Matrix, frame: Any) -> None:
    entries = stored(X)
    if entries.size == 0 or -MAX_MAGNITUDE <= entries.min() <= entries.max() <= MAX_MAGNITUDE:
        return
    first = int(np.argmax(~(np.abs(entries) <= MAX_MAGNITUDE)))
    if sp.issparse(X):
        i, j = int(np.searchsorted(X.indptr, first, side="right")) - 1, int(X.indices[first])
    else:
        i, j = divmod(first, X.shape[1])
    row = frame.index[i] if hasattr(frame, "index") else i
    column = repr(list(frame.columns)[j]) if frame is not None else j
    raise ValueError(f"X has {_fault(X[i, j])} in row {row}, column {column}. Mend it or drop the row.")


def _fault(value: float) -> str:
    if np.isnan(value):
        return "a missing value (NaN)"
    if np.isinf(value):
        return "an infinite value (infinity)"
    return f"a value too large to square safely ({value:g}; the limit is {MAX_MAGNITUDE:g})"


def share(name: str, value: Any) -> float:
    """A parameter that must lie in (0, 1]."""
    if positive(name, value) > 1:
        raise ValueError(f"{name} is a share of the rows, so it must be at most 1, not {value!r}.")
    return float(value)


def require_moderate(weights: Array) -> None:
    """Where the weights themselves bound the multipliers, the objective goes with their square."""
    if not 1e-150 <= weights.max() <= 1e150:
        raise ValueError(
            f"The largest sample weight, {weights.max():g}, is outside the range that float64 can work with here, "
            "1e-150 to 1e+150. Divide all the weights by it, which leaves the predictions as they are."
        )


def switch(name: str, value: Any) -> bool:
    """A parameter that must be True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)
