"""Reading one file of texts, or pairs of texts, each with a class, a set of labels or a number."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from set_lm.errors import UserError
from set_lm.progress import counted

from .columns import LABEL_OPTION, Column, NoLabels, name_key
from .given_tags import with_given_tags
from .headers import KEPT_COMMENTS
from .label_columns import read_label_columns
from .label_kinds import Kind, LabelCells, Labels
from .label_lists import Cell, list_cell, written_list
from .labels import VERDICT_COLUMN, accepted_rows, cell_text
from .read_options import ReadOptions
from .reading import Reading
from .tables import BINARY_SUFFIXES, JSON_SUFFIXES, Table, read_table
from .textfile import format_suffix

TEXT_OPTION, PAIR_OPTION = "--text_column", "--pair_column"
TEXT_NAMES = (
    *("text", "sentence", "sentence1", "text1", "text_a", "premise", "question1", "question", "claim", "statement"),
    *("review", "comment", "message", "content", "body", "utterance", "tweet", "document", "description"),
)
PAIR_NAMES = ("text_pair", "sentence2", "text2", "text_b", "hypothesis", "question2")
_LABEL_NAMES = ("label", "labels", "class", "category", "target", "gold_label", "sentiment", "intent", "is_duplicate")
_PLAIN_NAMES = (("text", "sentence", "sentence1", "text1", "text_a"), ("text_pair", "sentence2", "text2", "text_b"))
_CELL_SEPARATOR = re.compile(r"[,;|]")


class Row(NamedTuple):
    line: int
    text: tuple[str, ...]
    labels: Labels


@dataclass(frozen=True)
class LabelledFile:
    rows: list[Row]
    reading: Reading
    kind: Kind

    @property
    def text_columns(self) -> list[str]:
        return [self.reading.taken[option] for option in (TEXT_OPTION, PAIR_OPTION)[: len(self.rows[0].text)]]

    @property
    def class_names(self) -> list[str]:
        """The classes that the file's schema names, in its order. Empty for a file without a schema."""
        return self.reading.class_names.get(self.reading.taken.get(LABEL_OPTION, ""), [])


def text_columns(given: Sequence[str | None], trained_on: Sequence[str], is_pair: bool | None) -> list[Column]:
    """For each text, the `given` column, or else the one that a model was trained on, or else one with a usual name."""
    columns = []
    options = [(TEXT_OPTION, given[0], TEXT_NAMES), (PAIR_OPTION, given[1], PAIR_NAMES)]
    for side, (option, name, usual) in enumerate(options[: 1 if is_pair is False else 2]):
        if name or side >= len(trained_on):
            columns.append(Column.named(option, name, usual, required=side == 0 or bool(is_pair)))
            continue
        # A model trained on `headline` must not read `description`, which is another text. It accepts only plain names.
        is_usual = name_key(trained_on[side]) in map(name_key, usual)
        others = [name for name in (usual if is_usual else _PLAIN_NAMES[side]) if name != trained_on[side]]
        columns.append(Column(option, (trained_on[side], *others), ranked=1 + (others[0] == usual[0])))
    return columns


def _asked_columns(options: ReadOptions, trained_on: Sequence[str] = ()) -> tuple[list[Column], Column]:
    texts = text_columns((options.text_column, options.pair_column), trained_on, is_pair=None)
    return texts, Column.named(LABEL_OPTION, options.label_column, _LABEL_NAMES)


def has_usual_header(path: Table, options: ReadOptions) -> bool:
    """Whether the table has one column of labels, and one for the text. Only its start is read."""
    texts, label = _asked_columns(options)
    with suppress(UserError):
        return next(read_table(path, [*texts, label], options.encoding), None) is not None
    return False


