"""Which column of a table is the label, and which only look like features."""

import re

import numpy as np

from svm_qp.files.cells import feature_values, holds_numbers
from svm_qp.files.options import ReadOptions
from svm_qp.files.table import Table

_IDENTIFIER = re.compile(r"(?i:(^|[\W_])id([\W_]|$)|^(index|row|unnamed: 0)$)|[a-z]I[dD]$")


def label_column(table: Table, columns: list[int], options: ReadOptions) -> int:
    """The one asked for, or named like a label, or the last; if that has fractions, the only column of text."""
    if options.label is not None:
        return table.find(options.label, "--label")
    if not columns:
        raise ValueError("--drop leaves no column.")
    named = [j for name in ("label", "class", "target") for j in table.named(name) if j in columns]
    if named:
        return columns[-1] if columns[-1] in named else named[0]
    last = feature_values(table.cells[:, columns[-1]], options.decimal)
    last = np.unique(last[np.isfinite(last)])
    if len(last) > 2 and (last % 1).any():
        texts = [j for j in columns if not holds_numbers(table.cells[:, j])]
        if len(texts) == 1:
            return texts[0]
    return columns[-1]


def identifier_notes(table: Table, features: list[int]) -> list[str]:
    """A warning for each feature that is named like an ID, or comes first and numbers the rows."""
    return [
        f"Warning: {table.title(j)} looks like an ID, but is used as a feature. To leave it out: --drop {name!r}."
        for j, name in zip(features, map(table.name, features), strict=True)
        if _IDENTIFIER.search(name) or (j == 0 and len(table.cells) >= 10 and table.is_identifier(j))
    ]
