"""The set of sentences seen so far, in 15 bytes a sentence."""

import numpy as np
from numba import njit


class SeenSentences:
    """A hash table of 96-bit digests, sized once and four fifths full at most."""

    def __init__(self, capacity: int) -> None:
        self._table = np.zeros((capacity * 5 // 4 + 1, 3), np.uint32)

    def add(self, digests: np.ndarray) -> np.ndarray:
        """Add (sentences, 3) digests in order, and tell for each whether it was new."""
        return _add(self._table, np.ascontiguousarray(digests))


@njit(cache=True)
def _add(table: np.ndarray, digests: np.ndarray) -> np.ndarray:
    is_new = np.zeros(len(digests), np.bool_)
    for i in range(len(digests)):
        a, b, c = digests[i, 0], digests[i, 1], max(digests[i, 2], np.uint32(1))  # zero marks a free slot
        slot = (np.int64(a) << 31 | np.int64(b) >> 1) % len(table)
        while table[slot, 2] and not (table[slot, 0] == a and table[slot, 1] == b and table[slot, 2] == c):
            slot = (slot + 1) * (slot + 1 < len(table))
        is_new[i] = table[slot, 2] == 0
        table[slot, 0], table[slot, 1], table[slot, 2] = a, b, c
    return is_new
