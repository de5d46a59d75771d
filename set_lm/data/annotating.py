"""Running an annotator over many raw texts, a chunk at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np

from set_lm.text.annotator import Annotation, Annotator
from set_lm.text.chars import join, without_surrogates
from set_lm.text.tagged_text import TaggedText

from .bio.spans import Sentence
from .encoding import in_chunks

_CHARACTERS_AT_ONCE = 1_000_000


def annotated_chunks(texts: Sequence[str], annotator: Annotator) -> Iterator[tuple[str, Annotation]]:
    """Yield chunks of `texts`, each as one string with its annotation."""
    for chunk in in_chunks(((without_surrogates(text), len(text)) for text in texts), _CHARACTERS_AT_ONCE):
        joined, spans = join(chunk)
        yield joined, annotator.annotate(joined, spans)


def tags_given_with(texts: Sequence[str]) -> list[str]:
    return [tag for text in texts if isinstance(text, TaggedText) for tag in text.tags]


def sentences_in(texts: Sequence[str], annotator: Annotator, by_verb: bool) -> list[Sentence]:
    """Each sentence of `texts`. With `by_verb`, a sentence comes once for each of its verbs, as its predicate."""
    sentences, given = [], iter(tags_given_with(texts))
    for joined, annotation in annotated_chunks(texts, annotator):
        ranges = pairwise([0, *annotation.sentence_ends.tolist()])
        for words, (start, end) in zip(annotation.sentence_words(joined), ranges, strict=True):
            sentence = Sentence(tuple(words), input_tags=tuple(islice(given, len(words))))
            if by_verb:
                verbs = np.flatnonzero(annotation.is_verb[start:end]).tolist()
                sentences += [replace(sentence, predicate=(verb,)) for verb in verbs]
            elif words:
                sentences.append(sentence)
    return sentences