def read_labelled_file(
    path: Table,
    options: ReadOptions,
    verbatim: bool = False,
    kind: Kind | None = None,
    known: Sequence[str] = (),
    trained_on: Sequence[str] = (),
) -> LabelledFile:
    """Without a `kind`, the labels decide it. With `verbatim`, each row that has a text and a label is an example.

    A file to score on comes with the `known` labels, and with the text columns that a saved model was `trained_on`.
    """
    path = with_given_tags(path, options.tags)
    texts, label = _asked_columns(options, trained_on)
    reading = Reading(path.name, verbatim=verbatim)
    try:
        table = read_table(path, [*texts, label, VERDICT_COLUMN], options.encoding, reading)
        table = iter(accepted_rows(counted(table, f"Reading {path.name}"), reading))
    except UserError:
        if reading.taken or kind == "regression":  # the label column was found, or nothing else will do
            raise
        reading = Reading(path.name, verbatim=verbatim)
        if not (marked := read_label_columns(path, texts, label, options, reading, known)):
            raise
        table = iter(marked)
        if not (kind or all(len(cells[-1]) == 1 for _, cells in marked)):  # with one mark in each row, they are classes
            kind = "multi"
    examples, with_line_breaks = _examples(table, path, reading)

    sides = 2 if options.pair_column or any(len(text) == 2 for _, text, _ in examples) else 1
    if sides == 1:
        reading.taken.pop(PAIR_OPTION, None)
    cells = LabelCells(
        ((line, cell) for line, text, cell in examples if text[0] and len(text) == sides), path, verbatim
    )
    are_names = verbatim or bool(reading.class_names)
    kind = kind or ("single" if verbatim else cells.kind(are_names))
    labels_of, rows = cells.read(kind, known), []
    for line, text, cell in examples:
        if cell not in labels_of or len(text) < sides or not text[0]:
            reading.count("skipped {} rows without a text or a label", line)
            continue
        rows.append(Row(line, text, labels_of[cell]))
        if not labels_of[cell]:
            reading.count("read {} rows without a label as examples to which no label applies", line)
    if not any(row.labels for row in rows):
        raise NoLabels(f"{path} has no row with both {'texts' if sides == 2 else 'a text'} and a label.")
    if not are_names:
        if isinstance(path, Path) and format_suffix(path) not in (*JSON_SUFFIXES, *BINARY_SUFFIXES):
            _check_possible_comments(rows, path, reading, kind)
        if kind == "regression":
            _refuse_total(rows, path)
        spelled = {one.casefold() for cell, labels in labels_of.items() for one in (*labels, str(cell)) if one}
        _refuse_swallowed_rows(with_line_breaks, spelled, path)
    return LabelledFile(rows, reading, kind)


def _examples(
    table: Iterable[tuple[int, Sequence[Any]]], path: Table, reading: Reading
) -> tuple[list[tuple[int, tuple[str, ...], Cell]], list[tuple[int, str]]]:
    """Each row's number, texts and label cell, and the texts that run over several lines as they were written."""

    @lru_cache(maxsize=4096)  # a file has few labels, and spells each very often
    def plain_cell(cell: str) -> Cell:
        text = unicodedata.normalize("NFKC", cell_text(cell))
        items = None if reading.verbatim or reading.class_names else written_list(text)
        return text if items is None else items

    examples, with_line_breaks = [], []
    for line, (text, pair, cell, *_) in table:
        if not (isinstance(text, str) and isinstance(cell, str) and (pair is None or isinstance(pair, str))):
            refuse_nested([text, pair, *(cell if isinstance(cell, list) else [cell])], path, line)
            cell = cell if isinstance(cell, list) else cell_text(cell)
        if isinstance(text, str) and "\n" in text:
            with_line_breaks.append((line, text))
        second = "" if pair is None else cell_text(pair)
        texts: tuple[str, ...] = (cell_text(text), second) if second else (cell_text(text),)
        examples.append((line, texts, plain_cell(cell) if isinstance(cell, str) else list_cell(cell)))
    return examples, with_line_breaks


def refuse_nested(cells: Iterable[Any], path: Table, line: int) -> None:
    """Raise an error if a cell holds a list, an object or bytes."""
    if nested := [cell for cell in cells if isinstance(cell, list | dict | bytes)]:
        raise UserError(f"{path}, row {line}, holds a {type(nested[0]).__name__} where one text or label belongs.")


def _check_possible_comments(rows: list[Row], path: Table, reading: Reading, kind: Kind) -> None:
    """A real text may start with #, so such a row stays. It is in doubt if no other row has its label."""
    marked = [row for row in rows if row.text[0].startswith("# ") or (row.labels and row.labels[0].startswith("# "))]
    counts = Counter(label.casefold() for row in rows for label in row.labels) if marked else Counter()
    for row in marked:
        if kind != "regression" and (lone := [label for label in row.labels if counts[label.casefold()] == 1]):
            raise UserError(
                f"{path}, row {row.line}, starts with #, and no other row has its label {lone[0][:40]!r}. "
                "If it is a comment, delete it. If it is an example, pass --verbatim."
            )
        reading.count(KEPT_COMMENTS, row.line)


def _refuse_swallowed_rows(texts: list[tuple[int, str]], labels: Collection[str], path: Table) -> None:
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


def _refuse_total(rows: list[Row], path: object) -> None:
    """A spreadsheet's sum under the last row would be an outlier that outweighs all real examples."""
    *others, last = (float(row.labels[0]) for row in rows)
    has_short_text = len(rows[-1].text[0].split()) <= 2
    if has_short_text and last and last not in others and math.isclose(last, math.fsum(others), rel_tol=1e-6):
        raise UserError(
            f"{path}, row {rows[-1].line}, holds the sum of the rows above it. Delete it, or pass --verbatim with "
            "--kind regression if it is an example."
        )
