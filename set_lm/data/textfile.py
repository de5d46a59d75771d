"""Opening a text file, compressed or not, with errors that name it."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

from set_lm.errors import UserError

MAX_LINE_CHARS = 16_000_000
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
_UNDECODED = re.compile("[\udc80-\udcff]")


def format_suffix(path: Path) -> str:
    """The lower-case suffix under any compression suffix."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def codec_named(encoding: str) -> str:
    """Python's codec for a user's `--encoding`. For UTF-8, it is the one that skips a byte-order mark."""
    try:
        "".encode(encoding)  # unlike a look-up, this refuses codecs such as hex
    except LookupError:
        raise UserError(f"--encoding {encoding} is unknown. Common ones are utf-8, cp1252, latin-1, utf-16.") from None
    return "utf-8-sig" if (name := codecs.lookup(encoding).name) == "utf-8" else name


def _open(path: Path, encoding: str, errors: str) -> TextIO:
    compression = COMPRESSIONS.get(path.suffix.lower())
    if compression is None:
        return path.open(encoding=codec_named(encoding), errors=errors)
    import pyarrow

    stream = pyarrow.input_stream(str(path), compression=compression, buffer_size=1 << 20)
    return io.TextIOWrapper(stream, codec_named(encoding), errors)


@contextmanager
def open_text(
    path: Path, encoding: str, advice: str = "Name its encoding, as in --encoding cp1252"
) -> Iterator[TextIO]:
    """Open a file whose line endings all read as "\\n". `advice` is shown if it is not in that encoding."""
    try:
        with _open(path, encoding, "strict") as file:
            yield file
    except UnicodeError as error:
        raise UserError(f"{path}{_first_undecodable_line(path, encoding)} is not {encoding} text. {advice}") from error
    except OSError as error:
        raise UserError(f"Could not read {path}: {error.strerror or error}.") from error


def _first_undecodable_line(path: Path, encoding: str) -> str:
    try:
        with _open(path, encoding, "surrogateescape") as file:
            lines = iter(partial(file.readline, MAX_LINE_CHARS), "")
            return next((f", line {n}," for n, line in enumerate(lines, start=1) if _UNDECODED.search(line)), "")
    except (UnicodeError, OSError):
        return ""


def require_text(text: str, name: object) -> None:
    if "\0" in text:
        raise UserError(f"{name} holds NUL bytes: it is not a text file, or it is UTF-16. Save it as UTF-8.")


def checked_lines(file: TextIO, name: object) -> Iterator[str]:
    """The file's lines, refusing binary data and lines past the limit before they fill memory."""
    for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARS + 1), ""), start=1):
        if len(line) > MAX_LINE_CHARS:
            raise UserError(f"{name}, line {number}, is longer than the limit of {MAX_LINE_CHARS:,} characters.")
        if number == 1:
            require_text(line, name)
        yield line.removeprefix("\ufeff") or "\n"  # files that were joined keep a byte-order mark each
