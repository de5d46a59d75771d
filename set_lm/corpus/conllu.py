"""Files with one word on each line: reading the sentences of CoNLL-U, and recognizing the others, which are refused."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from set_lm.data.conllu import conllu_sentences

_BIO_TAG = r"(?:O|[BIESLU]-\S+)"
_ANY_TAG = rf"(?:{_BIO_TAG}|[A-Z]{{2,5}}\$?|_)"  # also a part of speech, or CoNLL's empty cell
_TAGGED_WORD = re.compile(
    r"\S+(?:\t\S+)+"  # single words with tabs between them
    rf"|(?:\S+[ \t]){{1,9}}{_BIO_TAG}|{_BIO_TAG} \S+"
    rf"|\S+ {_ANY_TAG}(?: \S+){{0,2}}|[^\w\s]+ [^\w\s]+"  # a punctuation mark is its own part of speech
    rf"|\d+ (?:\S+ ){{1,3}}{_ANY_TAG}(?: \S+)* (?:_|\d+)(?: \S+)*"  # numbered, with an empty cell or a head's number
)


def _data_lines(top: list[str]) -> list[str]:
    return [line.strip() for line in top if not (line.isspace() or line.startswith("#"))]


def has_tagged_words(top: list[str]) -> bool:
    """Whether nearly every line is a word with its tags."""
    lines = _data_lines(top)
    return sum(bool(_TAGGED_WORD.fullmatch(line)) for line in lines) > max(0.8 * len(lines), 2)


def conllu_lines(lines: Iterable[str], path: Path) -> Iterator[str]:
    """The text in BERT's format: a sentence a line, and an empty line before each `# newdoc`."""
    for sentence in conllu_sentences(lines, path):
        yield from ("\n" for key in sentence.comments if key.startswith("newdoc"))
        if sentence.text:
            yield f"{sentence.text}\n"
