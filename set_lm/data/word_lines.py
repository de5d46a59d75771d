"""Reading the words and tags of CoNLL-U and CoNLL files, which have a word on each line, as tagged texts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import NamedTuple

from set_lm.errors import UserError
from set_lm.text.tagged_text import NO_TAG, TaggedText

from .bio.id_columns import holds_ids
from .bio.spans import TAG
from .columns import TAG_OPTION, Column, find_columns
from .conllu import CONLLU_SUFFIX, FIELDS, FORM, conllu_sentences, is_conllu
from .delimited import Row, remove_spreadsheet_quotes
from .reading import Reading
from .records import rows_of_mixed_records
from .textfile import checked_lines, format_suffix, open_text

WORD_HEADERS = ("word", "words", "token", "tokens", "form", "text")
TAG_HEADERS = ("upos", "pos", "pos_tags", "upos_tags", "pos_tag", "xpos", "xpos_tags")
NEEDS_TAGS = (
    "Here the tags must come with the data: as CoNLL-U, as a CoNLL column, or as a table with the columns tokens and "
    f"pos (or the one that {TAG_OPTION} names). To have plain text tagged instead, pass --tagger spacy:MODEL."
)
_LINES_TO_JUDGE = 500


@dataclass(frozen=True)
class TagColumn(Column):
    """The column of the tags that a model reads as input."""

    # CoNLL-U analyses French `du` as the two words `de le`. A span labeller gets those, and other models get `du`.
    splits_contractions: bool = False

    @classmethod
    def of(cls, given: str | None, splits_contractions: bool = False) -> "TagColumn":
        names = (given,) if given else TAG_HEADERS
        return cls(TAG_OPTION, names, False, len(names), bool(given), TAG_HEADERS, splits_contractions)

    @property
    def plain(self) -> Column:
        """The same column as ordinary cells, for a reader that puts words and tags together itself."""
        return Column(self.option, self.names, self.required, self.ranked, self.is_given, self.usual)


class TaggedSentence(NamedTuple):
    text: TaggedText
    comments: dict[str, str]


def named_place(option: str, name: str | None, header: Sequence[str], width: int, path: object) -> int | None:
    """The index of a column that the user gave by its name or its number."""
    if name is None:
        return None
    if name.isdecimal() and 1 <= int(name) <= width:
        return int(name) - 1
    if not header:
        raise UserError(f"{option} is {name}; for {path} it must be a number from 1 to {width}.")
    return find_columns(header, [Column.named(option, name, ())], path)[0]


def conllu_tag_place(tags: Column, path: Path) -> int:
    return named_place(TAG_OPTION, tags.names[0] if tags.is_given else "upos", FIELDS, len(FIELDS), path) or 0


def conll_tag_place(
    tags: Column, header: Sequence[str], columns: Sequence[Sequence[str]], word_at: int, path: Path
) -> int:
    """The column that the user or the header names, or else the only one that holds no words, ids or BIO labels."""
    if not header and (len(columns), word_at) == (len(FIELDS), FORM):
        header = FIELDS
    if tags.is_given:
        place = named_place(TAG_OPTION, tags.names[0], header, len(columns), path)
    else:
        (place,) = find_columns(header, [tags], path)
    if place == word_at:
        raise UserError(f"{path}: {TAG_OPTION} names the column of the words.")
    if place is not None:
        return place
    others = [
        place
        for place, cells in enumerate(columns)
        if place != word_at and not (holds_ids(cells) or _holds_labels(cells))
    ]
    if not others:
        raise UserError(f"{path} has no column of tags beside its words. {NEEDS_TAGS}")
    if len(others) > 1:
        numbers = " or ".join(str(place + 1) for place in others)
        raise UserError(f"The tags of {path} may be in column {numbers}. Choose one with {TAG_OPTION}.")
    return others[0]


def _holds_labels(cells: Sequence[str]) -> bool:
    return 2 * sum(bool(TAG.fullmatch(cell)) for cell in cells) > len(cells)


def _cells(line: str) -> list[str]:
    if "\t" not in line.strip():
        return line.split()
    cells = [cell.strip() for cell in line.strip().split("\t")]
    remove_spreadsheet_quotes([cells])
    return cells


def has_word_lines(path: Path, encoding: str, **hint: str) -> bool:
    """Whether nearly all of a text file's first lines hold the same number of single words, and at least two."""
    with open_text(path, encoding, **hint) as file:
        top = list(islice(checked_lines(file, path), _LINES_TO_JUDGE))
    if format_suffix(path) == CONLLU_SUFFIX or is_conllu(top):
        return True
    rows = _word_rows(top)
    width = _usual_width(rows)
    regular = sum(len(cells) == width and not any(" " in cell for cell in cells) for cells in rows)
    return width > 1 and regular > max(0.8 * len(rows), 1)


