"""The options for reading a data file, and the way from its path to a stream of text."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, BinaryIO

from svm_qp.files.cells import listed, quoted

MAX_BYTES = 2**29
MAX_DENSE_ENTRIES = 2**27

_NOT_TEXT = "If this is a workbook or another binary file, export it as CSV."


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each field is the command-line flag of the same name. None leaves the choice to the file's contents."""

    format: str | None = None
    encoding: str = "utf-8"
    skip_rows: int = 0
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    label: str | None = None
    drop: Sequence[str] = ()
    classes: Sequence[str] | None = None
    dropna: bool = False
    not_missing: Sequence[str] = ()
    one_hot: bool = False
    precomputed: bool = False  # --kernel precomputed

    def refuse(self, names: Sequence[str], kind: str) -> None:
        """Raise if one of these options is set, since a file of this kind has no use for it."""
        for name in names:
            if getattr(self, name) not in (getattr(ReadOptions, name), [], "."):
                flag = name.replace("_", "-")
                raise ValueError(f"--{flag} is for tables, and this is {kind}. If it is not, pass --format csv.")


@dataclass(frozen=True)
class Text:
    """An open file that can be read again from any line. Lines count from 1; `first` is the one after --skip-rows."""

    stream: IO[str]
    first: int
    last: int

    def from_line(self, number: int) -> IO[str]:
        """Move the stream to the start of this line, past any byte-order mark."""
        self.stream.seek(0)
        if self.stream.read(1) != "\ufeff":
            self.stream.seek(0)
        for _ in islice(self.stream, number - 1):
            pass
        return self.stream

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line that is not blank or skipped, with its number."""
        for number, line in enumerate(self.from_line(self.first), self.first):
            if not line.isspace():
                yield number, line.rstrip("\n")


@contextmanager
def open_text(path: Path, options: ReadOptions) -> Iterator[Text]:
    """Open a file, unpacked and checked to be text, without holding it in memory."""
    with ExitStack() as stack:
        content = _seekable_bytes(path, stack)
        try:
            stream = stack.enter_context(io.TextIOWrapper(content, options.encoding))
        except LookupError:
            raise ValueError(f"There is no text encoding {options.encoding!r}. Try cp1252 or utf-16.") from None
        text = Text(stream, options.skip_rows + 1, _count_lines(stream, options.encoding))
        if not any(text.lines()):
            raise ValueError(f"The file is empty{f' after --skip-rows {text.first - 1}' if text.first > 1 else ''}.")
        yield text


def _count_lines(stream: IO[str], encoding: str) -> int:
    """Count the lines, and refuse bytes that are not text."""
    breaks, end = 0, "\n"
    try:
        while block := stream.read(2**16):
            before, nul, _ = block.partition("\0")
            breaks += before.count("\n")
            end = block[-1]
            if nul:
                raise ValueError(
                    f"Line {breaks + 1} has a NUL byte. Remove it, or try --encoding utf-16-le. {_NOT_TEXT}"
                )
    except UnicodeDecodeError as error:
        line = breaks + error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"Line {line} is not {encoding} text (byte {error.object[error.start]:#04x}). "
            f"Name the encoding, as in --encoding cp1252 or --encoding utf-16. {_NOT_TEXT}"
        ) from None
    return breaks + (end != "\n")


def _seekable_bytes(path: Path, stack: ExitStack) -> BinaryIO:
    """Open the file's bytes. Those of an archive or a pipe go to a temporary file, so that they can be read twice."""
    if path.is_dir():
        raise ValueError("This is a folder. Name a data file in it.")
    unpack = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _unzip}.get(path.suffix.lower())
    try:
        content: BinaryIO = stack.enter_context(path.open("rb"))
        if unpack or not path.is_file():
            source = stack.enter_context(unpack(path)) if unpack else content  # type: ignore[operator]
            content = stack.enter_context(TemporaryFile())  # noqa: SIM115
            while content.tell() <= MAX_BYTES and (block := source.read(2**20)):
                content.write(block)
    except (OSError, EOFError, RuntimeError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        if isinstance(error, OSError) and error.strerror:
            raise ValueError(f"{error.strerror}.") from None
        raise ValueError(f"It cannot be unpacked: it is damaged, cut short or not {path.suffix} ({error}).") from None
    if content.seek(0, io.SEEK_END) > MAX_BYTES:
        raise ValueError(f"The file holds more than the limit of {MAX_BYTES >> 20} MiB. Take a part of it.")
    content.seek(0)
    return content


def _unzip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise ValueError(f"The archive must hold one file, not [{listed(map(quoted, names))}]. Unpack it first.")
        return archive.open(names[0])
