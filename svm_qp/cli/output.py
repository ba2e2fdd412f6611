"""Exit codes, errors and JSON."""

import json
import math
import os
import re
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from svm_qp.duality.certificate import Certificate, Certificates

OK, NOT_CERTIFIED, BAD_INPUT = 0, 1, 2
INTERRUPTED, CLOSED_PIPE = 130, 141  # as a shell reports these two signals

_FLAGS = {
    "raise time_limit": "raise --time-limit",
    "Pass refine=True": "Leave out --no-refine",
    "raise tol": "raise --tol",
    "lower C": "lower --C",
    "Lower C": "Lower --C",
    "a finite C": "a finite --C",
    "raise nu": "raise --nu",
    "Raise nu": "Raise --nu",
    "lower nu": "lower --nu",
    "Raise epsilon": "Raise --epsilon",
    "Raise gamma": "Raise --gamma",
    "another solver": "another --solver",
    "cale the features": "cale the features (--standardize)",
}


def in_flags(message: str) -> str:
    """A message of the library, with its remedies in the terms of the command line."""
    return re.sub(rf"({'|'.join(_FLAGS)})\b", lambda found: _FLAGS[found[0]], message)


def message_of(error: Exception) -> str:
    """With its notes, which may say which pair of classes it is about."""
    return " ".join([str(error), *getattr(error, "__notes__", ())])


def complain(message: str, code: int) -> int:
    print(f"svm-qp: {in_flags(message)}", file=sys.stderr)
    return code


def bounds(certificate: "Certificate | Certificates") -> dict[str, Any]:
    """A certificate, for JSON."""
    return {name: getattr(certificate, name) for name in ("primal", "dual", "relative_gap", "tol")}


def check_output(output: str | Path, *inputs: str | Path) -> None:
    """Refuse an --output that cannot be written, or that is one of the inputs, before any work is done."""
    path = Path(output)
    for name in inputs:
        if path.exists() and os.path.exists(name) and path.samefile(name):
            raise ValueError(f"--output would overwrite {name}. Name another file.")
    if path.is_dir():
        cause = "it is a folder"
    elif not path.parent.is_dir():
        cause = f"there is no folder {path.parent}"
    elif path.exists() and not os.access(path, os.W_OK):
        cause = "it is read-only"
    elif not _is_stream(path) and not os.access(path.resolve().parent, os.W_OK):
        cause = "its folder is read-only"
    else:
        return
    raise ValueError(f"--output {output} cannot be written: {cause}. Name another file.")


def open_output(output: str | Path) -> AbstractContextManager[TextIO]:
    """Open --output for UTF-8 text. An earlier file stays whole unless all of the new one is written."""
    from svm_qp.storage.atomic import replacing

    path = Path(output)
    return path.open("w", encoding="utf-8") if _is_stream(path) else replacing(path)


def _is_stream(path: Path) -> bool:
    """Whether the path is a device, a pipe or an open descriptor, which is written to and cannot be replaced."""
    return (path.exists() and not path.is_file()) or path.parent in (Path("/dev"), Path("/dev/fd"))


def printable(label: Any) -> Any:
    return label if str(label).isprintable() else repr(label)


def no_formula(value: Any) -> Any:
    """A spreadsheet would run text that starts as a formula does. A lone sign is safe."""
    return f"'{value}" if isinstance(value, str) and len(value) > 1 and value.lstrip()[:1] in tuple("=+-@") else value


def print_json(value: Any, file: TextIO | None = None) -> None:
    """Strict JSON in ASCII, with null for a number that is not finite."""
    print(json.dumps(_plain(value), indent=2, allow_nan=False), file=file)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
