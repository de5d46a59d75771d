"""Labels as people type them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

_WHOLE_NUMBER = re.compile(r"(-?\d+)(?:\.0+|,00?|(?:\.0+)?[eE]\+00)")


def cell_text(cell: Any) -> str:
    """A cell as one line of text. Spreadsheets turn 1 into 1.0, and missing values into NaN."""
    if cell is None or (isinstance(cell, float) and cell != cell):
        return ""
    return " ".join(str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).split())


def label_text(cell: Any) -> str:
    text = unicodedata.normalize("NFKC", cell_text(cell))
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def spellings(labels: Iterable[str]) -> dict[str, str]:
    """The commonest spelling of each label, by its case-folded form, in an order that ignores case."""
    commonest: dict[str, str] = {}
    for label, _ in Counter(labels).most_common():
        commonest.setdefault(label.casefold(), label)
    numbers_by_value = sorted(commonest, key=lambda key: (len(key), key) if key.isdecimal() else (1 << 30, key))
    return {key: commonest[key] for key in numbers_by_value}
