"""One fine-tuning run for the training loop: its objective, its batches and its learning rates."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from set_lm.data.batches import Batch
from set_lm.data.examples import Examples, LazyExamples
from set_lm.model.encoder import Role
from set_lm.training.objective import Loss, Objective, Training

from .config import FinetuneConfig

_MOST_VALIDATIONS = 10


class TaskObjective(Objective):
    """The single loss of a task. `loss(model, batch)` sums it over the batch's labels."""

    def __init__(self, model: Any, loss: Callable[[Any, Batch], Tensor]) -> None:
        super().__init__(model, ("loss",))
        self._loss = loss

    def counts(self, examples: Examples) -> dict[str, int]:
        return {"loss": sum(examples.label_counts())}  # a task labels either tokens or sequences

    def forward(self, batch: Batch) -> dict[str, Loss]:
        total = self._loss(self.model, batch)
        return {"loss": Loss(total, total)}


class BalancedObjective(TaskObjective):
    """A classifier's loss with a weight for each class."""

    def __init__(self, model: Any, class_weights: np.ndarray) -> None:
        super().__init__(model, self._weighted_loss)
        self.class_weights = nn.Buffer(torch.from_numpy(class_weights), persistent=False)

    def _weighted_loss(self, model: Any, batch: Batch) -> Tensor:
        weights = self.class_weights[batch.labels.clamp(min=0)]  # the padding's label is negative, and has no loss
        return (model.losses(model.logits(batch.tokens), batch.labels) * weights).sum()


def make_training(
    objective: Objective, examples: Examples, config: FinetuneConfig, validate: Callable[[], dict] | None
) -> Training:
    """`config` has one rate and a whole schedule. Each epoch takes `examples` in an order that depends on the seed."""
    schedule: Any = config.train
    lr, seed, pick = schedule.lr, config.seed, examples.picker()
    steps_per_epoch = math.ceil(len(examples) / schedule.batch_size)
    grammar_lr = 5 * lr if schedule.grammar_lr is None else schedule.grammar_lr

    @lru_cache(maxsize=1)
    def order(epoch: int) -> np.ndarray:
        return np.random.default_rng([seed, epoch]).permutation(len(examples))

    def batch(step: int) -> LazyExamples:
        epoch, number = divmod(step, steps_per_epoch)
        chosen = order(epoch)[number * schedule.batch_size :][: schedule.batch_size]
        return LazyExamples(examples.lengths[chosen], lambda numbers: pick(chosen[numbers]))

    steps = math.ceil(schedule.epochs * steps_per_epoch)
    epochs_between_validations = math.ceil(schedule.epochs / _MOST_VALIDATIONS)
    return Training(
        objective=objective,
        steps=steps,
        seed=seed,
        peak_rate=lambda role: grammar_lr if role is Role.GRAMMAR else lr,
        batch=batch,
        validate=validate or dict,
        validate_every=steps_per_epoch * epochs_between_validations if validate else steps,
    )
