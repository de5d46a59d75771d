"""Rows of CSV, TSV, JSON Lines, Parquet, Arrow and xlsx files as people save them. Text in a cell stays text."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

from set_lm.errors import UserError, damage_reported

from .columns import Column, has_columns, is_blank, name_key
from .delimited import HEADER_ROWS, CommentCells, Row, delimited_rows
from .reading import Reading
from .textfile import checked_lines, codec_named, format_suffix, open_text

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
BINARY_SUFFIXES = (".parquet", ".arrow", ".xlsx")
TABLE_SUFFIXES = (".csv", ".tsv", *BINARY_SUFFIXES, *JSON_SUFFIXES)
UNREADABLE_TABLE_SUFFIXES = (".xls", ".ods", ".numbers")
COMMENT = re.compile(r"#+(?:\s|$)")  # a hashtag is not a comment
SKIPPED_COMMENTS = "skipped {} comment lines"
KEPT_COMMENTS = "read {} lines that start with # as rows, not as comments"
# What Excel, LibreOffice and Google Sheets leave of a formula that failed, in English, German, French and Spanish.
ERROR_CELLS = frozenset(
    (
        *("#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"),
        *("#FIELD!", "#BLOCKED!", "#BUSY!", "#CONNECT!", "#UNKNOWN!", "#GETTING_DATA"),
        *("#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#NOM?", "#NOMBRE!"),
        *("#N/D", "#¡VALOR!", "#¡REF!", "#¡DIV/0!", "#¿NOMBRE?", "#¡NUM!"),
        *(f"Err:{code}" for code in range(501, 541)),
    )
)
_SAVED_DATASET_RECORDS = re.compile(r"(state|dataset_info|dataset_dict)\.json|cache-\w+\.arrow")
_ROWS_AT_ONCE = 128  # few, since a row may be a whole book
_LONGEST_NAME = 100  # a longer cell is not taken for a column's name


def is_bookkeeping(path: Path) -> bool:
    """Whether this is one of the files that the `datasets` library keeps beside the rows of a saved data set."""
    is_in_saved_dataset = (path.with_name(name).exists() for name in ("dataset_info.json", "dataset_dict.json"))
    return bool(_SAVED_DATASET_RECORDS.fullmatch(path.name)) and any(is_in_saved_dataset)


def require_encoding_applies(encoding: str, paths: Iterable[Path]) -> None:
    if codec_named(encoding) != codec_named("utf-8") and all(format_suffix(path) in BINARY_SUFFIXES for path in paths):
        raise UserError("--encoding is for text files, and the input holds none. Leave it out.")


def read_table(
    path: Path, columns: Sequence[Column], encoding: str = "utf-8", reading: Reading | None = None, **hint: str
) -> Iterator[Row]:
    """Stream the asked-for cells of each row that is not empty. An optional column that is absent gives None."""
    suffix, reading = format_suffix(path), reading or Reading(path.name)
    if suffix in UNREADABLE_TABLE_SUFFIXES:
        raise UserError(f"{path} is in a format that cannot be read. Save it as .xlsx or .csv.")
    if suffix in JSON_SUFFIXES:
        rows = read_json_lines(path, columns, encoding, reading, **hint)
    elif suffix in BINARY_SUFFIXES:
        reader = {".parquet": _read_parquet, ".arrow": _read_arrow, ".xlsx": _read_workbook}[suffix]
        rows = reader(path, columns, reading)
    else:
        all_cells, delimiter = delimited_rows(path, columns, encoding, **hint)
        rows = _below_header(all_cells, columns, path, reading, delimiter)
    for number, cells in rows:
        for cell in cells:
            if isinstance(cell, str) and cell.strip() in ERROR_CELLS and not reading.verbatim:
                reading.count("read a spreadsheet's error, such as #N/A, as an empty cell {} times", number)
                cells = ["" if other is cell else other for other in cells]
        yield number, cells


def read_json_lines(
    path: Path, columns: Sequence[Column], encoding: str, reading: Reading, **hint: str
) -> Iterator[Row]:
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
            yield number, [record.get(name) for name in names]


def rows_of_records(
    records: Iterable[dict[str, Any]],
    header: Sequence[str],
    features: Any,
    columns: Sequence[Column],
    reading: Reading,
    where: object,
) -> Iterator[Row]:
    """Rows from records with a schema. A class number becomes its name if the `datasets` `features` give one."""
    names = [None if place is None else header[place] for place in reading.find(header, columns, where)]
    for name in filter(None, names):
        feature = (features or {}).get(name)
        if classes := getattr(getattr(feature, "feature", feature), "names", None):  # one label, or a list of them
            reading.class_names[name] = classes
    for number, record in enumerate(records, start=1):
        for name, classes in reading.class_names.items():
            record[name] = _class_name(record[name], classes)
        yield number, [name and record[name] for name in names]


def _class_name(cell: Any, classes: list[str]) -> Any:
    if isinstance(cell, list):
        return [_class_name(item, classes) for item in cell]
    if not isinstance(cell, int) or cell >= len(classes):
        return cell
    return classes[cell] if cell >= 0 else None  # `datasets` gives a row without a label -1


def _read_batches(
    schema: Any, batches_of: Any, columns: Sequence[Column], path: Path, reading: Reading
) -> Iterator[Row]:
    """`batches_of` gives Arrow's record batches for a list of column names."""
    features = None
    if b"ClassLabel" in (schema.metadata or {}).get(b"huggingface", b"") and not reading.verbatim:
        import datasets

        features = datasets.Features.from_arrow_schema(schema)
    wanted = [schema.names[place] for place in reading.find(schema.names, columns, path) if place is not None]
    records = chain.from_iterable(batch.to_pylist() for batch in batches_of(wanted))
    return rows_of_records(records, schema.names, features, columns, reading, path)


