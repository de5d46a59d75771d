"""Labels as people type them, and as annotation tools export them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice
from typing import Any

from set_lm.errors import UserError
from set_lm.text.tagged_text import TaggedText

from .columns import Column
from .delimited import Row
from .reading import Reading
from .tables import JSON_SUFFIXES

# Prodigy records the annotator's verdict on each suggested label.
VERDICT_COLUMN = Column("its verdict", ("answer",), required=False)

_WHOLE_NUMBER = re.compile(r"(-?\d+)(?:\.0+|,00?|(?:\.0+)?[eE]\+00)")


def cell_text(cell: Any) -> str:
    """A cell as one line of text. Spreadsheets turn 1 into 1.0, and missing values into NaN."""
    if isinstance(cell, str):
        return cell if isinstance(cell, TaggedText) else " ".join(cell.split())
    if cell is None or (isinstance(cell, float) and cell != cell):
        return ""
    return cell_text(str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell))


def label_text(cell: Any) -> str:
    """A label in one spelling: full-width characters become plain ones, and 1.0 or 1,00 becomes 1."""
    text = unicodedata.normalize("NFKC", cell_text(cell))
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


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


def spellings(labels: Iterable[str]) -> dict[str, str]:
    """Map each case-folded label to its commonest spelling. Numbers come first, and then the rest alphabetically."""
    commonest: dict[str, str] = {}
    for label, _ in Counter(labels).most_common():
        commonest.setdefault(label.casefold(), label)
    numbers_by_value = sorted(commonest, key=lambda key: (len(key), key) if key.isdecimal() else (1 << 30, key))
    return {key: commonest[key] for key in numbers_by_value}
