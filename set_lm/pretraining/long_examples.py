"""Long examples: consecutive sentences that fill 512 positions, of which sentence pairs reach only the first few.

A step has either pairs or long examples. All long steps have the same shape, so they cost a GPU one more CUDA graph,
and no pair is ever padded to the length of a long example or has to wait for one.
"""

from dataclasses import dataclass

import numpy as np

from set_lm.data.examples import Examples, LazyExamples
from set_lm.model.tokens import IGNORED

from .examples import Masker
from .pairs import PairSampler

_LONGEST = 512  # tokens
_PAIRS_MEASURED = 4096  # for the mean length of a pair


def long_examples(sampler: PairSampler, masker: Masker, length: int, first: int, count: int) -> LazyExamples:
    """`count` examples of exactly `length` tokens, from number `first` on. They have no next-sentence label."""
    room = length - masker.templates[1].special_count

    def build(numbers: np.ndarray) -> Examples:
        sentences, keys = sampler.draw_passages(first + numbers, room)
        lengths, labels = np.full((len(keys), 1), room), np.full(len(keys), IGNORED)
        return masker.examples(*sampler.read(sentences), lengths, labels, keys)

    return LazyExamples(np.full(count, length), build)


@dataclass(frozen=True)
class Batches:
    """The batch of each step. Every `long_every`-th one has long examples, with about as many tokens as the others."""

    sampler: PairSampler
    masker: Masker
    pair_count: int
    long_every: int | None
    long_length: int
    long_count: int

    @classmethod
    def of(cls, sampler: PairSampler, masker: Masker, pairs: int, long_every: int | None, positions: int) -> "Batches":
        tokens, length = pairs * sampler.draw(0, _PAIRS_MEASURED).lengths.mean(), min(positions, _LONGEST)
        return cls(sampler, masker, pairs, long_every, length, max(round(tokens / length), 1))

    def __call__(self, step: int) -> LazyExamples:
        long_before = step // self.long_every if self.long_every else 0
        if self.long_every and (step + 1) % self.long_every == 0:
            first = long_before * self.long_count
            return long_examples(self.sampler, self.masker, self.long_length, first, self.long_count)
        return self.masker.draw(self.sampler, (step - long_before) * self.pair_count, self.pair_count)
