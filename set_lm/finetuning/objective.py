"""One fine-tuning run for the training loop: its objective, its batches and its learning rates."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from torch import Tensor

from set_lm.data.batches import Batch, Examples, LazyExamples
from set_lm.model.encoder import Role
from set_lm.tasks.task import FinetuningTask
from set_lm.training.objective import Loss, Objective, Training

from .config import FinetuneConfig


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


def make_training(
    task: FinetuningTask,
    model: Any,
    examples: Examples,
    config: FinetuneConfig,
    lr: float,
    validate: Callable[[], dict],
) -> Training:
    """Each epoch takes `examples` in a new order, which depends only on the seed."""
    schedule, seed, pick = config.train, config.seed, examples.picker()
    steps_per_epoch = math.ceil(len(examples) / schedule.batch_size)
    grammar_lr = 5 * lr if schedule.grammar_lr is None else schedule.grammar_lr

    @lru_cache(maxsize=1)
    def order(epoch: int) -> np.ndarray:
        return np.random.default_rng([seed, epoch]).permutation(len(examples))

    def batch(step: int) -> LazyExamples:
        epoch, number = divmod(step, steps_per_epoch)
        chosen = order(epoch)[number * schedule.batch_size :][: schedule.batch_size]
        return LazyExamples(examples.lengths[chosen], lambda numbers: pick(chosen[numbers]))

    return Training(
        objective=TaskObjective(model, task.loss),
        steps=math.ceil(schedule.epochs * steps_per_epoch),
        seed=seed,
        peak_rate=lambda role: grammar_lr if role is Role.GRAMMAR else lr,
        batch=batch,
        validate=validate,
        validate_every=steps_per_epoch,
    )
