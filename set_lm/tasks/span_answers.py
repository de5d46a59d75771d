"""Labelling raw text. It is split into sentences and words, and the spans are returned as character offsets."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from set_lm.data.bio.spans import Sentence, bracketed, spans_of
from set_lm.data.bio.windows import WORDS_AT_ONCE, encode_sentences
from set_lm.data.encoding import in_chunks
from set_lm.data.examples import Examples
from set_lm.text.annotator import Annotation
from set_lm.text.chars import join

from .span_decoding import decode
from .task import Answer

# A frame is one verb with its roles. Labelling the whole sentence for each verb takes quadratic time, and text without
# punctuation is one long sentence. So a frame covers only this many words, or `max_length` words if that is more.
_FRAME_WORDS = 256
_SHOWN_CONTEXT = 200  # characters on each side of a frame, so that the printed text does not grow quadratically either


class _Passage(NamedTuple):
    """Words that are labelled together. `start`, `end` and `verb` count words from the start of the first text."""

    text: int
    start: int
    end: int
    verb: int | None = None
    is_cut: bool = False


def _passages(annotation: Annotation, by_verb: bool, frame_words: int) -> Iterator[_Passage]:
    word_ranges = pairwise([0, *annotation.sentence_ends.tolist()])
    for text, (start, end) in zip(annotation.sentence_texts.tolist(), word_ranges, strict=True):
        if by_verb:
            for verb in (start + np.flatnonzero(annotation.is_verb[start:end])).tolist():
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
) -> list[Answer]:
    """The `spans` of each text. With `by_verb`, a sentence is labelled once for each verb, which gives `frames`."""
    joined, text_spans = join(texts)
    annotation = tokenizer.annotator.annotate(joined, text_spans)
    word_spans, text_starts = annotation.word_spans.tolist(), text_spans[:, 0].tolist()
    words = [joined[start:end] for start, end in word_spans]

    def located(text: int, start: int, end: int) -> Answer:
        """The words from `start` to `end`, with their character offsets in their own text."""
        first, stop = word_spans[start][0], word_spans[end - 1][1]
        return {"text": joined[first:stop], "start": first - text_starts[text], "end": stop - text_starts[text]}

    answers: list[Answer] = [{"frames" if by_verb else "spans": []} for _ in texts]
    passages = _passages(annotation, by_verb, max(_FRAME_WORDS, max_length))
    for chunk in in_chunks(((passage, passage.end - passage.start) for passage in passages), WORDS_AT_ONCE):
        sentences = [
            Sentence(tuple(words[one.start : one.end]), predicate=() if one.verb is None else (one.verb - one.start,))
            for one in chunk
        ]
        known = {
            name: np.concatenate([tags[one.start : one.end] for one in chunk]) for name, tags in annotation.tags.items()
        }
        logits = logits_of(encode_sentences(tokenizer, sentences, max_length, word_tags=known))
        decoded = decode(logits, [len(sentence.words) for sentence in sentences], labels)
        for (text, first, _, verb, is_cut), (tags, probabilities) in zip(chunk, decoded, strict=True):
            spans = [
                {
                    "label": role,
                    **located(text, first + start, first + end),
                    "score": float(probabilities[start:end].mean()),
                }
                for role, start, end in spans_of(tags)
            ]
            if verb is None:
                answers[text]["spans"] += spans
            else:
                answers[text]["frames"].append({"predicate": located(text, verb, verb + 1), "spans": spans})
            if is_cut:
                answers[text]["truncated"] = True
    return answers


def bracketed_answer(answer: Answer) -> str:
    """The text with brackets around its spans, or a line for each of its frames."""
    if "frames" in answer:
        return "\n".join(_bracketed_frame(answer["text"], frame) for frame in answer["frames"]) or answer["text"]
    return bracketed(answer["text"], [(span["label"], span["start"], span["end"]) for span in answer["spans"]])


def _bracketed_frame(text: str, frame: Answer) -> str:
    pieces = [frame["predicate"], *frame["spans"]]
    start = max(min(piece["start"] for piece in pieces) - _SHOWN_CONTEXT, 0)
    end = max(piece["end"] for piece in pieces) + _SHOWN_CONTEXT
    shown = bracketed(text[start:end], [(s["label"], s["start"] - start, s["end"] - start) for s in frame["spans"]])
    return "…" * (start > 0) + shown + "…" * (end < len(text))
