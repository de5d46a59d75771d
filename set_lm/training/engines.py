"""An engine runs one step's micro-batches and updates the weights. There is one for DeepSpeed, and one without it."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from set_lm.data.batches import Batch
from set_lm.errors import UserError

from .gradients import Gradients
from .graphs import Replayed
from .objective import Losses, Objective
from .optimizer import Optimizer
from .runtime import Runtime
from .token_budget import TokenBudget, is_out_of_memory, lowered

# Given a token budget, returns the number of this process's micro-batches, and the micro-batches themselves.
MicroBatches = Callable[[int], tuple[int, Iterable[Batch]]]
_FIRST_SCALE = 2.0**13  # at torch's 2**16, the first steps of the tuned start overflow and are skipped
_ZERO_SCALER_STATE = ("cur_scale", "cur_iter", "last_overflow_iter", "cur_hysteresis")


class WeightUpdate:
    """Clips the gradients and steps the optimizer. In fp16 it also scales the loss, and skips a step that overflows."""

    def __init__(self, optimizer: Optimizer, runtime: Runtime, uses_graphs: bool) -> None:
        self._optimizer, self._clip = optimizer, runtime.config.clip
        self.scaler = torch.amp.GradScaler(runtime.device.type, _FIRST_SCALE) if runtime.precision == "fp16" else None
        self._replayed = Replayed(self._update) if uses_graphs else None

    def scaled(self, weights: Tensor) -> Tensor:
        return weights if self.scaler is None else self.scaler.scale(weights)

    def __call__(self) -> None:
        (self._replayed or self._update)()

    def _update(self) -> None:
        parameters, overflowed = self._optimizer.parameters, None
        for parameter in parameters:
            if parameter.grad is not None and parameter.grad.is_sparse:
                parameter.grad = parameter.grad.coalesce()
        if self.scaler is not None:
            self.scaler.unscale_(self._optimizer)
            # We do not call the scaler's `step`, which would wait for the GPU to learn whether there was an overflow.
            overflowed = ~nn.utils.clip_grad_norm_(parameters, self._clip or torch.inf).isfinite()
            self.scaler.update()
        elif self._clip:
            grads = [
                one.grad.values() if one.grad.is_sparse else one.grad for one in parameters if one.grad is not None
            ]
            nn.utils.clip_grads_with_norm_(parameters, self._clip, nn.utils.get_total_norm(grads))
        self._optimizer.step(skip=overflowed)


class PlainEngine:
    """Data parallelism with one all-reduce in each step. We avoid DDP, as a CUDA graph cannot replay its hooks."""

    def __init__(
        self,
        objective: Objective,
        losses: Losses,
        optimizer: Optimizer,
        runtime: Runtime,
        tokens: int,
        uses_graphs: bool,
    ) -> None:
        self._optimizer, self._runtime, self.budget = optimizer, runtime, TokenBudget(tokens)
        for parameter in optimizer.parameters if runtime.processes > 1 else []:
            torch.distributed.broadcast(parameter.detach(), 0)  # processors may round the initialization differently
        optimizer.allocate_state()
        self._gradients = Gradients(objective, losses, runtime.autocast, uses_graphs, is_flat=runtime.processes > 1)
        self._update = WeightUpdate(optimizer, runtime, uses_graphs)

    def step(self, lengths: np.ndarray, micro_batches: MicroBatches, weights: Tensor) -> Tensor:
        """Take a step on the losses times `weights`, summed over processes. Returns this process's losses to log."""
        gradients, weights = self._gradients, self._update.scaled(weights)

        def accumulate(tokens: int) -> None:
            for batch in micro_batches(tokens)[1]:
                gradients.add(batch, weights)

        # Processes do not communicate while they accumulate, so one that runs out of memory can start over by itself.
        self.budget.run(accumulate, lengths, gradients.discard)
        if gradients.flat is not None:
            self._runtime.sum(gradients.flat)
        self._update()
        sums = gradients.loss_sums.clone()
        gradients.zero()
        return sums

    def loss_scale(self) -> dict[str, Any]:
        """The state of fp16's loss scaling, or nothing."""
        return {} if self._update.scaler is None else {"torch": self._update.scaler.state_dict()}

    def set_loss_scale(self, state: dict[str, Any]) -> None:
        if "torch" in state and self._update.scaler is not None:
            self._update.scaler.load_state_dict(state["torch"])

    def finish(self) -> None:
        """Leave the model in float32 with its final weights, and free the device's memory for the next run."""
        self._gradients.discard()
        self._optimizer.zero_grad()
        del self._gradients, self._update


class _ZeroModule(nn.Module):
    """DeepSpeed needs the losses to be computed in a module's `forward`."""

    def __init__(self, objective: Objective, losses: Losses) -> None:
        super().__init__()
        self.objective, self.losses = objective, losses

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.losses(self.objective, batch)


class ZeroEngine:
    """Data parallelism through DeepSpeed's ZeRO, with the same methods as `PlainEngine`."""

    def __init__(
        self, objective: Objective, losses: Losses, optimizer: Optimizer, runtime: Runtime, tokens: int
    ) -> None:
        self.budget = TokenBudget(min(runtime.gather([tokens])))  # ZeRO needs equally many micro-batches on all ranks
        self._model, self._optimizer, self._runtime = objective.model, optimizer, runtime
        exact_weights = optimizer.weights()
        self._module, self._prepared = runtime.accelerator.prepare(_ZeroModule(objective, losses), optimizer)
        optimizer.is_partitioned = True
        optimizer.set_weights(exact_weights)  # ZeRO made its float32 copy from the model in 16 bits

    def step(self, lengths: np.ndarray, micro_batches: MicroBatches, weights: Tensor) -> Tensor:
        accelerator, sums = self._runtime.accelerator, torch.zeros_like(weights)
        count, batches = micro_batches(self.budget.tokens)
        try:
            for done, batch in enumerate(batches, start=1):
                accelerator.sync_gradients = done == count  # then backward also clips and steps
                losses, logged = self._module(batch)
                sums += logged.detach()
                accelerator.backward((losses * weights).sum() * self._runtime.processes)  # DeepSpeed averages
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            tokens = lowered(int(lengths.sum()) // (count * self._runtime.processes))
            raise UserError(
                "A GPU ran out of memory in the middle of a DeepSpeed step, which cannot be repeated. To go on from "
                f"the last checkpoint, run the same command with --train.tokens_per_device {tokens}."
            ) from error
        return sums

    def loss_scale(self) -> dict[str, Any]:
        if self._runtime.precision != "fp16":
            return {}
        return {"deepspeed": {name: getattr(self._prepared.optimizer.loss_scaler, name) for name in _ZERO_SCALER_STATE}}

    def set_loss_scale(self, state: dict[str, Any]) -> None:
        if "deepspeed" in state.keys() & self.loss_scale():
            vars(self._prepared.optimizer.loss_scaler).update(state["deepspeed"])

    def finish(self) -> None:
        weights = self._optimizer.weights()
        self._runtime.accelerator.free_memory()  # which takes the engine's hooks off the model
        self._model.float().load_state_dict(weights, strict=False)
