"""Tags that come with the data: a table's columns of words and of tags, read together as tagged texts."""

from ast import literal_eval
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from set_lm.errors import UserError
from set_lm.text.tagged_text import NO_TAG, TaggedText
from set_lm.text.tags import TagSet

from .bio.spans import Sentence
from .columns import TAG_OPTION, Column, is_blank
from .delimited import Row
from .labels import cell_text
from .reading import Reading, commonest, listed
from .splits import TextSplit
from .tables import Table, VirtualTable, files_of, read_table
from .word_lines import NEEDS_TAGS, TagColumn

_WORD_NAMES = ("tokens", "words")
_PAIR_OPTION, _PAIR_SUFFIX = "--pair_column", "_pair"


def with_given_tags(table: Table, tags: TagColumn | None) -> Table:
    """`table`, but the text in its first column is tagged, and so is that of a pair. Without `tags` it is unchanged."""
    if tags is None:
        return table
    return VirtualTable(table.name, partial(_read, table, tags), tuple(files_of([table])))


def words_column(column: Column, suffix: str = "") -> Column:
    """Tags belong to words, so a list of those is preferred to a text."""
    names = (*(name + suffix for name in _WORD_NAMES), *column.names)
    return column if column.is_given else replace(column, names=names, ranked=len(_WORD_NAMES) + column.ranked)


def _read(table: Table, tags: TagColumn, columns: Sequence[Column], encoding: str, reading: Reading) -> Iterator[Row]:
    asked, sides = [words_column(columns[0]), *columns[1:], tags], [0]
    if len(columns) > 1 and columns[1].option == _PAIR_OPTION:
        asked[1], sides = words_column(columns[1], _PAIR_SUFFIX), [0, 1]
        names = tuple(name + _PAIR_SUFFIX for name in tags.names)
        asked.append(Column("the second text's tags", names, required=False, ranked=len(names)))
    for number, cells in read_table(table, asked, encoding, reading):
        cells = list(cells)
        for side in sides:
            if cells[side] is not None or side == 0:
                where = f"{table}, {reading.unit} {number}," + " as its second text," * side
                cells[side] = tagged_cell(cells[side], cells[len(columns) + side], where)
        yield number, cells[: len(columns)]


def tagged_cell(words: Any, tags: Any, where: str) -> TaggedText:
    """Each of the two cells is a list, or a string with spaces between its items."""
    if isinstance(words, TaggedText):  # from a file with a word on each line
        return words
    spelled = list(map(cell_text, _items(words, where)))
    return TaggedText.of(spelled, tags_in_cell(tags, len(spelled), where))


def tags_in_cell(cell: Any, word_count: int, where: str) -> tuple[str, ...]:
    if is_blank(cell) and word_count:
        raise UserError(f"{where} has a text but no tags. {NEEDS_TAGS}")
    tags = _items(cell, where)
    if any(not isinstance(tag, str | None) for tag in tags):
        raise UserError(f"{where} has numbers as tags, which would mean other tags in other data. Write their names.")
    if len(tags) != word_count:
        raise UserError(f"{where} has {word_count} words and {len(tags)} tags. Each word needs one in {TAG_OPTION}.")
    return tuple(cell_text(tag) or NO_TAG for tag in tags)


def _items(cell: Any, where: str) -> Sequence[Any]:
    if isinstance(cell, str) and cell.startswith(("['", '["')):  # pandas writes a list into a CSV file this way
        with suppress(ValueError, SyntaxError, RecursionError):
            cell = literal_eval(cell)
    items = cell if isinstance(cell, list) else [cell] if isinstance(cell, dict) else cell_text(cell).split()
    if any(isinstance(item, list | dict) for item in items):
        raise UserError(f"{where} has nested values where a list of words or of tags belongs.")
    return items


def count_tags(texts: Iterable[str]) -> Counter[str]:
    """How often each tag occurs. Plain texts add nothing."""
    return Counter(chain.from_iterable(text.tags for text in texts if isinstance(text, TaggedText)))


def given_tags_of(split: TextSplit | list[Sentence]) -> list[Sequence[str]]:
    """The given tags of each text or sentence of a split. Empty if it was read without any."""
    if isinstance(split, TextSplit):
        return [side.tags for text in split.texts for side in text if isinstance(side, TaggedText)]
    return [sentence.input_tags for sentence in split if sentence.input_tags]


def given_words_of(split: TextSplit | list[Sentence]) -> list[list[str]]:
    """The words that `given_tags_of` has tags for."""
    if isinstance(split, TextSplit):
        tagged = (side for text in split.texts for side in text if isinstance(side, TaggedText))
        return [[side[start:end] for start, end in side.word_spans.tolist()] for side in tagged]
    return [list(sentence.words) for sentence in split if sentence.input_tags]


def shown_tags(counts: Counter[str]) -> str:
    return f"{len(counts):,} different tags: {commonest(counts)}"


def unknown_tag_notes(tag_set: TagSet, counts: Counter[str], name: str) -> list[str]:
    """A note on the tags in the data `name` that a model does not know. If that is most, they are refused."""
    unknown = tag_set.unknown(counts)
    names = listed([tag for tag, _ in unknown.most_common()])
    if counts and counts.keys() <= {NO_TAG}:
        raise UserError(f"No word of {name} has a tag. Name the column that holds the tags with {TAG_OPTION}.")
    if 2 * unknown.total() > counts.total() - counts[NO_TAG]:
        raise UserError(
            f"The tags of {name}, such as {names}, are not of the model's tag set, which has "
            f"{listed(list(tag_set.ids))}. Check {TAG_OPTION}."
        )
    note = (
        f"{unknown.total():,} words of {name} have a tag that the model does not know ({names}), and count as untagged."
    )
    return [note] if unknown else []
