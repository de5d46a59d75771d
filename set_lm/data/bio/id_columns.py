"""Columns of ids in a CoNLL file: telling them from words, and finding the sentence boundaries that they mark."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise

_DIGIT = re.compile(r"\d")
_NUMBERED_ID = re.compile(r"(?:.*[^\d.])?(\d{1,9})")  # 7, s2_w7 or 2-7, but not 2-7.1, which is part of a word

Line = tuple[int, list[str]]  # its number and its cells


def _runs(column: Iterable[str]) -> list[str]:
    """One cell from each run of equal cells."""
    return [cell for cell, _ in groupby(column)]


def holds_ids(column: Sequence[str]) -> bool:
    """Ids and offsets have digits, and the name of a sentence or a document repeats from line to line."""
    with_digits = sum(bool(_DIGIT.search(cell)) for cell in column)
    return 2 * len(_runs(column)) <= len(column) or with_digits >= 0.9 * len(column)


def _number(cell: str) -> int | None:
    return int(match[1]) if (match := _NUMBERED_ID.fullmatch(cell)) else None


def _steps(ids: Sequence[str]) -> int:
    """How many ids have a number that is one more than the number before."""
    return sum(before is not None and before + 1 == now for before, now in pairwise(map(_number, ids)))


def _numbers_sentences(by_block: list[list[str]], runs: list[str]) -> bool:
    """Whether ids that recur are sentence numbers, which start again in each document, and not a feature like 0/1."""
    if any(_number(cell) is None for cell in runs):
        return False
    return all(len(set(ids)) == len(_runs(ids)) for ids in by_block) or 3 * _steps(runs) >= 2 * len(runs)


def _split_by_column(blocks: list[list[Line]], place: int, is_likely_id: bool) -> list[list[Line]]:
    by_block = [[cells[place] for _, cells in block] for block in blocks]
    ids = [cell for block in by_block for cell in block]
    runs = _runs(ids)
    counts_words = is_likely_id and 2 * _steps(ids) > len(ids)
    names_sentences = 2 * len(runs) <= len(ids) and (
        len(blocks) < len(set(runs)) == len(runs) or (is_likely_id and _numbers_sentences(by_block, runs))
    )
    if not (counts_words or names_sentences):
        return blocks
    parted: list[list[Line]] = []
    first_number = _number(ids[0])
    for block in blocks:
        parted.append(block[:1])
        for (_, before), line in pairwise(block):
            cell = line[1][place]
            if cell != before[place] and (names_sentences or _number(cell) == first_number):
                parted.append([])
            parted[-1].append(line)
    return parted


def split_by_ids(blocks: list[list[Line]], places: set[int], word_at: int) -> list[list[Line]]:
    """Split further by the columns in `places`: where the word numbers start again, or a sentence id changes."""
    # A column after the words usually holds features, unless nothing else in the file separates its sentences.
    is_unbroken = len(blocks) == 1
    changes = {place: len(_runs(cells[place] for block in blocks for _, cells in block)) for place in sorted(places)}
    for place in sorted(changes, key=changes.__getitem__):  # documents first, then the sentences within them
        blocks = _split_by_column(blocks, place, is_likely_id=place < word_at or is_unbroken)
    return blocks
