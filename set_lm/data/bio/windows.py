"""Encoding sentences of words. A long sentence becomes overlapping windows, and just one window labels each word."""

from itertools import pairwise
from typing import Any

import numpy as np

from set_lm.text.annotator import WordTags
from set_lm.text.chars import join, without_surrogates
from set_lm.text.given_annotator import GIVEN
from set_lm.text.tagged_text import TaggedText
from set_lm.text.tags import NONE_TAG_ID

from ..encoding import FIELDS, concatenate, flatten, in_chunks
from ..examples import IGNORED, Examples, positions
from .spans import Sentence

WORDS_AT_ONCE = 100_000
_STAND_INS = ("_", "-", ".", "a")  # the first that the vocabulary has replaces a word without any piece


def _split(tokenizer: Any, sentences: list[list[str]]) -> dict[str, np.ndarray]:
    """Split whole sentences into word pieces. `words` gives the index of each piece's word within its sentence."""
    if tokenizer.own_rules:  # such a tokenizer may count the space before a word as part of its first piece
        sentences = [words[:1] + [f" {word}" for word in words[1:]] for words in sentences]
    options = {"add_special_tokens": False, "split_special_tokens": True, "return_attention_mask": False}
    encoded = tokenizer(sentences, is_split_into_words=True, with_tags=False, verbose=False, **options)
    return flatten(encoded) | {"words": np.array([word for one in encoded.encodings for word in one.word_ids], int)}


def _pieces(tokenizer: Any, sentences: list[Sentence], word_tags: WordTags | None) -> dict[str, np.ndarray]:
    """As `_split`, with each piece's tags and at least one piece for each word."""
    first_words = _first_words(sentences)
    given = spelled = [list(map(without_surrogates, sentence.words)) for sentence in sentences]
    pieces = _split(tokenizer, given)
    piece_counts = np.bincount(
        pieces["words"] + np.repeat(first_words, pieces["lengths"]), minlength=sum(map(len, given))
    )
    if not piece_counts.all():  # a word such as a zero-width space has no piece, but it still needs a prediction
        stand_in = next(word for word in (*_STAND_INS, tokenizer.unk_token) if tokenizer.tokenize(word))
        counts = iter(piece_counts.tolist())
        spelled = [[word if next(counts) else stand_in for word in words] for words in given]
        pieces = _split(tokenizer, spelled)

    if not tokenizer.rewrites_quotes:  # a model from version 0.1.0 gets the tags that it was trained on
        word_tags = tokenizer.annotator.tag_words(spelled)
    elif word_tags is None:
        word_tags = _word_tags(tokenizer, sentences, given)
    words = pieces["words"] + np.repeat(first_words, pieces["lengths"])
    return pieces | {FIELDS[name]: tags[words].astype(np.int32) for name, tags in word_tags.items()}


def _word_tags(tokenizer: Any, sentences: list[Sentence], words: list[list[str]]) -> WordTags:
    """Each word's tags. A sentence that came as text is tagged as text, since spaces show which quotes open."""
    if tokenizer.tagger == GIVEN:
        texts = [TaggedText.of(sentence.words, sentence.input_tags) for sentence in sentences]
        return tokenizer.annotator.annotate(*join(texts)).tags
    text, spans = join([without_surrogates(sentence.text) for sentence in sentences])
    given = tokenizer.annotator.tag_words(
        [one for one, sentence in zip(words, sentences, strict=True) if not sentence.text]
    )
    offsets, end = [], 0
    for word in (word for one, sentence in zip(words, sentences, strict=True) if sentence.text for word in one):
        offsets.append(text.index(word, end))
        end = offsets[-1] + len(word)
    if not offsets:
        return given
    annotation = tokenizer.annotator.annotate(text, spans)
    is_in_text = np.repeat([bool(sentence.text) for sentence in sentences], list(map(len, words)))
    found_words = annotation.words_at(np.array(offsets, np.int32))
    merged = {name: np.empty(len(is_in_text), given[name].dtype) for name in given}
    for name, tags in merged.items():
        tags[is_in_text], tags[~is_in_text] = annotation.tags[name][found_words], given[name][:-1]
    return merged


def _first_words(sentences: list[Sentence]) -> np.ndarray:
    """The index of each sentence's first word among the words of all sentences."""
    word_counts = np.array([len(sentence.words) for sentence in sentences])
    return np.cumsum(word_counts) - word_counts


def _windows(length: int, room: int) -> list[tuple[int, int, int, int]]:
    """Cover `length` pieces with windows of `room` pieces, each as (start, end, start of owned, end of owned).

    A window labels only the pieces that it owns: its middle part, which has the most context on both sides.
    """
    starts = [*range(0, length - room, room // 2), max(length - room, 0)]
    cuts = [0, *((start + following + room) // 2 for start, following in pairwise(starts)), length]
    return [(start, min(start + room, length), cuts[i], cuts[i + 1]) for i, start in enumerate(starts)]


def encode_sentences(
    tokenizer: Any,
    sentences: list[Sentence],
    max_length: int,
    labels: np.ndarray | None = None,
    word_tags: WordTags | None = None,
) -> Examples:
    """An example for each window. `labels` is (words, 2): the label of a word's first piece and of its later ones.

    Without `labels`, only first pieces are marked, so the model's output has one row for each word, in order.
    `word_tags` holds the tags of all words if they are known already. Otherwise the words are tagged here.
    """
    first_words, parts = _first_words(sentences), []
    for numbers in in_chunks(enumerate(len(sentence.words) for sentence in sentences), WORDS_AT_ONCE):
        known = word_tags and {name: tags[first_words[numbers[0]] :] for name, tags in word_tags.items()}
        parts.append(_pieces(tokenizer, [sentences[number] for number in numbers], known))
    pieces = concatenate(parts)
    lengths = pieces.pop("lengths")
    words = pieces.pop("words") + np.repeat(first_words, lengths)
    is_later = np.diff(words, prepend=-1) == 0
    token_labels = np.where(is_later, IGNORED, 0) if labels is None else labels[words, is_later.astype(int)]
    predicates = [first + place for first, one in zip(first_words, sentences, strict=True) for place in one.predicate]
    pieces["segments"] = np.isin(words, predicates).astype(np.int32)

    before, after = tokenizer.ids_around_text
    first_pieces = np.cumsum(lengths) - lengths
    windows = np.array(
        [
            first + window
            for first, n in zip(first_pieces, lengths.tolist(), strict=True)
            for window in np.array(_windows(n, max_length - len(before + after)))
        ]
    )
    sizes = windows[:, 1] - windows[:, 0] + len(before + after)
    start, end, first_owned, end_of_owned = np.repeat(windows, sizes, axis=0).T
    source = start + positions(sizes) - len(before)  # the piece at each slot; special tokens fall outside the window
    is_special, is_owned = (source < start) | (source >= end), (first_owned <= source) & (source < end_of_owned)
    source = source.clip(0, len(words) - 1)
    fields = {name: values[source] for name, values in pieces.items()}
    for name, values in fields.items():
        values[is_special] = {"ids": (before + after) * len(windows), "segments": 0}.get(name, NONE_TAG_ID)
    token_labels = np.where(is_owned, token_labels[source], IGNORED)
    return Examples(sizes, np.full(len(sizes), IGNORED), **fields, token_labels=token_labels)
