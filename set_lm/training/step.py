"""One optimizer step on the global batch, whatever the number of processes and forward passes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from set_lm.model import switches

from .batches import Batch, Examples, Plan, to_batch, to_device
from .engines import PlainEngine, ZeroEngine
from .fast_paths import choose_fast_paths
from .gradients import Losses
from .optimizer import Optimizer
from .runtime import Runtime
from .self_check import CUDA_GRAPHS


@dataclass(frozen=True, kw_only=True)
class Task:
    """What to train. Losses come in pairs: the sum over labelled tokens, and the sum over labelled sequences."""

    model: Any
    steps: int
    seed: int
    peak_rate: Callable[[str], float]  # by parameter name
    batch: Callable[[int], Plan]  # a pure function of the step
    losses: Losses
    loss_names: tuple[str | None, str | None]
    validate: Callable[[], dict[str, float]]
    validate_every: int
    compile_on_gpu: bool = False


class HostCopy:
    """A small tensor on its way to the host. Reading it waits only for the work that a GPU had queued before it."""

    def __init__(self, values: Tensor) -> None:
        self._values = values.to("cpu", non_blocking=True)
        self._arrival = torch.cuda.current_stream().record_event() if values.is_cuda else None

    def read(self) -> list[float]:
        if self._arrival is not None:
            self._arrival.synchronize()
        return self._values.tolist()


class StepResult(NamedTuple):
    loss_sums: Tensor  # of this process
    label_counts: Tensor  # of all processes, like the next two
    votes: HostCopy
    tokens: int


class Stepper:
    def __init__(self, task: Task, runtime: Runtime) -> None:
        self._task, self._runtime = task, runtime
        model = task.model.to(runtime.device).train()
        paths = self.fast_paths = choose_fast_paths(model, task.losses, task.batch(0), runtime, task.compile_on_gpu)
        runtime.fast_paths = paths.used
        self.optimizer = Optimizer(model, runtime.config, task.peak_rate, runtime.dtype)
        parts = (model, paths.losses, self.optimizer, runtime, paths.tokens)
        self.engine = ZeroEngine(*parts) if runtime.uses_zero else PlainEngine(*parts, CUDA_GRAPHS in paths.used)

    def step(self, number: int, votes: tuple[bool, ...] = ()) -> StepResult:
        """Nothing here waits for a GPU. `votes` are summed over the processes with the label counts, at no cost."""
        task, runtime = self._task, self._runtime
        plan, max_length = task.batch(number), task.model.config.max_position_embeddings

        @cache
        def passes(token_budget: int) -> list[Examples]:
            return list(runtime.passes(plan, token_budget))

        def seeded(own: list[Examples]) -> Iterator[Batch]:
            seeds = np.random.SeedSequence([task.seed, number, runtime.rank]).generate_state(len(own)).tolist()
            for examples, seed in zip(own, seeds, strict=True):
                runtime.seed(seed)
                yield to_batch(examples, runtime.device, max_length, number)

        counts = np.sum([examples.label_counts() for examples in passes(self.engine.budget.tokens)], axis=0)
        totals = runtime.sum(to_device(torch.tensor([*counts, *votes], dtype=torch.float32), runtime.device))
        summed_votes, weights = HostCopy(totals[2:]), 1 / totals[:2].clamp(min=1)
        self.optimizer.set_rate_factor(runtime.config.rate_factor(number, task.steps))
        with switches.only(self.fast_paths.used):
            sums = self.engine.step(plan, lambda tokens: (len(passes(tokens)), seeded(passes(tokens))), weights)
        return StepResult(sums, totals[:2], summed_votes, int(plan.lengths.sum()))
