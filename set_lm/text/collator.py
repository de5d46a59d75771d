"""Masking for `transformers.Trainer`, by the rules that SET is pretrained with."""

import random
from typing import Any

import numpy as np

from .masking import mask_words
from .tags import MASK_TAG_ID, WORD_START, packed


class MaskingCollator:
    """Pads a batch, masks whole words and hides their tags. Its randomness follows Python's `random`."""

    def __init__(self, tokenizer: Any, mask_rate: float = 0.15) -> None:
        self._tokenizer, self._rate = tokenizer, mask_rate
        self._around_texts = [tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id]
        pieces = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
        self._continues_word = np.array([piece.startswith("##") for piece in pieces])
        self._is_mark = np.array([len(piece) == 1 and not piece.isalnum() for piece in pieces])

    def __call__(self, features: list[dict[str, Any]]) -> Any:
        names = self._tokenizer.model_input_names
        batch = self._tokenizer.pad(
            [{name: row[name] for name in names if name in row} for row in features], return_tensors="np"
        )
        shape = batch["input_ids"].shape
        tokens = batch["input_ids"].astype(np.int32).ravel()
        tags = packed(batch["grammar_ids"].astype(self._tokenizer.tag_set.dtype).ravel())
        # The pieces of "well-known" or "n't" have no ##. They are one word if punctuation joins equal tags.
        is_joined = (tags == np.roll(tags, 1)) & (self._is_mark[tokens] | self._is_mark[np.roll(tokens, 1)])
        is_text = ~np.isin(tokens, self._around_texts)
        tags[is_text & ~is_joined & ~self._continues_word[tokens]] |= WORD_START
        keys, lengths = np.array([random.getrandbits(63) for _ in features]), np.full(shape[0], shape[1])
        settings = (self._rate, self._tokenizer.mask_token_id, tokens[is_text], tags[is_text])
        masked = mask_words(tokens, tags, is_text, lengths, keys, *settings)
        if "dependency_ids" in batch:
            batch["dependency_ids"][(masked[0] != tokens).reshape(shape)] = MASK_TAG_ID
        for name, values in zip(("input_ids", "grammar_ids", "labels"), masked, strict=True):
            batch[name] = values.astype(np.int64).reshape(shape)
        return batch.convert_to_tensors("pt")
