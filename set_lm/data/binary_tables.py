"""Rows of Parquet, Arrow and xlsx files, and of spaCy's DocBin files."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from importlib import import_module
from importlib.util import find_spec
from itertools import chain, islice
from pathlib import Path
from typing import Any

from set_lm.errors import UserError, damage_reported

from .annotation_tools import with_usual_keys
from .columns import Column, has_columns
from .delimited import HEADER_ROWS, Row
from .headers import below_header, filled
from .reading import Reading
from .records import rows_of_mixed_records, rows_of_records

_ROWS_AT_ONCE = 128  # few, since a row may be a whole book


def _read_batches(
    schema: Any, batches_of: Any, columns: Sequence[Column], path: Path, reading: Reading
) -> Iterator[Row]:
    """`batches_of` gives Arrow's record batches for a list of column names."""
    features = None
    if b"ClassLabel" in (schema.metadata or {}).get(b"huggingface", b"") and not reading.verbatim:
        import datasets

        features = datasets.Features.from_arrow_schema(schema)
    wanted = [schema.names[place] for place in reading.find(schema.names, columns, path) if place is not None]
    records = chain.from_iterable(
        batch.to_pylist() for batch in batches_of(schema.names if reading.keeps_whole_rows else wanted)
    )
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
        with_rows = (sheet for sheet in workbook.worksheets if any(_sheet_rows(sheet)))
        chosen = next(chain(with_header, with_rows, workbook.worksheets))
        for sheet in workbook.worksheets:
            if sheet is not chosen and (count := sum(1 for _ in _sheet_rows(sheet))):
                reading.remarks.append(
                    f"the {count:,} rows of the sheet {sheet.title!r} were not read, as it lacks the header. "
                    f"If they are data, move them to the sheet {chosen.title!r}"
                )
        yield from below_header(_sheet_rows(chosen), columns, path, reading)


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape  # the format writes a carriage return as _x000D_

    sheet.reset_dimensions()  # some programs write a wrong size, which would hide rows
    for number, cells in enumerate(sheet.values, start=1):
        if filled(cells):
            yield number, [unescape(cell) if isinstance(cell, str) else "" if cell is None else cell for cell in cells]


def _read_doc_bin(path: Path, columns: Sequence[Column], reading: Reading) -> Iterator[Row]:
    if not find_spec("spacy"):
        raise UserError(f"Reading {path} needs spaCy. Run `pip install spacy`.")
    with damage_reported(f"Could not read {path} as spaCy's DocBin"):
        docs = import_module("spacy.tokens").DocBin().from_disk(path).get_docs(import_module("spacy.vocab").Vocab())
        records = [with_usual_keys(doc.to_json(), columns) for doc in docs]
    yield from rows_of_mixed_records(records, columns, reading, path)


BINARY_READERS = {".parquet": _read_parquet, ".arrow": _read_arrow, ".xlsx": _read_workbook, ".spacy": _read_doc_bin}
