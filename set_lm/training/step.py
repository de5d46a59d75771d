"""One optimizer step on the global batch, whatever the number of processes and micro-batches."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from set_lm.data.batches import Batch, to_batch, to_device
from set_lm.data.examples import Examples
from set_lm.kernels import switches

from .engines import PlainEngine, ZeroEngine
from .fast_paths import choose_fast_paths
from .objective import Training
from .optimizer import Optimizer
from .runtime import Runtime
from .self_check import CUDA_GRAPHS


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
    loss_sums: Tensor  # over this process's micro-batches
    label_counts: Tensor  # summed over all processes, as are the next two fields
    votes: HostCopy
    tokens: int


class Stepper:
    """Chooses the fast paths, builds the optimizer and the engine, and takes steps."""

    def __init__(self, training: Training, runtime: Runtime) -> None:
        self._training, self._runtime = training, runtime
        objective = training.objective.to(runtime.device).train()
        paths = self.fast_paths = choose_fast_paths(training, runtime)
        runtime.fast_paths = paths.used
        self.optimizer = Optimizer(objective, runtime.config, training.peak_rate, runtime.dtype)
        arguments = (objective, paths.losses, self.optimizer, runtime, paths.tokens)
        self.engine = (
            ZeroEngine(*arguments) if runtime.uses_zero else PlainEngine(*arguments, CUDA_GRAPHS in paths.used)
        )

    @contextmanager
    def _sparse_embeddings(self) -> Iterator[None]:
        """On a CPU, a dense gradient for all token embeddings takes much of a short step. Few rows have any."""
        model, runtime = self._training.model, self._runtime
        table, is_alone = model.get_input_embeddings(), runtime.processes == 1 and not runtime.uses_zero
        is_tied = model.get_output_embeddings() is not None  # the vocabulary's loss gives every row a gradient
        has_only_cpu_kernels = self.fast_paths.used == [switches.CPU_KERNELS] and runtime.precision != "fp16"
        table.sparse = has_only_cpu_kernels and is_alone and not is_tied
        try:
            yield
        finally:
            table.sparse = False

    def step(self, number: int, votes: tuple[bool, ...] = ()) -> StepResult:
        """Take step `number` without waiting for a GPU.

        `votes` are this process's flags, such as whether it wants to stop. The result counts the processes that set
        each one. They share the all-reduce of the label counts, and so cost no further communication.
        """
        training, runtime = self._training, self._runtime
        batch, max_length = training.batch(number), training.model.config.max_position_embeddings

        @cache
        def micro_batches(token_budget: int) -> list[Examples]:
            return list(runtime.micro_batches(batch, token_budget))

        def seeded(own: list[Examples]) -> Iterator[Batch]:
            seeds = np.random.SeedSequence([training.seed, number, runtime.rank]).generate_state(len(own)).tolist()
            for examples, seed in zip(own, seeds, strict=True):
                runtime.seed(seed)
                yield to_batch(examples, runtime.device, max_length, number)

        def on_device(token_budget: int) -> tuple[int, Iterator[Batch]]:
            return len(micro_batches(token_budget)), seeded(micro_batches(token_budget))

        counts = training.objective.total_counts(micro_batches(self.engine.budget.tokens))
        totals = runtime.sum(to_device(torch.tensor([*counts, *votes], dtype=torch.float32), runtime.device))
        label_counts, summed_votes = totals[: len(counts)], HostCopy(totals[len(counts) :])
        weights = 1 / label_counts.clamp(min=1)
        self.optimizer.set_rate_factor(runtime.config.rate_factor(number, training.steps))
        with switches.only(self.fast_paths.used), self._sparse_embeddings():
            sums = self.engine.step(batch.lengths, on_device, weights)
        return StepResult(sums, label_counts, summed_votes, int(batch.lengths.sum()))
