"""Viterbi decoding: the most likely sequence of tags among those that are valid BIO."""

from itertools import accumulate, pairwise

import numpy as np
from numba import njit

from set_lm.data.bio.spans import OUTSIDE

from .inference import softmax


def tag_set(roles: list[str]) -> list[str]:
    """O, and then B-X and I-X for each role X."""
    return [OUTSIDE, *(f"{prefix}-{role}" for role in roles for prefix in "BI")]


def decode(logits: np.ndarray, word_counts: list[int], tags: list[str]) -> list[tuple[list[str], np.ndarray]]:
    """Each sentence's tags and their probabilities, from logits of the shape (words, tags)."""
    # I-X may follow only itself or its opener, B-X. A tag that may follow anything has the opener -1.
    # That includes an I-X that has no B-X, as in some models that were trained elsewhere.
    openings = {f"I{tag[1:]}": number for number, tag in enumerate(tags) if tag.startswith("B-")}
    openers = np.array([openings.get(tag, -1) for tag in tags])
    offsets = list(accumulate(word_counts, initial=0))
    path = _viterbi(logits.astype(np.float64), np.array(offsets), openers)
    probabilities = softmax(logits)[np.arange(len(path)), path]
    return [([tags[tag] for tag in path[start:end]], probabilities[start:end]) for start, end in pairwise(offsets)]


@njit(cache=True)
def _viterbi(scores: np.ndarray, offsets: np.ndarray, openers: np.ndarray) -> np.ndarray:
    """The number of each word's tag. Overwrites `scores`.

    Logits serve as well as log-probabilities, since normalizing them would add the same amount to every path.
    """
    path, came_from = np.empty(len(scores), np.int64), np.empty(scores.shape, np.int64)
    for sentence in range(len(offsets) - 1):
        start, end = offsets[sentence], offsets[sentence + 1]
        for word in range(start, end):
            best = scores[word - 1].argmax()
            for tag, opener in enumerate(openers):
                if word == start:
                    scores[word, tag] += 0.0 if opener < 0 else -np.inf
                    continue
                before = best if opener < 0 else opener if scores[word - 1, opener] >= scores[word - 1, tag] else tag
                scores[word, tag] += scores[word - 1, before]
                came_from[word, tag] = before
        for word in range(end - 1, start - 1, -1):
            path[word] = scores[word].argmax() if word == end - 1 else came_from[word + 1, path[word + 1]]
    return path
