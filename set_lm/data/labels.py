"""Labels as people type them, and as annotation tools export them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from .columns import Column

# Prodigy records the annotator's verdict on each suggested label.
VERDICT_COLUMN = Column("its verdict", ("answer",), required=False)
SKIPPED_REJECTED = "skipped {} rows whose answer is reject or ignore"

_WHOLE_NUMBER = re.compile(r"(-?\d+)(?:\.0+|,00?|(?:\.0+)?[eE]\+00)")
_FRACTION = re.compile(r"[-+−]?(?:\d*[.,]\d+(?:[eE][-+]?\d+)?|\d+[eE]-\d+) ?%?")
_LIST_ITEM = re.compile(r"""'[^']*'|"[^"]*"|-?\d[\d.]*+|True|False|true|false""")
_WRITTEN_LIST = re.compile(rf"[\[({{] ?(?:(?:{_LIST_ITEM.pattern})[, ]*+)*+[\])}}]")
_LIST_SEPARATOR = re.compile(r"[#,;|]")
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
        cell = [item.strip("'\"") for item in _LIST_ITEM.findall(text)] if _WRITTEN_LIST.fullmatch(text) else [text]
    return list(filter(None, map(label_text, cell)))


def is_rejected(verdict: Any) -> bool:
    return verdict in ("reject", "ignore")


def is_fraction(label: str) -> bool:
    return bool(_FRACTION.fullmatch(label))


def _parts(label: str, separator: re.Pattern[str]) -> list[str]:
    return list(filter(None, map(str.strip, separator.split(label.strip("[]{}")))))


def joined_label(labels: Collection[str]) -> str | None:
    """The first label that is really several, such as `good#urgent`.

    The name of one class may have parts too, as in `food#price` or `Paris, France`. We take a label for a list only if
    one of its parts is also a label by itself, or stands at different positions in different labels.
    """
    alone = {label.strip("[]{}") for label in labels}
    places = defaultdict(set)
    for label in labels:
        for place, part in enumerate(_parts(label, _LIST_SEPARATOR)):
            places[part].add(place)
    for label in labels:
        items, words = _parts(label, _LIST_SEPARATOR), _parts(label, _WORD_SEPARATOR)
        if len(items) > 1 and any(item in alone or len(places[item]) > 1 for item in items):
            return label
        if len(words) > 1 and (alone.issuperset(words) or set(label) <= set("01 ")):
            return label
    return None


def spellings(labels: Iterable[str]) -> dict[str, str]:
    """Map each case-folded label to its commonest spelling. Numbers come first, and then the rest alphabetically."""
    commonest: dict[str, str] = {}
    for label, _ in Counter(labels).most_common():
        commonest.setdefault(label.casefold(), label)
    numbers_by_value = sorted(commonest, key=lambda key: (len(key), key) if key.isdecimal() else (1 << 30, key))
    return {key: commonest[key] for key in numbers_by_value}
