"""Bracketed text is raw text, so its words are those that the tagger and `set-lm predict` would find."""

from bisect import bisect_left
from itertools import accumulate, pairwise

import numpy as np

from set_lm.text.annotator import Annotator
from set_lm.text.chars import join, without_surrogates

from .spans import Sentence, Span


def with_taggers_words(sentences: list[Sentence], annotator: Annotator) -> list[Sentence]:
    """`didn't` and `Rome,` part in two. A bracket still parts words, and words that came with tags stay."""
    texts = [" ".join(sentence.words) * sentence.is_raw for sentence in sentences]
    joined, places = join(texts)
    starts = annotator.annotate(without_surrogates(joined), places).word_starts
    return [
        _cut(sentence, text, (starts[first:end] - offset).tolist()) if sentence.is_raw else sentence
        for sentence, text, offset, (first, end) in zip(
            sentences, texts, places[:, 0], np.searchsorted(starts, places), strict=True
        )
    ]


def _cut(sentence: Sentence, text: str, starts: list[int]) -> Sentence:
    before = list(accumulate((len(word) + 1 for word in sentence.words), initial=0))
    cuts = sorted({*before, *starts})
    spans = (Span(role, *(bisect_left(cuts, before[word]) for word in ends)) for role, *ends in sentence.spans)
    words = tuple(text[start:end].rstrip(" ") for start, end in pairwise(cuts))
    return Sentence(words, tuple(spans), text=sentence.text)
