"""Folders as tables: a text in each file and a folder for each class, or the rows that `datasets` saved."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from set_lm.errors import UserError, damage_reported

from .columns import Column, label_column
from .delimited import Row
from .reading import Reading, listed
from .records import rows_of_records
from .textfile import MAX_LINE_CHARS, open_text, require_text

_SYSTEM_FILE = re.compile(r"\.|(__MACOSX|Thumbs\.db|desktop\.ini)$", re.IGNORECASE)
_ABOUT_THE_DATA = re.compile(r"licen[cs]e|readme|copying", re.IGNORECASE)
_NO_CLASS = re.compile(r"unsup|unlabell?ed", re.IGNORECASE)  # IMDB's reviews without a label are in `unsup`
_SAVED_DATASET_RECORDS = re.compile(r"(state|dataset_info|dataset_dict)\.json|cache-\w+\.arrow")


def is_bookkeeping(path: Path) -> bool:
    """Whether this is one of the files that the `datasets` library keeps beside the rows of a saved data set."""
    is_in_saved_dataset = (path.with_name(name).exists() for name in ("dataset_info.json", "dataset_dict.json"))
    return bool(_SAVED_DATASET_RECORDS.fullmatch(path.name)) and any(is_in_saved_dataset)


def is_about_the_data(path: Path) -> bool:
    return bool(_ABOUT_THE_DATA.match(path.name))


def data_entries(folder: Path) -> list[Path]:
    """The files and folders that may hold data, which leaves out hidden files, licences and READMEs."""
    return [path for path in _visible(folder) if not (is_about_the_data(path) or is_bookkeeping(path))]


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not _SYSTEM_FILE.match(path.name))


def saved_dataset_files(folder: Path) -> list[Path]:
    """The Arrow files, in order, if `save_to_disk` wrote one split into this folder."""
    if not ((state := folder / "state.json").is_file() and is_bookkeeping(state)):
        return []
    with damage_reported(f"Could not read {state}"):
        return [folder / entry["filename"] for entry in json.loads(state.read_bytes())["_data_files"]]


def read_text_folder(
    folder: Path, columns: Sequence[Column], encoding: str, reading: Reading, check: Callable[[Path], None]
) -> Iterator[Row]:
    """A row for each file, whose `label` is the name of the top folder that holds it. `check` may refuse a file."""
    classes = [entry for entry in _visible(folder) if entry.is_dir()]  # a class may well be called `license`
    loose = [entry for entry in data_entries(folder) if not entry.is_dir()]
    if label_column(columns):
        if not classes:
            raise UserError(
                f"{folder} holds no folders. Make a folder for each class, with one text in each file, or name a table."
            )
        others = [*loose, *(entry for entry in classes if _NO_CLASS.fullmatch(entry.name))]
        classes, loose = [entry for entry in classes if entry not in others], []
        if others:
            reading.remarks.append(f"did not read {listed([entry.name for entry in others])}, which belong to no class")
    labels = dict.fromkeys(loose, "") | {file: entry.name for entry in classes for file in _files_in(entry)}
    if not labels:
        raise UserError(f"{folder} holds no text files.")
    for file in labels:
        check(file)
    reading.unit = "file"
    records = (
        {"file": file.relative_to(folder).as_posix(), "text": _text_of(file, encoding), "label": label}
        for file, label in labels.items()
    )
    if classes:
        reading.class_names["label"] = [entry.name for entry in classes]
    yield from rows_of_records(
        records, ["file", "text", *(["label"] if classes else [])], None, columns, reading, folder
    )


def _files_in(folder: Path) -> Iterator[Path]:
    for entry in _visible(folder):
        if entry.is_dir():
            yield from _files_in(entry)
        elif not _ABOUT_THE_DATA.fullmatch(entry.stem):
            yield entry


def _text_of(path: Path, encoding: str) -> str:
    with open_text(path, encoding) as file:
        text = file.read(MAX_LINE_CHARS + 1)
    if len(text) > MAX_LINE_CHARS:
        raise UserError(f"{path} is longer than the limit of {MAX_LINE_CHARS:,} characters for one text.")
    require_text(text, path)
    return text.strip()
