"""Turns sentence pairs into masked examples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from set_lm.data.batches import Examples, LazyExamples
from set_lm.text.masking import mask_words
from set_lm.text.tags import NONE_TAG_ID, WORD_START

from .pairs import LENGTH, SPECIAL_TOKENS, PairSampler

_SAMPLE_PAIRS = 20_000


def token_sample(sampler: PairSampler) -> tuple[np.ndarray, np.ndarray]:
    """A sample of a split's tokens, each with its tag byte, at their natural frequencies."""
    return sampler.read(sampler.draw(0, min(sampler.size, _SAMPLE_PAIRS)).sentences[:, 0])


@dataclass(frozen=True)
class Masker:
    """Builds `[CLS] A [SEP] B [SEP]` from sentence pairs, and masks whole words in it."""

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
        """`tokens` and `tags` hold all sentences concatenated, and `lengths` has the shape (pairs, 2)."""
        cls_id, sep_id, mask_id = self.special_ids
        sizes = lengths.sum(1) + SPECIAL_TOKENS
        ends = np.cumsum(sizes)
        starts = ends - sizes
        is_text = np.ones(ends[-1], np.bool_)
        is_text[np.concatenate([starts, starts + lengths[:, 0] + 1, ends - 1])] = False
        all_tokens, all_tags = np.full(ends[-1], sep_id, np.int32), np.full(ends[-1], NONE_TAG_ID, np.uint8)
        all_tokens[starts], all_tokens[is_text], all_tags[is_text] = cls_id, tokens, tags
        # The first token of a sentence always starts a word.
        all_tags[np.concatenate([starts + 1, starts + lengths[:, 0] + 2])] |= WORD_START
        segments = np.repeat(np.tile(np.array([0, 1], np.uint8), len(sizes)), (lengths + np.array([2, 1])).ravel())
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
