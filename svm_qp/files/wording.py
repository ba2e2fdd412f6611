"""Users' text in messages: quoted, so that it cannot steer a terminal, and cut short."""

from collections.abc import Iterable
from typing import Any


def quoted(value: Any) -> str:
    return repr(value[:57] + "..." if isinstance(value, str) and len(value) > 60 else value)


def listed(items: Iterable[Any], most: int = 8) -> str:
    words = list(map(str, items))
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
