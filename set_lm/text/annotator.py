"""What an annotator is: anything that finds the sentences and words of a text, and gives each word a tag."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Protocol

import numpy as np

from .chars import SPACE, char_class
from .numba_cache import njit
from .tags import NONE_TAG_ID, TagSet

GRAMMAR_IDS, DEPENDENCY_IDS = TAG_INPUTS = ("grammar_ids", "dependency_ids")
# For each of the model's tag inputs, one id for each word. The id of "no tag" is appended, so index -1 gives it.
WordTags = dict[str, np.ndarray]
_NO_TAG = np.array([NONE_TAG_ID], np.uint8)


@dataclass(frozen=True)
class Annotation:
    """The sentences, words and tags of a batch of texts. Offsets count characters of the texts joined into one."""

    codes: np.ndarray  # (characters,): the joined text, as code points
    texts: np.ndarray  # (texts, 2): start and end
    sentences: np.ndarray  # (sentences, 2): start and end
    sentence_texts: np.ndarray  # (sentences,): the number of each sentence's text
    sentence_ends: np.ndarray  # (sentences,): the number of the first word after each sentence
    word_spans: np.ndarray  # (words, 2): start and end; the one source of word boundaries
    is_verb: np.ndarray  # (words,): whether each is a verb, whose semantic roles a model may label
    tags: WordTags

    def words_at(self, offsets: np.ndarray) -> np.ndarray:
        """The number of the word that holds each character, and -1 for offset -1. Fastest when offsets mostly rise.

        A space belongs to the next word of its text, since many tokenizers begin a word's first piece with it.
        """
        return _words_at(self.word_spans[:, 0], offsets, self.codes, self.texts)

    def sentence_words(self, text: str) -> list[list[str]]:
        """The words of each sentence as `text` spells them."""
        words = [text[start:end] for start, end in self.word_spans.tolist()]
        return [words[start:end] for start, end in pairwise([0, *self.sentence_ends.tolist()])]


@dataclass(frozen=True)
class AnnotatorSettings:
    """What a tokenizer builds its annotator from. `SetTokenizer` describes each setting."""

    tagger: str
    tag_set: TagSet
    nltk_parameters: bytes
    dependencies: bool = False
    spacy_model: str | None = None
    rewrites_quotes: bool = True


class Annotator(Protocol):
    """To add one, write a class with these members and name it in `annotators.ANNOTATORS`."""

    cache_folder: Path | None = None  # where a slow annotator may keep its answers between jobs

    def __init__(self, settings: AnnotatorSettings) -> None: ...

    @staticmethod
    def installed_model(tagger: str) -> str | None:
        """The installed package that the tags come from, as `name==version`, for a saved tokenizer to record."""
        return None

    def annotate(self, text: str, texts: np.ndarray) -> Annotation:
        """Annotate each (start, end) span of `text` by itself. `chars.join` makes both arguments from a list."""

    def tag_words(self, sentences: list[list[str]]) -> WordTags:
        """Tag sentences that are already split into words. The result runs through all of them."""


def ending_in_no_tag(tags: np.ndarray) -> np.ndarray:
    """One id for each word, in the form that `WordTags` holds."""
    return np.concatenate((tags, _NO_TAG))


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
