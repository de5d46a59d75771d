"""Tables that have a column of zeros and ones for each label, instead of one label column."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from set_lm.errors import UserError
from set_lm.progress import counted

from .columns import Column, has_columns, name_key
from .delimited import Row
from .label_lists import as_mark
from .labels import label_text
from .read_options import ReadOptions
from .reading import Reading
from .tables import Table, read_table

_MOSTLY = 0.5  # a column with at least this share of zeros and ones is a label's, and its other cells are slips


def read_label_columns(
    path: Table, texts: list[Column], label: Column, options: ReadOptions, reading: Reading, known: Sequence[str]
) -> list[Row] | None:
    """Each row's `texts`, followed by the list of the labels that it marks. None if the table has no such columns.

    The columns are those that `label` names with commas between them, or else those of the `known` labels, or else
    all that hold only zeros and ones. An empty cell is a zero.
    """
    if not (header := _other_columns(path, texts, options)) or has_columns(header, [label]):
        return None
    wanted = [name.strip() for name in label.names[0].split(",")] if label.is_given else list(known)
    if wanted and (len(wanted) < 2 or {*map(name_key, wanted)}.isdisjoint(map(name_key, header))):
        return None
    names = wanted or header
    columns = [Column(f"the label {name!r}", (name,), required=bool(wanted), is_given=True) for name in names]
    rows = []
    text_of = lru_cache(maxsize=4096)(label_text)
    for number, cells in counted(
        read_table(path, [*texts, *columns], options.encoding, reading), f"Reading {path.name}"
    ):
        marks = [
            text_of(cell if cell is None or isinstance(cell, float) else str(cell)) for cell in cells[len(texts) :]
        ]
        rows.append((number, cells[: len(texts)], marks))

    chosen: dict[int, str] = {}
    for place, column in enumerate(columns):
        counts = Counter(marks[place] for _, _, marks in rows if marks[place])
        others = {text for text in counts if as_mark(text) is None}
        if not wanted and (not counts or sum(counts[text] for text in others) > (1 - _MOSTLY) * counts.total()):
            reading.taken.pop(column.option, None)
            continue
        for number, _, marks in rows if others else ():
            if marks[place] in others:
                raise UserError(
                    f"{path}, row {number}: the column {names[place]!r} holds {marks[place][:40]!r}, where a label's "
                    f"column has 0 or 1. Correct it, or name the labels' columns with {label.option} a,b,c."
                )
        chosen[place] = reading.taken[column.option]
    if len(chosen) < 2:
        return None

    def marked(marks: list[str]) -> Any:
        return [name for place, name in chosen.items() if as_mark(marks[place])]

    return [(number, [*cells, marked(marks)]) for number, cells, marks in rows]


def _other_columns(path: Table, texts: list[Column], options: ReadOptions) -> list[str]:
    """The names in the header besides those of the texts. Empty if the texts cannot be read either."""
    reading = Reading(path.name)
    try:
        next(read_table(path, texts, options.encoding, reading), None)
    except UserError:
        return []
    return [name for name in reading.header if name not in reading.taken.values()]
