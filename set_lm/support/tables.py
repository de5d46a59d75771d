"""Rows of CSV, TSV, JSON Lines, Parquet and xlsx files as people save them. A cell's text is never reinterpreted."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from .errors import UserError, damage_reported
from .textfile import MAX_LINE_CHARS, checked_lines, format_suffix, open_text

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx", *JSON_SUFFIXES)
_HEADER_ROWS = 50  # how far down a header may stand
_DELIMITERS = ",\t;|"

Row = tuple[int, Sequence[Any]]  # a line or row number, and cells


@dataclass(frozen=True)
class Column:
    option: str  # the option that names this column
    names: tuple[str, ...]  # what it may be called
    required: bool = True
    is_ranked: bool = False  # an earlier name beats a later one; otherwise only the first beats the rest

    @classmethod
    def named(cls, option: str, given: str | None, usual: tuple[str, ...], required: bool = True) -> "Column":
        return cls(option, (given,)) if given else cls(option, usual, required)


def _key(name: Any) -> str:
    return re.sub(r"[\s_\-\ufeff]+", "", str(name)).casefold()


def _matches(header: Sequence[Any], column: Column) -> list[int]:
    keys = list(map(_key, header))
    present = [name for name in map(_key, column.names) if name in keys]
    if column.is_ranked or _key(column.names[0]) in present:
        present = present[:1]
    return [i for i, key in enumerate(keys) if key in present]


def _fits(header: Sequence[Any], columns: Sequence[Column]) -> bool:
    return all(_matches(header, column) for column in columns if column.required)


def find_columns(header: Sequence[Any], columns: Sequence[Column], where: object) -> list[int | None]:
    """The place of each column in `header`; None for an optional one that is absent."""
    places = [_matches(header, column) for column in columns]
    for column, found in zip(columns, places, strict=True):
        if len(found) > 1:
            names = " and ".join(repr(header[place]) for place in found)
            raise UserError(f"{where} has the columns {names}. Choose one with {column.option}, or rename the others.")
        if column.required and not found:
            seen = ", ".join(repr(str(cell)[:30]) for cell in header[:12] if not _is_blank(cell)) or "nothing"
            raise UserError(
                f"{where} has no column called {' or '.join(map(repr, column.names[:4]))}; its header holds {seen}. "
                f"Name the column with {column.option}, or add a header row if there is none."
            )
    return [found[0] if found else None for found in places]


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def read_table(path: Path, columns: Sequence[Column], encoding: str = "utf-8", **hint: str) -> Iterator[Row]:
    """Stream the asked-for cells of each row that is not empty. An optional column that is absent gives None."""
    suffix = format_suffix(path)
    if suffix == ".parquet":
        return _read_parquet(path, columns)
    if suffix == ".xlsx":
        return _read_workbook(path, columns)
    if suffix in (".xls", ".ods", ".numbers"):
        raise UserError(f"{path} is in a format that cannot be read. Save it as .xlsx or .csv.")
    return (read_json_lines if suffix in JSON_SUFFIXES else _read_delimited)(path, columns, encoding, **hint)


def read_json_lines(path: Path, columns: Sequence[Column], encoding: str, **hint: str) -> Iterator[Row]:
    known: list[str] = []  # the keys of the record that `names` were found in
    names: list[str | None] = []
    with open_text(path, encoding, **hint) as file:
        for number, line in enumerate(checked_lines(file, path), start=1):
            if line.isspace():
                continue
            try:
                record = json.loads(line.removeprefix("\ufeff"))
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise UserError(f"{path}, line {number}, is not one whole JSON object a line ({cause}).") from None
            if not isinstance(record, dict):
                raise UserError(f"{path}, line {number}, holds a {type(record).__name__}, not one JSON object a line.")
            keys = list(record)
            # Some writers leave out the key of a null, so a record may lack a column that the one before had.
            if not known or (keys != known and (_fits(keys, columns) or not {*keys} <= {*known})):
                known = keys
                places = find_columns(keys, columns, f"{path}, line {number},")
                names = [None if place is None else keys[place] for place in places]
            yield number, [record.get(name) for name in names]


def _read_parquet(path: Path, columns: Sequence[Column]) -> Iterator[Row]:
    import pyarrow.parquet

    with (
        damage_reported(f"Could not read {path} as Parquet"),
        pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file,
    ):
        header = file.schema_arrow.names
        names = [None if place is None else header[place] for place in find_columns(header, columns, path)]
        # Few rows at a time, since a row may be a whole book.
        batches = file.iter_batches(batch_size=128, columns=list(set(filter(None, names))), use_threads=False)
        for number, record in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), start=1):
            yield number, [record.get(name) for name in names]


def _read_workbook(path: Path, columns: Sequence[Column]) -> Iterator[Row]:
    import openpyxl

    with (
        damage_reported(f"Could not read {path} as a workbook"),
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook,
    ):
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some programs write a wrong size, which would hide rows
        sheets = [
            sheet
            for sheet in workbook.worksheets
            if any(_fits(row, columns) for row in islice(sheet.values, _HEADER_ROWS))
        ]
        if len(sheets) > 1:
            titles = ", ".join(repr(sheet.title) for sheet in sheets)
            raise UserError(f"{path} has data on several sheets ({titles}). Save the one to use as a file of its own.")
        yield from _below_header(enumerate((sheets or workbook.worksheets)[0].values, start=1), columns, path)


def _read_delimited(path: Path, columns: Sequence[Column], encoding: str, **hint: str) -> Iterator[Row]:
    csv.field_size_limit(MAX_LINE_CHARS)
    with open_text(path, encoding, **hint) as file:
        top = list(islice(checked_lines(file, path), _HEADER_ROWS))
    delimiter = _delimiter(top, columns, "\t" if format_suffix(path) == ".tsv" else ",")

    def rows(quoting: Any) -> Iterator[Row]:
        with open_text(path, encoding, **hint) as file:
            spaced = delimiter != "\t"
            lines = checked_lines(file, path)
            reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=spaced, strict=True)
            start = 1
            try:
                for cells in reader:
                    yield start, cells
                    start = reader.line_num + 1
            except csv.Error as error:
                raise _QuotingError(
                    f"{path}, line {start}: a quoted cell is not closed properly ({error}). "
                    'Inside a quoted cell, write a quote as "".'
                ) from None

    is_quoted = delimiter != "\t" or _has_spreadsheet_quoting(rows(csv.QUOTE_MINIMAL), path)
    yield from _below_header(rows(csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE), columns, path, delimiter)


class _QuotingError(UserError):
    pass


def _has_spreadsheet_quoting(rows: Iterable[Row], path: Path) -> bool:
    """Spreadsheets quote a TSV's cells; data sets write quotes bare, and read as quoting those swallow whole rows."""
    try:
        doubtful = [number for number, cells in rows if any("\n" in cell and "\t" in cell for cell in cells)]
    except _QuotingError:
        return False
    if doubtful:
        raise UserError(
            f"{path}, line {doubtful[0]}: a quote opens here and closes on a later line, with tabs between. That may "
            "be one cell or several rows. Save the file as CSV, or remove the quote."
        )
    return True


