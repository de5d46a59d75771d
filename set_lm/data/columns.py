"""Finding a table's columns by the name that the user gave, or by their usual names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from set_lm.errors import UserError

LABEL_OPTION, TAG_OPTION = "--label_column", "--tag_column"
_COLUMN_NUMBER = re.compile(r"[0-9]{1,6}")


class NoLabels(UserError):
    """A table has no labels at all, as is usual for the test set of a benchmark."""


@dataclass(frozen=True)
class Column:
    option: str  # the option that names this column
    names: tuple[str, ...]  # what it may be called
    required: bool = True
    ranked: int = 1  # the first `ranked` names win, in order; a header with two of the later names is ambiguous
    is_given: bool = False  # the user chose the name
    usual: tuple[str, ...] = ()  # its usual names, which mark a header even when the user gave a number

    @classmethod
    def named(cls, option: str, given: str | None, usual: tuple[str, ...], required: bool = True) -> "Column":
        return cls(option, (given,), is_given=True, usual=usual) if given else cls(option, usual, required)

    @property
    def number(self) -> int | None:
        """The column's position, counted from 1, if the user gave a number in place of a name."""
        return int(self.names[0]) if self.is_given and _COLUMN_NUMBER.fullmatch(self.names[0]) else None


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


def label_column(columns: Sequence[Column]) -> Column | None:
    """The column of labels. There is none when only texts are wanted, as in prediction."""
    return next((column for column in columns if column.option == LABEL_OPTION), None)


def has_column(header: Sequence[Any], column: Column) -> bool:
    return bool(_matches(header, column))


def has_columns(header: Sequence[Any], columns: Sequence[Column]) -> bool:
    return all(_matches(header, column) for column in columns if column.required)


def _given_places(header: Sequence[Any], column: Column) -> list[int]:
    """A number means a position, unless the header has a column of that name."""
    is_position = column.number is not None and 1 <= column.number <= len(header)
    return _matches(header, column) or ([int(column.names[0]) - 1] if is_position else [])


def missing_column(header: Sequence[Any], column: Column, where: object, may_lack_header: bool = False) -> UserError:
    if column.number is not None:
        return UserError(
            f"{where} has no column {column.number}. Give {column.option} a name, or a number from 1 to {len(header)}."
        )
    seen = ", ".join(repr(str(cell)[:30]) for cell in header[:12] if not is_blank(cell)) or "nothing"
    is_option = column.option.startswith("--")
    advice = f"Name the column with {column.option}" if is_option else "Rename the column"
    if may_lack_header:
        by_number = f", or give each column's number, counted from 1, as in {column.option} 1" if is_option else ""
        advice += f". If there is no header, add a header row{by_number}"
    return (NoLabels if column.option == LABEL_OPTION else UserError)(
        f"{where} has no column called {' or '.join(map(repr, column.names[:4]))}; its header holds {seen}. {advice}."
    )


def find_columns(
    header: Sequence[Any], columns: Sequence[Column], where: object, may_lack_header: bool = False
) -> list[int | None]:
    """The place of each column in `header`; None for an optional one that is absent."""
    # A column that the user named for one purpose is not also found, by its usual name, for another.
    given = {place for column in columns if column.is_given for place in _given_places(header, column)}
    free = ["" if place in given else name for place, name in enumerate(header)]
    places: list[int | None] = []
    for column in columns:
        found = _given_places(header, column) if column.is_given else _matches(free, column)
        if len(found) > 1:
            names = " and ".join(repr(header[place]) for place in found)
            raise UserError(f"{where} has the columns {names}. Choose one with {column.option}, or rename the others.")
        if column.required and not found:
            raise missing_column(header, column, where, may_lack_header)
        if found and found[0] in places:
            other = columns[places.index(found[0])].option
            raise UserError(f"{where} has one column, {header[found[0]]!r}, for both {other} and {column.option}.")
        places.append(found[0] if found else None)
    return places
