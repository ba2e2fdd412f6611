"""Exit codes, errors and JSON."""

import json
import math
import sys
from typing import Any

OK, NOT_CERTIFIED, BAD_INPUT = 0, 1, 2
INTERRUPTED, CLOSED_PIPE = 130, 141  # as a shell reports these two signals


def complain(message: str, code: int) -> int:
    print(f"svm-qp: {message}", file=sys.stderr)
    return code


def print_json(value: Any) -> None:
    """Strict JSON in ASCII, with null for a number that is not finite."""
    print(json.dumps(_plain(value), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