def _delimiter(top: list[str], columns: Sequence[Column], default: str) -> str:
    """The separator that shows the header, or failing that the one that splits the first lines most evenly."""
    choices = dict.fromkeys(default + _DELIMITERS)
    tables = {
        mark: [next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for line in top] for mark in choices
    }
    headers = {mark: max((len(row) for row in rows if _fits(row, columns)), default=0) for mark, rows in tables.items()}
    if any(headers.values()):
        return max(choices, key=headers.__getitem__)
    return max(choices, key=lambda mark: sum(len(row) > 1 for row in tables[mark]))


def _filled(cells: Sequence[Any]) -> int:
    return sum(not _is_blank(cell) for cell in cells)


def _header_index(top: list[Row], columns: Sequence[Column]) -> int:
    """The first row with the columns' names, unless a row as full stands above it: then that is data, not a title."""
    sizes = [_filled(cells) for _, cells in top]
    named = (i for i, (_, cells) in enumerate(top) if _fits(cells, columns))
    return next((i for i in named if max(sizes[:i], default=0) < max(sizes[i], 2)), sizes.index(max(sizes)))


def _below_header(rows: Iterator[Row], columns: Sequence[Column], path: Path, delimiter: str = "") -> Iterator[Row]:
    rows = ((number, cells) for number, cells in rows if _filled(cells))
    top = list(islice(rows, _HEADER_ROWS))
    if not top:
        return
    at = _header_index(top, columns)
    header, body = top[at][1], top[at + 1 :]
    places = find_columns(header, columns, path)
    # Some programs end every row with a separator. One row that does so alone has a separator in its text.
    width = max(len(header), min((len(cells) for _, cells in body), default=0))
    for number, cells in chain(body, rows):
        if delimiter and (len(cells) > width or _filled(cells[len(header) :])):
            raise UserError(
                f"{path}, line {number}, has {len(cells)} cells and the header has {len(header)}. "
                f"Put quotes around a cell that holds {delimiter!r}."
            )
        if len(header) == 1 or list(cells) != list(header):  # joined files repeat their header
            filled = ["" if cell is None else cell for cell in cells] + [""] * (len(header) - len(cells))
            yield number, [None if place is None else filled[place] for place in places]
