"""Splitting bracketed text into the same words that the tagger and `set-lm predict` find in raw text."""

from bisect import bisect_left
from itertools import accumulate, pairwise

import numpy as np

from set_lm.text.annotator import Annotator
from set_lm.text.chars import join, without_surrogates

from .spans import Sentence, Span


def with_taggers_words(sentences: list[Sentence], annotator: Annotator) -> list[Sentence]:
    """Split the raw sentences again, so that `didn't` and `Rome,` become two words each.

    A bracket still ends a word, and sentences that came as words with tags stay as they are.
    """
    texts = [" ".join(sentence.words) if sentence.is_raw else "" for sentence in sentences]
    joined, text_spans = join(texts)
    word_spans = annotator.annotate(without_surrogates(joined), text_spans).word_spans
    word_ranges = np.searchsorted(word_spans[:, 0], text_spans)
    return [
        _split(sentence, text, word_spans[first:end] - offset) if sentence.is_raw else sentence
        for sentence, text, offset, (first, end) in zip(sentences, texts, text_spans[:, 0], word_ranges, strict=True)
    ]


def _split(sentence: Sentence, text: str, word_spans: np.ndarray) -> Sentence:
    """Cut `text` at the edges of both its old words and the annotator's, and renumber the labelled spans to match."""
    old_starts = list(accumulate((len(word) + 1 for word in sentence.words), initial=0))
    edges = sorted({0, *old_starts[:-1], *(start - 1 for start in old_starts[1:]), *word_spans.ravel().tolist()})
    words = {start: text[start:end] for start, end in pairwise(edges) if text[start] != " "}
    starts = list(words)
    spans = (Span(role, *(bisect_left(starts, old_starts[word]) for word in ends)) for role, *ends in sentence.spans)
    return Sentence(tuple(words.values()), tuple(spans), text=sentence.text)
