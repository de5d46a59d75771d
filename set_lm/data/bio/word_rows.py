"""Tables with a word and its tag in each row, in which ids or empty rows show where the sentences end."""

import re
from collections.abc import Callable, Sequence
from itertools import chain, groupby, islice, pairwise
from typing import Any

from set_lm.errors import UserError

from ..columns import TAG_OPTION, Column, name_key
from ..labels import cell_text
from ..read_options import ReadOptions
from ..reading import Reading
from ..tables import Table, read_table
from ..word_lines import TAG_HEADERS
from .conll import LONG_SENTENCE
from .id_columns import Line, split_by_ids
from .spans import TAG, Sentence, spans_of, tagged_sentence

_WORD_NAMES = ("word", "token", "form", "words", "tokens", "text")
_TAG_NAMES = ("tag", "tags", "label", "labels", "ner_tag", "ner_tags", "ner", "bio", "bio_tag", "bio_tags", "iob")
_ID_ENDING = r"(?:id|idx|index|no\.?|nr|num|number|#)?"
_SENTENCE_ID = re.compile(rf"(?:sentence|sent|utterance){_ID_ENDING}")
_DOCUMENT_ID = re.compile(rf"(?:document|doc|file|article|paragraph){_ID_ENDING}")
_ROWS_TO_JUDGE = 200


def has_sparse_ids(lines: list[str]) -> bool:
    """Whether tab-separated lines have an id only for the first word of each sentence, which makes them no CoNLL."""
    rows = [line.rstrip("\n").split("\t") for line in lines[:_ROWS_TO_JUDGE] if "\t" in line.strip()]
    named = (place for cells in rows[:5] for place, cell in enumerate(cells) if _SENTENCE_ID.fullmatch(name_key(cell)))
    place = next(named, 0)
    ids = [cells[place].strip() for cells in rows if place < len(cells) == len(rows[-1])]
    return any(ids[:2]) and 2 * ids.count("") > len(ids)


def read_word_rows(table: Table, header: list[str], options: ReadOptions, reading: Reading) -> list[Sentence] | None:
    """The table's sentences, or None if its rows do not each hold one word and one tag."""
    keys = list(map(name_key, header))

    def named(given: str | None, usual: Sequence[str]) -> list[str]:
        if given:
            is_position = given.isdecimal() and given not in header
            return header[int(given) - 1 : int(given)] if is_position else named(None, [given])
        return [header[keys.index(key)] for key in map(name_key, usual) if key in keys]

    words, tag_names = named(options.text_column, _WORD_NAMES), named(options.label_column, _TAG_NAMES)
    if not (words and tag_names) or len(set(keys)) < len(keys):
        return None
    columns = [Column(name, (name,), required=name in (words[0], *tag_names), is_given=True) for name in header]
    word_at, rows = header.index(words[0]), read_table(table, columns, options.encoding, reading)
    top = list(islice(rows, _ROWS_TO_JUDGE))
    with_tags = [name for name in tag_names if _mostly(top, header.index(name), _is_tag)]
    if not (with_tags and _mostly(top, word_at, _is_word)):
        return None
    if any(_holds_several_tags(cells[header.index(with_tags[0])]) for _, cells in top):
        return None  # sentences, most of which are one word long
    if len(with_tags) > 1:
        raise UserError(f"{table} has tags in {' and '.join(map(repr, with_tags))}. Choose one with --label_column.")
    tag_at = header.index(with_tags[0])
    reading.taken = {"--text_column": words[0], "--label_column": with_tags[0]}
    input_names = named(options.tags.names[0] if options.tags.is_given else None, TAG_HEADERS) if options.tags else []
    input_places = [header.index(name) for name in input_names[:1]]
    if input_names:
        reading.taken[TAG_OPTION] = input_names[0]
    lines = [(number, list(map(cell_text, cells))) for number, cells in (*top, *rows)]
    blocks = _blocks(lines, header, word_at, tag_at, table, reading)
    places = [word_at, tag_at, *input_places]
    taken = ([(number, [cells[place] for place in places]) for number, cells in block] for block in blocks)
    return [sentence for block in taken if (sentence := _sentence(block, table, reading))]


def _sentence(rows: list[Line], table: Table, reading: Reading) -> Sentence | None:
    """Each row has its number, and as cells a word, its BIO tag, and perhaps the tag that the model reads."""
    rows = [(number, cells) for number, cells in rows if any(cells[:2]) and cells[0] != "-DOCSTART-"]
    for number, (word, tag, *_) in rows:
        if not word:
            reading.count("skipped {} sentences in which a word is missing", number)
            return None
        if not TAG.fullmatch(tag):
            spans_of([tag], f"{table}, {reading.unit} {number}")  # raises the usual error
    if not rows:
        return None
    words, tags, *given = zip(*(cells for _, cells in rows), strict=True)
    return tagged_sentence(words, tags, table, input_tags=chain(*given))


def _is_tag(cell: Any) -> bool:
    return isinstance(cell, str) and bool(TAG.fullmatch(cell.strip()))


def _holds_several_tags(cell: Any) -> bool:
    tags = cell_text(cell).split()
    return len(tags) > 1 and all(map(_is_tag, tags))


def _is_word(cell: Any) -> bool:
    return not isinstance(cell, list | dict) and " " not in cell_text(cell)


def _mostly(rows: list[tuple[int, Sequence[Any]]], place: int, fits: Callable[[Any], bool]) -> bool:
    return sum(fits(cells[place]) for _, cells in rows) > 0.7 * len(rows)


def _blocks(
    lines: list[Line], header: list[str], word_at: int, tag_at: int, table: Table, reading: Reading
) -> list[list[Line]]:
    """Group the rows into sentences."""
    others = [place for place in range(len(header)) if place not in (word_at, tag_at)]
    sentence_ids = [place for place in others if _SENTENCE_ID.fullmatch(name_key(header[place]))]
    ids = [*sentence_ids, *(place for place in others if _DOCUMENT_ID.fullmatch(name_key(header[place])))]
    for place in others:
        # An id may be written only in the first row of its sentence.
        if place in ids or (place < word_at and lines[0][1][place]):
            for (_, above), (_, cells) in pairwise(lines):
                cells[place] = cells[place] or above[place]
    if sentence_ids:
        reading.taken |= {header[place]: header[place] for place in ids}
        blocks = [list(run) for _, run in groupby(lines, key=lambda line: [line[1][place] for place in ids])]
        different_ids = {tuple(cells[place] for place in ids) for _, cells in lines}
        if len(lines) < 2 * len(blocks) and len(blocks) > 1.5 * len(different_ids):
            raise UserError(f"In {table}, the words of a sentence are not in consecutive rows. Was the table sorted?")
        return blocks
    # The reader leaves out empty rows, so a gap in the rows' numbers shows one.
    runs = groupby(enumerate(lines), key=lambda entry: entry[1][0] - entry[0])
    blocks = split_by_ids([[line for _, line in run] for _, run in runs], set(others), word_at)
    if len(blocks) == 1 and len(lines) > LONG_SENTENCE:
        raise UserError(
            f"{table} has a word in each row, but nothing shows where a sentence ends. Add a column called "
            "sentence_id, or an empty row after each sentence."
        )
    return blocks
