"""Cells that hold several labels: a list, a text such as `joy, pride`, or a vector of zeros and ones."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from .labels import label_text

Cell = str | tuple[str, ...]  # the text of a label cell, or the labels of a cell that is a list

_LIST_ITEM = re.compile(r"""'[^']*'|"[^"]*"|-?\d[\d.]*+|True|False|true|false""")
_WRITTEN_LIST = re.compile(rf"[\[({{] ?(?:(?:{_LIST_ITEM.pattern})[, ]*+)*+[\])}}]")
_NO_LIST = re.compile(r"\(.*\]|\[.*\)|\(\d[\d.]*(?:,\d{3})*(?:\.\d+)?\)")  # pandas' bin (0, 10], or a loss of (12.50)
_PLAIN_LIST = re.compile(r"\[[^][,]*,[^][]*\]|\{[^,]*,.*\}|[01](?:[, ]+[01])+")  # [a, b], {a: 1, b: 0} or 1 0 1
_LIST_SEPARATOR = re.compile(r"[#;|]|,(?! |\d{3}(?!\d))")  # a comma before a space or thousands is usual in a name
_COMMA = re.compile(", ")
# In the order in which they are tried. The doubtful ones are common in names too, as in `music video`.
_PLAIN_SEPARATORS = tuple(map(re.compile, (r"\|", ";", ",", "#")))
_DOUBTFUL_SEPARATORS = tuple(map(re.compile, (r"\+", "/", "&", " and ", " ")))
_MARKS = dict.fromkeys(("1", "1.", "true", "yes", "x"), True) | dict.fromkeys(("0", "0.", "false", "no"), False)


def list_cell(items: Iterable[object]) -> tuple[str, ...]:
    return tuple(filter(None, map(label_text, items)))


def written_list(text: str) -> tuple[str, ...] | None:
    """The labels of a list as a text file spells it, such as ['good'] or [1 0 1]. None for any other text."""
    if not _WRITTEN_LIST.fullmatch(text) or _NO_LIST.fullmatch(text):
        return None
    return list_cell(item.strip("'\"") for item in _LIST_ITEM.findall(text))


def as_mark(text: str) -> bool | None:
    """Whether a cell such as 1, 0, TRUE or x says that a label applies. None for any other text."""
    return _MARKS.get(text.casefold())


def _parts(label: str, separator: re.Pattern[str]) -> list[str]:
    return list(filter(None, map(str.strip, separator.split(label.strip("[]{}")))))


def _joined(labels: Collection[str], separator: re.Pattern[str]) -> Iterator[tuple[str, list[bool], set[str]]]:
    """Each label that has parts, whether each of its parts recurs, and those of its parts that are free.

    A part is free if it is also a label by itself, or stands at different positions in different labels.
    """
    parts = {label: list(dict.fromkeys(_parts(label, separator))) for label in labels}
    places = defaultdict(list)
    for items in parts.values():
        for place, item in enumerate(items):
            places[item].append(place)
    free = {label.strip("[]{}") for label in labels} | {item for item in places if len(set(places[item])) > 1}
    for label, items in parts.items():
        if len(items) > 1:
            yield label, [len(places[item]) > 1 for item in items], free.intersection(items)


def joined_label(labels: Collection[str]) -> str | None:
    """The first label that may really be several, such as `good#urgent`.

    The name of one class may have parts too, as in `food#price` or `Paris, France`. We take a label for a list only if
    one of its parts is free. Names often have a comma, so there the other parts must recur as well. They seldom have
    a semicolon, so there one recurring part is enough.
    """
    alone = {label.strip("[]{}") for label in labels}

    def is_list_by_itself(label: str) -> bool:
        splits = (_parts(label, separator) for separator in _DOUBTFUL_SEPARATORS)
        return bool(_PLAIN_LIST.fullmatch(label)) or any(len(parts) > 1 and alone.issuperset(parts) for parts in splits)

    joined = {label for label, recur, free in _joined(labels, _LIST_SEPARATOR) if free or (";" in label and any(recur))}
    joined |= {label for label, recur, free in _joined(labels, _COMMA) if free and all(recur)}
    return next((label for label in labels if label in joined or is_list_by_itself(label)), None)


def _joins_labels(separator: re.Pattern[str], labels: Iterable[str]) -> bool:
    """Whether most of the parts that the separator joins are free, which shows that it is no part of a name."""
    joined = list(_joined({label.casefold() for label in labels}, separator))
    parts = {part for label, _, _ in joined for part in _parts(label, separator)}
    return 2 * len({part for _, _, free in joined for part in free}) > len(parts)


def split_cells(cells: Collection[Cell], is_certain: bool, known: Collection[str] = ()) -> dict[Cell, tuple[str, ...]]:
    """The labels in each cell. A `known` label is never split.

    Texts are split where the labels show a plain separator to be one. If it `is_certain` that the cells hold lists,
    the first plain separator that occurs needs no such evidence, and if none occurs, the doubtful ones are tried.
    """
    if vectors := _marked_positions(cells):
        return vectors
    kept = {label.casefold() for label in known} | {one.casefold() for c in cells if isinstance(c, tuple) for one in c}
    texts = {cell: [_without_brackets(cell, kept)] for cell in cells if isinstance(cell, str)}
    has_separator = False
    for separator in (*_PLAIN_SEPARATORS, *_DOUBTFUL_SEPARATORS):
        if (has_separator or not is_certain) and separator in _DOUBTFUL_SEPARATORS:
            break
        labels = {label for labels in texts.values() for label in labels if label.casefold() not in kept}
        parts = {label: _parts(label, separator) for label in labels if separator.search(label)}
        if separator.pattern == "#":  # it ends the name C#
            parts = {label: items for label, items in parts.items() if len(items) > 1}
        needs_no_evidence = is_certain and not has_separator and separator in _PLAIN_SEPARATORS
        if parts and (needs_no_evidence or _joins_labels(separator, labels | kept)):
            has_separator = True
            texts = {cell: [part for one in texts[cell] for part in parts.get(one, [one])] for cell in texts}
    return {cell: list_cell(texts[cell]) if isinstance(cell, str) else cell for cell in cells}


def _without_brackets(text: str, kept: Collection[str]) -> str:
    return text[1:-1] if text[:1] + text[-1:] == "[]" and text.casefold() not in kept else text


def _marked_positions(cells: Collection[Cell]) -> dict[Cell, tuple[str, ...]]:
    """If all cells are vectors of zeros and ones of one length, the positions of each cell's ones, from 0."""
    marks = {}
    for cell in filter(None, cells):
        marks[cell] = [as_mark(item) for item in (re.split("[,; ]+", cell) if isinstance(cell, str) else cell)]
        if None in marks[cell] or len(marks[cell]) < 2:
            return {}
    if len(set(map(len, marks.values()))) != 1:
        return {}
    return {cell: tuple(str(place) for place, mark in enumerate(marks.get(cell, ())) if mark) for cell in cells}
