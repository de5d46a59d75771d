"""Remember a slow function's answer for each distinct string.

Text is Zipfian, so NLTK and `tokenizers` are asked about few strings, and compiled loops replay their answers.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numba import njit

from .chars import from_codes

# Past either limit a memo starts again empty, which changes speed and never results.
MAX_KEYS = 700_000
MAX_KEY_CHARS = 8_000_000

# Answers for a list of keys: all their rows in order, and how many rows belong to each key.
Answer = Callable[[list[str]], tuple[np.ndarray, np.ndarray]]


class Memo:
    """Maps spans of text to key numbers. Key `k`'s answer is `rows[row_bounds[k] : row_bounds[k + 1]]`."""

    def __init__(self, answer: Answer, row_width: int) -> None:
        self._answer = answer
        self._row_width = row_width
        self._clear()

    def _clear(self) -> None:
        self._count = 0
        self._slots = np.zeros(1024, np.int64)
        self._key_chars = np.zeros(1024, np.int32)
        self._key_bounds = np.zeros(1024, np.int32)
        self.rows = np.zeros((1024, self._row_width), np.int32)
        self.row_bounds = np.zeros(1024, np.int32)

    def keys(self, codes: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """The key number of each (start, end) span of `codes`, valid until the next call."""
        if self._count > MAX_KEYS or self._key_bounds[self._count] > MAX_KEY_CHARS:
            self._clear()
        known = self._count
        try:
            keys, self._count, self._slots, self._key_chars, self._key_bounds = _intern(
                codes, spans, known, self._slots, self._key_chars, self._key_bounds
            )
            if self._count > known:
                self._learn(known)
        except BaseException:
            self._clear()  # after Ctrl-C in a notebook, no key may stay without its answer
            raise
        return keys

    def _learn(self, first: int) -> None:
        bounds = self._key_bounds[first : self._count + 1]
        chars = from_codes(self._key_chars[bounds[0] : bounds[-1]])
        rows, counts = self._answer([chars[start:end] for start, end in pairwise((bounds - bounds[0]).tolist())])
        used = self.row_bounds[first]
        self.row_bounds = _with_room(self.row_bounds, self._count + 1)
        self.row_bounds[first + 1 : self._count + 1] = used + np.cumsum(counts)
        self.rows = _with_room(self.rows, used + len(rows))
        self.rows[used : used + len(rows)] = rows.reshape(-1, self._row_width)


def one_row_each(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An answer in which key `k` has just the row `rows[k]`."""
    return rows, np.ones(len(rows), np.int32)


@njit(cache=True)
def _with_room(array: np.ndarray, length: int) -> np.ndarray:
    if length <= len(array):
        return array
    return np.concatenate((array, np.zeros((length, *array.shape[1:]), array.dtype)))


@njit(cache=True)
def _rehashed(slots: np.ndarray) -> np.ndarray:
    larger = np.zeros(2 * len(slots), np.int64)
    mask = len(larger) - 1
    for entry in slots:
        if entry:
            slot = (entry >> 32) & mask
            while larger[slot]:
                slot = (slot + 1) & mask
            larger[slot] = entry
    return larger


@njit(cache=True)
def _intern(
    codes: np.ndarray, spans: np.ndarray, count: int, slots: np.ndarray, chars: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, int, np.ndarray, np.ndarray, np.ndarray]:
    keys = np.empty(len(spans), np.int32)
    done = 0
    while True:
        done, count = _intern_until_full(codes, spans, keys, done, count, slots, chars, bounds)
        if done == len(spans):
            return keys, count, slots, chars, bounds
        if 2 * count >= len(slots):
            slots = _rehashed(slots)
        chars = _with_room(chars, np.int64(bounds[count] + spans[done, 1] - spans[done, 0]))
        bounds = _with_room(bounds, count + 2)


@njit(cache=True)
def _intern_until_full(
    codes: np.ndarray,
    spans: np.ndarray,
    keys: np.ndarray,
    first: int,
    count: int,
    slots: np.ndarray,
    chars: np.ndarray,
    bounds: np.ndarray,
) -> tuple[int, int]:
    """Open addressing. A slot holds a 31-bit hash above the key's number plus one; matches are compared in full."""
    mask = len(slots) - 1
    for i in range(first, len(spans)):
        start, length = spans[i, 0], spans[i, 1] - spans[i, 0]
        mixed = np.uint64(length)
        for k in range(length):
            mixed = (mixed + np.uint64(codes[start + k])) * np.uint64(0x9E3779B97F4A7C15)
        digest = np.int64(mixed >> np.uint64(33))
        slot = digest & mask
        while slots[slot]:
            if slots[slot] >> 32 == digest:
                key = (slots[slot] & 0xFFFFFFFF) - 1
                stored = bounds[key]
                if bounds[key + 1] - stored == length:
                    same = 0
                    while same < length and chars[stored + same] == codes[start + same]:
                        same += 1
                    if same == length:
                        break
            slot = (slot + 1) & mask
        if not slots[slot]:
            if 2 * count >= len(slots) or bounds[count] + length > len(chars) or count + 2 > len(bounds):
                return i, count
            for k in range(length):
                chars[bounds[count] + k] = codes[start + k]
            bounds[count + 1] = bounds[count] + length
            count += 1
            slots[slot] = digest << 32 | count
        keys[i] = (slots[slot] & 0xFFFFFFFF) - 1
    return len(spans), count
