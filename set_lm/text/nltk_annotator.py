"""The default annotator. It gives exactly NLTK's sentences, words and tags, from compiled loops."""

from functools import cached_property
from itertools import chain
from threading import Lock

import numpy as np

from .annotator import GRAMMAR_IDS, Annotation, Annotator, AnnotatorSettings, WordTags, ending_in_no_tag
from .chars import join, straighten, to_codes
from .parameters import parse_parameters
from .quotes import with_nltk_quotes
from .sentences import SentenceSplitter
from .tagger import Tagger
from .words import QUOTE_WORDS, WordSplitter


class NltkAnnotator(Annotator):
    def __init__(self, settings: AnnotatorSettings) -> None:
        self._parameters = parse_parameters(settings.nltk_parameters)
        self._tagger = Tagger(self._parameters.pop("tagger"), settings.tag_set)
        self._is_verb = settings.tag_set.is_verb
        self._rewrites_quotes = settings.rewrites_quotes
        self._lock = Lock()  # threads take turns, since every look-up may add to a memo

    @cached_property
    def _splitters(self) -> tuple[SentenceSplitter, WordSplitter]:
        return SentenceSplitter(self._parameters["punkt"]), WordSplitter()

    def annotate(self, text: str, texts: np.ndarray) -> Annotation:
        codes = to_codes(straighten(text) + QUOTE_WORDS)
        with self._lock:
            sentence_splitter, word_splitter = self._splitters
            sentences, sentence_texts = sentence_splitter.split(codes, texts)
            words, spellings, sentence_ends = word_splitter.split(codes, sentences)
            tags = self._tagger.tag(codes, spellings, sentence_ends)
        word_tags = {GRAMMAR_IDS: ending_in_no_tag(tags)}
        return Annotation(codes, texts, sentences, sentence_texts, sentence_ends, words, self._is_verb[tags], word_tags)

    def tag_words(self, sentences: list[list[str]]) -> WordTags:
        if self._rewrites_quotes:
            sentences = list(map(with_nltk_quotes, sentences))
        text, words = join(list(chain.from_iterable(sentences)))
        sentence_ends = np.cumsum(list(map(len, sentences)), dtype=np.int32)
        with self._lock:
            return {GRAMMAR_IDS: ending_in_no_tag(self._tagger.tag(to_codes(straighten(text)), words, sentence_ends))}
