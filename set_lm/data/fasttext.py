"""fastText's files, in which each line is a text with words such as `__label__good` in it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from .columns import Column, has_columns
from .delimited import HEADER_ROWS, Row
from .reading import Reading
from .textfile import checked_lines, open_text

# fastText's own scripts leave a comma between the label and the text.
_LABEL = re.compile(r"(?<!\S)__label__(\S+?)(?:\s*,)?(?!\S)", re.IGNORECASE)
_CELL_EDGE = re.compile(r'[,;|\t"]')


def is_fasttext_file(path: Path, encoding: str, columns: Sequence[Column] = (), **hint: str) -> bool:
    with open_text(path, encoding, **hint) as file:
        return is_fasttext(checked_lines(file, path), columns)


def is_fasttext(lines: Iterable[str], columns: Sequence[Column] = ()) -> bool:
    """Whether most of the first lines have a label. A table with such labels in its cells is something else."""
    top = [line for line in islice(lines, HEADER_ROWS) if not line.isspace()]
    others = [line for line in top if not (label := _LABEL.search(line)) or _CELL_EDGE.search(label[1])]
    has_header = columns and any(has_columns(_CELL_EDGE.split(line), columns) for line in others)
    return 2 * len(others) < len(top) and not has_header


def read_fasttext(path: Path, columns: Sequence[Column], encoding: str, reading: Reading, **hint: str) -> Iterator[Row]:
    """The columns are `text` and `label`, which holds a list if the line has several labels."""
    places = reading.find(["text", "label"], columns, path)
    with open_text(path, encoding, **hint) as file:
        for number, line in enumerate(checked_lines(file, path), start=1):
            if not line.isspace():
                parts = _LABEL.split(line)
                labels = parts[1::2]
                cells = "".join(parts[::2]).strip(), labels if len(labels) > 1 else "".join(labels)
                reading.whole_row = ("text", "label"), cells
                yield number, [None if place is None else cells[place] for place in places]
