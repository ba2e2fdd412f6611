"""What the user says about a file."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each field is the command-line flag of the same name. None leaves the choice to the file's contents."""

    format: str | None = None
    encoding: str = "utf-8"
    skip_rows: int = 0
    separator: str | None = None
    decimal: str = "."
    header: bool | None = None
    label: str | None = None
    drop: Sequence[str] = ()
    classes: Sequence[str] | None = None
    dropna: bool = False
