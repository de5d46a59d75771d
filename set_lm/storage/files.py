"""Writes that survive a kill or a full disk, checksums, and the lock on an output folder."""

import fcntl
import glob
import io
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import Any

import xxhash
from filelock import FileLock, Timeout

from set_lm.errors import UserError

PARTIAL = ".partial"
LOCK = ".lock"
_IN_USE = ".partial-lock"
_RUST_OS_ERROR = re.compile(r"\(os error (\d+)\)")  # tokenizers and safetensors raise no OSError for a full disk
_LOCK_PATIENCE_S = 3  # a job that was just killed may take a moment to let go


def _flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def _marked_as_in_use(partial: Path) -> Iterator[Path]:
    """Hold a lock beside `partial`, which the system releases if this process is killed. Both are removed after."""
    marker = partial.with_suffix(_IN_USE)
    with marker.open("wb") as file:
        try:
            with suppress(OSError):  # on a file system without locks, `remove_abandoned` gets none either
                fcntl.flock(file, fcntl.LOCK_EX)
            yield partial
        finally:
            remove(partial)
            remove(marker)


def remove_abandoned(folder: Path, name: str | None = None) -> None:
    """Remove what killed jobs left half-written in `folder`, or only their attempts at `name`."""
    stem = ".*" if name is None else f".{glob.escape(name)}.{'[0-9a-f]' * 8}"
    for leftover in folder.glob(f"{stem}.*"):
        if leftover.suffix in (PARTIAL, _IN_USE):
            marker = leftover.with_suffix(_IN_USE)
            with suppress(OSError), marker.open("ab") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # fails while the writer lives
                remove(leftover.with_suffix(PARTIAL))
                remove(marker)


def _system_failure(error: Exception) -> str | None:
    """The operating system's message, if `error` reports a failed system call."""
    if number := _RUST_OS_ERROR.search(str(error)):
        return os.strerror(int(number[1]))
    return (error.strerror or str(error)) if isinstance(error, OSError) else None


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or a new folder. It is renamed to `path` once it is completely on disk."""
    try:
        remove_abandoned(path.parent, path.name)
        with _marked_as_in_use(path.with_name(f".{path.name}.{token_hex(4)}{PARTIAL}")) as partial:
            yield partial
            for written in (*partial.rglob("*"), partial):
                _flush_to_disk(written)
            partial.replace(path)
            _flush_to_disk(path.parent)
    except Exception as error:
        if isinstance(error, UserError) or not (cause := _system_failure(error)):
            raise
        raise UserError(f"Could not write {path}: {cause}. Fix that and run the same command.") from error


def write_bytes(path: Path, data: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(data)


def write_array(path: Path, array: Any) -> None:
    import numpy as np

    np.save(contents := io.BytesIO(), array)
    write_bytes(path, contents.getvalue())


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, json.dumps(value, indent=2).encode() + b"\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged: {error}.") from error


def read_record(path: Path) -> dict[str, Any]:
    """Read a file that must hold a JSON object."""
    record = read_json(path)
    if not isinstance(record, dict):
        raise UserError(f"{path} was not written by set-lm, or is damaged.")
    return record


def checksum(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def digest_of(value: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True).encode())


def visible_entries(folder: Path) -> list[str]:
    """The names in `folder` that do not start with a dot."""
    return sorted(entry.name for entry in folder.glob("[!.]*"))


def make_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, where a folder is needed.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Could not make the folder {folder}: {error.strerror}. Choose another place.") from error
    if not os.access(folder, os.W_OK | os.X_OK):
        raise UserError(f"You may not write to {folder}. Choose another place.")


@contextmanager
def locked(folder: Path, wait: bool = False) -> Iterator[None]:
    """Keep other jobs out of `folder`, and clear what a killed one left half-written."""
    make_folder(folder)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=-1 if wait else _LOCK_PATIENCE_S)
    except Timeout:
        raise UserError(f"Another job is writing to {folder}. Wait for it, or choose another --out.") from None
    try:
        remove_abandoned(folder)
        yield
    finally:
        lock.release()
