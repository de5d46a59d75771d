"""Whole-word masks. What the model is given never depends on a hidden word's token or tag."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from set_lm.corpus.shards import TAG_BITS, WORD_START
from set_lm.model.vocabulary_loss import IGNORED
from set_lm.text.tags import MASK_TAG_ID, NONE_TAG_ID
from set_lm.training.batches import Examples, Plan

from .pairs import LENGTH, SPECIAL_TOKENS, PairSampler
from .randomness import mix, uniform

_MASKED, _REPLACED = 0.8, 0.9  # of the chosen words; the rest are kept as they are
_SAMPLE_PAIRS = 20_000


def token_sample(sampler: PairSampler) -> tuple[np.ndarray, np.ndarray]:
    """Tokens and tag bytes as they occur in a split."""
    return sampler.read(sampler.draw(0, min(sampler.size, _SAMPLE_PAIRS)).sentences[:, 0])


@dataclass(frozen=True)
class Masker:
    rate: float
    special_ids: tuple[int, int, int]  # [CLS], [SEP], [MASK]
    replacements: tuple[np.ndarray, np.ndarray]  # real tokens, so that each has a tag of its own

    @classmethod
    def of(cls, sampler: PairSampler, tokenizer: Any, rate: float) -> "Masker":
        special_ids = (tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id)
        return cls(rate, special_ids, token_sample(sampler))

    def examples(
        self, tokens: np.ndarray, tags: np.ndarray, lengths: np.ndarray, labels: np.ndarray, keys: np.ndarray
    ) -> Examples:
        """`lengths` is (pairs, 2), and the sentences lie end to end."""
        ids, grammar, segments, targets = _mask(
            tokens, tags, lengths, keys, self.rate, self.special_ids, *self.replacements
        )
        return Examples(lengths.sum(1) + SPECIAL_TOKENS, labels, ids, segments, grammar, token_labels=targets)

    def plan(self, sampler: PairSampler, first: int, count: int) -> Plan:
        pairs = sampler.draw(first, count)

        def build(numbers: np.ndarray) -> Examples:
            sentences = pairs.sentences[numbers]
            lengths = np.ascontiguousarray(sentences[:, :, LENGTH])
            tokens, tags = sampler.read(sentences.reshape(-1, 4))
            return self.examples(tokens, tags, lengths, pairs.labels[numbers], pairs.keys[numbers])

        return Plan(pairs.lengths, build)


@njit(cache=True)
def _mask(
    tokens: np.ndarray,
    tags: np.ndarray,
    lengths: np.ndarray,
    keys: np.ndarray,
    rate: float,
    special_ids: tuple[int, int, int],
    other_tokens: np.ndarray,
    other_tags: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    cls_id, sep_id, mask_id = special_ids
    size = len(tokens) + SPECIAL_TOKENS * len(keys)
    ids, targets = np.full(size, sep_id, np.int32), np.full(size, IGNORED, np.int32)
    grammar, segments = np.full(size, NONE_TAG_ID, np.uint8), np.zeros(size, np.uint8)
    read = written = 0
    for pair, key in enumerate(keys):
        # Selection sampling: the expected number of words, rounded at random, and at least one.
        words = 0
        for i in range(read, read + lengths[pair, 0] + lengths[pair, 1]):
            words += tags[i] >= WORD_START or i == read or i == read + lengths[pair, 0]
        wanted = max(int(rate * words + uniform(key, 0)), 1)
        ids[written] = cls_id
        first, written = written, written + 1
        for side in range(2):
            segments[written : written + lengths[pair, side] + 1] = side
            fate = 1.0
            for i in range(lengths[pair, side]):
                counter = 4 * (written - first)
                if i == 0 or tags[read] >= WORD_START:
                    is_chosen = uniform(key, counter) * words < wanted
                    words, wanted = words - 1, wanted - is_chosen
                    # One fate for the whole word: a kept piece would show the tag of a masked one.
                    fate = uniform(key, counter + 1) if is_chosen else 1.0
                token, tag = tokens[read], tags[read] & TAG_BITS
                if fate < 1:
                    targets[written] = token
                    if fate < _MASKED:
                        token, tag = mask_id, MASK_TAG_ID
                    elif fate < _REPLACED:
                        other = mix(key, counter + 2) % len(other_tokens)
                        token, tag = other_tokens[other], other_tags[other] & TAG_BITS
                ids[written], grammar[written] = token, tag
                read, written = read + 1, written + 1
            written += 1
    return ids, grammar, segments, targets
