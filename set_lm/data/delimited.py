"""Splitting CSV and TSV files into cells. This is the one place that finds the separator, and what a quote means."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from set_lm.errors import UserError

from .columns import Column, has_columns
from .textfile import MAX_LINE_CHARS, checked_lines, format_suffix, open_text

HEADER_ROWS = 50  # how far down a header may stand
_DELIMITERS = ",\t;|"
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*+"')
# A number sign, as in "# 2 pencil", and text with a bracketed span are data.
_COMMENT_LINE = re.compile(r"#+ +[^\d\s[][^[]{0,100}")

Row = tuple[int, Sequence[Any]]  # a line or row number, and cells


class CommentCells(list[str]):
    """The cells of a short line that starts with # and reads as prose: unquoted, with a space after each comma."""


class _QuotingError(UserError):
    pass


def delimited_rows(path: Path, columns: Sequence[Column], encoding: str, **hint: str) -> tuple[Iterator[Row], str]:
    """The rows that are not empty, and the separator."""
    csv.field_size_limit(MAX_LINE_CHARS)
    with open_text(path, encoding, **hint) as file:
        top = list(islice(checked_lines(file, path), HEADER_ROWS))
    delimiter = _delimiter(top, columns, "\t" if format_suffix(path) == ".tsv" else ",")

    def is_spaced(line: str) -> bool:
        return line.count(delimiter) == line.count(delimiter + " ")

    has_spaced_rows = any(delimiter in line and is_spaced(line) for line in top if not line.startswith("#"))

    def is_comment(line: str) -> bool:
        return bool(_COMMENT_LINE.fullmatch(line)) and (delimiter not in line if has_spaced_rows else is_spaced(line))

    def rows(quoting: Any) -> Iterator[Row]:
        with open_text(path, encoding, **hint) as file:
            spaced = delimiter != "\t"
            last = ""  # the line that the reader took last
            lines = (last := line for line in checked_lines(file, path))
            reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=spaced, strict=True)
            start = 1
            try:
                for cells in reader:
                    if last[0] == "#" and start == reader.line_num and is_comment(last):
                        yield start, CommentCells(cells)
                    elif any(map(str.strip, cells)):
                        yield start, cells
                    start = reader.line_num + 1
            except csv.Error as error:
                raise _QuotingError(
                    f"{path}, line {start}: a quoted cell is not closed properly ({error}). "
                    'Inside a quoted cell, write a quote as "".'
                ) from None

    is_quoted = delimiter != "\t" or _has_spreadsheet_quoting(rows(csv.QUOTE_MINIMAL), path)
    return rows(csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE), delimiter


def _has_spreadsheet_quoting(rows: Iterable[Row], path: Path) -> bool:
    """Whether the quotes in a TSV table enclose cells, as spreadsheets write them, or are text, as in many data sets.

    Read as quoting, a quote that is text would swallow the rows up to the next quote.
    """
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
    headers = {
        mark: max((len(row) for row in rows if has_columns(row, columns)), default=0) for mark, rows in tables.items()
    }
    # A number in place of a name may be any cell of a table without a header, so it shows nothing.
    if any(headers.values()) and any(column.required and column.number is None for column in columns):
        return max(choices, key=headers.__getitem__)

    def evenness(mark: str) -> tuple[int, int]:
        """How many lines split into equally many cells. In a tie, the mark that a space follows is punctuation."""
        width, count = next(iter(Counter(len(row) for row in tables[mark] if row).most_common(1)), (0, 0))
        return (count, -sum(mark + " " in line for line in top)) if width > 1 else (0, 0)

    return max(choices, key=evenness)


def remove_spreadsheet_quotes(rows: list[list[str]]) -> None:
    """Undo a spreadsheet's quoting, in place, for formats such as GLUE's and CoNLL's, where each line is one row.

    Quotes are text in those, unless every cell that has one is enclosed in quotes and doubles the quotes inside.
    """
    if all(_QUOTED_CELL.fullmatch(cell) for cells in rows for cell in cells if '"' in cell):
        for cells in rows:
            cells[:] = (cell[1:-1].replace('""', '"') if '"' in cell else cell for cell in cells)
