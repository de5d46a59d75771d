"""Rows of JSON files: one object on each line, which is streamed, or one document, such as an array of objects."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from set_lm.errors import UserError

from .annotation_tools import is_label_studio_task, label_studio_records, spacy_pair_record, with_usual_keys
from .columns import Column, has_column, has_columns
from .delimited import Row
from .headers import below_header, filled
from .reading import Reading
from .records import rows_of_mixed_records
from .textfile import MAX_LINE_CHARS, checked_lines, format_suffix, open_text

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
MAX_DOCUMENT_CHARS = 200_000_000
_VALUE_START = re.compile(r"[^\s\ufeff]")


def read_json(path: Path, columns: Sequence[Column], encoding: str, reading: Reading, **hint: str) -> Iterator[Row]:
    with open_text(path, encoding, **hint) as file:
        lines = filter(_VALUE_START.search, iter(partial(file.readline, MAX_LINE_CHARS), ""))
        first = next(lines, "").lstrip("\ufeff").strip()
        is_one_line = len(first) >= MAX_LINE_CHARS - 1 or next(lines, None) is None
    is_document = (
        first.startswith("[") or first.endswith(("{", "[")) or (is_one_line and format_suffix(path) == ".json")
    )
    yield from (_read_document if is_document else _read_lines)(path, columns, encoding, reading, **hint)


def _read_lines(path: Path, columns: Sequence[Column], encoding: str, reading: Reading, **hint: str) -> Iterator[Row]:
    known: list[str] = []  # the keys of the record that `names` were found in
    names: list[str | None] = [None] * len(columns)
    passed_over: set[str] = set()  # keys that stood beside a better one, and so hold something else
    with open_text(path, encoding, **hint) as file:
        for number, line in enumerate(checked_lines(file, path), start=1):
            if line.isspace():
                continue
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise UserError(f"{path}, line {number}, is not one whole JSON object a line ({cause}).") from None
            if not isinstance(record, dict):
                raise UserError(f"{path}, line {number}, holds a {type(record).__name__}, not one JSON object a line.")
            if not known and is_label_studio_task(record):
                yield from _read_document(path, columns, encoding, reading, **hint)
                return
            record = with_usual_keys(record, columns)
            keys = list(record)
            # Some writers leave out the key of a null, so a record may lack a column that the one before had.
            if not known or (keys != known and (has_columns(keys, columns) or not {*keys} <= {*known})):
                known = keys
                where = f"{path}, line {number},"
                for at, place in enumerate(reading.find(keys, columns, where)):
                    name = None if place is None else keys[place]
                    if names[at] in record and name != names[at]:
                        raise UserError(
                            f"{where} has both {name!r} and {names[at]!r}, and earlier lines have only {names[at]!r}. "
                            f"Choose one with {columns[at].option}."
                        )
                    if name and name not in passed_over:
                        names[at] = name
                passed_over.update(key for key in keys if key not in names)
            reading.whole_row = record.keys(), record.values()
            yield number, [record.get(name) if name else None for name in names]


def _read_document(
    path: Path, columns: Sequence[Column], encoding: str, reading: Reading, **hint: str
) -> Iterator[Row]:
    with open_text(path, encoding, **hint) as file:
        text = file.read(MAX_DOCUMENT_CHARS + 1)
    if len(text) > MAX_DOCUMENT_CHARS:
        raise UserError(
            f"{path} is one JSON document, and longer than the limit of {MAX_DOCUMENT_CHARS:,} characters. "
            "Save it as JSON Lines, with one object on each line."
        )
    values = list(_values(text, path))
    if len(values) == 1:
        items = _items(values[0], columns)
    else:  # arrays that were joined, or an item on each line
        items = [item for value in values for item in (value if _holds_records(value) else [value])]
    items = [spacy_pair_record(item) or ({"text": item} if isinstance(item, str) else item) for item in items]
    if items and all(isinstance(item, list) for item in items):
        yield from below_header((row for row in enumerate(items, start=1) if filled(row[1])), columns, path, reading)
        return
    for number, item in enumerate(items, start=1):
        if not isinstance(item, dict | None):
            raise UserError(f"{path}, record {number}, is a {type(item).__name__}. Each record must be a JSON object.")
    if any(item and is_label_studio_task(item) for item in items):
        records = label_studio_records(items, columns, reading, path)
    else:
        records = [item and with_usual_keys(item, columns) for item in items]
    yield from rows_of_mixed_records(records, columns, reading, path)


def _values(text: str, path: Path) -> Iterator[Any]:
    """The JSON values that follow each other in `text`."""
    decoder, end = json.JSONDecoder(), 0
    while start := _VALUE_START.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise UserError(f"{path}, line {error.lineno}, column {error.colno}, is not JSON ({error.msg}).") from None
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path} cannot be read as JSON ({error}).") from None
        yield value


def _holds_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict | list | None) for item in value)


def _items(document: Any, columns: Sequence[Column]) -> list[Any]:
    """The records of a document: an array, a data frame as pandas writes it, or an object around one array."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if isinstance(document.get("columns"), list) and _holds_records(document.get("data")):  # orient="split"
        return [document["columns"], *document["data"]]
    if all(isinstance(column, dict) for column in document.values()):  # orient="columns", the default
        index = dict.fromkeys(key for column in document.values() for key in column)
        return [{name: column.get(key) for name, column in document.items()} for key in index]
    arrays = [value for value in document.values() if value and _holds_records(value)]
    is_record = has_column(list(document), columns[0]) or is_label_studio_task(document)
    return arrays[0] if len(arrays) == 1 and not is_record else [document]
