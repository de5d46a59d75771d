"""One optimizer step on the global batch, whatever the number of processes and forward passes."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .batches import Batch, Examples, Plan, to_batch
from .optimizer import Optimizer
from .runtime import Runtime

_ZERO_SCALER_STATE = ("cur_scale", "cur_iter", "last_overflow_iter", "cur_hysteresis")


@dataclass(frozen=True, kw_only=True)
class Task:
    """What to train. Losses come in pairs: the sum over labelled tokens, and the sum over labelled sequences."""

    model: Any
    steps: int
    seed: int
    peak_rate: Callable[[str], float]  # by parameter name
    batch: Callable[[int], Plan]  # a pure function of the step
    losses: Callable[[Any, Batch], tuple[Tensor, Tensor]]  # to optimize, and to log
    loss_names: tuple[str | None, str | None]
    validate: Callable[[], dict[str, float]]
    validate_every: int
    compile_on_gpu: bool = False


class _Objective(nn.Module):
    """DDP and DeepSpeed hook into a module's `forward`."""

    def __init__(self, model: nn.Module, losses: Callable[[Any, Batch], tuple[Tensor, Tensor]]) -> None:
        super().__init__()
        self.model, self.losses = model, losses

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.losses(self.model, batch)


class Stepper:
    def __init__(self, task: Task, runtime: Runtime) -> None:
        self._task, self._runtime, config = task, runtime, runtime.config
        model, on_gpu = task.model.to(runtime.device).train(), runtime.device.type == "cuda"
        is_compiled = task.compile_on_gpu and on_gpu if config.compile is None else config.compile
        # DeepSpeed moves gradients as they appear, which a CUDA graph's fixed buffers do not allow.
        self._is_graphed = is_compiled and on_gpu and not runtime.uses_zero
        mode = "reduce-overhead" if self._is_graphed else None
        losses = task.losses
        if is_compiled:
            torch._dynamo.config.optimize_ddp = False  # one graph, not one for each of DDP's buckets
            losses = torch.compile(losses, mode=mode)
        matmul_dtype = torch.bfloat16 if runtime.precision == "bf16" else torch.float32
        self.optimizer = Optimizer(model, config, task.peak_rate, matmul_dtype)
        exact_weights = self.optimizer.weights() if runtime.uses_zero else {}
        self._objective, self._prepared = runtime.accelerator.prepare(_Objective(model, losses), self.optimizer)
        if runtime.uses_zero:
            self.optimizer.is_partitioned = True
            self.optimizer.set_weights(exact_weights)  # ZeRO made its float32 copy from the model in 16 bits
        self._parameters = list(model.parameters())
        if self._is_graphed:  # or else a gradient would alias a buffer that the graph's next run overwrites
            for parameter in self._parameters:
                parameter.grad = torch.zeros_like(parameter)
        self.token_budget = runtime.token_budget(model)
        if runtime.processes > 1 and not runtime.uses_zero:
            self._settle_buckets()

    def _settle_buckets(self) -> None:
        """DDP regroups gradients after its first backward pass, which changes the order that they are added in.

        Getting that over with before any real step lets a resumed run add exactly as an unbroken one does.
        """
        losses, _ = self._forward(next(self._runtime.passes(self._task.batch(0), self.token_budget)))
        self._runtime.accelerator.backward(losses.sum())
        self.optimizer.zero_grad(set_to_none=not self._is_graphed)

    def _forward(self, examples: Examples) -> tuple[Tensor, Tensor]:
        if self._is_graphed:
            torch.compiler.cudagraph_mark_step_begin()
        return self._objective(
            to_batch(examples, self._runtime.device, self._task.model.config.max_position_embeddings)
        )

    def step(self, number: int, votes: tuple[bool, ...] = ()) -> tuple[Tensor, Tensor, int]:
        """Returns this process's loss sums, the global label counts followed by the summed `votes`, and the tokens.

        Nothing here waits for a GPU. `votes` ride along with the counts, so agreeing on them costs nothing.
        """
        task, runtime, accelerator = self._task, self._runtime, self._runtime.accelerator
        plan = task.batch(number)
        passes = list(runtime.passes(plan, self.token_budget))
        counts = np.sum([examples.label_counts() for examples in passes], axis=0)
        totals = runtime.sum(torch.tensor([*counts, *votes], dtype=torch.float32).to(runtime.device, non_blocking=True))
        weights = runtime.processes / totals[:2].clamp(min=1)  # the processes' gradients get averaged
        sums = torch.zeros(2, device=runtime.device)

        seed = int(np.random.SeedSequence([task.seed, number, runtime.rank]).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if runtime.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        self.optimizer.set_rate_factor(runtime.config.rate_factor(number, task.steps))
        for done, examples in enumerate(passes, start=1):
            is_last = accelerator.sync_gradients = done == len(passes)  # then DeepSpeed's backward also clips and steps
            with nullcontext() if is_last or runtime.uses_zero else accelerator.no_sync(self._objective):
                losses, logged = self._forward(examples)
                sums += logged.detach()
                accelerator.backward((losses * weights).sum())
        if not runtime.uses_zero:
            if runtime.config.clip:
                accelerator.clip_grad_norm_(self._parameters, runtime.config.clip)
            self._prepared.step()
            self._prepared.zero_grad(set_to_none=not self._is_graphed)
        return sums, totals, int(plan.lengths.sum())

    def loss_scale(self) -> dict[str, Any]:
        """The state of fp16's loss scaling, or nothing."""
        if self._runtime.precision != "fp16":
            return {}
        if self._runtime.uses_zero:
            return {"deepspeed": {name: getattr(self._zero_scaler, name) for name in _ZERO_SCALER_STATE}}
        return {"torch": self._runtime.accelerator.scaler.state_dict()}

    def set_loss_scale(self, state: dict[str, Any]) -> None:
        if "deepspeed" in state.keys() & self.loss_scale():
            vars(self._zero_scaler).update(state["deepspeed"])
        elif "torch" in state.keys() & self.loss_scale():
            self._runtime.accelerator.scaler.load_state_dict(state["torch"])

    @property
    def _zero_scaler(self) -> Any:
        return self._prepared.optimizer.loss_scaler

    def finish(self) -> None:
        """Leave the task's model in float32 with its final weights, and the accelerator free for another."""
        if self._runtime.uses_zero:
            weights = self.optimizer.weights()
            self._objective.destroy()
            self._task.model.float().load_state_dict(weights, strict=False)
        self._runtime.accelerator.free_memory()
