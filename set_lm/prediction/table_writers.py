"""Writing answers as a CSV, xlsx or Parquet table, a row at a time. Text stays text in each of them."""

import csv
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from set_lm.data.encoding import in_chunks
from set_lm.errors import UserError
from set_lm.text.chars import without_surrogates

from .output import as_text

Cells = dict[str, Any]  # one row, by the names of its columns
Rows = Iterable[tuple[int, Cells]]  # each with its number in the input

_FORMULA_STARTS = ("=", "+", "-", "@")
_SIGNED_NUMBER = re.compile(r"[-+]\d[\d.,]*(?:[eE][-+]?\d+)?%?")


class TableWriter:
    """A table's columns must be known before its first row is written, so a writer is first shown the whole input."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._columns: dict[str, None] = {}
        self._answer_columns: set[str] = set()

    def expect(self, number: int, cells: Cells) -> None:
        """Take note of one row of the input, and refuse it if the format cannot hold it."""
        if not cells.keys() <= self._columns.keys():
            self._columns |= dict.fromkeys(cells)

    def expect_answers(self, sample: Cells) -> None:
        """Add the columns that the answers fill."""
        self._columns |= dict.fromkeys(sample)
        self._answer_columns = set(sample)

    def write(self, path: Path, rows: Rows) -> None:
        raise NotImplementedError


class CsvWriter(TableWriter):
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def write(self, path: Path, rows: Rows) -> None:
        # The byte-order mark tells spreadsheets that the file is UTF-8.
        with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow(self._field(name, name) for name in self._columns)
            writer.writerows([self._field(name, cells.get(name)) for name in self._columns] for _, cells in rows)

    def _field(self, column: str, cell: Any) -> Any:
        if isinstance(cell, int | float | Decimal) and cell == cell:
            return cell
        text = cell if isinstance(cell, str) else as_text(cell)
        if not text.lstrip().startswith(_FORMULA_STARTS):
            return text
        # All cells of a CSV input are text, and its amounts such as -12.50 must stay amounts.
        return text if column not in self._answer_columns and _SIGNED_NUMBER.fullmatch(text.strip()) else f"'{text}"


class WorkbookWriter(TableWriter):
    MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS, MOST_DIGITS = 1_048_575, 16_384, 32_767, 15  # the header is not counted
    # The format spells a character that XML cannot hold as _x000B_, and so it must protect text that looks like that.
    _NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._expected_rows = 0

    def _too_large(self, what: str, limit: int) -> UserError:
        return UserError(
            f"{self._name} cannot hold {what}: a workbook's limit is {limit:,}. Write .csv, .parquet or .jsonl."
        )

    def _values(self, count: int, number: int, cells: Cells) -> Cells:
        """The cells of the output's `count`th row as a workbook stores them."""
        if count > self.MOST_ROWS:
            raise self._too_large("so many rows", self.MOST_ROWS)
        values = {name: self._value(cell) for name, cell in cells.items()}
        for name, value in values.items():
            if isinstance(value, str) and (length := len(value.encode("utf-16-le")) // 2) > self.MOST_CHARACTERS:
                raise self._too_large(
                    f"the {length:,} characters of {name[:40]!r} in row {number}", self.MOST_CHARACTERS
                )
        return values

    def _value(self, cell: Any) -> Any:
        """A workbook would change a long number, a time zone or a date before 1900, so those become text."""
        if isinstance(cell, float):
            fits = math.isfinite(cell)
        elif isinstance(cell, int | Decimal):
            fits = len(Decimal(cell).as_tuple().digits) <= self.MOST_DIGITS
        else:
            is_time = isinstance(cell, date | time | timedelta)
            fits = is_time and not getattr(cell, "tzinfo", None) and getattr(cell, "year", 1900) >= 1900
        if fits:
            return cell
        return self._NEEDS_ESCAPE.sub(lambda char: f"_x{ord(char[0]):04X}_", without_surrogates(as_text(cell))) or None

    def expect(self, number: int, cells: Cells) -> None:
        super().expect(number, cells)
        self._expected_rows += 1
        self._values(self._expected_rows, number, cells)

    def write(self, path: Path, rows: Rows) -> None:
        from openpyxl import Workbook
        from openpyxl.cell import WriteOnlyCell

        if len(self._columns) > self.MOST_COLUMNS:
            raise self._too_large(f"{len(self._columns):,} columns", self.MOST_COLUMNS)
        workbook = Workbook(write_only=True)
        sheet = workbook.create_sheet("answers")
        sheet.freeze_panes = "A2"

        def sheet_cell(value: Any) -> Any:
            if not (isinstance(value, str) and value.startswith((*_FORMULA_STARTS, "#"))):
                return value
            cell = WriteOnlyCell(sheet, value)
            cell.data_type = "s"  # openpyxl would store =1+1 as a formula, and #N/A as an error
            cell.quotePrefix = True  # it then stays text when someone edits the cell
            return cell

        try:
            sheet.append(list(map(sheet_cell, self._values(0, 1, {name: name for name in self._columns}).values())))
            for count, (number, cells) in enumerate(rows, start=1):
                values = self._values(count, number, cells)
                sheet.append([sheet_cell(values.get(name)) for name in self._columns])
        finally:
            sheet.close()
        workbook.save(path)


class ParquetWriter(TableWriter):
    """A column has the type that holds all its cells, or else is text. Outside of text, an empty cell is null."""

    _CHARACTERS_AT_ONCE = 8_000_000

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._types: dict[str, Any] = {}  # None for a column that has to be text
        self._unseen: list[Cells] = []
        self._has_long_integers: set[str] = set()

    def expect(self, number: int, cells: Cells) -> None:
        super().expect(number, cells)
        self._unseen.append(cells)
        if len(self._unseen) == 128:  # few, since a row may be a whole book
            self._widen_types()

    def expect_answers(self, sample: Cells) -> None:
        super().expect_answers(sample)
        self._unseen.append({name: "text" if isinstance(cell, str) else cell for name, cell in sample.items()})
        self._widen_types()

    def _widen_types(self) -> None:
        import pyarrow as pa

        for name in self._columns:
            before, self._types[name] = self._types.get(name, pa.null()), None
            cells = [cell for row in self._unseen if (cell := row.get(name)) not in (None, "")]
            kinds = set(map(type, cells))
            if int in kinds and any(isinstance(cell, int) and abs(cell) > 2**53 for cell in cells):
                self._has_long_integers.add(name)
            if before is not None and (len(kinds) < 2 or kinds == {int, float}):
                with suppress(pa.ArrowException, OverflowError, UnicodeError):
                    schemas = [pa.schema({"cell": one}) for one in (before, pa.array(cells).type)]
                    self._types[name] = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        self._unseen.clear()

    def _final_type(self, name: str) -> Any:
        import pyarrow as pa

        found = self._types[name]
        loses_digits = found == pa.float64() and name in self._has_long_integers
        # Parquet cannot store an object without keys.
        return pa.string() if found in (None, pa.null()) or loses_digits or "struct<>" in str(found) else found

    def write(self, path: Path, rows: Rows) -> None:
        import pyarrow as pa
        import pyarrow.parquet

        def column(cells: list[Any], of_type: Any) -> Any:
            if of_type == pa.string():
                return pa.array(
                    [cell if cell is None else without_surrogates(as_text(cell)) for cell in cells], of_type
                )
            return pa.array([None if cell == "" else cell for cell in cells], of_type)

        schema = pa.schema([(without_surrogates(name), self._final_type(name)) for name in self._columns])
        sized = ((cells, len(str(cells))) for _, cells in rows)
        with pyarrow.parquet.ParquetWriter(path, schema) as writer:
            for chunk in in_chunks(sized, self._CHARACTERS_AT_ONCE):
                typed = zip(self._columns, schema.types, strict=True)
                columns = [column([cells.get(name) for cells in chunk], of_type) for name, of_type in typed]
                writer.write_batch(pa.record_batch(columns, schema=schema))


TABLE_WRITERS: dict[str, type[TableWriter]] = {".csv": CsvWriter, ".xlsx": WorkbookWriter, ".parquet": ParquetWriter}
