"""Finding the header among the rows of a CSV file or a worksheet, and taking the asked-for cells of the other rows."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from set_lm.errors import UserError

from .columns import Column, has_column, has_columns, is_blank, name_key
from .delimited import HEADER_ROWS, CommentCells, Row
from .reading import Reading, listed

COMMENT = re.compile(r"#+(?:\s|$)")  # a hashtag is not a comment
SKIPPED_COMMENTS = "skipped {} comment lines"
KEPT_COMMENTS = "read {} lines that start with # as rows, not as comments"
_LONGEST_NAME = 100  # a longer cell is not taken for a column's name
_WORDS_IN_NAME = 2
_NUMBER = re.compile(r"[-+]?[\d.,]+")


def filled(cells: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def _opens_comment(cell: Any) -> bool:
    return isinstance(cell, str) and bool(COMMENT.match(cell))


def _header_index(top: list[Row], columns: Sequence[Column]) -> int:
    """Find the header: the first row with the columns' names that has only shorter rows, such as titles, above it.

    If there is none, it is the first of the rows with the most cells.
    """
    # A header may open with a column called "#", but a comment that happens to hold a column's name is no header.
    is_comment = [_opens_comment(cells[0]) and not has_columns(cells, columns) for _, cells in top]
    sizes = [0 if skip else filled(cells) for skip, (_, cells) in zip(is_comment, top, strict=True)]
    named = (i for i, (_, cells) in enumerate(top) if has_columns(cells, columns))
    return next((i for i in named if max(sizes[:i], default=0) < max(sizes[i], 2)), sizes.index(max(sizes)))


def _is_header(row: Row, below: list[Sequence[Any]], columns: Sequence[Column], path: Path) -> bool:
    """Whether the row holds names. It can be data only if the user gave every column that is needed as a number."""
    number, cells = row
    needed = [column for column in columns if column.required]
    below = [other for other in below if other != cells]

    def cells_under(place: int) -> list[Any]:
        return [other[place] for other in below if place < len(other) and not is_blank(other[place])]

    if has_columns(cells, needed):
        # By chance, a row of data may hold the name of the texts' column: as its id, or as a label like `question`.
        place = next(place for place, cell in enumerate(cells) if has_column([cell], needed[0]))
        under = cells_under(place)
        is_id = _is_number(cells[place]) and all(map(_is_number, under))
        is_label = len(needed) == 1 and cells[place] in under and not all(map(_is_like_name, cells))
        if not (is_id or is_label):
            return True
        if any(column.number is None for column in needed):
            raise UserError(
                f"{path} seems to have no header, since the rows below row {number} are like it. Add a header row, "
                f"or give each column's number, counted from 1, as in {needed[0].option} 1."
            )
    if any(column.number is None for column in needed):
        return True
    is_new = [cell not in cells_under(place) for place, cell in enumerate(cells)]
    usual = {name_key(name) for column in needed for name in column.usual}
    names = [cell for cell in cells if not is_blank(cell)]
    if not (all(is_new) and all(map(_is_like_name, names))):
        return False
    if any(name_key(name) in usual for name in names):
        return True
    if len(names) > 1 and 2 * sum(all(map(_is_like_name, other)) for other in below) < len(below):
        raise UserError(
            f"{path}, row {number}, may be a header or an example: it holds {listed([repr(name) for name in names])}. "
            "If it is a header, give the columns by these names, not by number. If not, add a header row above it."
        )
    return False


def _is_number(cell: Any) -> bool:
    return bool(_NUMBER.fullmatch(str(cell).strip()))


def _is_like_name(cell: Any) -> bool:
    return isinstance(cell, str) and len(cell.split()) <= _WORDS_IN_NAME and not _is_number(cell)


def _is_header_again(cells: Sequence[Any], header: Sequence[Any], columns: Sequence[Column]) -> bool:
    """Whether a row repeats the header, as in files that were joined. Its spelling and order may differ.

    A row with only one name must repeat the header exactly, since that name may be a text.
    """
    before, now = ({name_key(str(cell)) for cell in row if not is_blank(cell)} for row in (header, cells))
    needs_several = sum(column.required and column.number is None for column in columns) > 1
    return now == before or (needs_several and has_columns(cells, columns)) if len(now) > 1 else cells == header


def below_header(
    rows: Iterator[Row], columns: Sequence[Column], path: Path, reading: Reading, delimiter: str = ""
) -> Iterator[Row]:
    top = list(islice(rows, HEADER_ROWS))
    if not top:
        return
    at = _header_index(top, columns)
    header, body = top[at][1], top[at + 1 :]
    if has_header := _is_header(top[at], [cells for _, cells in body], columns, path):
        places = reading.find(header, columns, path, may_lack_header=True)
    else:
        widths = Counter(len(cells) for _, cells in top)
        # A workbook leaves out the empty cells that end a row. In text, a row that is too wide has a stray separator.
        width = max(widths, key=lambda width: (widths[width], width)) if delimiter else max(widths)
        header, body = [str(number) for number in range(1, width + 1)], top
        places = reading.find(header, columns, path)
        reading.remarks.append(f"it has no header, so row {top[0][0]} was read like the others")
    names = {name_key(str(name)) for name in chain(header, *(column.names for column in columns)) if has_header}
    # Some programs end every row with a separator. If only one row is too wide, its text holds a separator.
    width = max(len(header), min((len(cells) for _, cells in body if not _opens_comment(cells[0])), default=0))
    # One cell shows whether a row may be a header. The last required column, usually the label, is quickest.
    probe = [place for place, column in zip(places, columns, strict=True) if column.required][-1] or 0
    for number, cells in chain(body, rows):
        cell = str(cells[probe if probe < len(cells) else 0])
        if len(cell) <= _LONGEST_NAME and name_key(cell) in names and _is_header_again(cells, header, columns):
            if len(header) == 1:
                reading.count("skipped {} rows that repeat the header", number)
            header, width = cells, len(cells) + width - len(header)
            places = reading.find(header, columns, f"{path}, line {number},")
            continue
        if len(cells) != len(header) or isinstance(cells, CommentCells):
            is_too_wide = len(cells) > width or filled(cells[len(header) :])
            is_misfit = len(header) > 1 and (is_too_wide or len(cells) < len(header))
            if isinstance(cells, CommentCells) or (is_misfit and _opens_comment(cells[0])):
                needed = max(place or 0 for place, column in zip(places, columns, strict=True) if column.required)
                if is_too_wide or len(cells) <= needed or not reading.keeps_comments:
                    reading.count(SKIPPED_COMMENTS, number)
                    continue
                reading.count(KEPT_COMMENTS, number)
            if delimiter and is_too_wide:
                raise UserError(
                    f"{path}, line {number}, has {len(cells)} cells and "
                    f"{'the header has' if has_header else 'most rows have'} {len(header)}. "
                    f"Put quotes around a cell that holds {delimiter!r}."
                )
            cells = [*cells, *[""] * (len(header) - len(cells))]
        reading.whole_row = header, cells
        yield number, [None if place is None else cells[place] for place in places]
