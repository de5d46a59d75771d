"""Sentences as examples. A long sentence becomes overlapping windows, and each word is labelled in exactly one."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from set_lm.model.vocabulary_loss import IGNORED
from set_lm.text.chars import without_surrogates
from set_lm.text.tags import NONE_TAG_ID
from set_lm.text.tokenizer import WordTags
from set_lm.training.batches import Examples, positions

from ..encoding import FIELDS, concatenate, flatten, in_chunks
from .spans import Sentence

WORDS_AT_ONCE = 100_000
_STAND_INS = ("_", "-", ".", "a")


def _pieces(tokenizer: Any, sentences: list[Sentence], word_tags: WordTags | None) -> dict[str, np.ndarray]:
    """Whole sentences' pieces with their tags, and the number of each one's word within its sentence."""
    options = {"add_special_tokens": False, "split_special_tokens": True, "return_attention_mask": False}
    encode = partial(tokenizer, is_split_into_words=True, with_tags=False, verbose=False, **options)
    # A tokenizer may give a word such as a zero-width space no piece, but the word still needs a prediction.
    distinct = list({word for sentence in sentences for word in sentence.words}.union(_STAND_INS))
    has_pieces = {distinct[number] for number in encode(distinct).word_ids()}
    stand_in = next((word for word in _STAND_INS if word in has_pieces), tokenizer.unk_token)
    spelled = [[word if word in has_pieces else stand_in for word in sentence.words] for sentence in sentences]

    if not tokenizer.rewrites_quotes:  # a labeller from the first release gets the tags that it was trained on
        word_tags = tokenizer.tag_words([list(map(without_surrogates, words)) for words in spelled])
    elif word_tags is None:
        word_tags = tokenizer.tag_words([list(map(without_surrogates, sentence.words)) for sentence in sentences])
    if tokenizer.own_rules:  # its pieces may include the space that a word has before it in a text
        spelled = [words[:1] + [f" {word}" for word in words[1:]] for words in spelled]
    encoded = encode(spelled)
    fields = flatten(encoded)
    places = np.array([word for one in encoded.encodings for word in one.word_ids], np.int64)
    words = places + np.repeat(_first_words(sentences), fields["lengths"])
    return fields | {FIELDS[name]: tags[words].astype(np.int32) for name, tags in word_tags.items()} | {"words": places}


def _first_words(sentences: list[Sentence]) -> np.ndarray:
    word_counts = np.array([len(sentence.words) for sentence in sentences])
    return np.cumsum(word_counts) - word_counts


def _special_ids(tokenizer: Any) -> tuple[list[int], list[int]]:
    """What the tokenizer puts before a text and after it. For BERT, that is [CLS] and [SEP]."""
    (probe,) = tokenizer(" ".join(_STAND_INS), with_tags=False).encodings
    text = [place for place, side in enumerate(probe.sequence_ids) if side is not None]
    return probe.ids[: text[0]], probe.ids[text[-1] + 1 :]


def _windows(length: int, room: int) -> list[tuple[int, int, int, int]]:
    """(start, end, first owned, end of owned) pieces. A window owns its middle, where it sees most on both sides."""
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
    """`labels` is (words, 2): for a word's first piece and for its later ones.

    Without them, just the first pieces are marked, so the model's output has one row for each word, in order.
    Words that were found in a text bring their `word_tags` from there, end to end. Others are tagged here.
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

    before, after = _special_ids(tokenizer)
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
