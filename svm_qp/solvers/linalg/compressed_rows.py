"""Dense rows in compressed form, so that compiled loops skip their zeros."""

import numpy as np
import scipy.sparse as sp

from formulations.numerics.arrays import Array, Matrix


def compressed(X: Matrix) -> tuple[Array, Array, Array]:
    """The entries of X that are not 0, their columns, and where each row starts."""
    if sp.issparse(X):
        data, columns, starts = X.data, X.indices, X.indptr
    else:  # several times quicker than SciPy's conversion
        places = np.flatnonzero(X != 0)
        data, columns = X.take(places), places % X.shape[1]
        starts = places.searchsorted(X.shape[1] * np.arange(len(X) + 1))
    return np.ascontiguousarray(data), np.ascontiguousarray(columns, np.intc), starts
