"""New texts for a teacher to label: words of given texts are swapped, dropped or cut off, and texts are spliced.

A word is swapped for another with the same tag, so that most new texts stay close to real language (Tang et al., 2019,
"Distilling Task-Specific Knowledge from BERT into Simple Neural Networks").
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_MOST_SWAPPED = 0.4  # each new text draws the share of its words to swap from between 0 and this
_DROPPED = 0.1  # the share of words that are left out
_SPLICED = 0.25  # the share of texts that end as another text does
_CUT = 0.15  # the share that keep only a run of their words


class Words(NamedTuple):
    """The words of many texts, one text after another."""

    spellings: list[str]
    is_spaced: np.ndarray  # (words,): whether a space follows
    tags: np.ndarray  # (words,)
    counts: np.ndarray  # (texts,): the number of words in each


class Altered(NamedTuple):
    """A new text, as indices into `Words`."""

    places: np.ndarray  # the words that it was made from, which decide its spacing
    words: np.ndarray  # the word that now stands in each of those places


class Alterer:
    def __init__(self, words: Words, seed: int = 0) -> None:
        self.words, self._generator = words, np.random.default_rng(seed)
        self._ends = np.cumsum(words.counts)
        self.starts = self._ends - words.counts
        has_letters = np.array([any(map(str.isalnum, word)) for word in words.spellings], bool)
        # The halves of "don't" cannot stand alone, and punctuation has spacing of its own, so neither is changed.
        is_glued_to_next = ~words.is_spaced & has_letters & np.append(has_letters[1:], False)
        is_glued_to_next[self._ends - 1] = False
        self._is_free = has_letters & ~is_glued_to_next & ~np.roll(is_glued_to_next, 1)
        free = np.flatnonzero(self._is_free)
        self._by_tag = free[np.argsort(words.tags[free], kind="stable")]
        self._first_of_tag, self._end_of_tag = (
            np.searchsorted(words.tags[self._by_tag], words.tags, side=side) for side in ("left", "right")
        )

    def _places(self, text: int) -> np.ndarray:
        return np.arange(self.starts[text], self._ends[text])

    def altered(self, text: int, kept: Sequence[int] = ()) -> Altered:
        """A new version of the text with this number. `kept` are words of it, counted from 0, that must stay."""
        random, places = self._generator.random, self._places(text)
        places = places if kept else self._reshaped(places)
        is_free = self._is_free[places]
        is_free[list(kept)] = False
        stays = ~is_free | (random(len(places)) >= _DROPPED)
        if stays.any():
            places, is_free = places[stays], is_free[stays]
        words, is_swapped = places.copy(), is_free & (random(len(places)) < _MOST_SWAPPED * random())
        first, end = self._first_of_tag[places[is_swapped]], self._end_of_tag[places[is_swapped]]
        words[is_swapped] = self._by_tag[first + (random(len(first)) * (end - first)).astype(int)]
        return Altered(places, words)

    def _reshaped(self, places: np.ndarray) -> np.ndarray:
        choice, share, generator = *self._generator.random(2), self._generator
        if choice >= _SPLICED + _CUT or len(breaks := self._breaks(places)) < 3:
            return places
        if choice < _SPLICED:
            other = self._places(int(generator.integers(len(self.starts))))
            ours, theirs = (one[int(share * len(one))] for one in (breaks[1:-1], self._breaks(other)))
            return np.concatenate([places[:ours], other[theirs:]])
        length = generator.integers(max(len(breaks) // 3, 1), len(breaks) - 1)
        first = int(share * (len(breaks) - length))
        return places[breaks[first] : breaks[first + length]]

    def _breaks(self, places: np.ndarray) -> np.ndarray:
        """Where a text may be cut: at its ends, and at each space."""
        return np.flatnonzero(np.concatenate([[True], self.words.is_spaced[places[:-1]], [True]]))
