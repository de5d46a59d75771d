"""Files with one word on each line: reading the sentences of CoNLL-U, and recognizing the others, which are refused."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from set_lm.errors import UserError

_CONLLU_LINE = re.compile(r"(\d{1,9})(?:([-.])(\d{1,9}))?(?:\t[^\t]*){9,}")
_BIO_TAG = r"(?:O|[BIESLU]-\S+)"
_ANY_TAG = rf"(?:{_BIO_TAG}|[A-Z]{{2,5}}\$?|_)"  # also a part of speech, or CoNLL's empty cell
_TAGGED_WORD = re.compile(
    r"\S+(?:\t\S+)+"  # single words with tabs between them
    rf"|(?:\S+[ \t]){{1,9}}{_BIO_TAG}|{_BIO_TAG} \S+"
    rf"|\S+ {_ANY_TAG}(?: \S+){{0,2}}|[^\w\s]+ [^\w\s]+"  # a punctuation mark is its own part of speech
    rf"|\d+ (?:\S+ ){{1,3}}{_ANY_TAG}(?: \S+)* (?:_|\d+)(?: \S+)*"  # numbered, with an empty cell or a head's number
)
_TEXT_COMMENT = re.compile(r"#\s*text\s*=(.*)")
_FORM, _MISC = 1, 9


def _data_lines(top: list[str]) -> list[str]:
    return [line.strip() for line in top if not (line.isspace() or line.startswith("#"))]


def is_conllu(top: list[str]) -> bool:
    return any(_CONLLU_LINE.fullmatch(line) for line in _data_lines(top)[:1])


def has_tagged_words(top: list[str]) -> bool:
    """Whether nearly every line is a word with its tags."""
    lines = _data_lines(top)
    return sum(bool(_TAGGED_WORD.fullmatch(line)) for line in lines) > max(0.8 * len(lines), 2)


def conllu_lines(lines: Iterable[str], path: Path) -> Iterator[str]:
    """The text in BERT's format: a sentence a line, and an empty line before each `# newdoc`."""
    for is_gap, group in groupby(enumerate(lines, start=1), key=lambda line: line[1].isspace()):
        if is_gap:
            continue
        text, forms, covered = "", [], 0
        for number, line in group:
            if line.startswith("# newdoc"):
                yield "\n"
            elif line.startswith("#"):
                text = given[1].strip() if (given := _TEXT_COMMENT.match(line)) else text
            elif not (word := _CONLLU_LINE.fullmatch(line.strip())):
                raise UserError(
                    f"{path}, line {number}, is not CoNLL-U: it needs a number and nine more cells, with tabs."
                )
            elif word[2] != "." and int(word[1]) > covered:  # 8.1 is an elided word, and 5-6 covers words 5 and 6
                cells, covered = line.split("\t"), int(word[3] or word[1])
                forms.append(cells[_FORM] + ("" if "SpaceAfter=No" in cells[_MISC] else " "))
            elif word[1] == "1" and not word[2] and covered > 1 and len(forms) > 1:
                raise UserError(f"{path}, line {number}, starts a sentence. Put an empty line before it.")
        if sentence := text or "".join(forms).strip():
            yield f"{sentence}\n"
