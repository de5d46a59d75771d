"""Random numbers without state: each is a function of a key and a counter, so any batch can be made at any time."""

from typing import Any

import numpy as np

from .numba_cache import njit


@njit(cache=True, inline="always")
def mix(key: Any, counter: Any) -> Any:
    """63 random bits, by SplitMix64's finalizer."""
    bits = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))


@njit(cache=True, inline="always")
def uniform(key: int, counter: int) -> float:
    return (mix(key, counter) >> 10) / 2.0**53


@njit(cache=True)
def shuffled(place: int, size: int, key: int) -> int:
    """The number at `place` in a shuffle of `range(size)`, without building the shuffle.

    A Feistel network permutes a larger range, and is applied again until its result is below `size`.
    """
    half = 1
    while 1 << 2 * half < size:
        half += 1
    low = (1 << half) - 1
    while True:
        left, right = place >> half, place & low
        for turn in range(6):
            left, right = right, left ^ (mix(key, 8 * right + turn) & low)
        place = left << half | right
        if place < size:
            return place
