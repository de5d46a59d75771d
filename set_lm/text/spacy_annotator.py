"""The annotator for spaCy's tags and dependency labels. Sentences and words stay NLTK's, so only the labels differ."""

import hashlib
import json
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from importlib import import_module, metadata
from typing import Any

import numpy as np

from .annotator import DEPENDENCY_IDS, GRAMMAR_IDS, Annotation, Annotator, AnnotatorSettings, WordTags, ending_in_no_tag
from .chars import straighten
from .nltk_annotator import NltkAnnotator
from .tags import DEPENDENCY_LABELS

SPACY_MODEL = "en_core_web_sm"
# Each of spaCy's tags that NLTK lacks becomes the nearest one that NLTK has.
NEAREST_PENN_TAGS = {"-LRB-": "(", "-RRB-": ")", "HYPH": ":", "NFP": "SYM", "ADD": "NN", "AFX": "JJ", "XX": "FW"}


def require_same_model(recorded: str | None, installed: str) -> None:
    if installed != recorded:
        raise ValueError(f"This model was trained on labels from {recorded}, and {installed} is installed.")


class SpacyAnnotator(Annotator):
    def __init__(self, settings: AnnotatorSettings) -> None:
        require_same_model(settings.spacy_model, self.installed_model(settings.tagger))
        self._settings, self._nltk = settings, NltkAnnotator(settings)

    @staticmethod
    def installed_model(tagger: str) -> str:
        try:
            metadata.version("spacy")
            return f"{SPACY_MODEL}=={metadata.version(SPACY_MODEL)}"
        except metadata.PackageNotFoundError as missing:
            raise FileNotFoundError(
                f"spaCy's labels need the package {missing.name}. Run `pip install spacy` and "
                f"`python -m spacy download {SPACY_MODEL}`, or `scripts/setup spacy`."
            ) from None

    def annotate(self, text: str, texts: np.ndarray) -> Annotation:
        annotation = self._nltk.annotate(text, texts)
        return replace(annotation, tags=annotation.tags | self._spacys_tags(annotation.sentence_words(text)))

    def tag_words(self, sentences: list[list[str]]) -> WordTags:
        return self._nltk.tag_words(sentences) | self._spacys_tags(sentences)

    def _spacys_tags(self, sentences: list[list[str]]) -> WordTags:
        """Only the inputs that the settings ask of spaCy."""
        tags, labels = map(ending_in_no_tag, self._cached_parse([list(map(straighten, one)) for one in sentences]).T)
        found = {} if self._settings.tagger == "nltk" else {GRAMMAR_IDS: tags}
        return found | {DEPENDENCY_IDS: labels} if self._settings.dependencies else found

    def _cached_parse(self, sentences: list[list[str]]) -> np.ndarray:
        if self.cache_folder is None:
            return self._parse(sentences)
        key = json.dumps([self._settings.spacy_model, self._settings.tag_set.ids, sentences], sort_keys=True)
        path = self.cache_folder / hashlib.sha256(key.encode()).hexdigest()
        # The cache only saves time, so a folder that is read-only or full is no error.
        with suppress(OSError):
            cached: np.ndarray = np.fromfile(path, self._settings.tag_set.dtype)
            if len(cached) == 2 * sum(map(len, sentences)):  # a file that was cut short is written again
                return cached.reshape(-1, 2)
        labels = self._parse(sentences)
        with suppress(OSError):
            self.cache_folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(labels.tobytes())
        return labels

    @cached_property
    def _pipeline(self) -> Any:
        # An `import` statement would make transformers demand spaCy for every export that carries this file.
        return import_module("spacy").load(SPACY_MODEL, enable=["tok2vec", "tagger", "parser"])

    def _parse(self, sentences: list[list[str]]) -> np.ndarray:
        """(words, 2): each word's tag id and dependency id."""
        make_doc, vocabulary = import_module("spacy.tokens").Doc, self._pipeline.vocab
        distinct = list(dict.fromkeys(tuple(words) for words in sentences if words))
        docs = (
            make_doc(vocabulary, [word or "_" for word in words], sent_starts=[True] + [False] * (len(words) - 1))
            for words in distinct
        )
        tag_id, label_id = self._settings.tag_set.id_of, DEPENDENCY_LABELS.id_of
        labels = {
            words: [(tag_id(NEAREST_PENN_TAGS.get(word.tag_, word.tag_)), label_id(word.dep_)) for word in doc]
            for words, doc in zip(distinct, self._pipeline.pipe(docs), strict=True)
        }
        pairs = [pair for words in sentences if words for pair in labels[tuple(words)]]
        return np.array(pairs, self._settings.tag_set.dtype).reshape(-1, 2)
