"""Files with a word a line: the columns in any order, with extra ones, comments and -DOCSTART- lines."""

from itertools import pairwise
from pathlib import Path

from set_lm.support.errors import UserError

from .spans import TAG, Sentence, spans_of, tagged_sentence

_HEADER_WORDS = {"word", "words", "token", "tokens", "form"}

Line = tuple[int, list[str]]  # its number and its cells


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.strip().split("\t")] if "\t" in line.strip() else line.split()


def _blocks(lines: list[str]) -> list[list[Line]]:
    """Each sentence's lines. A line that opens with # is a word only if it has the usual cells and a tag among them."""
    rows = list(enumerate(map(_cells, lines), start=1))
    sizes = [len(cells) for _, cells in rows if cells and not cells[0].startswith("#")]
    usual = max(set(sizes), key=sizes.count, default=0)
    blocks: list[list[Line]] = [[]]
    for number, cells in rows:
        is_word = len(cells) == usual and any(map(TAG.fullmatch, cells))
        is_header = not any(blocks) and not is_word and bool(_HEADER_WORDS & {cell.lower() for cell in cells})
        if not cells or "-DOCSTART-" in cells:
            blocks.append([])
        elif is_word or not (cells[0].startswith("#") or is_header):
            blocks[-1].append((number, cells))
    return list(filter(None, blocks))


def looks_like_conll(lines: list[str]) -> bool:
    rows = [cells for cells in map(_cells, lines[:500]) if cells and not cells[0].startswith(("#", "-DOCSTART-"))]
    widths = [len(cells) for cells in rows if any(map(TAG.fullmatch, cells))]
    return any(widths.count(width) > 0.7 * len(rows) for width in set(widths) - {1})


def read_conll(lines: list[str], path: Path, label_column: str | None) -> list[Sentence]:
    blocks = _blocks(lines)
    sizes = [len(cells) for block in blocks for _, cells in block]
    width = max(set(sizes), key=sizes.count, default=0)
    if width < 2:
        raise UserError(f"{path} needs a word and a tag on each line.")
    if odd := next((line for block in blocks for line in block if len(line[1]) != width), None):
        raise UserError(f"{path}, line {odd[0]}, has {len(odd[1])} columns where the other lines have {width}.")
    columns = [[cells[i] for block in blocks for _, cells in block] for i in range(width)]
    if label_column is None:
        # Of several columns of tags the last is the task's, as in CoNLL-2003, even if it holds a few typing errors.
        shares = [sum(bool(TAG.fullmatch(cell)) for cell in column) / len(column) for column in columns]
        tag_at = max(i for i, share in enumerate(shares) if share >= 0.8 * max(shares))
    elif label_column.isdecimal() and 1 <= int(label_column) <= width:
        tag_at = int(label_column) - 1
    else:
        raise UserError(f"--label_column is {label_column}; for {path} it must be a number from 1 to {width}.")
    others = [i for i in range(width) if i != tag_at]
    word_at = next((i for i in others if not _is_numbering(columns[i], len(blocks))), others[0])
    for number, cells in (line for block in blocks for line in block):
        spans_of([cells[tag_at]], f"{path}, line {number}")
    return [
        tagged_sentence([cells[word_at] for _, cells in block], [cells[tag_at] for _, cells in block], path)
        for block in blocks
    ]


def _is_numbering(column: list[str], sentences: int) -> bool:
    """Numbers of words, or names of sentences or documents, which change at most once a sentence."""
    return all(map(str.isdecimal, column)) or sum(a != b for a, b in pairwise(column)) < sentences
