"""The MLM and NSP losses, and their validation scores."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from set_lm.model.heads import SetForPreTraining
from set_lm.training.batches import Batch, Examples, Plan
from set_lm.training.runtime import Runtime

_SCORED_ROWS = 128  # at a time, so that their logits stay in the cache


def _encode(model: SetForPreTraining, batch: Batch) -> tuple[Tensor, Tensor]:
    """The vectors of the masked tokens, and the NSP logits."""
    hidden = model.bert.encode(batch.tokens, torch.cat([batch.rows, batch.tokens.firsts]))
    masked, firsts = hidden.split([batch.rows.shape[0], batch.labels.shape[0]])
    return masked, model.next_sentence_logits(firsts).float()


def losses(model: SetForPreTraining, batch: Batch, smoothing: float) -> tuple[Tensor, Tensor]:
    masked, next_logits = _encode(model, batch)
    smoothed, plain = model.cls.predictions.loss(masked, batch.row_labels, smoothing)
    next_loss = functional.cross_entropy(next_logits, batch.labels, reduction="sum")
    return torch.stack([smoothed, next_loss]), torch.stack([plain, next_loss])


def _loss_and_hits(logits: Tensor, labels: Tensor) -> Tensor:
    loss = functional.cross_entropy(logits.float(), labels, reduction="sum")
    return torch.stack([loss, (logits.argmax(1) == labels).sum()])


def validate(model: SetForPreTraining, plan: Plan, runtime: Runtime) -> dict[str, float]:
    def tally(examples: Examples, batch: Batch) -> list[list[float]]:
        with runtime.autocast():
            masked, next_logits = _encode(model, batch)
            chunks = zip(masked.split(_SCORED_ROWS), batch.row_labels.split(_SCORED_ROWS), strict=True)
            words = torch.stack([_loss_and_hits(model.cls.predictions(rows), labels) for rows, labels in chunks]).sum(0)
        return [
            *torch.stack([words, _loss_and_hits(next_logits, batch.labels)], 1).tolist(),
            list(examples.label_counts()),
        ]

    totals = np.sum(runtime.evaluate(model, plan, tally), axis=0)
    scores = (totals[:2] / totals[2]).flatten().tolist()
    return dict(zip(("mlm_loss", "nsp_loss", "mlm_accuracy", "nsp_accuracy"), scores, strict=True))
