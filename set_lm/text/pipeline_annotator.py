"""The annotator for any spaCy pipeline, named as `spacy:MODEL`. The words are spaCy's too, since NLTK's are English."""

import json
from collections import Counter
from functools import lru_cache
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import numpy as np

from .annotator import GRAMMAR_IDS, Annotation, Annotator, AnnotatorSettings, WordTags, ending_in_no_tag
from .chars import straighten, to_codes, without_surrogates
from .spacy_annotator import NEAREST_PENN_TAGS, require_same_model
from .tagged_text import NO_TAG
from .tags import PENN_TAGS, UNIVERSAL_TAGS

PIPELINE_PREFIX = "spacy:"
_NOT_NEEDED = ("parser", "senter", "ner", "lemmatizer", "trainable_lemmatizer", "textcat", "textcat_multilabel")
_WORDS_AT_ONCE = 512  # text without full stops is one long sentence, which would take spaCy too much memory


@lru_cache(maxsize=2)
def _load(tagger: str) -> Any:
    # An `import` statement would make transformers demand spaCy for every export that carries this file.
    pipeline = import_module("spacy").load(tagger.removeprefix(PIPELINE_PREFIX), exclude=_NOT_NEEDED)
    pipeline.max_length = 1 << 31  # its limit protects the parser, and only the word splitter sees a whole text
    return pipeline


def _own_tags(pipeline: Any) -> dict[str, str]:
    """The labels of the pipeline's tagger, each with our name for it. Empty if it has no tagger."""
    labels = [label for label in pipeline.pipe_labels.get("tagger", ()) if label != "_SP"]  # we leave spaces out
    names = {label: NEAREST_PENN_TAGS.get(label, label) for label in labels}
    return names if PENN_TAGS.covers(Counter(names.values())) else dict(zip(labels, labels, strict=True))


def tag_choices(tagger: str) -> list[list[str]]:
    """The kinds of tags that the pipeline can give: those of its own tagger first, and then the universal ones."""
    pipeline = _load(tagger)
    own = sorted(set(_own_tags(pipeline).values()))
    sets_universal_tags = {"morphologizer", "attribute_ruler"} & set(pipeline.pipe_names)
    if not (own or sets_universal_tags):
        raise ValueError(f"The pipeline of {tagger} has no tagger and no morphologizer, so it gives no tags.")
    return [tags for tags in (own, list(UNIVERSAL_TAGS) if sets_universal_tags else []) if tags]


class PipelineAnnotator(Annotator):
    def __init__(self, settings: AnnotatorSettings) -> None:
        require_same_model(settings.spacy_model, self.installed_model(settings.tagger))
        self._pipeline, self._tag_set = _load(settings.tagger), settings.tag_set
        self._find_sentences = import_module("spacy.pipeline").Sentencizer()
        own = _own_tags(self._pipeline)
        self._own_tags = own if self._tag_set.covers(Counter(set(own.values()))) else None

    @staticmethod
    def installed_model(tagger: str) -> str:
        name = tagger.removeprefix(PIPELINE_PREFIX)
        try:
            metadata.version("spacy")
            if not (meta_file := Path(name, "meta.json")).is_file():
                return f"{name}=={metadata.version(name)}"
        except metadata.PackageNotFoundError as missing:
            if missing.name == "spacy":
                raise FileNotFoundError(f"{tagger} needs spaCy. Run `pip install spacy`.") from None
            raise FileNotFoundError(
                f"{name} is neither an installed spaCy pipeline nor the folder of one, which holds a meta.json. "
                f"Install one with `python -m spacy download {Path(name).name}`."
            ) from None
        meta = json.loads(meta_file.read_bytes())
        return f"{meta['lang']}_{meta['name']}=={meta['version']}"

    def annotate(self, text: str, texts: np.ndarray) -> Annotation:
        plain = straighten(without_surrogates(text))
        words: list[tuple[int, int]] = []
        sentences, sentence_texts, sentence_ends, spelled = [], [], [], []
        for number, (start, end) in enumerate(texts.tolist()):
            for sentence in self._find_sentences(self._pipeline.make_doc(plain[start:end])).sents:
                if found := [(start + one.idx, start + one.idx + len(one)) for one in sentence if not one.is_space]:
                    words += found
                    sentences.append((found[0][0], found[-1][1]))
                    sentence_texts.append(number)
                    sentence_ends.append(len(words))
                    spelled.append([plain[first:last] for first, last in found])
        tags = self.tag_words(spelled)
        return Annotation(
            codes=to_codes(text),
            texts=texts,
            sentences=np.array(sentences, np.int32).reshape(-1, 2),
            sentence_texts=np.array(sentence_texts, np.int32),
            sentence_ends=np.array(sentence_ends, np.int32),
            word_spans=np.array(words, np.int32).reshape(-1, 2),
            is_verb=self._tag_set.is_verb[tags[GRAMMAR_IDS][:-1]],
            tags=tags,
        )

    def tag_words(self, sentences: list[list[str]]) -> WordTags:
        make_doc, vocabulary = import_module("spacy.tokens").Doc, self._pipeline.vocab
        docs = (
            make_doc(vocabulary, [straighten(word) or "_" for word in words[start : start + _WORDS_AT_ONCE]])
            for words in sentences
            for start in range(0, len(words), _WORDS_AT_ONCE)
        )
        names = [self._tag_of(word) for doc in self._pipeline.pipe(docs) for word in doc]
        return {GRAMMAR_IDS: ending_in_no_tag(self._tag_set.ids_of(names))}

    def _tag_of(self, word: Any) -> str:
        return word.pos_ if self._own_tags is None else self._own_tags.get(word.tag_, NO_TAG)
