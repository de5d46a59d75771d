"""Reading a source whose words come with their tags. Each of its sentences is a passage."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from set_lm.data.delimited import Row
from set_lm.data.given_tags import tagged_cell, with_given_tags
from set_lm.data.reading import Reading
from set_lm.data.records import rows_of_records
from set_lm.data.tables import is_word_line_file, read_table
from set_lm.data.word_lines import TagColumn, read_word_lines

from .config import SourceOptions
from .documents import Passage, encoding_hint, text_column


def read_tagged_file(path: Path, encoding: str, options: SourceOptions, reading: Reading) -> Iterator[Passage]:
    """A file is one document, unless `# newdoc` or `-DOCSTART-` divides it."""
    words, tags, hint = text_column(options.column), TagColumn.of(options.tag_column), encoding_hint(path)
    if not is_word_line_file(path, encoding, **hint):
        yield from _passages(read_table(with_given_tags(path, tags), [words], encoding, reading))
        return
    for number, (text, comments) in enumerate(read_word_lines(path, words, tags, encoding, reading, **hint)):
        yield Passage(text, None, number == 0 or any(key.startswith("newdoc") for key in comments))


def read_tagged_records(
    records: Iterator[dict[str, Any]], features: Any, where: str, column: str, tag_column: str | None
) -> Iterator[Passage]:
    """The records of a Hub dataset, whose `features` may give the names of numbered tags."""
    if (first := next(records, None)) is None:
        return
    columns, reading = [text_column(column), TagColumn.of(tag_column)], Reading(where)
    rows = rows_of_records(chain([first], records), list(first), features, columns, reading, where)
    yield from _passages((n, [tagged_cell(words, tags, f"{where}, record {n},")]) for n, (words, tags) in rows)


def _passages(rows: Iterable[Row]) -> Iterator[Passage]:
    """The rows of a table are the sentences of one document."""
    for count, (_, (text,)) in enumerate(rows):
        yield Passage(text, None, starts_document=count == 0)
