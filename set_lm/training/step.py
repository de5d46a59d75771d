"""One optimizer step on the global batch, whatever the number of processes and forward passes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from set_lm.model.gpu_kernels import gpu_has

from .batches import Batch, Plan, to_batch
from .engines import Losses, PlainEngine, ZeroEngine
from .optimizer import Optimizer
from .runtime import Runtime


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


class Stepper:
    def __init__(self, task: Task, runtime: Runtime) -> None:
        self._task, self._runtime, config = task, runtime, runtime.config
        model, on_gpu = task.model.to(runtime.device).train(), runtime.device.type == "cuda"
        losses = task.losses
        # The compiler chooses its kernels by the first batch that it sees, which is another after a resume.
        compiles_unasked = task.compile_on_gpu and on_gpu and gpu_has("triton") and not config.deterministic
        if compiles_unasked if config.compile is None else config.compile:
            runtime.say("The first step compiles, which takes a while; --train.compile false skips that")
            torch._dynamo.config.specialize_float = True  # only sizes vary
            losses = torch.compile(losses, dynamic=True)
        matmul_dtype = torch.bfloat16 if runtime.precision == "bf16" else torch.float32
        self.optimizer = Optimizer(model, config, task.peak_rate, matmul_dtype)
        self.engine = (ZeroEngine if runtime.uses_zero else PlainEngine)(model, losses, self.optimizer, runtime)
        self.token_budget = runtime.token_budget(model)

    def step(self, number: int, votes: tuple[bool, ...] = ()) -> tuple[Tensor, Tensor, int]:
        """Returns this process's loss sums, the global label counts followed by the summed `votes`, and the tokens.

        Nothing here waits for a GPU. `votes` ride along with the counts, so agreeing on them costs nothing.
        """
        task, runtime = self._task, self._runtime
        plan, max_length = task.batch(number), task.model.config.max_position_embeddings
        passes = list(runtime.passes(plan, self.token_budget))
        counts = np.sum([examples.label_counts() for examples in passes], axis=0)
        totals = runtime.sum(torch.tensor([*counts, *votes], dtype=torch.float32).to(runtime.device, non_blocking=True))
        seeds = np.random.SeedSequence([task.seed, number, runtime.rank]).generate_state(len(passes)).tolist()

        def batches() -> Iterator[Batch]:
            for examples, seed in zip(passes, seeds, strict=True):
                torch.default_generator.manual_seed(seed)
                if runtime.device.type == "cuda":
                    torch.cuda.manual_seed(seed)
                yield to_batch(examples, runtime.device, max_length, number)

        self.optimizer.set_rate_factor(runtime.config.rate_factor(number, task.steps))
        sums = self.engine.step(batches(), len(passes), 1 / totals[:2].clamp(min=1))
        return sums, totals, int(plan.lengths.sum())
