"""Labels as people type them, and as annotation tools export them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from set_lm.errors import UserError

from .columns import Column
from .delimited import Row
from .reading import Reading
from .tables import JSON_SUFFIXES

# Prodigy records the annotator's verdict on each suggested label.
VERDICT_COLUMN = Column("its verdict", ("answer",), required=False)

_WHOLE_NUMBER = re.compile(r"(-?\d+)(?:\.0+|,00?|(?:\.0+)?[eE]\+00)")
_FRACTION = re.compile(r"[-+−]?(?:\d*[.,]\d+(?:[eE][-+]?\d+)?|\d+[eE]-\d+) ?%?")
_LIST_ITEM = re.compile(r"""'[^']*'|"[^"]*"|-?\d[\d.]*+|True|False|true|false""")
_WRITTEN_LIST = re.compile(rf"[\[({{] ?(?:(?:{_LIST_ITEM.pattern})[, ]*+)*+[\])}}]")
_INTERVAL = re.compile(r"\(.*\]|\[.*\)")  # (0, 10] is how pandas names a bin
_PLAIN_LIST = re.compile(r"\[[^][,]*,[^][]*\]|\{[^,]*,.*\}|[01](?:[, ]+[01])+")  # [a, b], {a: 1, b: 0} or 1 0 1
_LIST_SEPARATOR = re.compile(r"[#;|]|,(?! |\d{3}(?!\d))")  # a comma before a space or thousands is usual in a name
_COMMA = re.compile(", ")
_WORD_SEPARATOR = re.compile(r" and |[ +/&]")


def cell_text(cell: Any) -> str:
    """A cell as one line of text. Spreadsheets turn 1 into 1.0, and missing values into NaN."""
    if isinstance(cell, str):
        return " ".join(cell.split())
    if cell is None or (isinstance(cell, float) and cell != cell):
        return ""
    return cell_text(str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell))


def label_text(cell: Any) -> str:
    """A label in one spelling: full-width characters become plain ones, and 1.0 or 1,00 becomes 1."""
    text = unicodedata.normalize("NFKC", cell_text(cell))
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def labels_in(cell: Any) -> list[str]:
    """The labels in a cell, which holds one label or a list. A text file spells a list as ['good'] or [1 0 1]."""
    if not isinstance(cell, list):
        text = label_text(cell)
        is_list = _WRITTEN_LIST.fullmatch(text) and not _INTERVAL.fullmatch(text)
        cell = [item.strip("'\"") for item in _LIST_ITEM.findall(text)] if is_list else [text]
    return list(filter(None, map(label_text, cell)))


def _is_rejected(verdict: Any) -> bool:
    return verdict in ("reject", "ignore")


def accepted_rows(rows: Iterable[Row], reading: Reading) -> Iterable[Row]:
    """Leave out the rows that Prodigy's annotator turned down. The last cell of each row is `VERDICT_COLUMN`'s.

    Other data has a column called `answer` too, so it counts only if it holds nothing but Prodigy's three verdicts.
    """
    rows = iter(rows)
    first = list(islice(rows, 1))  # the header is known after the first row
    if VERDICT_COLUMN.option not in reading.taken:
        return chain(first, rows)
    table = [*first, *rows]
    answers = {cell_text(cells[-1]) for _, cells in table} - {""}
    is_marked = "_input_hash" in reading.header
    if reading.verbatim or not (is_marked or ("accept" in answers and answers <= {"accept", "reject", "ignore"})):
        del reading.taken[VERDICT_COLUMN.option]
        return table
    for number in (number for number, cells in table if _is_rejected(cells[-1])):
        if not (is_marked or any(suffix in reading.name.lower() for suffix in JSON_SUFFIXES)):
            raise UserError(
                f"{reading.name}, row {number}: its answer may mean that an annotator turned the row down. If so, "
                "delete the rows whose answer is reject or ignore. If not, rename the column 'answer'."
            )
        reading.count("skipped {} rows whose answer is reject or ignore", number)
    return [row for row in table if not _is_rejected(row[1][-1])]


def is_fraction(label: str) -> bool:
    return bool(_FRACTION.fullmatch(label))


def _parts(label: str, separator: re.Pattern[str]) -> list[str]:
    return list(filter(None, map(str.strip, separator.split(label.strip("[]{}")))))


def joined_label(labels: Collection[str]) -> str | None:
    """The first label that is really several, such as `good#urgent`.

    The name of one class may have parts too, as in `food#price` or `Paris, France`. We take a label for a list only if
    one of its parts is also a label by itself, or stands at different positions in different labels. Names often have
    a comma, so there the other parts must recur as well. They seldom have a semicolon, so there one recurring part
    is enough.
    """
    alone = {label.strip("[]{}") for label in labels}

    def lists(separator: re.Pattern[str]) -> Iterator[tuple[str, list[bool], bool]]:
        """Each label with parts, whether each part recurs, and whether one of them stands alone or moves."""
        parts = {label: list(dict.fromkeys(_parts(label, separator))) for label in labels}
        places = defaultdict(list)
        for items in parts.values():
            for place, item in enumerate(items):
                places[item].append(place)
        free = alone | {item for item in places if len(set(places[item])) > 1}
        for label, items in parts.items():
            if len(items) > 1:
                yield label, [len(places[item]) > 1 for item in items], not free.isdisjoint(items)

    def is_list_by_itself(label: str) -> bool:
        words = _parts(label, _WORD_SEPARATOR)
        return bool(_PLAIN_LIST.fullmatch(label)) or (len(words) > 1 and alone.issuperset(words))

    joined = {label for label, recur, is_free in lists(_LIST_SEPARATOR) if is_free or (";" in label and any(recur))}
    joined |= {label for label, recur, is_free in lists(_COMMA) if is_free and all(recur)}
    return next((label for label in labels if label in joined or is_list_by_itself(label)), None)


def spellings(labels: Iterable[str]) -> dict[str, str]:
    """Map each case-folded label to its commonest spelling. Numbers come first, and then the rest alphabetically."""
    commonest: dict[str, str] = {}
    for label, _ in Counter(labels).most_common():
        commonest.setdefault(label.casefold(), label)
    numbers_by_value = sorted(commonest, key=lambda key: (len(key), key) if key.isdecimal() else (1 << 30, key))
    return {key: commonest[key] for key in numbers_by_value}
