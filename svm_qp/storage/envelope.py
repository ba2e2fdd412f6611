"""The file around a model: strict JSON with a name, a version and a checksum, written whole or not at all."""

import hashlib
import json
from pathlib import Path
from typing import Any

from svm_qp.storage.atomic import replacing

FORMAT = "svm-qp model"
VERSION = 3
MAX_BYTES = 2**30


def write(path: Path, sections: dict[str, Any]) -> None:
    """Write the sections with their checksum. A reader sees the earlier file or the new one, never a part."""
    document = {"format": FORMAT, "version": VERSION, **sections}
    text = _laid_out(document | {"checksum": checksum(_laid_out(document))}) + "\n"
    if len(text) > MAX_BYTES:
        raise ValueError(f"The model would take more than the limit of {MAX_BYTES >> 20} MiB. Use fewer features.")
    destination(path)
    with replacing(path) as stream:
        stream.write(text)


def destination(path: Path) -> Path:
    """The file that a save would replace, past any link."""
    target = path.resolve()
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a folder or a device. Name a file for the model.")
    if not target.parent.is_dir():
        raise ValueError(f"There is no folder {path.parent} for the model. Create it, or name another.")
    return target


def read(path: Path) -> tuple[dict[str, Any], bool]:
    """The sections of a file, and whether they are as they were written."""
    with path.open("rb") as stream:
        content = b"".join(chunk for _ in range((MAX_BYTES >> 20) + 1) if (chunk := stream.read(2**20)))
    if len(content) > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit for a model, {MAX_BYTES >> 20} MiB.")
    try:
        document = json.loads(content)
        found = checksum(content) if isinstance(document, dict) else None
    except (ValueError, RecursionError, OverflowError) as error:
        raise ValueError(
            f"{path} is not a saved model, or is damaged or cut short: it is not JSON ({error})."
        ) from None
    if found is None or document.get("format") != FORMAT:
        raise ValueError(f'{path} is not a saved model: it lacks "format": "{FORMAT}".')
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"{path} is damaged: it has no valid version. Restore it, or fit the model again.")
    if version > VERSION:
        raise ValueError(f"{path} is in a newer format, version {version}. This svm-qp reads {VERSION}: upgrade it.")
    return document, document.get("checksum") == found


def checksum(text: str | bytes) -> str:
    """Digest the values in a JSON text, so that spacing, the order of keys and the spelling of numbers do not count."""
    document = json.loads(text, parse_int=float)
    document.pop("checksum", None)
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def _laid_out(value: Any, indent: str = "") -> str:
    """A key to a line, and a list on one. Python writes the shortest digits that give a float back exactly."""
    if not isinstance(value, dict) or not value:
        return json.dumps(value, allow_nan=False)
    lines = (f"{indent}  {json.dumps(key)}: {_laid_out(item, indent + '  ')}" for key, item in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
