"""Punkt's sentence splitting. Compiled loops find the places where a sentence may end; NLTK judges the unclear ones."""

import re
from collections import defaultdict
from functools import lru_cache
from typing import Any

import numpy as np

from .chars import SPACE, char_class, char_table, from_codes, is_in
from .memo import Memo, one_row_each
from .nltk_splitters import nltk_splitters
from .numba_cache import njit

# NLTK is shown at most this many characters on each side of a full stop, as its patterns time out after five seconds.
MAX_CONTEXT = 4096

# A candidate is a mark that may end a sentence. Its columns are the start of the word before the mark, the mark's end,
# the start and end of the next token, and the number of its paragraph.
WORD_START, MARK_END, NEXT_START, NEXT_END, PARAGRAPH = range(5)
_MARKS = char_table(".?!")
_ENDS_WORD = char_table(")\";}]*:@'({[«»?!")
_CLOSERS = char_table("\"')]}«»")
_ASCII_SPACES = char_table(" \t\n\r\x0b\x0c")
_HYPHEN = ord("-")
_LAST_WORD = re.compile(r"\s*[(\"\[]*([^\W\d_]{2,})\.")
_NUMBER = re.compile(r"^[0-9]+(?=\.)")


class SentenceSplitter:
    def __init__(self, parameters: dict[str, Any]) -> None:
        punkt = nltk_splitters().punkt.PunktParameters()
        punkt.abbrev_types = set(parameters["abbrev_types"])
        punkt.collocations = set(map(tuple, parameters["collocations"]))
        punkt.sent_starters = set(parameters["sent_starters"])
        punkt.ortho_context = _ZeroIfAbsent(int, parameters["ortho_context"])
        self._may_continue = punkt.abbrev_types | {first for first, _ in punkt.collocations}
        splitter = nltk_splitters().punkt.PunktSentenceTokenizer(punkt)
        self._contains_break = lru_cache(maxsize=50_000)(splitter.text_contains_sentbreak)
        self._endings = Memo(self._judge_endings, row_width=1)

    def split(self, codes: np.ndarray, paragraphs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (start, end) sentences of each (start, end) paragraph of straightened text, and each one's paragraph."""
        candidates = _candidates(codes, paragraphs)
        return _sentences(codes, paragraphs, self._breaks(codes, candidates) if len(candidates) else candidates)

    def _breaks(self, codes: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        keys = self._endings.keys(codes, np.ascontiguousarray(candidates[:, :NEXT_START]))
        breaks = (self._endings.rows[keys, 0] == 1) & (codes[candidates[:, NEXT_START]] > ord(" "))
        unclear = np.flatnonzero(~breaks)
        if len(unclear):
            text = from_codes(codes)
            contexts = (
                text[max(start, mark - MAX_CONTEXT) : min(end, mark + MAX_CONTEXT)]
                for start, mark, _, end, _ in candidates[unclear].tolist()
            )
            # To Punkt all numbers are one word.
            breaks[unclear] = [self._contains_break(_NUMBER.sub("0", context)) for context in contexts]
        return candidates[breaks]

    def _judge_endings(self, endings: list[str]) -> tuple[np.ndarray, np.ndarray]:
        return one_row_each(np.fromiter(map(self._always_ends_sentence, endings), np.int32))

    def _always_ends_sentence(self, ending: str) -> bool:
        """Whether this word and mark end a sentence whatever follows: no abbreviation, initial, number or ellipsis."""
        if ending.endswith(("?", "!", ").", '".', "].")):
            return True
        word = _LAST_WORD.fullmatch(ending)
        return word is not None and word[1].isalpha() and word[1].lower() not in self._may_continue


class _ZeroIfAbsent(defaultdict[str, int]):
    """Punkt's own table stores every word it is asked about, and so grows with the corpus."""

    def __missing__(self, key: str) -> int:
        return 0


@njit(cache=True)
def _candidates(codes: np.ndarray, paragraphs: np.ndarray) -> np.ndarray:
    """Find each mark that punctuation or another token follows. Of several marks in one word, Punkt keeps the last."""
    marks = 0
    for code in codes:
        marks += is_in(code, _MARKS)
    found = np.empty((marks, 5), np.int32)
    count = 0
    for p in range(len(paragraphs)):
        first, last = paragraphs[p, 0], paragraphs[p, 1]
        word_start = previous_mark = first
        has_previous = False
        for mark in range(first, last - 1):
            if not is_in(codes[mark], _MARKS):
                continue
            next_start = mark + 1
            while next_start < last and char_class(codes[next_start]) == SPACE:
                next_start += 1
            if next_start == last or (next_start == mark + 1 and not is_in(codes[next_start], _ENDS_WORD)):
                continue
            next_end = next_start + 1
            while next_start > mark + 1 and next_end < last and char_class(codes[next_end]) != SPACE:
                next_end += 1
            space = mark - 1
            while space > previous_mark and not is_in(codes[space], _ASCII_SPACES):
                space -= 1
            if space > previous_mark:
                word_start = space + 1
            if has_previous and previous_mark > word_start:
                count -= 1
            found[count, WORD_START], found[count, MARK_END], found[count, PARAGRAPH] = word_start, mark + 1, p
            found[count, NEXT_START], found[count, NEXT_END] = next_start, next_end
            count += 1
            previous_mark, has_previous = mark, True
    return found[:count]


@njit(cache=True, inline="always")
def _closers_end(codes: np.ndarray, start: int, end: int) -> int:
    """Skip the closing quotes and brackets at `start`, if they belong to the sentence that ends there."""
    i = start
    while i < end and is_in(codes[i], _CLOSERS):
        i += 1
    if i >= end or char_class(codes[i]) == SPACE or (i + 1 < end and codes[i] == codes[i + 1] == _HYPHEN):
        return i
    return start


@njit(cache=True)
def _sentences(codes: np.ndarray, paragraphs: np.ndarray, breaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    spans = np.empty((len(paragraphs) + len(breaks), 2), np.int32)
    span_paragraphs = np.empty(len(spans), np.int32)
    count = b = 0
    for p in range(len(paragraphs)):
        start, last = paragraphs[p, 0], paragraphs[p, 1]
        while last > start and (char_class(codes[last - 1]) == SPACE or 0x1C <= codes[last - 1] <= 0x1F):
            last -= 1
        more = True
        while more:
            more = b < len(breaks) and breaks[b, PARAGRAPH] == p
            end = following = last
            if more:
                end, following = breaks[b, MARK_END], breaks[b, NEXT_START]
                b += 1
                limit = breaks[b, MARK_END] if b < len(breaks) and breaks[b, PARAGRAPH] == p else last
                closed = _closers_end(codes, following, limit)
                if closed > following:
                    end = following = closed
                    while following < limit and char_class(codes[following]) == SPACE:
                        following += 1
            if end > start:
                spans[count, 0], spans[count, 1], span_paragraphs[count] = start, end, p
                count += 1
            start = following
    return spans[:count], span_paragraphs[:count]
