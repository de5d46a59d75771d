"""Labels that are amounts, as spreadsheets write them: 3.8, 3,8, $1,250,000 or 12%."""

import math
import re
from collections.abc import Mapping

from set_lm.errors import UserError

MISSING_NUMBERS = ("nan", "na", "n/a", "null", "none")
_FRACTION = re.compile(r"[-+−]?(?:\d*[.,]\d+(?:[eE][-+]?\d+)?|\d+[eE]-\d+) ?%?")
_UNIT = re.compile(r"[$€£¥%]")


def _number_pattern(decimal_mark: str, thousands_mark: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands_mark} ']\d{{3}})+)"
    return re.compile(rf"[-+]?(?:{whole}(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+)(?:[eE][-+]?\d+)?")


_PATTERN_BY_DECIMAL_MARK = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def is_fraction(label: str) -> bool:
    return bool(_FRACTION.fullmatch(label))


def _value(text: str, decimal_mark: str) -> float | None:
    bare = _UNIT.sub("", text, count=1).replace("−", "-").strip()
    if bare[:1] + bare[-1:] == "()":  # accountants write a negative amount in brackets
        bare = f"-{bare[1:-1]}"
    if not _PATTERN_BY_DECIMAL_MARK[decimal_mark].fullmatch(bare):
        return None
    value = float(re.sub(rf"[^-+\deE{decimal_mark}]", "", bare).replace(",", "."))
    return value if math.isfinite(value) and abs(value) < 1e30 else None  # the model computes in float32


def is_number(text: str) -> bool:
    return any(_value(text, mark) is not None for mark in _PATTERN_BY_DECIMAL_MARK)


def read_numbers(first_rows: Mapping[str, int], where: object) -> dict[str, float]:
    """The value of each text, which comes with the first row that has it. All share one decimal mark and one unit."""

    def refused(text: str, cause: str) -> UserError:
        return UserError(f"{where}, row {first_rows[text]}: the label {text[:60]!r} {cause}")

    readings = [
        {text: value for text in first_rows if (value := _value(text, mark)) is not None}
        for mark in _PATTERN_BY_DECIMAL_MARK
    ]
    values = max(readings, key=len)
    if odd := next((text for text in first_rows if text not in values), None):
        cause = "has another decimal mark than the other rows" if is_number(odd) else "is not a number"
        raise refused(odd, f"{cause}. A regression needs a number in each row, or an empty cell.")
    if len(readings[0]) == len(readings[1]) and (odd := next((text for text in values if "," in text), None)):
        raise refused(odd, "has a comma that may mark decimals or thousands. Write the numbers without commas.")
    by_unit = {"".join(_UNIT.findall(text)): text for text in reversed(values) if values[text]}
    if len(by_unit) > 1:
        first, odd = sorted(by_unit.values(), key=first_rows.__getitem__)[:2]
        raise refused(odd, f"has another unit than {first!r}. Write all numbers in one unit.")
    return values