def _word_rows(top: list[str]) -> list[list[str]]:
    return [_cells(line) for line in top if not (line.isspace() or line.startswith("#") or "-DOCSTART-" in line)]


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    widths = list(map(len, rows))
    return max(set(widths), key=widths.count, default=0)


def read_word_lines(
    path: Path, words: Column, tags: TagColumn, encoding: str, reading: Reading, **hint: str
) -> Iterator[TaggedSentence]:
    """Stream the sentences. One that starts a document has a comment whose key starts with `newdoc`."""
    with open_text(path, encoding, **hint) as file:
        top = list(islice(rest := checked_lines(file, path), _LINES_TO_JUDGE))
        if format_suffix(path) == CONLLU_SUFFIX or is_conllu(top):
            yield from _read_conllu(chain(top, rest), path, tags, reading)
        else:
            yield from _read_conll(top, rest, path, words, tags, reading)


def word_line_rows(
    path: Path, columns: Sequence[Column], tags: TagColumn, encoding: str, reading: Reading
) -> Iterator[Row]:
    """A table whose first column is the tagged text. The others are keys of comments such as `# label = question`."""
    records = [
        {key: value for key, value in sentence.comments.items() if value} | {"text": sentence.text}
        for sentence in read_word_lines(path, columns[0], tags, encoding, reading)
    ]
    text = Column(columns[0].option, ("text",))
    others = (replace(column, names=("",), is_given=False) if column is tags else column for column in columns[1:])
    return rows_of_mixed_records(records, [text, *others], reading, path)


def _read_conllu(lines: Iterable[str], path: Path, tags: TagColumn, reading: Reading) -> Iterator[TaggedSentence]:
    tag_at = conllu_tag_place(tags, path)
    comments: dict[str, str] = {}
    reading.taken[TAG_OPTION] = FIELDS[tag_at]
    for sentence in conllu_sentences(lines, path):
        comments |= sentence.comments
        if not sentence.words:
            continue
        names = [cells[tag_at].strip() or NO_TAG for cells in sentence.words]
        if tags.splits_contractions:
            text = TaggedText.of([cells[FORM] for cells in sentence.words], names)
        else:
            names = [names[min(first, len(names) - 1)] for first in sentence.first_words]
            spaces = [token.endswith(" ") for token in sentence.tokens]
            text = TaggedText.of([token.rstrip() for token in sentence.tokens], names, spaces)
        yield TaggedSentence(text, comments)
        comments = {}


def _read_conll(
    top: list[str], rest: Iterator[str], path: Path, words: Column, tags: Column, reading: Reading
) -> Iterator[TaggedSentence]:
    sample = _word_rows(top)
    width = _usual_width(sample)
    sample = [cells for cells in sample if len(cells) == width]
    names = [cell.lower() for cell in sample[0]]
    has_header = any(name in WORD_HEADERS for name in names) and (
        any(name in (*TAG_HEADERS, "tag", "tags") for name in names) or tags.names[0] in sample[0]
    )
    header = sample.pop(0) if has_header else []
    columns = list(zip(*sample, strict=True))
    word_at = named_place(words.option, words.names[0] if words.is_given else None, header, width, path)
    if word_at is None:
        named = [place for place, name in enumerate(names) if has_header and name in WORD_HEADERS]
        word_at = next(iter(named or [place for place in range(width) if not holds_ids(columns[place])]), 0)
    tag_at = conll_tag_place(tags, header, columns, word_at, path)
    reading.taken |= {words.option: str(word_at + 1), TAG_OPTION: str(tag_at + 1)}

    comments: dict[str, str] = {}
    for is_gap, group in groupby(enumerate(chain(top, rest), start=1), key=lambda line: line[1].isspace()):
        rows: list[list[str]] = []
        for number, line in () if is_gap else group:
            cells = _cells(line)
            if "-DOCSTART-" in cells:
                comments["newdoc"] = ""
            elif line.startswith("#") and (len(cells) != width or (not rows and "=" in line)):  # else # is a word
                key, _, value = line[1:].partition("=")
                comments[key.strip()] = value.strip()
            elif len(cells) != width:
                raise UserError(f"{path}, line {number}, has {len(cells)} columns where the other lines have {width}.")
            elif cells != header:
                rows.append(cells)
        if rows:
            spelled, given = [cells[word_at] for cells in rows], [cells[tag_at] or NO_TAG for cells in rows]
            yield TaggedSentence(TaggedText.of(spelled, given), comments)
            comments = {}
