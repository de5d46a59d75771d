"""Word shapes as tags: what capitals, digits and punctuation show, and no syntax. The words are NLTK's."""

from dataclasses import replace
from itertools import chain

import numpy as np

from .annotator import GRAMMAR_IDS, Annotation, Annotator, AnnotatorSettings, WordTags, ending_in_no_tag
from .nltk_annotator import NltkAnnotator
from .tags import PENN_TAGS

SHAPE = "shape"
SHAPES = ("lower", "Capital", "UPPER", "miXed", "uncased", "number", "alphanumeric", "punctuation")


def shape_of(word: str) -> str:
    has_letters, has_digits = any(map(str.isalpha, word)), any(map(str.isdigit, word))
    if not has_letters:
        return "number" if has_digits else "punctuation"
    if has_digits:
        return "alphanumeric"
    if word.islower():
        return "lower"
    if word.isupper() and sum(map(str.isalpha, word)) > 1:
        return "UPPER"
    if word.istitle() or (word[0].isupper() and word[1:].islower()):
        return "Capital"
    return "uncased" if word.lower() == word else "miXed"


class ShapeAnnotator(Annotator):
    def __init__(self, settings: AnnotatorSettings) -> None:
        self._tag_set = settings.tag_set
        self._nltk = NltkAnnotator(replace(settings, tag_set=PENN_TAGS))  # its tags only say which words are verbs

    def annotate(self, text: str, texts: np.ndarray) -> Annotation:
        annotation = self._nltk.annotate(text, texts)
        return replace(annotation, tags=self.tag_words(annotation.sentence_words(text)))

    def tag_words(self, sentences: list[list[str]]) -> WordTags:
        words = list(chain.from_iterable(sentences))
        shapes = {word: shape_of(word) for word in set(words)}
        return {GRAMMAR_IDS: ending_in_no_tag(self._tag_set.ids_of([shapes[word] for word in words]))}
