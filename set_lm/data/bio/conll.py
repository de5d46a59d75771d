"""Reading CoNLL files, which have one word on each line. Columns may come in any order, and extra ones are ignored."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise, takewhile
from pathlib import Path

from set_lm.errors import UserError
from set_lm.progress import counted

from ..columns import TAG_OPTION, Column
from ..delimited import remove_spreadsheet_quotes
from ..headers import SKIPPED_COMMENTS
from ..reading import Reading, listed
from ..tables import ERROR_CELLS
from ..word_lines import WORD_HEADERS, conll_tag_place, named_place
from .id_columns import Line, holds_ids, split_by_ids
from .spans import TAG, Sentence, spans_of, tagged_sentence

_SENTENCE_COMMENT = re.compile(r"#\s*(?:sent_id|id|text)\s*=", re.IGNORECASE)
_CONLLU_ID = re.compile(r"(\d+)(?:([-.])\d+)?")
_CONLLU_COLUMNS = 10
_TITLE_LINES = 5
LONG_SENTENCE = 200  # words
SKIPPED_ERRORS = "skipped {} sentences with a spreadsheet's error, such as #N/A, in place of their words"


def _commonest(widths: Iterable[int]) -> int:
    return next((width for width, _ in Counter(widths).most_common(1)), 0)


def _is_break(cells: list[str]) -> bool:
    return not cells or "-DOCSTART-" in cells


def _is_plain(cells: list[str]) -> bool:
    """Whether the line certainly holds a word: it is no sentence break, and does not start with #."""
    return not (_is_break(cells) or cells[0].startswith("#"))


def _cells_of(lines: list[str]) -> list[Line]:
    """Split each line at its tabs, or at spaces if it has none. A last cell such as `B-Firm Name` stays whole."""
    has_tabs = ["\t" in line.strip() for line in lines]
    rows = [
        [cell.strip() for cell in line.strip().split("\t")] if is_tabbed else line.split()
        for line, is_tabbed in zip(lines, has_tabs, strict=True)
    ]
    if any(has_tabs) and not any('""' in cells for cells in rows):
        remove_spreadsheet_quotes(rows)
    width = _commonest(len(cells) for cells in rows if _is_plain(cells) and cells[-1] == "O")
    for cells, is_tabbed in zip(rows, has_tabs, strict=True):
        if len(cells) > width > 1 and not is_tabbed and TAG.fullmatch(tag := " ".join(cells[width - 1 :])):
            cells[width - 1 :] = [tag]
    return list(enumerate(rows, start=1))


def _without_extra_tokens(rows: list[Line]) -> list[Line]:
    """Drop CoNLL-U's multiword tokens (a line 5-6 for `isn't`, before its two words) and empty nodes (8.1)."""
    if not all(_CONLLU_ID.fullmatch(cells[0]) for _, cells in rows if _is_plain(cells)):
        return rows  # the first column holds no word numbers, so 2-1 is a word

    def is_extra(cells: list[str], following: list[str]) -> bool:
        if len(cells) < 3 or not (match := _CONLLU_ID.fullmatch(cells[0])) or not match[2]:
            return False
        return following[:1] == [match[1]] if match[2] == "-" else len(cells) >= _CONLLU_COLUMNS

    return [row for row, following in pairwise([*rows, (0, [])]) if not is_extra(row[1], following[1])]


def looks_like_conll(lines: list[str]) -> bool:
    """Whether most of the first lines have the same number of cells, and a BIO tag among them."""
    _, top = _header_and_rest(_cells_of(lines[:500]))
    rows = [cells for _, cells in _without_extra_tokens(top) if _is_plain(cells)]
    widths = Counter(len(cells) for cells in rows if len(cells) > 1 and any(map(TAG.fullmatch, cells)))
    return any(count > 0.7 * len(rows) for count in widths.values())


def read_conll(
    lines: list[str],
    path: Path,
    label_column: str | None,
    text_column: str | None,
    reading: Reading,
    tags: Column | None = None,
) -> list[Sentence]:
    header, rows = _header_and_rest(_cells_of(lines))
    rows = _without_extra_tokens(rows)
    plain = [(number, cells) for number, cells in rows if _is_plain(cells)]
    width = _commonest(len(cells) for _, cells in plain)
    if width < 2:
        raise UserError(f"{path} needs a word and a tag on each line.")
    if odd := next((line for line in plain if len(line[1]) != width), None):
        raise UserError(f"{path}, line {odd[0]}, has {len(odd[1])} columns where the other lines have {width}.")
    header = header if len(header) == width else []
    columns = list(zip(*(cells for _, cells in plain), strict=True))
    word_at = named_place("--text_column", text_column, header, width, path)
    tag_at = named_place("--label_column", label_column, header, width, path)
    if word_at is not None and word_at == tag_at:
        raise UserError(f"{path}: --text_column and --label_column name the same column.")
    with_tags = _tag_columns(columns, word_at)
    if tag_at is None:
        tag_at = _last_tag_column(columns, with_tags, path, reading)
    if word_at is None:
        word_at = _word_column(columns, header, tag_at, with_tags)
    if not any(columns[word_at]):
        raise UserError(f"{path} has no words in column {word_at + 1}. Name their column with --text_column.")
    reading.taken = {"--text_column": str(word_at + 1), "--label_column": str(tag_at + 1)}
    input_places = [conll_tag_place(tags, header, columns, word_at, path)] if tags else []
    if input_places:
        reading.taken[TAG_OPTION] = str(input_places[0] + 1)
    reading.header = [str(place + 1) for place in range(width)]

    blocks = _blocks(rows, width, word_at, tag_at, reading)
    blocks = split_by_ids(blocks, {*range(width)} - {word_at, tag_at, *with_tags, *input_places}, word_at)
    if len(blocks) == 1 and len(blocks[0]) > LONG_SENTENCE:
        reading.remarks.append(
            f"no empty line separates its {len(blocks[0]):,} words, so they were read as one sentence"
        )
    first_lines = {cells[tag_at]: number for block in blocks[::-1] for number, cells in block[::-1]}
    _check_tags(first_lines, lines, path)
    sentences = []
    for block in counted(blocks, f"Reading {reading.name}", len(blocks)):
        words = [cells[word_at] for _, cells in block]
        if ERROR_CELLS.isdisjoint(words):
            given = (cells[place] for place in input_places for _, cells in block)
            sentences.append(tagged_sentence(words, [cells[tag_at] for _, cells in block], path, input_tags=given))
        else:
            reading.count(SKIPPED_ERRORS, next(number for number, cells in block if cells[word_at] in ERROR_CELLS))
    return sentences


