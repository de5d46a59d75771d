"""Labelled spans in a table: a sentence in each row, with brackets, tags or offsets, or a word in each row."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from set_lm.errors import UserError
from set_lm.progress import counted

from ..columns import LABEL_OPTION, Column
from ..delimited import Row
from ..given_tags import tags_in_cell
from ..labels import VERDICT_COLUMN, accepted_rows, cell_text, label_text
from ..read_options import ReadOptions
from ..reading import Reading
from ..tables import Table, read_table
from .offsets import holds_offsets, read_offsets
from .spans import BRACKET_OPENING, TAG, Sentence, parse_brackets, tagged_sentence
from .word_rows import read_word_rows

_TEXT_OPTION = "--text_column"
_PLAIN_NAMES = ("text", "sentence", "utterance", "content")
_TEXT_NAMES = (
    "tokens",
    "words",
    "annotation",
    "answer_annotation",
    "annot_utt",
    *_PLAIN_NAMES,
    "word",
    "token",
    "form",
)
_TAG_NAMES = ("tags", "labels", "ner_tags", "bio_tags", "slots")
_OFFSET_NAMES = ("ents", "entities", "spans", "label", "annotations", "ner")


@dataclass(frozen=True)
class BioFile:
    """The sentences of one file, or of one split of a Hub dataset."""

    source: Table
    sentences: list[Sentence]
    reading: Reading
    form: str  # the format, in words for the user
    text_column: str | None = None  # set if a table's column holds plain text, which `set-lm predict` could read too


def read_span_table(table: Table, options: ReadOptions) -> BioFile:
    """A first reading finds the layout. A table of offsets or of single words is read again, for other columns."""
    columns = [
        replace(Column.named(_TEXT_OPTION, options.text_column, _TEXT_NAMES), ranked=len(_TEXT_NAMES)),
        Column.named(LABEL_OPTION, options.label_column, _TAG_NAMES, required=False),
        *(Column(name, (name,), required=False) for name in ("frames", "predicate", *_OFFSET_NAMES)),
        *([options.tags.plain] if options.tags else []),
    ]
    rest, reading = _rows(table, columns, options)
    rows = list(islice(rest, 1))
    if not any(isinstance(words, list) and (frames or _are_tags(tags)) for _, (words, tags, frames, *_) in rows):
        rows += rest  # the first row does not settle the layout
        if name := _column_of_offsets(rows, reading):
            return _read_offset_table(table, name, options)
        by_word = Reading(table.name)
        if (sentences := read_word_rows(table, reading.header, options, by_word)) is not None:
            return BioFile(table, sentences, by_word, "a word a row")
    sentences, has_plain_text = _read_sentence_rows(chain(rows, rest), table, reading, bool(options.tags))
    for name in _OFFSET_NAMES:
        reading.taken.pop(name, None)
    return BioFile(table, sentences, reading, "a table", reading.taken[_TEXT_OPTION] if has_plain_text else None)


def _rows(table: Table, columns: list[Column], options: ReadOptions) -> tuple[Iterator[Row], Reading]:
    reading = Reading(table.name)
    rows = counted(read_table(table, [*columns, VERDICT_COLUMN], options.encoding, reading), f"Reading {table.name}")
    return iter(accepted_rows(rows, reading)), reading


def _read_offset_table(table: Table, name: str, options: ReadOptions) -> BioFile:
    columns = [
        replace(Column.named(_TEXT_OPTION, options.text_column, _PLAIN_NAMES), ranked=len(_PLAIN_NAMES)),
        # A tool may leave the key out where a text has no spans, so only a column's number is required.
        Column(LABEL_OPTION, (name,), required=name.isdecimal(), is_given=True),
        Column("tokens", ("tokens",), required=False),
    ]
    rows, reading = _rows(table, columns, options)
    sentences = read_offsets(rows, table, reading)
    return BioFile(table, sentences, reading, "texts with offsets", reading.taken[_TEXT_OPTION])


def _column_of_offsets(rows: list[Row], reading: Reading) -> str | None:
    """The name of the column with spans as offsets. Tags, frames or brackets win over one that is only a guess."""
    if any(holds_offsets(cells[1]) for _, cells in rows):
        return reading.taken[LABEL_OPTION]
    found = [
        reading.taken[name]
        for place, name in enumerate(_OFFSET_NAMES, start=4)
        if name in reading.taken and any(holds_offsets(cells[place]) for _, cells in rows)
    ]
    has_tags = any(cells[2] or _are_tags(cells[1]) for _, cells in rows)
    with_brackets = sum(isinstance(cells[0], str) and bool(BRACKET_OPENING.search(cells[0])) for _, cells in rows)
    if not found or has_tags or 2 * with_brackets > len(rows):
        return None
    if len(found) > 1:
        raise UserError(
            f"{reading.name} has spans in {' and '.join(map(repr, found))}. Choose one with --label_column."
        )
    return found[0]


def _are_tags(cell: Any) -> bool:
    tags = cell.split() if isinstance(cell, str) else cell
    return isinstance(tags, list) and any(isinstance(tag, str) and TAG.fullmatch(tag) for tag in tags)


def _read_sentence_rows(
    rows: Iterable[Row], table: Table, reading: Reading, has_input_tags: bool
) -> tuple[list[Sentence], bool]:
    """Each row holds bracketed text, words and tags, or words and a list of frames with a predicate and tags.

    With `has_input_tags`, a further cell holds the tags that the model reads.
    The second result says whether the words came as plain text.
    """
    sentences: list[Sentence] = []
    first_without_labels, has_tags, has_plain_text = None, False, False
    for number, (text, tags, frames, predicate, *others) in rows:
        where = f"{table}, {reading.unit} {number}"
        if not (tags or (text if isinstance(text, list) else cell_text(text))):
            reading.count("skipped {} rows without a text", number)
        elif tags is None and frames is None:
            if isinstance(text, list | dict):
                raise UserError(f"{where} has words but no tags. Name their column with --label_column.")
            sentences.append(parse_brackets(cell_text(text), where))
            first_without_labels = first_without_labels or (None if sentences[-1].spans else number)
        elif frames == []:
            reading.count("skipped {} rows without a frame", number)
        else:
            has_tags, has_plain_text = True, isinstance(text, str)
            framed = list(_framed(text, [{"tags": tags, "predicate": predicate}] if frames is None else frames, where))
            if has_input_tags and framed:
                given = tags_in_cell(others[len(_OFFSET_NAMES)], len(framed[0].words), f"{where},")
                framed = [replace(sentence, input_tags=given) for sentence in framed]
            sentences += framed
    if has_tags and first_without_labels:
        raise UserError(
            f"{table}, {reading.unit} {first_without_labels}, has no tags, though other rows have. Add or remove it."
        )
    return sentences, has_plain_text


def _framed(text: Any, frames: Any, where: str) -> Iterator[Sentence]:
    """One sentence for each frame of a row. A frame is a list of tags, and perhaps the predicate that they describe."""
    words = text if isinstance(text, list) else cell_text(text).split()
    if odd := [word for word in words if word is None or isinstance(word, list | dict)]:
        raise UserError(f"{where} has {str(odd[0])[:40]} where a word belongs. Its words must be a list of strings.")
    if not isinstance(frames, list):
        raise UserError(f"{where}: its frames must be a list.")
    for frame in frames:
        if not isinstance(frame, dict) or not isinstance(frame.get("tags"), list | str):
            raise UserError(f"{where}: its tags must be a list, and each frame an object with predicate and tags.")
        tags = frame["tags"].split() if isinstance(frame["tags"], str) else frame["tags"]
        places = frame.get("predicate")
        places = [] if places in (None, "") else places if isinstance(places, list) else [places]
        numbers = tuple(int(digits) if (digits := label_text(place)).isdecimal() else place for place in places)
        if words or tags:
            yield tagged_sentence(words, tags, where, numbers)
