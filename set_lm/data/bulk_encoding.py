"""A faster `encode_texts` for large data sets, with the same result. It uses the numba code that prepares a corpus."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from set_lm.progress import Meter
from set_lm.text.bert_rules import joins_like_bert, splits_like_bert
from set_lm.text.chars import join, without_surrogates
from set_lm.text.pieces import PieceSplitter
from set_lm.text.tags import NONE_TAG_ID

from .encoding import FIELDS, concatenate, encode_texts, in_chunks
from .examples import Examples

MANY_CHARACTERS = 200_000  # for fewer, loading the compiled code takes more time than it saves
_CHARACTERS_AT_ONCE = 500_000


@dataclass
class _FastPath:
    """What is kept for a tokenizer between calls, so that a stream of small batches reaches the fast path too."""

    characters: int = 0
    is_decided: bool = False
    pieces: PieceSplitter | None = None
    lock: Lock = field(default_factory=Lock)  # threads take turns, since every look-up may add to a memo

    def splitter(self, tokenizer: Any, texts: list[tuple[str, ...]]) -> PieceSplitter | None:
        if not self.is_decided:
            self.characters += sum(map(len, chain.from_iterable(texts)))
            self.is_decided = self.characters >= MANY_CHARACTERS
            if self.is_decided and _is_plain_bert(tokenizer):
                self.pieces = PieceSplitter(tokenizer.backend_tokenizer)
        return self.pieces


_fast_paths: WeakKeyDictionary[Any, dict[int, _FastPath]] = WeakKeyDictionary()


def encode_many(tokenizer: Any, texts: list[tuple[str, ...]], max_length: int) -> tuple[Examples, np.ndarray]:
    """As `encode_texts`."""
    if len(texts) == 1:
        return encode_texts(tokenizer, texts, max_length)
    parts, cuts = zip(*encoded_chunks(tokenizer, texts, max_length), strict=True)
    return _concatenated(list(parts)), np.concatenate(cuts)


def encode_split(
    tokenizer: Any, texts: list[tuple[str, ...]], max_length: int, labels: np.ndarray | None, title: str
) -> tuple[Examples, np.ndarray]:
    """As `encode_texts`, but the examples get `labels`, and progress is shown under `title`."""
    parts, cuts, done = [], [], 0
    with Meter(title, len(texts)) as meter:
        for examples, was_cut in encoded_chunks(tokenizer, texts, max_length):
            parts.append(examples)
            cuts.append(was_cut)
            done += len(examples)
            meter.update(done, f"{done:,} texts")
    examples = _concatenated(parts)
    return examples if labels is None else replace(examples, labels=labels), np.concatenate(cuts)


def encoded_chunks(
    tokenizer: Any, texts: list[tuple[str, ...]], max_length: int
) -> Iterator[tuple[Examples, np.ndarray]]:
    """Yield a chunk of examples at a time, with a mask of those that were truncated."""
    added_tokens = len(tokenizer.backend_tokenizer.get_added_tokens_decoder())  # one more makes it another tokenizer
    fast_path = _fast_paths.setdefault(tokenizer, {}).setdefault(added_tokens, _FastPath())
    pieces = fast_path.splitter(tokenizer, texts)
    for chunk in in_chunks(((text, sum(map(len, text))) for text in texts), _CHARACTERS_AT_ONCE):
        if pieces is None:
            yield encode_texts(tokenizer, chunk, max_length)
            continue
        with fast_path.lock:
            examples = _untruncated(tokenizer, pieces, chunk)
        is_long = examples.lengths > max_length
        if is_long.any():  # the tokenizer encodes these again, since it decides where to truncate
            cut, _ = encode_texts(tokenizer, [chunk[number] for number in np.flatnonzero(is_long)], max_length)
            numbers = np.where(is_long, len(chunk) + np.cumsum(is_long) - 1, np.arange(len(chunk)))
            examples = _concatenated([examples, cut]).picker()(numbers)
        yield examples, is_long


def _is_plain_bert(tokenizer: Any) -> bool:
    """Whether the fast path applies: the tokenizer follows exactly BERT's rules, and does not use spaCy."""
    if any(getattr(tokenizer, setting, None) for setting in ("own_rules", "spacy_model", "folds")):
        return False
    backend = tokenizer.backend_tokenizer
    rules, added = json.loads(backend.to_str()), backend.get_added_tokens_decoder().values()
    return (
        splits_like_bert(rules)
        and joins_like_bert(rules)
        and backend.encode("").ids == [tokenizer.cls_token_id, tokenizer.sep_token_id]
        and (getattr(tokenizer, "marks_segments", False) or "token_type_ids" in tokenizer.model_input_names)
        and all(token.special and token.content.startswith("[") for token in added)
    )


def _untruncated(tokenizer: Any, pieces: PieceSplitter, texts: list[tuple[str, ...]]) -> Examples:
    """Encode each text as `[CLS] A [SEP]` or `[CLS] A [SEP] B [SEP]`, without truncation."""
    sides = len(texts[0])
    text, spans = join(list(map(without_surrogates, chain.from_iterable(texts))))
    ids, offsets = pieces.split(text)
    ranges = np.searchsorted(offsets, spans).reshape(len(texts), sides, 2)  # the start and end of each text's pieces
    special_places = np.concatenate([ranges[:, 0, :1], ranges[:, :, 1]], axis=1).ravel()
    special_ids = np.tile([tokenizer.cls_token_id, *[tokenizer.sep_token_id] * sides], len(texts))
    sizes = ranges[:, :, 1] - ranges[:, :, 0] + [2, 1][:sides]
    fields = {
        "ids": np.insert(ids, special_places, special_ids),
        "segments": np.repeat(np.tile(np.arange(sides, dtype=np.int32), len(texts)), sizes.ravel()),
    }
    if getattr(tokenizer, "gives_tags", False):
        annotation = tokenizer.annotator.annotate(text, spans)
        for name, tags in annotation.tags.items():
            piece_tags = tags[annotation.words_at(offsets)].astype(np.int32)
            fields[FIELDS[name]] = np.insert(piece_tags, special_places, NONE_TAG_ID)
    return Examples(sizes.sum(1), np.zeros(len(texts), np.int64), **fields)


def _concatenated(parts: list[Examples]) -> Examples:
    arrays = [{name: array for name, array in vars(part).items() if array is not None} for part in parts]
    return Examples(**concatenate(arrays))
