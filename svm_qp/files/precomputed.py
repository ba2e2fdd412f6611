"""Files that hold kernel values in place of features.

In LIBSVM's layout a row is "label 0:serial 1:K(x, x_1) ... n:K(x, x_n)", and a training row's serial number says
which column is its own. In a table, the columns of values are in the order of the training rows.
"""

from dataclasses import replace

import numpy as np

from formulations.numerics.arrays import Array, Matrix, dense
from svm_qp.files.cells import counted
from svm_qp.files.libsvm import SparseRows, read_libsvm
from svm_qp.files.text import MAX_DENSE_ENTRIES, ReadOptions, Text

LAYOUT = "'label 0:serial 1:K(x,x1) 2:K(x,x2) ...'"


def read_kernel(text: Text, options: ReadOptions, width: int | None) -> tuple[SparseRows, Array]:
    """Read LIBSVM text as kernel values, and the serial numbers at index 0."""
    read = read_libsvm(text, replace(options, precomputed=True), first_index=0)
    found = read.X.shape[1] - 1
    if width is not None and found != width:
        raise ValueError(
            f"The rows end at index {found}, but the model needs a kernel value with each of the {width} rows of its "
            f"training file, zeros included, as in {LAYOUT}."
        )
    return replace(read, X=read.X[:, 1:], first_index=1), dense(read.X[:, [0]])[:, 0]


def own_columns(serials: Array, width: int, lines: Array) -> Array:
    """The column, from 0, that each training row's serial number names."""
    for i in np.flatnonzero(~np.isin(serials, np.arange(1, width + 1)))[:1]:
        raise ValueError(
            f"Line {lines[i]} has no serial number from 1 to {width} at index 0. A row of a precomputed kernel is "
            f"{LAYOUT}. If the file holds features, choose another --kernel."
        )
    return serials.astype(int) - 1


def require_square(rows: int, width: int) -> None:
    if rows != width:
        raise ValueError(
            f"A precomputed kernel has a column for each row, but there are {counted(rows, 'row')} and "
            f"{counted(width, 'column')} of values. Check --label, --drop and --header, or choose another --kernel."
        )


def kernel_values(X: Matrix, columns: Array) -> Array:
    """The columns that belong to the training rows."""
    if X.shape[0] * len(columns) > MAX_DENSE_ENTRIES:
        raise ValueError(f"The kernel has more than the limit of {MAX_DENSE_ENTRIES:,} entries. Take fewer rows.")
    return dense(X[:, columns])


def has_serial_numbers(X: Matrix) -> bool:
    """Whether column 0 numbers the rows, and the columns that it names make a symmetric matrix."""
    serials = dense(X[:, [0]])[:, 0]
    if len(set(serials)) < max(len(serials), 3) or not np.isin(serials, np.arange(1, X.shape[1])).all():
        return False
    return is_gram(X[:100][:, serials[:100].astype(int)])


def is_gram(X: Matrix) -> bool:
    """Whether X is square and its leading block symmetric, to the digits that a file is likely to keep."""
    if X.shape[0] != X.shape[1]:
        return False
    K = dense(X[:100, :100])
    return bool(K.diagonal().any() and abs(K - K.T).max() <= 1e-4 * abs(K).max())