def _read_parquet(path: Path, columns: Sequence[Column], reading: Reading) -> Iterator[Row]:
    import pyarrow.parquet

    with (
        damage_reported(f"Could not read {path} as Parquet"),
        pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file,
    ):

        def batches_of(names: list[str]) -> Iterator[Any]:
            return file.iter_batches(batch_size=_ROWS_AT_ONCE, columns=names, use_threads=False)

        yield from _read_batches(file.schema_arrow, batches_of, columns, path, reading)


def _read_arrow(path: Path, columns: Sequence[Column], reading: Reading) -> Iterator[Row]:
    """Arrow's stream format, in which `datasets` saves its rows."""
    import pyarrow.ipc

    with (
        damage_reported(f"Could not read {path} as an Arrow stream"),
        pyarrow.memory_map(str(path)) as file,
        pyarrow.ipc.open_stream(file) as stream,
    ):

        def batches_of(names: list[str]) -> Iterator[Any]:
            for batch in stream:
                batch.validate(full=True)  # Arrow trusts a file's offsets, and a damaged one would crash the process
                for start in range(0, len(batch), _ROWS_AT_ONCE):
                    yield batch.select(names).slice(start, _ROWS_AT_ONCE)

        yield from _read_batches(stream.schema, batches_of, columns, path, reading)


def _read_workbook(path: Path, columns: Sequence[Column], reading: Reading) -> Iterator[Row]:
    import openpyxl

    with (
        damage_reported(f"Could not read {path} as a workbook"),
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook,
    ):
        with_header = [
            sheet
            for sheet in workbook.worksheets
            if any(has_columns(cells, columns) for _, cells in islice(_sheet_rows(sheet), HEADER_ROWS))
        ]
        if len(with_header) > 1:
            titles = ", ".join(repr(sheet.title) for sheet in with_header)
            raise UserError(f"{path} has data on several sheets ({titles}). Save the one to use as a file of its own.")
        chosen = (with_header or workbook.worksheets)[0]
        for sheet in workbook.worksheets:
            if sheet is not chosen and (count := sum(1 for _ in _sheet_rows(sheet))):
                reading.remarks.append(
                    f"the {count:,} rows of the sheet {sheet.title!r} were not read, as it lacks the header. "
                    f"If they are data, move them to the sheet {chosen.title!r}"
                )
        yield from _below_header(_sheet_rows(chosen), columns, path, reading)


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape  # the format writes a carriage return as _x000D_

    sheet.reset_dimensions()  # some programs write a wrong size, which would hide rows
    for number, cells in enumerate(sheet.values, start=1):
        if _filled(cells):
            yield number, [unescape(cell) if isinstance(cell, str) else "" if cell is None else cell for cell in cells]


