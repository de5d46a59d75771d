"""Reading one file of texts, or pairs of texts, with a class each."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from set_lm.errors import UserError
from set_lm.progress import counted

from .columns import Column
from .labels import VERDICT_COLUMN, accepted_rows, cell_text, is_fraction, joined_label, label_text, labels_in
from .read_options import ReadOptions
from .reading import Reading
from .tables import BINARY_SUFFIXES, JSON_SUFFIXES, KEPT_COMMENTS, read_table
from .textfile import format_suffix

TEXT_OPTION, PAIR_OPTION, LABEL_OPTION = "--text_column", "--pair_column", "--label_column"
TEXT_NAMES = (
    *("text", "sentence", "sentence1", "text1", "text_a", "premise", "question1", "question", "claim", "statement"),
    *("review", "comment", "message", "content", "body", "utterance", "tweet", "document", "description"),
)
PAIR_NAMES = ("text_pair", "sentence2", "text2", "text_b", "hypothesis", "question2")
_LABEL_NAMES = ("label", "labels", "class", "category", "target", "gold_label", "sentiment", "intent", "is_duplicate")
_NO_AGREEMENT = "-"  # SNLI and similar data sets give this label to a row on which the annotators disagreed
_CELL_SEPARATOR = re.compile(r"[,;|]")


class Row(NamedTuple):
    line: int
    text: tuple[str, ...]
    label: str


@dataclass(frozen=True)
class LabelledFile:
    rows: list[Row]
    reading: Reading

    @property
    def text_columns(self) -> list[str]:
        return [self.reading.taken[option] for option in (TEXT_OPTION, PAIR_OPTION)[: len(self.rows[0].text)]]

    @property
    def class_names(self) -> list[str]:
        """The classes that the file's schema names, in its order. Empty for a file without a schema."""
        return self.reading.class_names.get(self.reading.taken[LABEL_OPTION], [])


def read_labelled_file(path: Path, options: ReadOptions, verbatim: bool = False) -> LabelledFile:
    """With `verbatim`, each row that has a text and a label is an example, and each label is one class."""
    columns = [
        Column.named(TEXT_OPTION, options.text_column, TEXT_NAMES),
        Column.named(PAIR_OPTION, options.pair_column, PAIR_NAMES, required=False),
        Column.named(LABEL_OPTION, options.label_column, _LABEL_NAMES),
        VERDICT_COLUMN,
    ]
    reading, rows = Reading(path.name, verbatim=verbatim), []
    with_line_breaks: list[tuple[int, str]] = []

    @lru_cache(maxsize=4096)  # a file has few labels, and spells each very often
    def labels_in_text(cell: str) -> list[str]:
        return [label_text(cell)] if verbatim or reading.class_names else labels_in(cell)

    table = counted(read_table(path, columns, options.encoding, reading), f"Reading {path.name}")
    for line, (text, pair, cell, _) in accepted_rows(table, reading):
        if not (isinstance(text, str) and isinstance(cell, str) and (pair is None or isinstance(pair, str))):
            refuse_nested([text, pair, *(cell if isinstance(cell, list) else [cell])], path, line)
        labels = labels_in_text(cell) if isinstance(cell, str) else labels_in(cell)
        if len(labels) > 1:
            raise _several_labels(path, line, str(cell))
        if isinstance(text, str) and "\n" in text:
            with_line_breaks.append((line, text))
        second = "" if pair is None else cell_text(pair)
        rows.append(Row(line, (cell_text(text), second) if second else (cell_text(text),), labels[0] if labels else ""))

    sides = 2 if options.pair_column or any(len(row.text) == 2 for row in rows) else 1
    if sides == 1:
        reading.taken.pop(PAIR_OPTION, None)
    rows = _complete_rows(rows, sides, reading)
    if not rows:
        raise UserError(f"{path} has no row with both {'texts' if sides == 2 else 'a text'} and a label.")
    file = LabelledFile(rows, reading)
    if verbatim or file.class_names:
        return file
    if format_suffix(path) not in (*JSON_SUFFIXES, *BINARY_SUFFIXES):
        _check_possible_comments(rows, path, reading)
    spelled = {row.label: row.line for row in reversed(rows)}
    first_lines: dict[str, int] = {}
    for label in sorted(spelled, key=spelled.__getitem__):
        first_lines.setdefault(label.casefold(), spelled[label])
    _require_classes(first_lines, path)
    _refuse_swallowed_rows(with_line_breaks, first_lines, path)
    return file


