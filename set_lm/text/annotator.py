"""Sentences, words and tags for a batch of texts: the one implementation behind corpora and the tokenizer."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from threading import Lock

import numpy as np
from numba import njit

from .chars import SPACE, char_class, join, straighten, to_codes
from .parameters import parse_parameters
from .quotes import with_nltk_quotes
from .sentences import SentenceSplitter
from .tagger import Tagger
from .tags import NONE_TAG_ID
from .words import QUOTE_WORDS, WordSplitter

_NO_TAG = np.array([NONE_TAG_ID], np.uint8)


@dataclass(frozen=True)
class Annotation:
    """Offsets count characters of the joined text."""

    codes: np.ndarray  # (characters,): the joined text
    texts: np.ndarray  # (texts, 2): start and end
    sentences: np.ndarray  # (sentences, 2): start and end
    sentence_texts: np.ndarray  # (sentences,): which text each came from
    sentence_ends: np.ndarray  # (sentences,): the word that each ends before
    word_spans: np.ndarray  # (words, 2): start and end; the one source of word boundaries
    word_tags: np.ndarray  # (words + 1,): ends with FENNONE, the tag of word -1

    @property
    def word_starts(self) -> np.ndarray:
        return self.word_spans[:, 0]

    def words_at(self, offsets: np.ndarray) -> np.ndarray:
        """The word that holds each character, and -1 for offset -1. Fastest when the offsets mostly rise.

        A space counts towards the next word of its text, since many tokenizers begin a word's first piece with it.
        """
        return _words_at(self.word_starts, offsets, self.codes, self.texts)

    def sentence_words(self, text: str) -> list[list[str]]:
        """The words of each sentence as `text` spells them."""
        words = [text[start:end] for start, end in self.word_spans.tolist()]
        return [words[start:end] for start, end in pairwise([0, *self.sentence_ends.tolist()])]


class Annotator:
    def __init__(self, parameters: bytes) -> None:
        self._parameters = parse_parameters(parameters)
        self._tagger = Tagger(self._parameters.pop("tagger"))
        self._lock = Lock()  # the memos change as they are read

    @cached_property
    def _splitters(self) -> tuple[SentenceSplitter, WordSplitter]:
        return SentenceSplitter(self._parameters["punkt"]), WordSplitter()

    def annotate(self, text: str, texts: np.ndarray) -> Annotation:
        """Annotate each (start, end) span of `text` by itself, as `chars.join` gives them."""
        codes = to_codes(straighten(text) + QUOTE_WORDS)
        with self._lock:
            sentence_splitter, word_splitter = self._splitters
            sentences, owners = sentence_splitter.split(codes, texts)
            words, spellings, sentence_ends = word_splitter.split(codes, sentences)
            tags = self._tagger.tag(codes, spellings, sentence_ends)
        return Annotation(codes, texts, sentences, owners, sentence_ends, words, np.concatenate((tags, _NO_TAG)))

    def tag_words(self, sentences: list[list[str]], rewrites_quotes: bool = True) -> np.ndarray:
        """The tag ids of sentences that are already split into words, end to end."""
        if rewrites_quotes:
            sentences = list(map(with_nltk_quotes, sentences))
        text, words = join(list(chain.from_iterable(sentences)))
        sentence_ends = np.cumsum(list(map(len, sentences)), dtype=np.int32)
        with self._lock:
            return self._tagger.tag(to_codes(straighten(text)), words, sentence_ends)


@njit(cache=True)
def _words_at(starts: np.ndarray, offsets: np.ndarray, codes: np.ndarray, texts: np.ndarray) -> np.ndarray:
    found = np.full(len(offsets), -1, np.int32)
    word = -1
    for i in range(len(offsets)):
        if offsets[i] < 0:
            continue
        while word >= 0 and starts[word] > offsets[i]:
            word -= 1
        while word + 1 < len(starts) and starts[word + 1] <= offsets[i]:
            word += 1
        if char_class(codes[offsets[i]]) != SPACE:
            found[i] = word
        elif word + 1 < len(starts):
            text = np.searchsorted(texts[:, 0], starts[word + 1], side="right") - 1
            found[i] = word + 1 if texts[text, 0] <= offsets[i] else -1
    return found