def _check_tags(first_lines: dict[str, int], lines: list[str], path: Path) -> None:
    """Refuse what is no tag, and what may be a tag and a stray cell. `first_lines` says where each tag first occurs."""
    roles = {tag[2:].casefold() for tag in first_lines}
    for tag, number in sorted(first_lines.items(), key=lambda entry: entry[1]):
        spans_of([tag], f"{path}, line {number}")
        start, _, rest = tag.partition(" ")
        if rest and "\t" not in lines[number - 1].strip() and (start[2:].casefold() in roles or not rest[0].isalpha()):
            raise UserError(
                f"{path}, line {number}, has {rest!r} after the tag {start}. Remove it, or if it is part of the "
                "role's name, separate the columns with tabs."
            )


def _header_and_rest(rows: list[Line]) -> tuple[list[str], list[Line]]:
    """The header, if there is one, and the lines without a title above it.

    A header that concatenated files repeat ends a sentence.
    """
    plain = (line for line in rows if _is_plain(line[1]))
    above_tags = list(takewhile(lambda line: not any(map(TAG.fullmatch, line[1])), islice(plain, _TITLE_LINES + 1)))
    headers = [line for line in above_tags if any(cell.lower() in WORD_HEADERS for cell in line[1])]
    if not headers:
        return [], rows
    start, header = headers[-1]
    names = list(map(str.lower, header))
    return header, [
        (number, [] if number < start or list(map(str.lower, cells)) == names else cells) for number, cells in rows
    ]


def _tag_columns(columns: Sequence[Sequence[str]], word_at: int | None) -> list[int]:
    """The indices of the columns that hold tags, even with a few typing errors among them."""
    counts = {
        place: sum(count for cell, count in Counter(column).items() if TAG.fullmatch(cell))
        for place, column in enumerate(columns)
        if place != word_at
    }
    return [place for place, count in counts.items() if count >= 0.8 * max(counts.values())]


def _last_tag_column(columns: Sequence[Sequence[str]], with_tags: list[int], path: Path, reading: Reading) -> int:
    """Choose the last column of tags, where CoNLL-2003 has its entities. Refuse two columns that share a role."""
    *others, last = with_tags
    roles = {
        place: sorted({tag[2:] for tag in set(columns[place]) if TAG.fullmatch(tag)} - {""}) for place in with_tags
    }
    for other in others:
        if shared := sorted({*roles[other]} & {*roles[last]}):
            raise UserError(
                f"{path} has the roles {listed(shared)} in both column {other + 1} and column {last + 1}, as nested "
                "spans or a model's output have. Choose one with --label_column."
            )
        reading.remarks.append(
            f"took the tags from column {last + 1} ({listed(roles[last]) or 'only O'}). Column {other + 1} holds tags "
            f"too ({listed(roles[other]) or 'only O'}); --label_column {other + 1} takes those"
        )
    return last


def _word_column(columns: Sequence[Sequence[str]], header: list[str], tag_at: int, with_tags: list[int]) -> int:
    """The column that the header names as the words, or else the first that holds neither tags nor ids."""
    others = [place for place in range(len(columns)) if place != tag_at]
    named = [place for name in WORD_HEADERS for place in others if header and header[place].lower() == name]
    candidates = named or [place for place in others if place not in with_tags] or others
    return next((place for place in candidates if not holds_ids(columns[place])), candidates[0])


def _blocks(rows: list[Line], width: int, word_at: int, tag_at: int, reading: Reading) -> list[list[Line]]:
    """Group the lines that hold words into sentences."""
    blocks: list[list[Line]] = [[]]
    for number, cells in rows:
        if _is_break(cells):
            blocks.append([])
        elif _is_plain(cells):
            blocks[-1].append((number, cells))
        elif _SENTENCE_COMMENT.match(" ".join(cells)):
            blocks.append([])
        elif len(cells) == width and _is_word(cells, word_at, tag_at, within_sentence=bool(blocks[-1])):
            blocks[-1].append((number, cells))
        elif blocks[-1]:  # comments before a sentence are usual in this format, and need no note
            reading.count(SKIPPED_COMMENTS, number)
    return list(filter(None, blocks))


def _is_word(cells: list[str], word_at: int, tag_at: int, within_sentence: bool) -> bool:
    """Whether a line that starts with # is a word. A hashtag with a mistyped tag counts, so that it is reported."""
    is_hashtag = within_sentence and len(cells[0]) > 1
    return (word_at == 0 or cells[0] != "#") and (is_hashtag or bool(TAG.fullmatch(cells[tag_at])))
