"""One fine-tuning run as a `Task` for the training loop: its batches and its learning rates."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from set_lm.training.batches import Examples, Plan
from set_lm.training.step import Task

from .config import FinetuneConfig
from .problem import Problem
from .variant import NEW_GRAMMAR_WEIGHTS


def make_task(
    problem: Problem, model: Any, examples: Examples, config: FinetuneConfig, lr: float, validate: Callable[[], dict]
) -> Task:
    schedule, seed, pick = config.train, config.seed, examples.picker()
    steps_an_epoch = math.ceil(len(examples) / schedule.batch_size)
    grammar_lr = 5 * lr if schedule.grammar_lr is None else schedule.grammar_lr

    @lru_cache(maxsize=1)
    def order(epoch: int) -> np.ndarray:
        return np.random.default_rng([seed, epoch]).permutation(len(examples))

    def batch(step: int) -> Plan:
        epoch, number = divmod(step, steps_an_epoch)
        chosen = order(epoch)[number * schedule.batch_size :][: schedule.batch_size]
        return Plan(examples.lengths[chosen], lambda numbers: pick(chosen[numbers]))

    return Task(
        model=model,
        steps=math.ceil(schedule.epochs * steps_an_epoch),
        seed=seed,
        peak_rate=lambda name: grammar_lr if name.startswith(NEW_GRAMMAR_WEIGHTS) else lr,
        batch=batch,
        losses=problem.losses,
        loss_names=(None, "loss") if examples.token_labels is None else ("loss", None),
        validate=validate,
        validate_every=steps_an_epoch,
    )
