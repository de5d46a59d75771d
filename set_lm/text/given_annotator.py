"""The annotator for tags that come with the data. Each text is one sentence, with the words that were given."""

from itertools import chain

import numpy as np

from .annotator import GRAMMAR_IDS, Annotation, Annotator, AnnotatorSettings, WordTags, ending_in_no_tag
from .chars import join, to_codes
from .tagged_text import TaggedText, untagged

GIVEN = "given"


class GivenAnnotator(Annotator):
    def __init__(self, settings: AnnotatorSettings) -> None:
        self._tag_set = settings.tag_set

    def annotate(self, text: str, texts: np.ndarray) -> Annotation:
        tagged = _require_tags(text)
        ids = self._tag_set.ids_of(tagged.tags)
        ends = np.searchsorted(tagged.word_spans[:, 0], texts[:, 1], side="right").astype(np.int32)
        tags = {GRAMMAR_IDS: ending_in_no_tag(ids)}
        numbers = np.arange(len(texts), dtype=np.int32)
        is_verb = self._tag_set.is_verb[ids]
        return Annotation(to_codes(text), texts, texts, numbers, ends, tagged.word_spans, is_verb, tags)

    def tag_words(self, sentences: list[list[str]]) -> WordTags:
        text, _ = join(list(chain.from_iterable(sentences)))
        return {GRAMMAR_IDS: ending_in_no_tag(self._tag_set.ids_of(_require_tags(text).tags))}


def _require_tags(text: str) -> TaggedText:
    if isinstance(text, TaggedText):
        return text
    if not text.strip():
        return untagged(text)
    raise ValueError(
        "This model reads tags that come with the text, and it was given plain text. "
        "Pass `tokenizer.tagged(words, tags)` in the place of each text."
    )
