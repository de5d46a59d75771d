"""The devices and processes that a job runs on, through accelerate."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from datetime import timedelta
from importlib.util import find_spec
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate import Accelerator, DistributedType, InitProcessGroupKwargs, PartialState
from accelerate.utils import broadcast_object_list, gather_object
from torch import Tensor, nn

from set_lm.support.errors import UserError
from set_lm.support.progress import say

from .batches import Batch, Examples, Plan, evaluate_passes, evaluation_tokens
from .config import TrainConfig
from .memory import keep_freed_memory
from .zero_settings import DERIVED_ACCUMULATION, adapt_zero_settings

T = TypeVar("T")
CPU_TOKEN_BUDGET = 8192
_PATIENCE = timedelta(hours=2)  # the first process alone downloads, reads and parses data, while the others wait
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def _has_bf16() -> bool:
    """In hardware: emulated, it is slower than float32."""
    if torch.cuda.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def _precision(asked: str) -> str:
    launcher = os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
    if launcher not in ("no", "bf16", "fp16"):
        raise UserError(f"The launcher asks for {launcher}; only bf16, fp16 and no mixed precision are supported.")
    if launcher != "no" and asked not in ("auto", launcher):
        raise UserError(f"--train.precision is {asked} but the launcher's mixed_precision is {launcher}. Drop one.")
    on_gpu, precision = torch.cuda.is_available(), asked if launcher == "no" else launcher
    if precision == "fp16" and not on_gpu:
        raise UserError("fp16 needs a GPU. On a CPU use bf16 or fp32.")
    if precision == "bf16" and on_gpu and not _has_bf16():
        raise UserError("This GPU has no bf16. Use fp16, which scales the loss, or leave the precision on auto.")
    if precision != "auto":
        return precision
    return "bf16" if _has_bf16() else "fp16" if on_gpu else "fp32"


def leave_process_group() -> None:
    """After a job that all processes finished: gloo's threads can abort a process that just exits."""
    if torch.distributed.is_initialized():
        PartialState().wait_for_everyone()
        torch.distributed.destroy_process_group()


class Runtime:
    def __init__(self, config: TrainConfig, trains: bool = True) -> None:
        self.config, self.precision = config, _precision(config.precision)
        uses_deepspeed = os.environ.get("ACCELERATE_USE_DEEPSPEED", "").lower() == "true"
        needs = {"deepspeed": "deepspeed"} if uses_deepspeed else {}
        for package, extra in (needs | dict.fromkeys(config.trackers, "trackers")).items():
            if find_spec(package) is None:
                raise UserError(f"{package} is not installed. Install set-lm with its [{extra}] extra.")
        if config.deterministic:
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(True)
        keep_freed_memory()
        if not torch.cuda.is_available():
            PartialState(cpu=True, timeout=_PATIENCE)  # or else each process would run alone, as rank 0 of 1
        self.accelerator = Accelerator(
            mixed_precision="no" if self.precision == "fp32" else self.precision,
            kwargs_handlers=[InitProcessGroupKwargs(timeout=_PATIENCE)],
        )
        self.device: torch.device = self.accelerator.device
        self.rank: int = self.accelerator.process_index
        self.processes: int = self.accelerator.num_processes
        self.is_main = self.rank == 0
        self.uses_zero = self.accelerator.distributed_type == DistributedType.DEEPSPEED
        self._check_launch()
        if trains:
            self._check_training()

    def _check_launch(self) -> None:
        kind = self.accelerator.distributed_type
        if kind not in ("NO", "MULTI_CPU", "MULTI_GPU", "DEEPSPEED"):
            raise UserError(f"{kind.value} is not supported. Launch with plain multi-GPU, or DeepSpeed ZeRO 1 or 2.")
        if (launched := int(os.environ.get("WORLD_SIZE", self.processes))) != self.processes:
            raise UserError(f"{launched} processes were launched, but accelerate joined {self.processes} of them.")

    def _check_training(self) -> None:
        if self.config.batch_size < self.processes:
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

    def on_main(self, work: Callable[[], T]) -> T:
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
        """Over all processes, in place, without waiting for a GPU."""
        if self.processes > 1:
            torch.distributed.all_reduce(values)
        return values

    def autocast(self) -> AbstractContextManager[None]:
        return torch.autocast(self.device.type, DTYPES[self.precision], enabled=self.precision != "fp32")

    def token_budget(self, model: Any) -> int:
        if self.config.tokens_per_device or self.device.type != "cuda":
            return self.config.tokens_per_device or CPU_TOKEN_BUDGET
        shape = model.config
        activations = 64 * shape.hidden_size * shape.num_hidden_layers + 2 * shape.vocab_size  # bytes a token, roughly
        memory = torch.tensor([-torch.cuda.get_device_properties(self.device).total_memory], device=self.device)
        if self.processes > 1:
            torch.distributed.all_reduce(memory, torch.distributed.ReduceOp.MAX)  # every process needs the same budget
        # A new shape's first pass needs as much again as the CUDA graphs hold.
        return int(-0.35 * memory.item() / activations / (1 if self.precision != "fp32" else 2))

    def passes(self, plan: Plan, budget: int) -> Iterator[Examples]:
        """This process's forward passes. One that got no example still has to run, so it gets an unlabelled one."""
        for numbers in plan.share(self.rank, self.processes, budget):
            yield plan.build(numbers) if len(numbers) else plan.build(np.zeros(1, np.int64)).unlabelled()

    def evaluate(self, model: nn.Module, plan: Plan, compute: Callable[[Examples, Batch], T]) -> list[T]:
        """`compute` for each forward pass over `plan`, in order. Each example is in exactly one."""
        shares = plan.share(self.rank, self.processes, min(self.token_budget(model), evaluation_tokens(self.device)))
        results = evaluate_passes(model, plan, shares, compute)
        return gather_object(results) if self.processes > 1 else results
