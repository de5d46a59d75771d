"""CoNLL-U, the format of Universal Dependencies: its sentences, and a table with a row for each."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from set_lm.errors import UserError

from .columns import Column
from .delimited import Row
from .reading import Reading
from .records import rows_of_mixed_records
from .textfile import checked_lines, open_text

CONLLU_SUFFIX = ".conllu"
FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
FORM, MISC = FIELDS.index("form"), FIELDS.index("misc")
_WORD_LINE = re.compile(r"(\d{1,9})(?:([-.])(\d{1,9}))?(?:\t[^\t]*){9,}")


@dataclass
class ConlluSentence:
    line: int  # where it starts
    comments: dict[str, str] = field(default_factory=dict)  # `# text = Hi` gives {"text": "Hi"}
    words: list[list[str]] = field(default_factory=list)  # the cells of each word
    tokens: list[str] = field(default_factory=list)  # as written: `isn't` is one token, with the space that follows it
    first_words: list[int] = field(default_factory=list)  # for each token, the index of its first word

    @property
    def text(self) -> str:
        return self.comments.get("text") or "".join(self.tokens).strip()


def is_conllu(lines: Iterable[str]) -> bool:
    first = next((line for line in lines if not (line.isspace() or line.startswith("#"))), "")
    return bool(_WORD_LINE.fullmatch(first.strip()))


def conllu_sentences(lines: Iterable[str], path: Path) -> Iterator[ConlluSentence]:
    """A block that holds only comments gives a sentence without words."""
    for is_gap, group in groupby(enumerate(lines, start=1), key=lambda line: line[1].isspace()):
        if not is_gap:
            yield _sentence(list(group), path)


def _sentence(lines: list[tuple[int, str]], path: Path) -> ConlluSentence:
    sentence, covered = ConlluSentence(lines[0][0]), 0
    for number, line in lines:
        if line.startswith("#"):
            key, _, value = line[1:].partition("=")
            sentence.comments[key.strip()] = value.strip()
            continue
        if not (word := _WORD_LINE.fullmatch(line := line.strip())):
            raise UserError(f"{path}, line {number}, is not CoNLL-U: it needs a number and nine more cells, with tabs.")
        cells, is_word = line.split("\t"), not word[2]  # 8.1 is an elided word, and 5-6 covers words 5 and 6
        if is_word and word[1] == "1" and len(sentence.tokens) > 1:
            raise UserError(f"{path}, line {number}, starts a sentence. Put an empty line before it.")
        if is_word:
            sentence.words.append(cells)
        if word[2] != "." and int(word[1]) > covered:
            covered = int(word[3] or word[1])
            sentence.first_words.append(len(sentence.words) - is_word)
            sentence.tokens.append(cells[FORM] + ("" if "SpaceAfter=No" in cells[MISC] else " "))
    return sentence


def read_conllu_table(path: Path, columns: Sequence[Column], encoding: str, reading: Reading) -> Iterator[Row]:
    """The columns are `text` and the keys of comments such as `# label = question`."""
    with open_text(path, encoding) as file:
        sentences = conllu_sentences(checked_lines(file, path), path)
        records = [
            {key: value for key, value in sentence.comments.items() if value} | {"text": sentence.text}
            for sentence in sentences
            if sentence.words
        ]
    return rows_of_mixed_records(records, columns, reading, path)
