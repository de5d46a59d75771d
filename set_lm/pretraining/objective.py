"""The MLM and NSP losses, and their validation scores."""

from itertools import starmap

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from set_lm.data.batches import Batch
from set_lm.data.examples import Examples, LazyExamples
from set_lm.model.heads import SetForPreTraining
from set_lm.tasks.word_logits import row_losses, word_logits
from set_lm.training.objective import Loss, Objective
from set_lm.training.runtime import Runtime

from .sampled_softmax import SampledSoftmax, estimated_plain_loss


def _encode(model: SetForPreTraining, batch: Batch) -> tuple[Tensor, Tensor]:
    """The vectors of the masked tokens, and the NSP logits."""
    hidden = model.bert.encode(batch.tokens, batch.rows_and_cls)
    masked, cls_states = hidden[: batch.rows.shape[0]], hidden[-batch.labels.shape[0] :]
    return masked, model.next_sentence_logits(cls_states).float()


class PretrainingObjective(Objective):
    """Masked language modelling and next-sentence prediction, with equal weights."""

    def __init__(self, model: SetForPreTraining, smoothing: float = 0.0, sampled: SampledSoftmax | None = None) -> None:
        super().__init__(model, ("mlm_loss", "nsp_loss"))
        self._smoothing, self._sampled = smoothing, sampled

    def counts(self, examples: Examples) -> dict[str, int]:
        return dict(zip(self.loss_names, examples.label_counts(), strict=True))

    def forward(self, batch: Batch) -> dict[str, Loss]:
        (masked, next_logits), head = _encode(self.model, batch), self.model.cls.predictions
        if self._sampled is None:
            mlm_loss = Loss(*head.loss(masked, batch.row_labels, self._smoothing))
        else:
            inputs = (head.decoder, head.transformed(masked), batch)
            mlm_loss = Loss(self._sampled.loss(*inputs), estimated_plain_loss(*inputs))
        nsp_loss = functional.cross_entropy(next_logits, batch.labels, reduction="sum")
        return {"mlm_loss": mlm_loss, "nsp_loss": Loss(nsp_loss, nsp_loss)}


def _loss_and_correct(logits: Tensor, labels: Tensor) -> Tensor:
    return torch.stack([row_losses(logits, labels).sum(), (logits.argmax(1) == labels).sum()])


def validate(model: SetForPreTraining, held_out: LazyExamples, runtime: Runtime) -> dict[str, float]:
    def tally(examples: Examples, batch: Batch) -> list[list[float]]:
        with runtime.autocast():
            masked, next_logits = _encode(model, batch)
            words = torch.stack([*starmap(_loss_and_correct, word_logits(model, masked, batch.row_labels))]).sum(0)
        scores = torch.stack([words, _loss_and_correct(next_logits, batch.labels)], dim=1)
        return [*scores.tolist(), list(examples.label_counts())]

    totals = np.sum(runtime.evaluate(model, held_out, tally), axis=0)
    scores = (totals[:2] / totals[2]).flatten().tolist()
    return dict(zip(("mlm_loss", "nsp_loss", "mlm_accuracy", "nsp_accuracy"), scores, strict=True))
