"""Encoded examples as flat arrays, and how they are split over processes and micro-batches. This needs no torch."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any

import numpy as np

from set_lm.text.tags import NONE_TAG_ID

IGNORED = -100  # the label that a loss skips, as in torch and transformers


@dataclass(frozen=True)
class Examples:
    """Packed sequences: their tokens are concatenated without padding. The loss skips a label of `IGNORED`."""

    lengths: np.ndarray  # (sequences,)
    labels: np.ndarray  # (sequences,), or (sequences, labels) of zeros and ones for multi-label data
    ids: np.ndarray  # (tokens,), as are all later fields
    segments: np.ndarray
    grammar: np.ndarray | None = None
    dependencies: np.ndarray | None = None
    token_labels: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.lengths)

    def picker(self) -> Callable[[np.ndarray], "Examples"]:
        """A function that selects examples by their indices. It finds where each one starts only once."""
        starts = np.cumsum(self.lengths) - self.lengths
        per_token = {field.name: getattr(self, field.name) for field in fields(self)[2:]}

        def pick(numbers: np.ndarray) -> Examples:
            lengths = self.lengths[numbers]
            tokens = np.repeat(starts[numbers], lengths) + positions(lengths)
            picked = {name: values[tokens] for name, values in per_token.items() if values is not None}
            return Examples(lengths, self.labels[numbers], **picked)

        return pick

    def unlabelled(self) -> "Examples":
        token_labels = None if self.token_labels is None else np.full_like(self.token_labels, IGNORED)
        return replace(self, labels=np.full_like(self.labels, IGNORED), token_labels=token_labels)

    def with_shuffled_tags(self) -> "Examples":
        """Tags move between all sequences, so not even their mix in one says anything. Special tokens keep none."""
        assert self.grammar is not None
        tags, has_tag = self.grammar.copy(), self.grammar != NONE_TAG_ID
        tags[has_tag] = np.random.default_rng(0).permutation(tags[has_tag])
        return replace(self, grammar=tags)

    def label_counts(self) -> tuple[int, int]:
        """How many tokens have a label, and how many sequences."""
        tokens = 0 if self.token_labels is None else np.count_nonzero(self.token_labels != IGNORED)
        return int(tokens), int(np.count_nonzero(has_label(self.labels)))


@dataclass(frozen=True)
class LazyExamples:
    """A set of examples whose lengths are known, and which are built only by the process that needs them."""

    lengths: np.ndarray
    build: Callable[[np.ndarray], Examples]

    def micro_batches(self, rank: int, processes: int, token_budget: int) -> list[np.ndarray]:
        """The indices of the examples in each micro-batch of the process `rank`. A micro-batch may be empty.

        `token_budget` is the size to aim for, and does not change which process gets an example. Processes with the
        same budget get the same number of micro-batches.
        """
        ends = np.cumsum(self.lengths)
        count = -(-int(ends[-1]) // (processes * token_budget))
        if processes * count == 1:
            return [np.arange(len(ends))]
        tokens_before = np.arange(rank * count, (rank + 1) * count + 1) * ends[-1] // (processes * count)
        return [np.arange(start, end) for start, end in pairwise(np.searchsorted(ends, tokens_before, side="right"))]

    def subset(self, numbers: np.ndarray) -> "LazyExamples":
        return LazyExamples(self.lengths[numbers], lambda chosen: self.build(numbers[chosen]))


def has_label(labels: Any) -> Any:
    """A mask of the sequences that the loss counts, for an array or a tensor of their labels."""
    return (labels if labels.ndim == 1 else labels[:, 0]) != IGNORED


def positions(lengths: np.ndarray) -> np.ndarray:
    """Each token's position in its sequence."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
