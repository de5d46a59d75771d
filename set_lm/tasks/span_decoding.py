"""The most likely tags among the valid BIO sequences."""

from itertools import accumulate, pairwise

import numpy as np
from numba import njit

from set_lm.data.bio.spans import OUTSIDE
from set_lm.data.encoding import probabilities


def tag_set(roles: list[str]) -> list[str]:
    return [OUTSIDE, *(f"{prefix}-{role}" for role in roles for prefix in "BI")]


def decode(logits: np.ndarray, word_counts: list[int], tags: list[str]) -> list[tuple[list[str], np.ndarray]]:
    """Each sentence's tags and their probabilities, from (words, tags) logits."""
    # For an I-X, the B-X that may stand before it besides itself; -1 for a tag that may follow anything.
    # In a model trained elsewhere, an I-X without a B-X opens its span itself.
    openings = {f"I{tag[1:]}": number for number, tag in enumerate(tags) if tag.startswith("B-")}
    openers = np.array([openings.get(tag, -1) for tag in tags])
    bounds = list(accumulate(word_counts, initial=0))
    path = _viterbi(logits.astype(np.float64), np.array(bounds), openers)
    shares = probabilities(logits)[np.arange(len(path)), path]
    return [([tags[tag] for tag in path[start:end]], shares[start:end]) for start, end in pairwise(bounds)]


@njit(cache=True)
def _viterbi(scores: np.ndarray, bounds: np.ndarray, openers: np.ndarray) -> np.ndarray:
    """Overwrites `scores` with those of the best paths. Logits serve, since a word's normalizer adds to every path."""
    path, came_from = np.empty(len(scores), np.int64), np.empty(scores.shape, np.int64)
    for sentence in range(len(bounds) - 1):
        start, end = bounds[sentence], bounds[sentence + 1]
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
