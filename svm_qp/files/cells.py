"""What a cell holds (a number, nothing, or text), and how messages quote cells."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from unicodedata import normalize

import numpy as np
import pandas as pd

from formulations.numerics.arrays import Array

_MISSING = frozenset(["", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"])
_TRUTH = {"true": 1.0, "false": 0.0}

# The patterns are for a decimal point. With a decimal comma, the two marks are swapped first.
_WITH_POINT = {".": str.maketrans("−", "-"), ",": str.maketrans("−,.", "-.,")}
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.IGNORECASE | re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,'’ \u00a0\u202f])\d{3}(\1\d{3})*(\.\d+)?", re.ASCII)
_TWO_READINGS = re.compile(r"[+−-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is about 1 or about 1000


def tidy(cell: str) -> str:
    """Strip a cell's spaces and compose its accents, so that equal text compares equal."""
    return normalize("NFC", cell.strip())


def map_cells(function: Callable[[str], object], cells: Array, dtype: type = object) -> Array:
    """Apply a function to a column of text, calling it once for each distinct cell. A null counts as ""."""
    codes, distinct = pd.factorize(cells)
    return np.array([*map(function, distinct), function("")], dtype)[codes]


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def number(cell: str, decimal: str, *, grouped: bool = False) -> float:
    """The number written in the cell, or NaN. With `grouped`, its digits may be in groups of three."""
    spelled = cell.translate(_WITH_POINT[decimal])
    if grouped and (match := _GROUPED.fullmatch(spelled)):
        spelled = spelled.replace(match[1], "")
    return float(spelled) if _NUMBER.fullmatch(spelled) else math.nan


def is_numeric(cell: str) -> bool:
    """Whether the cell could be a feature, with either decimal mark."""
    if _NUMBER.fullmatch(cell) or cell.lower() in _TRUTH:
        return True
    return any(not math.isnan(number(cell, mark, grouped=True)) for mark in ".,")


def is_text(cell: str) -> bool:
    return not is_missing(cell) and not is_numeric(cell)


def has_two_readings(cell: str) -> bool:
    """Whether the one mark in a number could be the decimal mark or could group thousands."""
    return bool(_TWO_READINGS.fullmatch(cell))


def decimal_mark(cells: Iterable[str]) -> str:
    """The decimal mark that the cells show. It is a point unless a comma is the only reading that fits them all."""
    commas = []
    has_point = False
    for cell in cells:
        if has_two_readings(cell):
            has_point |= "." in cell
        elif ("." in cell or "," in cell) and not math.isnan(number(cell, ".", grouped=True)):
            return "."
        elif "," in cell and not math.isnan(number(cell, ",", grouped=True)):
            commas.append(cell)
    return "," if commas and (not has_point or any("." in cell for cell in commas)) else "."


def holds_numbers(column: Array) -> bool:
    """Whether numbers are at least as common as text, judged on rows spread through the column."""
    if column.dtype != object:
        return True
    sample = column[:: max(1, len(column) // 50)]
    count = sum(map(is_numeric, sample))
    return 2 * count >= len(sample) > 0 or count >= max(1, sum(map(is_text, sample)))


def numbers(column: Array, decimal: str) -> Array:
    """The column as numbers, with true as 1, false as 0, and NaN for anything else.

    Groups of digits are read if the column has one that can mean nothing else, such as 1,234.5.
    """
    if column.dtype != object:
        return column
    unusual = (cell for cell in set(column) if not _NUMBER.fullmatch(cell) and not has_two_readings(cell))
    grouped = any(_GROUPED.fullmatch(cell.translate(_WITH_POINT[decimal])) for cell in unusual)
    return map_cells(lambda cell: _TRUTH.get(cell.lower(), number(cell, decimal, grouped=grouped)), column, float)


def spelt_alike(names: Iterable[str]) -> list[str]:
    """The names that differ from another only in letter case, letter width, spaces or a closing full stop."""
    plain = {name: "".join(normalize("NFKC", name).casefold().split()).rstrip(".") for name in names}
    counts = Counter(plain.values())
    return [name for name, spelling in plain.items() if counts[spelling] > 1]


def quoted(value: object) -> str:
    """A user's text, cut short, and quoted so that it cannot steer a terminal."""
    return repr(value[:57] + "..." if isinstance(value, str) and len(value) > 60 else value)


def listed(items: Iterable[object], most: int = 8) -> str:
    words = list(map(str, items))
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
