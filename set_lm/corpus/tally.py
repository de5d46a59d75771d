"""The manifest's statistics: how many documents and sentences were kept, and why the rest were dropped."""

from collections import Counter
from typing import Any

import numpy as np

from set_lm.text.tags import ID_LIMIT, WORD_START, TagSet, packed

from .tagging import EMPTY, KEPT, MAX_SENTENCE_PIECES, OUTCOMES, TOO_LONG, block_count


class Tally:
    def __init__(self, sources: int) -> None:
        self.by_source: list[Counter[str]] = [Counter() for _ in range(sources)]  # keys such as "sentences.kept"
        self.sentences_by_words = np.zeros(MAX_SENTENCE_PIECES + 1, np.int64)
        self.stored_tags = np.zeros(2 * ID_LIMIT, np.int64)  # how often the shards hold each value

    def count_block(
        self,
        source: int,
        arrays: dict[str, np.ndarray],
        kept: np.ndarray,
        pair_starts: np.ndarray,
        is_held_out: np.ndarray,
        pairs: dict[str, np.ndarray],
    ) -> None:
        """`is_held_out` has an entry for each document whose first kept sentence is in this block."""
        outcomes, sentences = np.bincount(arrays[OUTCOMES], minlength=3), kept.sum()
        # A chain of n overlapping pairs holds n + 1 sentences.
        paired_sentences = len(pair_starts) + (np.diff(pair_starts, prepend=-2) != 1).sum()
        counts = {
            "documents.read": block_count(arrays, "documents"),
            "documents.kept": len(is_held_out),
            "documents.nothing_kept": block_count(arrays, "documents") - len(is_held_out),
            "documents.held_out": is_held_out.sum(),
            "sentences.read": len(kept),
            "sentences.kept": sentences,
            "sentences.duplicate": outcomes[KEPT] - sentences,
            "sentences.too_long": outcomes[TOO_LONG],
            "sentences.empty": outcomes[EMPTY],
            "sentences.without_capitals": block_count(arrays, "without_capitals"),
            "sentences.in_no_pair": sentences - paired_sentences,
            "pairs.train": len(pairs["train"]),
            "pairs.validation": len(pairs["validation"]),
            "words.read": block_count(arrays, "words"),
            "words.kept": arrays["words"][kept].sum(),
            "tokens.kept": arrays["lengths"][kept].sum(),
            "characters.boilerplate": block_count(arrays, "boilerplate_chars"),
        }
        self.by_source[source].update({name: int(count) for name, count in counts.items()})
        self.sentences_by_words += np.bincount(arrays["words"][kept], minlength=len(self.sentences_by_words))

    def add(self, other: "Tally") -> None:
        for counts, more in zip(self.by_source, other.by_source, strict=True):
            counts.update(more)
        self.sentences_by_words += other.sentences_by_words
        self.stored_tags += other.stored_tags

    @property
    def total(self) -> Counter[str]:
        total: Counter[str] = Counter()
        for counts in self.by_source:
            total.update(counts)  # unlike +, this keeps counts of zero
        return total

    def for_manifest(self, tag_set: TagSet) -> dict[str, Any]:
        words = self.stored_tags[packed(np.array(list(tag_set.tokens), tag_set.dtype)) | WORD_START]
        tags = dict(zip(tag_set.tokens.values(), words.tolist(), strict=True))
        return {
            "counts": _nested(self.total),
            "counts_by_source": list(map(_nested, self.by_source)),
            "sentences_by_words": np.trim_zeros(self.sentences_by_words, "b").tolist(),
            "words_by_tag": {name: count for name, count in tags.items() if count},
        }


def _nested(counts: Counter[str]) -> dict[str, dict[str, int]]:
    nested: dict[str, dict[str, int]] = {}
    for name, count in counts.items():
        unit, _, outcome = name.partition(".")
        nested.setdefault(unit, {})[outcome] = count
    return nested
