"""The kinds of value that flags take. Each is checked before any file is read."""

import math
from argparse import ArgumentTypeError


def finite(text: str) -> float:
    if not math.isfinite(value := _number(text)):
        raise ArgumentTypeError(f"must be a finite number, not {text!r}")
    return value


def positive(text: str) -> float:
    finite(text)
    return positive_or_infinite(text)


def positive_or_infinite(text: str) -> float:
    if not (value := _number(text)) > 0:
        raise ArgumentTypeError(f"must be a number greater than 0, not {text!r}")
    return value


def count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"must be a whole number, not {text!r}")
    return int(text)


def gamma(text: str) -> float | str:
    return text if text in ("scale", "auto") else positive(text)


def separator(text: str) -> str:
    mark = {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text)
    if len(mark) != 1 or mark in '"\r\n':
        raise ArgumentTypeError(f"must be one character other than a quotation mark, or tab or space, not {text!r}")
    return mark


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
