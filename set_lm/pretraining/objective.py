"""The MLM and NSP losses, and their validation scores."""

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
    hidden = model.bert.encode(batch.tokens, torch.cat([batch.rows, batch.tokens.firsts]))
    masked, firsts = hidden.split([batch.rows.shape[0], batch.labels.shape[0]])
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


def _losses_and_hits(logits: Tensor, labels: Tensor) -> Tensor:
    return torch.stack([functional.cross_entropy(logits.float(), labels, reduction="none"), logits.argmax(1) == labels])


def word_scores(model: Any, masked: Tensor, labels: Tensor) -> Tensor:
    """(2, rows): each masked token's cross-entropy, and whether it is the model's first guess."""
    size = _SCORED_ROWS[masked.is_cuda]
    chunks = zip(masked.split(size), labels.split(size), strict=True)
    return torch.cat([_losses_and_hits(model.cls.predictions(rows), targets) for rows, targets in chunks], dim=1)


def validate(model: SetForPreTraining, plan: Plan, runtime: Runtime) -> dict[str, float]:
    def tally(examples: Examples, batch: Batch) -> list[list[float]]:
        with runtime.autocast():
            masked, next_logits = _encode(model, batch)
            scores = (word_scores(model, masked, batch.row_labels), _losses_and_hits(next_logits, batch.labels))
        return [*torch.stack([part.sum(1) for part in scores], 1).tolist(), list(examples.label_counts())]

    totals = np.sum(runtime.evaluate(model, plan, tally), axis=0)
    scores = (totals[:2] / totals[2]).flatten().tolist()
    return dict(zip(("mlm_loss", "nsp_loss", "mlm_accuracy", "nsp_accuracy"), scores, strict=True))
