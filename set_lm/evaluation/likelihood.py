"""The pseudo-log-likelihood of a text: each word is masked in turn, together with its tag, and then predicted."""

from dataclasses import replace
from itertools import chain, starmap
from typing import Any

import numpy as np
import torch

from set_lm.data.batches import Batch
from set_lm.data.examples import Examples, LazyExamples
from set_lm.model.tokens import IGNORED
from set_lm.tasks.word_logits import row_losses, word_logits
from set_lm.text.chars import join
from set_lm.text.tags import MASK_TAG_ID
from set_lm.text.tokenizer import SetTokenizer
from set_lm.training.runtime import Runtime


def encode_words(tokenizer: SetTokenizer, texts: list[str]) -> Examples:
    """Examples whose `token_labels` give each token's word, counted across all texts, and -1 at [CLS] and [SEP]."""
    encoded = tokenizer(texts, split_special_tokens=True, return_attention_mask=False, verbose=False)
    joined, spans = join(texts)
    offsets = [
        -1 if side is None else start + offset
        for one, start in zip(encoded.encodings, spans[:, 0].tolist(), strict=True)
        for side, (offset, _) in zip(one.sequence_ids, one.offsets, strict=True)
    ]
    words = tokenizer.annotator.annotate(joined, spans).words_at(np.array(offsets, np.int32))
    ids, tags = (np.fromiter(chain.from_iterable(encoded[name]), np.int32) for name in ("input_ids", "grammar_ids"))
    lengths = np.fromiter(map(len, encoded["input_ids"]), np.int64)
    return Examples(lengths, np.zeros(len(texts), np.int64), ids, np.zeros_like(ids), tags, token_labels=words)


def hide(examples: Examples, is_hidden: np.ndarray, mask_id: int) -> Examples:
    """Mask the chosen tokens and their tags, and label them with their ids."""
    assert examples.grammar is not None
    ids, grammar = np.where(is_hidden, mask_id, examples.ids), np.where(is_hidden, MASK_TAG_ID, examples.grammar)
    return replace(examples, ids=ids, grammar=grammar, token_labels=np.where(is_hidden, examples.ids, IGNORED))


def masked_losses(model: Any, dataset: LazyExamples, runtime: Runtime) -> np.ndarray:
    """Each example's cross-entropy, summed over its labelled tokens."""

    def compute(examples: Examples, batch: Batch) -> np.ndarray:
        with runtime.autocast():
            masked = model.bert.encode(batch.tokens, batch.rows)
            losses = torch.cat([*starmap(row_losses, word_logits(model, masked, batch.row_labels))])
        owners = np.repeat(np.arange(len(examples)), examples.lengths)[examples.token_labels != IGNORED]
        return np.bincount(owners, losses[: len(owners)].to("cpu", torch.float64).numpy(), len(examples))

    return np.concatenate(runtime.evaluate(model, dataset, compute))


def pseudo_log_likelihoods(model: Any, texts: Examples, mask_id: int, runtime: Runtime) -> np.ndarray:
    """For each text from `encode_words`, the sum of its words' log-probabilities. A word is masked whole."""
    assert texts.token_labels is not None
    words, firsts = np.unique(texts.token_labels, return_index=True)
    words, owners = words[1:], np.searchsorted(np.cumsum(texts.lengths), firsts[1:], side="right")  # without word -1
    pick = texts.picker()

    def build(numbers: np.ndarray) -> Examples:
        copies = pick(owners[numbers])
        return hide(copies, np.repeat(words[numbers], copies.lengths) == copies.token_labels, mask_id)

    return -np.bincount(owners, masked_losses(model, LazyExamples(texts.lengths[owners], build), runtime), len(texts))
