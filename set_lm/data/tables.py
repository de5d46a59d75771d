"""The one reader of tables, in every format and as people save them. Text in a cell stays text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from set_lm.errors import UserError

from .annotation_tools import with_plain_choices
from .binary_tables import BINARY_READERS
from .columns import Column
from .conllu import CONLLU_SUFFIX, read_conllu_table
from .delimited import Row, delimited_rows
from .fasttext import is_fasttext_file, read_fasttext
from .folders import data_entries, read_text_folder, saved_dataset_files
from .headers import below_header
from .json_tables import JSON_SUFFIXES, read_json
from .reading import Reading
from .textfile import codec_named, format_suffix
from .word_lines import NEEDS_TAGS, TagColumn, has_word_lines, word_line_rows

BINARY_SUFFIXES = tuple(BINARY_READERS)
TABLE_SUFFIXES = (".csv", ".tsv", *BINARY_SUFFIXES, *JSON_SUFFIXES)
_ADVICE_BY_SUFFIX = {
    **dict.fromkeys((".xls", ".xlsb", ".xlsm", ".ods", ".numbers"), "Save it as .xlsx or .csv."),
    **dict.fromkeys((".doc", ".docx", ".odt", ".rtf", ".pages", ".pdf", ".epub"), "Save its text as .txt or .csv."),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".xz", ".7z", ".rar"), "Unpack it first."),
    **dict.fromkeys(
        (".xml", ".xmi", ".pkl", ".pickle", ".feather", ".db", ".sqlite", ".sav", ".dta", ".rds"),
        "Export its rows as .csv, .jsonl or .parquet.",
    ),
}
UNREADABLE_TABLE_SUFFIXES = tuple(_ADVICE_BY_SUFFIX)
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


@dataclass(frozen=True)
class VirtualTable:
    """A table that is not one file or folder: several files in a row, or a split of a Hub dataset."""

    name: str
    read: Callable[[Sequence[Column], str, Reading], Iterator[Row]]  # takes the columns and the encoding
    files: tuple[Path, ...] = ()

    def __str__(self) -> str:
        return self.name


Table = Path | VirtualTable


def is_table(path: Path, encoding: str) -> bool:
    """Whether `path` is certainly meant for `read_table`, and is not plain text."""
    if path.is_dir() or format_suffix(path) in (*TABLE_SUFFIXES, *UNREADABLE_TABLE_SUFFIXES, CONLLU_SUFFIX):
        return True
    return path.is_file() and is_fasttext_file(path, encoding)  # a pipe can be read only once


def is_word_line_file(path: Path, encoding: str, **hint: str) -> bool:
    """Whether a file that should hold tags is CoNLL-U or CoNLL, and not a table. Plain text is refused."""
    suffix = format_suffix(path)
    if suffix != ".tsv" and suffix in (*TABLE_SUFFIXES, *UNREADABLE_TABLE_SUFFIXES):
        return False
    if not (found := has_word_lines(path, encoding, **hint)) and suffix != ".tsv":
        raise UserError(f"{path} has no tags, as it does not have a word and its tag on each line. {NEEDS_TAGS}")
    return found


def files_of(tables: Iterable[Table]) -> Iterator[Path]:
    return (path for table in tables for path in ([table] if isinstance(table, Path) else table.files))


def require_encoding_applies(encoding: str, tables: Iterable[Table]) -> None:
    is_binary = (format_suffix(path) in BINARY_SUFFIXES or saved_dataset_files(path) for path in files_of(tables))
    if codec_named(encoding) != codec_named("utf-8") and all(is_binary):
        raise UserError("--encoding is for text files, and the input holds none. Leave it out.")


def read_table(
    table: Table, columns: Sequence[Column], encoding: str = "utf-8", reading: Reading | None = None, **hint: str
) -> Iterator[Row]:
    """Stream the asked-for cells of each row that is not empty. An optional column that is absent gives None."""
    reading = reading or Reading(table.name)
    for number, cells in with_plain_choices(_rows(table, columns, encoding, reading, **hint), reading):
        for cell in cells:
            if isinstance(cell, str) and cell.strip() in ERROR_CELLS and not reading.verbatim:
                reading.count("read a spreadsheet's error, such as #N/A, as an empty cell {} times", number)
                cells = ["" if other is cell else other for other in cells]
        yield number, cells


def _rows(table: Table, columns: Sequence[Column], encoding: str, reading: Reading, **hint: str) -> Iterator[Row]:
    if isinstance(table, VirtualTable):
        return table.read(columns, encoding, reading)
    path, suffix = table, format_suffix(table)
    if path.is_dir():
        return _read_folder(path, columns, encoding, reading)
    _require_readable(path)
    tags = next((column for column in columns if isinstance(column, TagColumn)), None)
    if tags and is_word_line_file(path, encoding, **hint):
        return word_line_rows(path, columns, tags, encoding, reading)
    if suffix in JSON_SUFFIXES:
        return read_json(path, columns, encoding, reading, **hint)
    if suffix in BINARY_READERS:
        return BINARY_READERS[suffix](path, columns, reading)
    if suffix == CONLLU_SUFFIX:
        return read_conllu_table(path, columns, encoding, reading)
    if all(column.number is None for column in columns) and is_fasttext_file(path, encoding, columns, **hint):
        return read_fasttext(path, columns, encoding, reading, **hint)
    all_cells, delimiter = delimited_rows(path, columns, encoding, **hint)
    return below_header(all_cells, columns, path, reading, delimiter)


def _require_readable(path: Path) -> None:
    if advice := _ADVICE_BY_SUFFIX.get(suffix := format_suffix(path)):
        raise UserError(f"{path} is in a format that cannot be read ({suffix}). {advice}")


def _read_folder(folder: Path, columns: Sequence[Column], encoding: str, reading: Reading) -> Iterator[Row]:
    if files := saved_dataset_files(folder):
        return _read_joined(files, columns, encoding, reading)
    entries = data_entries(folder)
    if (folder / "dataset_dict.json").exists():
        raise UserError(f"{folder} holds several splits. Name one of its folders, such as {entries[0]}.")
    if entries and all(entry.is_file() and is_table(entry, encoding) for entry in entries):
        return _read_joined(entries, columns, encoding, reading)

    def require_plain_text(file: Path) -> None:
        _require_readable(file)
        if format_suffix(file) in TABLE_SUFFIXES:
            raise UserError(f"{folder} is read as text files, but {file} is a table. Name the table, or move it away.")

    return read_text_folder(folder, columns, encoding, reading, require_plain_text)


def joined(tables: Sequence[Table]) -> Table:
    """Several tables as one."""
    if len(tables) == 1:
        return tables[0]
    name = f"{tables[0].name} and {len(tables) - 1:,} more"
    return VirtualTable(name, partial(_read_joined, tables), tuple(files_of(tables)))


def _read_joined(tables: Sequence[Table], columns: Sequence[Column], encoding: str, reading: Reading) -> Iterator[Row]:
    """The rows' numbers run on from one table to the next."""
    before = 0
    for table in tables:
        number = 0
        for number, cells in _rows(table, columns, encoding, reading):
            yield before + number, cells
        before += number
