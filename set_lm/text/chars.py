"""Text as an array of code points, and the character classes that the compiled loops test."""

import re
import string
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .numba_cache import njit
from .tagged_text import TaggedText, respelled

LETTER, DIGIT, SPACE, OTHER = range(4)
_REPLACE_SURROGATES = partial(re.compile("[\ud800-\udfff]").sub, "\ufffd")


def _classes() -> np.ndarray:
    """The class of each code point. Those past the last Unicode space count as OTHER, which leaves them to NLTK."""
    classes = np.full(0x3002, OTHER, np.uint8)
    for code in range(len(classes) - 1):
        char = chr(code)
        if char.isalpha():
            classes[code] = LETTER
        elif char in string.digits:
            classes[code] = DIGIT
        elif char.isspace() and char not in "\x1c\x1d\x1e\x1f":  # spaces to str.split, but not to NLTK's patterns
            classes[code] = SPACE
    return classes


_CLASSES = _classes()


@njit(cache=True, inline="always")
def char_class(code: int) -> int:
    return _CLASSES[min(code, len(_CLASSES) - 1)]


def char_table(chars: str) -> np.ndarray:
    """A set of characters in the form that `is_in` reads."""
    table = np.zeros(max(map(ord, chars)) + 2, np.bool_)
    table[[ord(char) for char in chars]] = True
    return table


@njit(cache=True, inline="always")
def is_in(code: int, table: np.ndarray) -> bool:
    return table[min(code, len(table) - 1)]


def to_codes(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.int32)


def from_codes(codes: np.ndarray) -> str:
    return str(codes.data, "utf-32-le", "surrogatepass")


def straighten(text: str) -> str:
    """Replace curly quotes, which NLTK's tagger has never seen. The length stays the same."""
    return text.replace("‘", "'").replace("’", "'").replace("“", '"').replace("”", '"')


def without_surrogates(text: str) -> str:
    """Replace lone surrogates, which `tokenizers` rejects, with U+FFFD, which it drops."""
    return text if text.isascii() else respelled(text, _REPLACE_SURROGATES)


@njit(cache=True)
def _spans(lengths: np.ndarray) -> np.ndarray:
    spans, start = np.empty((len(lengths), 2), np.int32), 0
    for i, length in enumerate(lengths):
        spans[i, 0], spans[i, 1] = start, start + length
        start += length + 1
    return spans


def join(texts: Sequence[Any]) -> tuple[str, np.ndarray]:
    """Join texts into one string, and return it with each text's (start, end) in it. Tagged texts stay tagged."""
    text, spans = "\n".join(texts), _spans(np.array(list(map(len, texts)), np.int64))
    if texts and all(isinstance(one, TaggedText) for one in texts):
        return TaggedText.joined(text, texts, spans[:, 0].tolist()), spans
    return text, spans
