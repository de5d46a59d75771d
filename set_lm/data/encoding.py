"""Tokenizing texts into `Examples`: flat arrays without padding."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from set_lm.errors import UserError
from set_lm.text.chars import without_surrogates
from set_lm.text.truncation import with_linear_truncation

from .examples import Examples

FIELDS = {"input_ids": "ids", "token_type_ids": "segments", "grammar_ids": "grammar", "dependency_ids": "dependencies"}
# The tokenizer's lists take far more memory than our arrays, so we tokenize one chunk of the data at a time.
_TEXTS_AT_ONCE, _CHARACTERS_AT_ONCE = 4096, 1_000_000


def in_chunks[T](sized: Iterable[tuple[T, int]], limit: int) -> Iterator[list[T]]:
    """Group the items of (item, size) pairs. A chunk ends when its sizes add up to `limit`, or at 4,096 items."""
    chunk, total = [], 0
    for item, size in sized:
        chunk.append(item)
        total += size
        if total >= limit or len(chunk) == _TEXTS_AT_ONCE:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk


def flatten(encoded: Any) -> dict[str, np.ndarray]:
    """A tokenizer's unpadded output as the fields of `Examples`. As in BERT, missing token types are zeros."""
    lengths = np.fromiter(map(len, encoded["input_ids"]), np.int64)
    flat = {
        field: np.fromiter(chain.from_iterable(encoded[name]), np.int32)
        for name, field in FIELDS.items()
        if name in encoded
    }
    return {"lengths": lengths, "segments": np.zeros_like(flat["ids"]), **flat}


def concatenate(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    if len(parts) == 1:
        return parts[0]
    return {field: np.concatenate([part[field] for part in parts]) for field in parts[0]}


def encode_texts(tokenizer: Any, texts: list[tuple[str, ...]], max_length: int) -> tuple[Examples, np.ndarray]:
    """The examples, and a mask of those that were truncated. "[SEP]" in a text is treated as ordinary text."""
    parts = []
    options = {"split_special_tokens": True, "return_attention_mask": False, "truncation": True}
    # Our own tokenizers, which are those with a `tagger` setting, already truncate this way.
    encode = tokenizer if hasattr(tokenizer, "tagger") else with_linear_truncation(tokenizer)
    for chunk in in_chunks(((text, sum(map(len, text))) for text in texts), _CHARACTERS_AT_ONCE):
        sides = [list(map(without_surrogates, side)) for side in zip(*chunk, strict=True)]
        encoded = encode(*sides, max_length=max_length, **options)
        parts.append(flatten(encoded) | {"cut": np.array([bool(one.overflowing) for one in encoded.encodings])})
    fields = concatenate(parts)
    if not fields["lengths"].all():
        raise UserError("A text is empty, and this model's tokenizer adds no token such as [CLS] to stand for it.")
    was_cut = fields.pop("cut")
    return Examples(labels=np.zeros(len(texts), np.int64), **fields), was_cut
