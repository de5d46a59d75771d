"""Texts to flat examples, and examples to a model's logits."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from torch import Tensor

from set_lm.errors import UserError
from set_lm.model.heads import SetForTokenClassification
from set_lm.text.chars import without_surrogates
from set_lm.text.tokenizer import SetTokenizer
from set_lm.text.truncation import with_linear_truncation

from .batches import Batch, Examples

T = TypeVar("T")
FIELDS = {"input_ids": "ids", "token_type_ids": "segments", "grammar_ids": "grammar", "dependency_ids": "dependencies"}
# The tokenizer's lists take far more memory than our arrays, so it gets a bounded part of the data at a time.
_TEXTS_AT_ONCE, _CHARACTERS_AT_ONCE = 4096, 1_000_000


def in_chunks(sized: Iterable[tuple[T, int]], limit: int) -> Iterator[list[T]]:
    """Group the items of (item, size) pairs. A group ends when it has many items, or their sizes reach `limit`."""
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
    return {field: np.concatenate([part[field] for part in parts]) for field in parts[0]}


def encode_texts(
    tokenizer: Any, texts: list[tuple[str, ...]], max_length: int, labels: np.ndarray | None = None
) -> tuple[Examples, np.ndarray]:
    """Single texts or pairs as examples, and which of them were cut. "[SEP]" in a text is ordinary text."""
    parts = []
    options = {"split_special_tokens": True, "return_attention_mask": False, "truncation": True}
    encode = tokenizer if isinstance(tokenizer, SetTokenizer) else with_linear_truncation(tokenizer)
    for chunk in in_chunks(((text, sum(map(len, text))) for text in texts), _CHARACTERS_AT_ONCE):
        sides = [list(map(without_surrogates, side)) for side in zip(*chunk, strict=True)]
        encoded = encode(*sides, max_length=max_length, **options)
        parts.append(flatten(encoded) | {"cut": np.array([bool(one.overflowing) for one in encoded.encodings])})
    fields = concatenate(parts)
    if not fields["lengths"].all():
        raise UserError("A text is empty, and this model's tokenizer adds no token such as [CLS] to stand for it.")
    was_cut = fields.pop("cut")
    return Examples(labels=np.zeros(len(texts), np.int64) if labels is None else labels, **fields), was_cut


def logits_of(model: Any, batch: Batch) -> Tensor:
    """For each sequence of a classifier, or each labelled token of a token classifier, filler included."""
    rows = batch.rows if isinstance(model, SetForTokenClassification) else batch.tokens.firsts
    return model.classify(model.bert.encode(batch.tokens, rows)).float()


def real_logits(model: Any, examples: Examples, batch: Batch) -> np.ndarray:
    count = examples.label_counts()[0] if isinstance(model, SetForTokenClassification) else len(examples)
    return logits_of(model, batch)[:count].cpu().numpy()


def probabilities(logits: np.ndarray) -> np.ndarray:
    shares = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    return shares / shares.sum(-1, keepdims=True)
