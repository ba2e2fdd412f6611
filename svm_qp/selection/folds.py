"""What `cv` may be, turned into folds."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from formulations.base.formulation import Formulation
from formulations.data.roles import NoRoleError
from formulations.numerics.arrays import Array
from svm_qp.selection.fits import Fold


def folds_of(formulation: Formulation, cv: Any) -> list[Fold]:
    """Each fold is checked now, so that a bad one costs no fits."""
    data = formulation.data
    folds = []
    for number, split in enumerate(_splits(formulation, cv), 1):
        try:
            train, test = (_positions(part, len(data)) for part in split)
            if not data.sample_weight[test].any():
                raise ValueError("It holds out no row of positive weight.")
            weights = data.sample_weight * np.bincount(train, minlength=len(data))
            formulation.replace(data=data.reweighted(weights))
        except NoRoleError:
            raise
        except (TypeError, ValueError) as error:
            raise ValueError(f"Fold {number} of cv is not a usable (train, test) pair. {error}") from None
        folds.append(Fold(weights, test))
    if not folds:
        raise ValueError("cv gives no folds. A generator can be used only once: make a list of it.")
    return folds


def _splits(formulation: Formulation, cv: Any) -> Iterable[Any]:
    data = formulation.data
    if isinstance(cv, numbers.Integral) and not isinstance(cv, bool):
        from sklearn.model_selection import KFold, StratifiedKFold

        kept = data.kept
        labels = formulation.labels
        if not 2 <= int(cv) <= len(kept):
            raise ValueError(f"cv must be from 2 to the number of rows, {len(kept):,}, not {cv}.")
        splitter = KFold(cv) if labels is None else StratifiedKFold(cv)
        classes = None if labels is None else np.unique(np.asarray(data.y)[kept], return_inverse=True)[1]
        return [(kept[train], kept[test]) for train, test in splitter.split(kept, classes)]
    if isinstance(cv, str | bytes) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(f"cv must be a number of folds, a scikit-learn splitter or (train, test) pairs, not {cv!r}.")
    return cv.split(data.X, data.y) if hasattr(cv, "split") else cv


def _positions(part: Any, n: int) -> Array:
    rows = np.asarray(part)
    if rows.dtype == bool and rows.shape == (n,):
        return np.flatnonzero(rows)
    if rows.ndim != 1 or rows.size == 0 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= n:
        raise ValueError(f"Each part must be some positions from 0 to {n - 1}, or a mask of length {n}.")
    return rows.astype(np.intp)
