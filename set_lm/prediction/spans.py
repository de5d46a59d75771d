"""Spans in raw text: it is split into sentences and words, labelled, and the spans are given in its characters."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from set_lm.data.batches import Examples
from set_lm.data.bio.spans import Sentence, spans_of
from set_lm.data.bio.windows import WORDS_AT_ONCE, encode_sentences
from set_lm.data.encoding import in_chunks
from set_lm.tasks.span_decoding import decode
from set_lm.tasks.task import Prediction
from set_lm.text.annotator import Annotation
from set_lm.text.chars import join
from set_lm.text.tags import TAG_IDS

_VERB_TAGS = [row for tag, row in TAG_IDS.items() if tag.startswith("VB")]
# Labelling a whole sentence for each of its verbs takes the square of its length, and text without punctuation is one
# sentence. So a frame covers this many words around its verb, or as many as the model takes tokens if that is more.
_FRAME_WORDS = 256


class _Passage(NamedTuple):
    """Words that are labelled together. They are numbered through all the texts."""

    text: int
    start: int
    end: int
    verb: int | None = None
    is_cut: bool = False


def _passages(annotation: Annotation, by_verb: bool, frame_words: int) -> Iterator[_Passage]:
    is_verb = np.isin(annotation.word_tags, _VERB_TAGS) if by_verb else None
    bounds = pairwise([0, *annotation.sentence_ends.tolist()])
    for text, (start, end) in zip(annotation.sentence_texts.tolist(), bounds, strict=True):
        if is_verb is not None:
            for verb in (start + np.flatnonzero(is_verb[start:end])).tolist():
                first = max(start, min(verb - frame_words // 2, end - frame_words))
                yield _Passage(text, first, min(first + frame_words, end), verb, end - start > frame_words)
        elif end > start:
            yield _Passage(text, start, end)


def label_spans(
    texts: list[str],
    tokenizer: Any,
    logits_of: Callable[[Examples], np.ndarray],
    labels: list[str],
    max_length: int,
    by_verb: bool,
) -> list[Prediction]:
    """A model that was trained with predicates labels each sentence `by_verb`, once for each of its verbs."""
    joined, text_spans = join(texts)
    annotation, word_tags = tokenizer.tag_texts(joined, text_spans)
    words = [word for sentence in annotation.sentence_words(joined) for word in sentence]
    offsets, text_starts = annotation.word_starts.tolist(), text_spans[:, 0].tolist()

    def stretch(text: int, start: int, end: int) -> Prediction:
        """Words `start` to `end`, as characters of their text."""
        first, stop = offsets[start], offsets[end - 1] + len(words[end - 1])
        return {"text": joined[first:stop], "start": first - text_starts[text], "end": stop - text_starts[text]}

    answers: list[Prediction] = [{"frames" if by_verb else "spans": []} for _ in texts]
    passages = _passages(annotation, by_verb, max(_FRAME_WORDS, max_length))
    for chunk in in_chunks(((passage, passage.end - passage.start) for passage in passages), WORDS_AT_ONCE):
        sentences = [
            Sentence(tuple(words[one.start : one.end]), predicate=() if one.verb is None else (one.verb - one.start,))
            for one in chunk
        ]
        known = {name: np.concatenate([tags[one.start : one.end] for one in chunk]) for name, tags in word_tags.items()}
        logits = logits_of(encode_sentences(tokenizer, sentences, max_length, word_tags=known))
        decoded = decode(logits, [len(sentence.words) for sentence in sentences], labels)
        for (text, first, _, verb, is_cut), (tags, shares) in zip(chunk, decoded, strict=True):
            spans = [
                {"label": role, **stretch(text, first + start, first + end), "score": float(shares[start:end].mean())}
                for role, start, end in spans_of(tags)
            ]
            if verb is None:
                answers[text]["spans"] += spans
            else:
                answers[text]["frames"].append({"predicate": stretch(text, verb, verb + 1), "spans": spans})
            if is_cut:
                answers[text]["truncated"] = True
    return answers
