"""A record of what a reader took from a file and what it left out, so that the user can be told."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from .columns import Column, find_columns, is_blank

_MOST_LISTED = 5
_EXAMPLE_CHARS = 100


def listed(items: Sequence[object], most: int = _MOST_LISTED) -> str:
    """The first few items, with commas between them."""
    return ", ".join(map(str, items[:most])) + (", ..." if len(items) > most else "")


def excerpt(text: str) -> str:
    """The start of a text, on one line, in quotes, and with control characters spelled out."""
    start = " ".join(text[: 10 * _EXAMPLE_CHARS].split())
    return repr(start[:_EXAMPLE_CHARS] + ("..." if len(start) > _EXAMPLE_CHARS else ""))


def commonest(names: Iterable[str] | Counter[str]) -> str:
    """The commonest names with their counts, such as `'good' 20, 'bad' 18`."""
    return listed([f"{name!r} {count:,}" for name, count in Counter(names).most_common()], most=8)


class Reading:
    """What happened while one file was read: the columns that were taken, and the rows that were skipped."""

    def __init__(
        self, name: str, *, verbatim: bool = False, keeps_comments: bool = False, keeps_whole_rows: bool = False
    ) -> None:
        """`name` is the file's name without its folder, since the notes go into reports that users share.

        With `keeps_comments`, a line that may be either a comment or a row is a row. `verbatim` goes further: error
        cells and class numbers also stay as they are written. With `keeps_whole_rows`, a reader loads the columns that
        nobody asked for too, so that `whole_row` is complete.
        """
        self.name = name
        self.verbatim, self.keeps_comments = verbatim, keeps_comments or verbatim
        self.keeps_whole_rows = keeps_whole_rows
        self.whole_row: tuple[Iterable[Any], Iterable[Any]] = (), ()  # the names and the cells of the latest row
        self.header: list[str] = []
        self.taken: dict[str, str] = {}  # the name of each column that was read, by its option
        self.class_names: dict[str, list[str]] = {}  # by column, where the file's schema names its numbered classes
        self.unit = "line"  # what the rows' numbers count
        self.remarks: list[str] = []
        self._counts: Counter[str] = Counter()
        self._first_rows: dict[str, list[int]] = defaultdict(list)

    def find(
        self, header: Sequence[Any], columns: Sequence[Column], where: object, may_lack_header: bool = False
    ) -> list[int | None]:
        """Call `find_columns`, and remember which columns were taken."""
        places = find_columns(header, columns, where, may_lack_header)
        self.header = [str(name) for name in header if not is_blank(name)]
        for column, place in zip(columns, places, strict=True):
            if place is not None:
                self.taken.setdefault(column.option, str(header[place]))
        return places

    def count(self, event: str, row: int) -> None:
        """`event` is a phrase with {} for how often it happened, such as "skipped {} rows without a text"."""
        self._counts[event] += 1
        if self._counts[event] <= _MOST_LISTED + 1:
            self._first_rows[event].append(row)

    @property
    def notes(self) -> list[str]:
        counted = [
            f"{event.format(f'{count:,}')} ({listed(self._first_rows[event])})" for event, count in self._counts.items()
        ]
        return [f"{self.name}: {remark}." for remark in (*self.remarks, *counted)]

    @property
    def columns(self) -> str:
        """The columns for people, such as `--text_column 'title', --label_column 'topic'; not used: 'id'`."""
        taken = [f"{option} {name!r}" if option.startswith("--") else repr(name) for option, name in self.taken.items()]
        unused = [repr(name[:30]) for name in self.header if name not in self.taken.values()]
        return ", ".join(taken) + (f"; not used: {listed(unused)}" if unused else "")
