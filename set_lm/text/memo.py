"""Remember a slow function's answer for each distinct string.

A few words make up most of any text. So NLTK and `tokenizers` are asked about each distinct string only once, and
compiled loops reuse the answers.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from .chars import from_codes
from .numba_cache import njit

# Past either limit a memo is emptied. That costs time, and never changes a result.
MAX_KEYS = 700_000
MAX_KEY_CHARS = 8_000_000

# The slow function. For a list of keys, it returns all their rows in order, and how many rows belong to each key.
Answer = Callable[[list[str]], tuple[np.ndarray, np.ndarray]]


class Memo:
    """Maps spans of text to key numbers. Key `k`'s answer is `rows[row_offsets[k] : row_offsets[k + 1]]`."""

    def __init__(self, answer: Answer, row_width: int) -> None:
        self._answer = answer
        self._row_width = row_width
        self._clear()

    def _clear(self) -> None:
        self._count = 0
        self._slots = np.zeros(1024, np.int64)
        self._key_chars = np.zeros(1024, np.int32)
        self._key_offsets = np.zeros(1024, np.int32)
        self.rows = np.zeros((1024, self._row_width), np.int32)
        self.row_offsets = np.zeros(1024, np.int32)

    def keys(self, codes: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """The key number of each (start, end) span of `codes`, valid until the next call."""
        if self._count > MAX_KEYS or self._key_offsets[self._count] > MAX_KEY_CHARS:
            self._clear()
        known = self._count
        try:
            keys, self._count, self._slots, self._key_chars, self._key_offsets = _intern(
                codes, spans, known, self._slots, self._key_chars, self._key_offsets
            )
            if self._count > known:
                self._learn(known)
        except BaseException:
            self._clear()  # after Ctrl-C in a notebook, no key may stay without its answer
            raise
        return keys

    def _learn(self, first: int) -> None:
        offsets = self._key_offsets[first : self._count + 1]
        chars = from_codes(self._key_chars[offsets[0] : offsets[-1]])
        rows, counts = self._answer([chars[start:end] for start, end in pairwise((offsets - offsets[0]).tolist())])
        used = self.row_offsets[first]
        self.row_offsets = _with_room(self.row_offsets, self._count + 1)
        self.row_offsets[first + 1 : self._count + 1] = used + np.cumsum(counts)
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
    codes: np.ndarray, spans: np.ndarray, count: int, slots: np.ndarray, chars: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, int, np.ndarray, np.ndarray, np.ndarray]:
    keys = np.empty(len(spans), np.int32)
    done = 0
    while True:
        done, count = _intern_until_full(codes, spans, keys, done, count, slots, chars, offsets)
        if done == len(spans):
            return keys, count, slots, chars, offsets
        if 2 * count >= len(slots):
            slots = _rehashed(slots)
        chars = _with_room(chars, np.int64(offsets[count] + spans[done, 1] - spans[done, 0]))
        offsets = _with_room(offsets, count + 2)


@njit(cache=True)
def _intern_until_full(
    codes: np.ndarray,
    spans: np.ndarray,
    keys: np.ndarray,
    first: int,
    count: int,
    slots: np.ndarray,
    chars: np.ndarray,
    offsets: np.ndarray,
) -> tuple[int, int]:
    """Number each span, adding new keys until an array is full. Returns how many spans are done, and the key count.

    The hash table uses open addressing. A slot holds a 31-bit hash in its high half, and the key's number plus one in
    its low half. Keys with equal hashes are compared in full.
    """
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
                stored = offsets[key]
                if offsets[key + 1] - stored == length:
                    same = 0
                    while same < length and chars[stored + same] == codes[start + same]:
                        same += 1
                    if same == length:
                        break
            slot = (slot + 1) & mask
        if not slots[slot]:
            if 2 * count >= len(slots) or offsets[count] + length > len(chars) or count + 2 > len(offsets):
                return i, count
            for k in range(length):
                chars[offsets[count] + k] = codes[start + k]
            offsets[count + 1] = offsets[count] + length
            count += 1
            slots[slot] = digest << 32 | count
        keys[i] = (slots[slot] & 0xFFFFFFFF) - 1
    return len(spans), count
