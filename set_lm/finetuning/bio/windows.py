"""Sentences as examples. A long sentence becomes overlapping windows, and each word is labelled in exactly one."""

from itertools import pairwise
from typing import Any

import numpy as np

from set_lm.model.vocabulary_loss import IGNORED
from set_lm.text.chars import without_surrogates
from set_lm.text.tags import NONE_TAG_ID
from set_lm.training.batches import Examples, positions

from ..encoding import concatenate, flatten
from .spans import Sentence

_SENTENCES_AT_ONCE = 4096


def _pieces(tokenizer: Any, sentences: list[Sentence]) -> dict[str, np.ndarray]:
    """Whole sentences' pieces, with the number of each one's word within its sentence."""
    clean = tokenizer.backend_tokenizer.normalizer.normalize_str
    distinct = {word for sentence in sentences for word in sentence.words}
    # BERT gives a word such as a zero-width space no piece, but it still needs a prediction.
    spelled = {word: text if clean(text := without_surrogates(word)).strip() else "_" for word in distinct}
    words = [[spelled[word] for word in sentence.words] for sentence in sentences]
    options = {"add_special_tokens": False, "split_special_tokens": True, "return_attention_mask": False}
    encoded = tokenizer(words, is_split_into_words=True, verbose=False, **options)
    return flatten(encoded) | {"words": np.array([word for one in encoded.encodings for word in one.word_ids])}


def _windows(length: int, room: int) -> list[tuple[int, int, int, int]]:
    """(start, end, first owned, end of owned) pieces. A window owns its middle, where it sees most on both sides."""
    starts = [*range(0, length - room, room // 2), max(length - room, 0)]
    cuts = [0, *((start + following + room) // 2 for start, following in pairwise(starts)), length]
    return [(start, min(start + room, length), cuts[i], cuts[i + 1]) for i, start in enumerate(starts)]


def encode_sentences(
    tokenizer: Any, sentences: list[Sentence], max_length: int, labels: np.ndarray | None = None
) -> Examples:
    """`labels` is (words, 2): for a word's first piece and for its later ones.

    Without them, just the first pieces are marked, so the model's output has one row for each word, in order.
    """
    chunks = (sentences[start : start + _SENTENCES_AT_ONCE] for start in range(0, len(sentences), _SENTENCES_AT_ONCE))
    pieces = concatenate([_pieces(tokenizer, chunk) for chunk in chunks])
    lengths, word_counts = pieces.pop("lengths"), np.array([len(sentence.words) for sentence in sentences])
    first_words = np.cumsum(word_counts) - word_counts
    words = pieces.pop("words") + np.repeat(first_words, lengths)
    is_later = np.diff(words, prepend=-1) == 0
    token_labels = np.where(is_later, IGNORED, 0) if labels is None else labels[words, is_later.astype(int)]
    predicates = [first + place for first, one in zip(first_words, sentences, strict=True) for place in one.predicate]
    pieces["segments"] = np.isin(words, predicates).astype(np.int32)

    first_pieces = np.cumsum(lengths) - lengths
    windows = np.array(
        [
            first + window
            for first, n in zip(first_pieces, lengths.tolist(), strict=True)
            for window in np.array(_windows(n, max_length - 2))
        ]
    )
    sizes = windows[:, 1] - windows[:, 0] + 2
    start, end, first_owned, end_of_owned = np.repeat(windows, sizes, axis=0).T
    source = start + positions(sizes) - 1  # the piece at each slot; [CLS] and [SEP] fall just outside the window
    is_cls, is_sep, is_owned = source < start, source == end, (first_owned <= source) & (source < end_of_owned)
    source = source.clip(0, len(words) - 1)
    specials = {"ids": np.where(is_cls, tokenizer.cls_token_id, tokenizer.sep_token_id), "segments": 0}
    fields = {
        name: np.where(is_cls | is_sep, specials.get(name, NONE_TAG_ID), values[source])
        for name, values in pieces.items()
    }
    token_labels = np.where(is_owned, token_labels[source], IGNORED)
    return Examples(sizes, np.full(len(sizes), IGNORED), **fields, token_labels=token_labels)
