"""Tags and dependency labels from spaCy, for words that are already split."""

import hashlib
import json
from contextlib import suppress
from functools import cached_property
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import numpy as np

from .tags import DEPENDENCY_IDS, NONE_TAG_ID, TAG_IDS

SPACY_MODEL = "en_core_web_sm"
# spaCy's tags that NLTK lacks become the nearest that it has.
_NEAREST = {"-LRB-": "(", "-RRB-": ")", "HYPH": ":", "NFP": "SYM", "ADD": "NN", "AFX": "JJ", "XX": "FW"}


def installed_spacy_model() -> str:
    """As a requirement, which a saved tokenizer records."""
    try:
        metadata.version("spacy")
        return f"{SPACY_MODEL}=={metadata.version(SPACY_MODEL)}"
    except metadata.PackageNotFoundError as missing:
        raise FileNotFoundError(
            f"spaCy's labels need the package {missing.name}. Run `pip install spacy` and "
            f"`python -m spacy download {SPACY_MODEL}`, or `scripts/setup spacy`."
        ) from None


class SpacyLabeller:
    def __init__(self, requirement: str) -> None:
        if (installed := installed_spacy_model()) != requirement:
            raise ValueError(f"This model was trained on labels from {requirement}, and {installed} is installed.")
        self._requirement = requirement
        self.cache_folder: Path | None = None  # where to keep each call's answer, if anywhere

    @cached_property
    def _pipeline(self) -> Any:
        return import_module("spacy").load(SPACY_MODEL, enable=["tok2vec", "tagger", "parser"])

    def label(self, sentences: list[list[str]]) -> np.ndarray:
        """(words, 2): each word's tag id and dependency id."""
        if self.cache_folder is None:
            return self._parse(sentences)
        path = self.cache_folder / hashlib.sha256(json.dumps([self._requirement, sentences]).encode()).hexdigest()
        # The cache only saves time, so a folder that is read-only or full stops nothing.
        with suppress(OSError):
            cached = np.fromfile(path, np.uint8)
            if len(cached) == 2 * sum(map(len, sentences)):  # a file that was cut short is written again
                return cached.reshape(-1, 2)
        labels = self._parse(sentences)
        with suppress(OSError):
            self.cache_folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(labels.tobytes())
        return labels

    def _parse(self, sentences: list[list[str]]) -> np.ndarray:
        make_doc, vocabulary = import_module("spacy.tokens").Doc, self._pipeline.vocab
        distinct = list(dict.fromkeys(tuple(words) for words in sentences if words))
        docs = (
            make_doc(vocabulary, [word or "_" for word in words], sent_starts=[True] + [False] * (len(words) - 1))
            for words in distinct
        )
        labels = {
            words: [
                (
                    TAG_IDS.get(_NEAREST.get(word.tag_, word.tag_), NONE_TAG_ID),
                    DEPENDENCY_IDS.get(word.dep_, NONE_TAG_ID),
                )
                for word in doc
            ]
            for words, doc in zip(distinct, self._pipeline.pipe(docs), strict=True)
        }
        return np.array([pair for words in sentences if words for pair in labels[tuple(words)]], np.uint8).reshape(
            -1, 2
        )
