"""Predicting masked words: the task of a pretrained model."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import methodcaller
from typing import Any, ClassVar, Self

import numpy as np
from tokenizers.models import WordPiece

from set_lm.data.encoding import flatten
from set_lm.data.examples import IGNORED, Examples
from set_lm.text.chars import without_surrogates
from set_lm.text.tagged_text import respelled

from .inference import run_model
from .task import Answer, Text, Usage

_DEFAULT_TOP_K = 5


def _spelled(tokenizer: Any, token_id: int) -> str:
    """A piece as a person reads it. Only WordPiece's are readable as they are; the others encode bytes or spaces."""
    piece = tokenizer.convert_ids_to_tokens(token_id)
    if piece is None or isinstance(tokenizer.backend_tokenizer.model, WordPiece):  # a model may have spare rows
        return piece
    return tokenizer.convert_tokens_to_string([piece]).strip() or piece


@dataclass
class MaskedWords:
    head: ClassVar[str] = "ForMaskedLM"
    usage: ClassVar[Usage] = Usage("filling in masked words", "fill-mask", example="She opened the {mask}.")
    needs_words: ClassVar[bool] = False

    top_k: int
    takes_pairs: bool | None = False

    @classmethod
    def of_model(cls, config: Any, name: str, top_k: int | None) -> Self:
        return cls(min(top_k or _DEFAULT_TOP_K, config.vocab_size))

    def answer(self, model: Any, tokenizer: Any, texts: list[Text], max_length: int) -> list[Answer]:
        # [MASK] is the mask for every model, also for one whose tokenizer calls it <mask>.
        with_own_mask = methodcaller("replace", "[MASK]", tokenizer.mask_token or "[MASK]")
        cleaned = [respelled(without_surrogates(text), with_own_mask) for (text,) in texts]
        encoded = tokenizer(cleaned, truncation=True, max_length=max_length, return_attention_mask=False)
        fields, mask_id = flatten(encoded), tokenizer.mask_token_id
        token_labels = np.where(fields["ids"] == mask_id, 0, IGNORED)

        def candidates(model: Any, examples: Examples, batch: Any) -> list[list[Answer]]:
            hidden = model.bert.encode(batch.tokens, batch.rows[: examples.label_counts()[0]])
            probabilities, ids = model.cls.predictions(hidden).softmax(1).topk(self.top_k)
            return [
                [{"token": _spelled(tokenizer, i), "score": p} for i, p in zip(*row, strict=True)]
                for row in zip(ids.tolist(), probabilities.tolist(), strict=True)
            ]

        examples = Examples(labels=np.zeros(len(texts), np.int64), token_labels=token_labels, **fields)
        masks = [mask for micro_batch in run_model(model, examples, candidates) for mask in micro_batch]
        offsets = accumulate((ids.count(mask_id) for ids in encoded["input_ids"]), initial=0)
        return [
            {"masks": masks[start:end]} | ({"truncated": True} if encoding.overflowing else {})
            for (start, end), encoding in zip(pairwise(offsets), encoded.encodings, strict=True)
        ]

    def show(self, text: str, answer: Answer) -> str:
        return f"{text}\n  {self.cells(answer)['prediction']}"

    def cells(self, answer: Answer) -> dict[str, Any]:
        masks = (", ".join(f"{one['token']} {one['score']:.2f}" for one in mask) for mask in answer["masks"])
        return {"prediction": " | ".join(masks) or "(no [MASK])"}
