"""Turns sentence pairs into masked examples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from set_lm.data.examples import Examples, LazyExamples
from set_lm.text.masking import mask_words
from set_lm.text.tags import NONE_TAG_ID, WORD_START
from set_lm.text.template import TEXT, Template

from .pairs import LENGTH, PairSampler

_SAMPLE_PAIRS = 20_000


def token_sample(sampler: PairSampler) -> tuple[np.ndarray, np.ndarray]:
    """A sample of a split's tokens, each with its tag byte, at their natural frequencies."""
    return sampler.read(sampler.draw(0, min(sampler.size, _SAMPLE_PAIRS)).sentences[:, 0])


@dataclass(frozen=True)
class Masker:
    """Puts the tokenizer's special tokens around one segment or two, and masks whole words in the result."""

    rate: float
    templates: dict[int, Template]  # by the number of segments
    mask_id: int
    replacements: tuple[np.ndarray, np.ndarray]  # the tokens and tags to draw random replacements from

    @classmethod
    def of(cls, sampler: PairSampler, tokenizer: Any, rate: float) -> "Masker":
        templates = {segments: Template.of(tokenizer, segments) for segments in (1, 2)}
        return cls(rate, templates, tokenizer.mask_token_id, token_sample(sampler))

    def examples(
        self, tokens: np.ndarray, tags: np.ndarray, lengths: np.ndarray, labels: np.ndarray, keys: np.ndarray
    ) -> Examples:
        """`tokens` and `tags` hold all segments concatenated, and `lengths` has the shape (examples, segments)."""
        template = self.templates[lengths.shape[1]]
        all_tokens, segments = template.lay_out(lengths)
        is_text = all_tokens == TEXT
        sizes, places = lengths.sum(1) + template.special_count, np.flatnonzero(is_text)
        all_tags = np.full(len(all_tokens), NONE_TAG_ID, tags.dtype)
        all_tokens[places], all_tags[places] = tokens, tags
        all_tags[places[np.cumsum(lengths) - lengths.ravel()]] |= WORD_START  # a segment always starts with a word
        settings = (self.rate, self.mask_id, *self.replacements)
        ids, grammar, targets = mask_words(all_tokens, all_tags, is_text, sizes, keys, *settings)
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
