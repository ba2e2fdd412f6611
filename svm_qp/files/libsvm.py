"""LIBSVM text, read by scikit-learn: a label, then index:value for each feature that is not 0."""

import io
import re
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import scipy.sparse as sp

from formulations.data.checks import MAX_FEATURES, MAX_MAGNITUDE
from formulations.numerics.arrays import Array, Matrix
from svm_qp.files.cells import counted, listed, quoted
from svm_qp.files.text import ReadOptions, Text

_SEVERAL_LABELS = r"[-+]?\d+(,\s?[-+]?\d+)+"
_ROW_START = re.compile(rf"([^\s,;|]+|{_SEVERAL_LABELS})\s+(qid|-?\d+):[^\s:]*(\s|$)|\d+:[-+.\deE]+$")


@dataclass(frozen=True)
class SparseRows:
    """Rows, their labels as written ("" where there is none), their lines, and the index of the first feature."""

    X: Matrix
    labels: Array
    lines: Array
    first_index: int


def is_libsvm(text: Text) -> bool:
    """Whether half of the opening rows, not counting bare numbers, begin as LIBSVM's do."""
    rows = (_uncommented(line[:1000]) for _, line in islice(text.lines(), 100_000))
    opening = list(islice((row for row in rows if not re.fullmatch(r"[-+.\d]*", row)), 100))
    return 2 * sum(bool(_ROW_START.match(row)) for row in opening) >= max(len(opening), 1)


def read_libsvm(text: Text, options: ReadOptions, first_index: int | None = None, least_width: int = 0) -> SparseRows:
    """Read the rows. Unless `first_index` is given, indices start at 1, or at 0 if a 0 appears."""
    options.refuse(("label", "drop", "header", "separator", "decimal", "one_hot"), "LIBSVM text")
    read = _parse(text, options.precomputed)
    X = read.X
    if not len(read.lines) or not (X.nnz or least_width):
        raise ValueError("No row has a feature. LIBSVM rows look like '+1 1:0.5 3:2'.")
    if first_index is None:
        first_index = int(X.indices.all())
    faults = {
        f"is above the limit of {MAX_FEATURES}. Number the features consecutively": X.indices > MAX_FEATURES,
        f"is missing, infinite or above {MAX_MAGNITUDE:g}. Mend it or delete the row": ~(abs(X.data) <= MAX_MAGNITUDE),
        "is not one of the model's, which are numbered from 1. Number both files alike": X.indices < first_index,
    }
    for fault, entries in faults.items():
        for k in np.flatnonzero(entries)[:1]:
            line = read.lines[np.searchsorted(X.indptr, k, side="right") - 1]
            raise ValueError(f"Line {line}: feature {X.indices[k]} {fault}.")
    width = max(least_width, X.shape[1] - first_index)
    X = sp.csr_array((X.data, X.indices - first_index, X.indptr), shape=(len(read.lines), width))
    return replace(read, X=X, first_index=first_index)


def split_unseen(read: SparseRows, width: int, notes: list[str]) -> tuple[Matrix, Matrix | None]:
    """Split the rows into the model's features, and those beyond them if any row has one."""
    X = read.X[:, :width]
    unseen = read.X[:, width:]
    unseen.eliminate_zeros()
    if unseen.nnz:
        lines = read.lines[np.diff(unseen.indptr) > 0]
        indices = np.unique(unseen.indices) + width + read.first_index
        notes.append(
            f"Warning: the training file has no feature {listed(indices)}, found here in {counted(len(lines), 'row')}, "
            f"first on line {lines[0]}. As in LIBSVM, the training rows count as 0 there."
        )
    if read.first_index == 0 and read.X.shape[1] == width + 1 and not (X.indices == 0).any():
        notes.append(
            f"Warning: the indices here seem to run from 1 to {width}, but the training file's ran from 0 to "
            f"{width - 1}. If so, every feature is misread: number both files alike."
        )
    return X, unseen if unseen.nnz else None


def _uncommented(line: str) -> str:
    return line.partition("#")[0].strip()


def _parse(text: Text, is_kernel: bool) -> SparseRows:
    """Read the rows with a column for each index from 0. A row of a kernel may have "?" as its serial number."""
    from sklearn.datasets import load_svmlight_file

    rows = io.BytesIO()
    labels, lines = [], []
    for number, line in text.lines():
        if row := _uncommented(re.sub(r"(?<!\S)0:\?", "0:0", line) if is_kernel else line):
            label = row.split(maxsplit=1)[0]
            labels.append("" if ":" in label else label)
            lines.append(number)
            # Python would read 1_0 as 10, and scikit-learn needs a label.
            rows.write(f"{'' if labels[-1] else '0 '}{row.replace('_', '?')}\n".encode())
    rows.seek(0)
    try:
        X = load_svmlight_file(rows, zero_based=True)[0]
    except (ValueError, OverflowError) as error:
        number = lines[rows.getvalue().count(b"\n", 0, rows.tell()) - 1]
        raise _refusal(number, text.from_line(number).readline().strip(), error) from None
    return SparseRows(X, np.array(labels, object), np.array(lines), 0)


def _refusal(number: int, row: str, error: Exception) -> ValueError:
    if labels := re.match(rf"{_SEVERAL_LABELS}(?=\s+(qid|\d+):|$)", row):
        return ValueError(
            f"Line {number} has several labels, {quoted(labels[0])}, so this is multi-label LIBSVM text. "
            "A model takes one a row. For each label, write a file that marks its rows +1 and the rest -1."
        )
    if isinstance(error, OverflowError):
        return ValueError(
            f"Line {number} has an index above the limit of {MAX_FEATURES}. Number the features consecutively."
        )
    cause = "its indices do not rise" if "sorted" in str(error) else "a label, index or value is no number"
    return ValueError(
        f"Line {number} is not LIBSVM text ({cause}): {quoted(row)}. A row is a number, then index:value "
        "pairs with rising indices. Pass over a title with --skip-rows; for a table, pass --format csv."
    )
