"""The MLM and NSP losses, and their validation scores."""

from collections.abc import Iterator
from itertools import starmap
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from set_lm.model.heads import SetForPreTraining
from set_lm.training.batches import Batch, Examples, Plan
from set_lm.training.runtime import Runtime

from .sampled_softmax import SampledSoftmax, estimated_plain_loss

_SCORED_ROWS = (128, 4096)  # at a time: what stays in a CPU's cache, and what keeps a GPU busy


def _encode(model: SetForPreTraining, batch: Batch) -> tuple[Tensor, Tensor]:
    """The vectors of the masked tokens, and the NSP logits."""
    hidden = model.bert.encode(batch.tokens, batch.rows_and_firsts)
    masked, firsts = hidden[: batch.rows.shape[0]], hidden[-batch.labels.shape[0] :]
    return masked, model.next_sentence_logits(firsts).float()


def losses(
    model: SetForPreTraining, batch: Batch, smoothing: float = 0.0, sampled: SampledSoftmax | None = None
) -> tuple[Tensor, Tensor]:
    (masked, next_logits), head = _encode(model, batch), model.cls.predictions
    if sampled is None:
        optimized, plain = head.loss(masked, batch.row_labels, smoothing)
    else:
        inputs = (head.decoder, head.transformed(masked), batch)
        optimized, plain = sampled.loss(*inputs), estimated_plain_loss(*inputs)
    next_loss = functional.cross_entropy(next_logits, batch.labels, reduction="sum")
    return torch.stack([optimized, next_loss]), torch.stack([plain, next_loss])


def row_losses(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits.float(), labels, reduction="none")


def _loss_and_hits(logits: Tensor, labels: Tensor) -> Tensor:
    return torch.stack([row_losses(logits, labels).sum(), (logits.argmax(1) == labels).sum()])


def word_logits(model: Any, masked: Tensor, labels: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """The logits and the labels of masked tokens, some at a time."""
    size = _SCORED_ROWS[masked.is_cuda]
    return zip(map(model.cls.predictions, masked.split(size)), labels.split(size), strict=True)


def validate(model: SetForPreTraining, plan: Plan, runtime: Runtime) -> dict[str, float]:
    def tally(examples: Examples, batch: Batch) -> list[list[float]]:
        with runtime.autocast():
            masked, next_logits = _encode(model, batch)
            words = torch.stack([*starmap(_loss_and_hits, word_logits(model, masked, batch.row_labels))]).sum(0)
        scores = torch.stack([words, _loss_and_hits(next_logits, batch.labels)], dim=1)
        return [*scores.tolist(), list(examples.label_counts())]

    totals = np.sum(runtime.evaluate(model, plan, tally), axis=0)
    scores = (totals[:2] / totals[2]).flatten().tolist()
    return dict(zip(("mlm_loss", "nsp_loss", "mlm_accuracy", "nsp_accuracy"), scores, strict=True))
