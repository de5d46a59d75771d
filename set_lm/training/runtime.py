"""The devices and processes that a job runs on, through accelerate."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedType, InitProcessGroupKwargs, PartialState
from accelerate.utils import broadcast_object_list, gather_object
from torch import Tensor, nn

from set_lm.data.batches import Batch, evaluate_batches, evaluation_tokens
from set_lm.data.examples import Examples, LazyExamples
from set_lm.errors import UserError
from set_lm.hardware.allocator import keep_freed_memory
from set_lm.hardware.devices import (
    choose_precision,
    give_triton_a_cache,
    launched_with_deepspeed,
    require_working_gpu,
    should_use_gpu,
)
from set_lm.hardware.threads import share_the_cores
from set_lm.kernels import switches
from set_lm.progress import say

from .config import TrainConfig
from .token_budget import TokenBudget
from .zero_settings import DERIVED_ACCUMULATION, adapt_zero_settings

_TIMEOUT = timedelta(hours=2)  # the first process alone downloads, reads and parses data, while the others wait
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def leave_process_group() -> None:
    """Call this after a job that all processes finished. Without it, gloo's threads can abort an exiting process."""
    if torch.distributed.is_initialized():
        PartialState().wait_for_everyone()
        torch.distributed.destroy_process_group()


class Runtime:
    """One process's view of a job: its device, its precision, and how it talks to the other processes."""

    def __init__(self, config: TrainConfig, trains: bool = True) -> None:
        on_gpu = should_use_gpu()
        self.config, self.precision = config, choose_precision(config.precision, on_gpu)
        self.dtype = DTYPES[self.precision]
        self.fast_paths: list[str] | None = None  # set when training has chosen them, so that validation uses the same
        needs = {"deepspeed": "deepspeed"} if launched_with_deepspeed() else {}
        for package, extra in (needs | dict.fromkeys(config.trackers, "trackers")).items():
            if find_spec(package) is None:
                raise UserError(f"{package} is not installed. Install set-lm with its [{extra}] extra.")
        if config.deterministic:
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(True)
        keep_freed_memory()
        if not on_gpu:
            share_the_cores()
            PartialState(cpu=True, timeout=_TIMEOUT)  # or else each process would run alone, as rank 0 of 1
        self.accelerator = Accelerator(
            mixed_precision="no" if self.precision == "fp32" else self.precision,
            kwargs_handlers=[InitProcessGroupKwargs(timeout=_TIMEOUT)],
        )
        self.device: torch.device = self.accelerator.device
        self.rank: int = self.accelerator.process_index
        self.processes: int = self.accelerator.num_processes
        self.is_main = self.rank == 0
        self.uses_zero = self.accelerator.distributed_type == DistributedType.DEEPSPEED
        self._check_launch()
        if on_gpu:
            require_working_gpu(self.device)
            give_triton_a_cache()
        if trains:
            self._check_training()

    def _check_launch(self) -> None:
        kind = self.accelerator.distributed_type
        if kind not in ("NO", "MULTI_CPU", "MULTI_GPU", "DEEPSPEED"):
            raise UserError(f"{kind.value} is not supported. Launch with plain multi-GPU, or DeepSpeed ZeRO 1 or 2.")
        if launched_with_deepspeed() and not self.uses_zero:
            raise UserError("ACCELERATE_USE_CPU turns DeepSpeed off. Unset it, and set DS_ACCELERATOR=cpu instead.")
        if (launched := int(os.environ.get("WORLD_SIZE", self.processes))) != self.processes:
            raise UserError(f"{launched} processes were launched, but accelerate joined {self.processes} of them.")

    def _check_training(self) -> None:
        if self.config.batch_size and self.config.batch_size < self.processes:
            raise UserError(f"--train.batch_size {self.config.batch_size} is less than the {self.processes} processes.")
        if self.accelerator.gradient_accumulation_steps != 1:
            raise UserError(f"Remove gradient_accumulation_steps from the launcher's settings: {DERIVED_ACCUMULATION}.")
        if self.uses_zero:
            adapt_zero_settings(self.accelerator.state.deepspeed_plugin.deepspeed_config, self.config.clip)

    def __str__(self) -> str:
        zero = f", ZeRO {self.accelerator.state.deepspeed_plugin.zero_stage}" if self.uses_zero else ""
        return f"{self.processes} {self.device.type} process{'es' * (self.processes > 1)}, {self.precision}{zero}"

    def say(self, message: str) -> None:
        if self.is_main:
            say(message)

    def on_main[T](self, work: Callable[[], T]) -> T:
        """Run `work` once, and give every process its result or its `UserError`."""
        outcome: list[Any] = [None, None]
        if self.is_main:
            try:
                outcome[0] = work()
            except UserError as error:
                outcome[1] = error
        result, failure = broadcast_object_list(outcome) if self.processes > 1 else outcome
        if failure is not None:
            raise failure
        return result

    def sum(self, values: Tensor) -> Tensor:
        """Add `values` up over all processes, in place and without waiting for a GPU."""
        if self.processes > 1:
            torch.distributed.all_reduce(values)
        return values

    def gather[T](self, items: list[T]) -> list[T]:
        """The items of all processes, in the order of their ranks."""
        return gather_object(items) if self.processes > 1 else items

    def first_of(self, reason: str | None) -> str | None:
        """Gather each process's `reason`, and return the first that is not `None`. All processes get that one."""
        rank, first = next(((rank, one) for rank, one in enumerate(self.gather([reason])) if one), (0, None))
        return f"on rank {rank}, {first}" if rank else first

    def synchronize(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize()

    def seed(self, seed: int) -> None:
        """Seed the CPU and this process's GPU. Unlike `torch.manual_seed`, it is fast enough for every micro-batch."""
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def autocast(self) -> AbstractContextManager[None]:
        return torch.autocast(self.device.type, self.dtype, enabled=self.precision != "fp32")

    def micro_batches(self, examples: LazyExamples, budget: int) -> Iterator[Examples]:
        """This process's micro-batches. Under ZeRO no process may skip one, so an empty one gets an unlabelled text."""
        for numbers in examples.micro_batches(self.rank, self.processes, budget):
            yield examples.build(numbers) if len(numbers) else examples.build(np.zeros(1, np.int64)).unlabelled()

    def logits(self, model: nn.Module, examples: Examples, logits: Callable[..., np.ndarray]) -> np.ndarray:
        """The logits of all examples, in float32. `logits` is the task's method for one micro-batch."""
        lazy = LazyExamples(examples.lengths, examples.picker())
        return np.concatenate(self.evaluate(model, lazy, partial(logits, model)))

    def evaluate[T](self, model: nn.Module, examples: LazyExamples, compute: Callable[[Examples, Batch], T]) -> list[T]:
        """The results of `compute` for all processes' micro-batches, in order. Each example is in exactly one."""
        most = evaluation_tokens(self.device)
        budget = TokenBudget(min(self.config.tokens_per_device or most, most), is_quiet=True)

        def run(tokens: int) -> list[T]:
            return evaluate_batches(model, examples, examples.micro_batches(self.rank, self.processes, tokens), compute)

        with nullcontext() if self.fast_paths is None else switches.only(self.fast_paths):
            return self.gather(budget.run(run, examples.lengths))