def _filled(cells: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def _opens_comment(cell: Any) -> bool:
    return isinstance(cell, str) and bool(COMMENT.match(cell))


def _header_index(top: list[Row], columns: Sequence[Column]) -> int:
    """Find the header: the first row with the columns' names that has only shorter rows, such as titles, above it.

    If there is none, it is the first of the rows with the most cells.
    """
    # A header may open with a column called "#", but a comment that happens to hold a column's name is no header.
    is_comment = [_opens_comment(cells[0]) and not has_columns(cells, columns) for _, cells in top]
    sizes = [0 if skip else _filled(cells) for skip, (_, cells) in zip(is_comment, top, strict=True)]
    named = (i for i, (_, cells) in enumerate(top) if has_columns(cells, columns))
    return next((i for i in named if max(sizes[:i], default=0) < max(sizes[i], 2)), sizes.index(max(sizes)))


def _is_header_again(cells: Sequence[Any], header: Sequence[Any], columns: Sequence[Column]) -> bool:
    """Whether a row repeats the header, as in files that were joined. Its spelling and order may differ.

    A row with only one name must repeat the header exactly, since that name may be a text.
    """
    before, now = ({name_key(str(cell)) for cell in row if not is_blank(cell)} for row in (header, cells))
    needs_several = sum(column.required for column in columns) > 1
    return now == before or (needs_several and has_columns(cells, columns)) if len(now) > 1 else cells == header


def _below_header(
    rows: Iterator[Row], columns: Sequence[Column], path: Path, reading: Reading, delimiter: str = ""
) -> Iterator[Row]:
    top = list(islice(rows, HEADER_ROWS))
    if not top:
        return
    at = _header_index(top, columns)
    header, body = top[at][1], top[at + 1 :]
    places = reading.find(header, columns, path)
    names = {name_key(str(name)) for name in chain(header, *(column.names for column in columns))}
    # Some programs end every row with a separator. If only one row is too wide, its text holds a separator.
    width = max(len(header), min((len(cells) for _, cells in body if not _opens_comment(cells[0])), default=0))
    # One cell shows whether a row may be a header. The last required column, usually the label, is quickest.
    probe = [place for place, column in zip(places, columns, strict=True) if column.required][-1] or 0
    for number, cells in chain(body, rows):
        cell = str(cells[probe if probe < len(cells) else 0])
        if len(cell) <= _LONGEST_NAME and name_key(cell) in names and _is_header_again(cells, header, columns):
            if len(header) == 1:
                reading.count("skipped {} rows that repeat the header", number)
            header, width = cells, len(cells) + width - len(header)
            places = reading.find(header, columns, f"{path}, line {number},")
            continue
        if len(cells) != len(header) or isinstance(cells, CommentCells):
            is_too_wide = len(cells) > width or _filled(cells[len(header) :])
            is_misfit = len(header) > 1 and (is_too_wide or len(cells) < len(header))
            if isinstance(cells, CommentCells) or (is_misfit and _opens_comment(cells[0])):
                needed = max(place or 0 for place, column in zip(places, columns, strict=True) if column.required)
                if is_too_wide or len(cells) <= needed or not reading.keeps_comments:
                    reading.count(SKIPPED_COMMENTS, number)
                    continue
                reading.count(KEPT_COMMENTS, number)
            if delimiter and is_too_wide:
                raise UserError(
                    f"{path}, line {number}, has {len(cells)} cells and the header has {len(header)}. "
                    f"Put quotes around a cell that holds {delimiter!r}."
                )
            cells = [*cells, *[""] * (len(header) - len(cells))]
        yield number, [None if place is None else cells[place] for place in places]
