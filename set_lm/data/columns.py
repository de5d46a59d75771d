"""Finding a table's columns by the name that the user gave, or by their usual names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from set_lm.errors import UserError


@dataclass(frozen=True)
class Column:
    option: str  # the option that names this column
    names: tuple[str, ...]  # what it may be called
    required: bool = True
    ranked: int = 1  # the first `ranked` names win, in order; a header with two of the later names is ambiguous
    is_given: bool = False  # the user chose the name

    @classmethod
    def named(cls, option: str, given: str | None, usual: tuple[str, ...], required: bool = True) -> "Column":
        return cls(option, (given,), is_given=True) if given else cls(option, usual, required)


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Equal for names that differ only in case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\ufeff]+", "", name).casefold()


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _matches(header: Sequence[Any], column: Column) -> list[int]:
    if column.is_given and column.names[0] in header:
        return [place for place, name in enumerate(header) if name == column.names[0]]
    keys, wanted = [name_key(str(name)) for name in header], list(map(name_key, column.names))
    best = [key for key in wanted[: column.ranked] if key in keys][:1] or wanted
    return [place for place, key in enumerate(keys) if key in best]


def has_columns(header: Sequence[Any], columns: Sequence[Column]) -> bool:
    return all(_matches(header, column) for column in columns if column.required)


def find_columns(header: Sequence[Any], columns: Sequence[Column], where: object) -> list[int | None]:
    """The place of each column in `header`; None for an optional one that is absent."""
    # A column that the user named for one purpose is not also found, by its usual name, for another.
    given = {place for column in columns if column.is_given for place in _matches(header, column)}
    free = ["" if place in given else name for place, name in enumerate(header)]
    places: list[int | None] = []
    for column in columns:
        found = _matches(header if column.is_given else free, column)
        if len(found) > 1:
            names = " and ".join(repr(header[place]) for place in found)
            raise UserError(f"{where} has the columns {names}. Choose one with {column.option}, or rename the others.")
        if column.required and not found:
            seen = ", ".join(repr(str(cell)[:30]) for cell in header[:12] if not is_blank(cell)) or "nothing"
            naming = f"Name the column with {column.option}" if column.option.startswith("--") else "Rename the column"
            raise UserError(
                f"{where} has no column called {' or '.join(map(repr, column.names[:4]))}; its header holds {seen}. "
                f"{naming}, or add a header row if there is none."
            )
        if found and found[0] in places:
            other = columns[places.index(found[0])].option
            raise UserError(f"{where} has one column, {header[found[0]]!r}, for both {other} and {column.option}.")
        places.append(found[0] if found else None)
    return places