def refuse_nested(cells: Iterable[Any], path: Path, line: int) -> None:
    """Raise an error if a cell holds a list, an object or bytes."""
    if nested := [cell for cell in cells if isinstance(cell, list | dict | bytes)]:
        raise UserError(f"{path}, row {line}, holds a {type(nested[0]).__name__} where one text or label belongs.")


def _complete_rows(rows: list[Row], sides: int, reading: Reading) -> list[Row]:
    """Leave out rows without a text or a label."""
    no_label = ("",) if reading.verbatim or any(row.label == "+" for row in rows) else ("", _NO_AGREEMENT)
    whole = []
    for row in rows:
        if row.label in no_label or len(row.text) < sides or not row.text[0]:
            reading.count("skipped {} rows without a text or a label", row.line)
        else:
            whole.append(row)
    return whole


def _check_possible_comments(rows: list[Row], path: Path, reading: Reading) -> None:
    """A real text may start with #, so such a row stays. It is in doubt if no other row has its label."""
    marked = [row for row in rows if row.text[0].startswith("# ") or row.label.startswith("# ")]
    counts = Counter(row.label.casefold() for row in rows) if marked else Counter()
    for row in marked:
        if counts[row.label.casefold()] == 1:
            raise UserError(
                f"{path}, row {row.line}, starts with #, and no other row has its label {row.label[:40]!r}. "
                "If it is a comment, delete it. If it is an example, pass --verbatim."
            )
        reading.count(KEPT_COMMENTS, row.line)


def _several_labels(path: Path, line: int, cell: str) -> UserError:
    return UserError(
        f"{path}, row {line}: {cell[:60]!r} holds several labels, and multi-label data cannot be trained on yet. "
        "Give each row one label. If this is the name of one class, pass --verbatim."
    )


def _require_classes(first_lines: dict[str, int], path: Path) -> None:
    """Refuse labels that are really numeric scores or lists of labels."""
    several = joined_label(first_lines)
    if several and not is_fraction(several):  # 3,8 could be a list or a number; the next message names both
        raise _several_labels(path, first_lines[several], several)
    if number := next(filter(is_fraction, first_lines), None):
        raise UserError(
            f"{path}, row {first_lines[number]}: the label {number!r} is a number with a fraction"
            f"{', or holds several labels' if ',' in number else ''}. A classifier needs one class in each row, and "
            "regression on a file of your own is not possible yet. Round the numbers, or pass --verbatim if each "
            "is the name of a class."
        )


def _refuse_swallowed_rows(texts: list[tuple[int, str]], labels: Collection[str], path: Path) -> None:
    """Two stray quotes in a CSV file join all rows between them into one cell. Refuse a text that looks like that."""
    for line, text in texts:
        lines = [_CELL_SEPARATOR.split(part) for part in text.casefold().split("\n") if part]
        has_labels_last = all(len(cells) > 1 and cells[-1].strip() in labels for cells in lines[:-1])
        has_labels_first = all(len(cells) > 1 and cells[0].strip() in labels for cells in lines[1:])
        if len(lines) > 1 and (has_labels_last or has_labels_first):
            raise UserError(
                f"{path}, row {line}: this text runs over {len(lines)} lines that look like rows, each with a label. "
                "Remove the stray quote that opens it, or pass --verbatim if it is one text."
            )
