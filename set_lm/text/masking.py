"""Whole-word masks. What a model is given never depends on a hidden word's token or tag."""

import numpy as np

from .numba_cache import njit
from .randomness import mix, uniform
from .tags import MASK_TAG_ID, WORD_START, unpacked

IGNORED = -100
_MASKED, _REPLACED = 0.8, 0.9  # cumulative: 80% of the chosen words are masked, 10% replaced and 10% kept
_unpacked = njit(cache=True)(unpacked)


@njit(cache=True)
def mask_words(
    tokens: np.ndarray,
    tags: np.ndarray,
    is_text: np.ndarray,
    lengths: np.ndarray,
    keys: np.ndarray,
    rate: float,
    mask_id: int,
    other_tokens: np.ndarray,
    other_tags: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ids, grammar ids and labels of packed sequences. Each sequence is masked by its own random key.

    `tags` have `WORD_START` on each word's first piece. `is_text` is false for special tokens, which their tag cannot
    tell from a word without one. A replacement is drawn from `other_tokens`, and brings its tag.
    """
    ids, grammar, labels = tokens.copy(), _unpacked(tags).astype(tags.dtype), np.full(len(tokens), IGNORED, np.int32)
    start = 0
    for sequence, key in enumerate(keys):
        end = start + lengths[sequence]
        # Choose `rate` of the words, rounded at random, and at least one (Knuth's selection sampling).
        words = 0
        for i in range(start, end):
            words += (tags[i] & WORD_START) != 0
        wanted, outcome = max(int(rate * words + uniform(key, 0)), 1), 1.0
        for i in range(start, end):
            counter = 3 * (i - start) + 1
            if tags[i] & WORD_START:
                is_chosen = uniform(key, counter) * words < wanted
                words, wanted = words - 1, wanted - is_chosen
                # All pieces of a word share one outcome, since a kept piece would reveal the tag of a masked one.
                outcome = uniform(key, counter + 1) if is_chosen else 1.0
            if outcome < 1 and is_text[i]:
                labels[i] = tokens[i]
                if outcome < _MASKED:
                    ids[i], grammar[i] = mask_id, MASK_TAG_ID
                elif outcome < _REPLACED:
                    other = mix(key, counter + 2) % len(other_tokens)
                    ids[i], grammar[i] = other_tokens[other], _unpacked(other_tags[other])
        start = end
    return ids, grammar, labels
