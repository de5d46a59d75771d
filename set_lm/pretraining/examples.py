"""Turns sentence pairs into masked examples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from set_lm.data.batches import Examples, LazyExamples
from set_lm.text.masking import mask_words
from set_lm.text.tags import NONE_TAG_ID, WORD_START

from .pairs import LENGTH, PairSampler

_SAMPLE_PAIRS = 20_000


def token_sample(sampler: PairSampler) -> tuple[np.ndarray, np.ndarray]:
    """A sample of a split's tokens, each with its tag byte, at their natural frequencies."""
    return sampler.read(sampler.draw(0, min(sampler.size, _SAMPLE_PAIRS)).sentences[:, 0])


@dataclass(frozen=True)
class Masker:
    """Builds `[CLS] A [SEP] B [SEP]` from sentence pairs, or `[CLS] A [SEP]`, and masks whole words in it."""

    rate: float
    special_ids: tuple[int, int, int]  # [CLS], [SEP], [MASK]
    replacements: tuple[np.ndarray, np.ndarray]  # the tokens and tags to draw random replacements from

    @classmethod
    def of(cls, sampler: PairSampler, tokenizer: Any, rate: float) -> "Masker":
        special_ids = (tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id)
        return cls(rate, special_ids, token_sample(sampler))

    def examples(
        self, tokens: np.ndarray, tags: np.ndarray, lengths: np.ndarray, labels: np.ndarray, keys: np.ndarray
    ) -> Examples:
        """`tokens` and `tags` hold all segments concatenated, and `lengths` has the shape (examples, segments)."""
        cls_id, sep_id, mask_id = self.special_ids
        segment_sizes = lengths + 1  # each ends in [SEP], and the first also starts with [CLS]
        segment_sizes[:, 0] += 1
        sizes, separators = segment_sizes.sum(1), np.cumsum(segment_sizes) - 1
        starts, total = np.cumsum(sizes) - sizes, sizes.sum()
        is_text = np.ones(total, np.bool_)
        is_text[starts] = is_text[separators] = False
        all_tokens, all_tags = np.full(total, sep_id, np.int32), np.full(total, NONE_TAG_ID, np.uint8)
        all_tokens[starts], all_tokens[is_text], all_tags[is_text] = cls_id, tokens, tags
        all_tags[separators - lengths.ravel()] |= WORD_START  # the first token of a segment always starts a word
        segments = np.repeat(np.tile(np.arange(lengths.shape[1], dtype=np.uint8), len(sizes)), segment_sizes.ravel())
        ids, grammar, targets = mask_words(all_tokens, all_tags, sizes, keys, self.rate, mask_id, *self.replacements)
        return Examples(sizes, labels, ids, segments, grammar, token_labels=targets)

    def draw(self, sampler: PairSampler, first: int, count: int) -> LazyExamples:
        """Draw `count` examples from number `first` on. Each process later builds only those that it needs."""
        pairs = sampler.draw(first, count)

        def build(numbers: np.ndarray) -> Examples:
            sentences = pairs.sentences[numbers]
            lengths = sentences[:, :, LENGTH]
            tokens, tags = sampler.read(sentences.reshape(-1, 4))
            return self.examples(tokens, tags, lengths, pairs.labels[numbers], pairs.keys[numbers])

        return LazyExamples(pairs.lengths, build)
