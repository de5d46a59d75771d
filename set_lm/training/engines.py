"""From one step's batches to new weights: by ourselves, or through DeepSpeed. Both engines have the same methods."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from .batches import Batch
from .graphs import Replayed
from .optimizer import Optimizer
from .runtime import Runtime

Losses = Callable[[Any, Batch], tuple[Tensor, Tensor]]  # of a model on a batch: to optimize, and to log
_ZERO_SCALER_STATE = ("cur_scale", "cur_iter", "last_overflow_iter", "cur_hysteresis")
_ALIGNMENT = 16  # elements; fused kernels are slower on tensors that start elsewhere


class PlainEngine:
    """Data parallelism as one all-reduce a step. DDP's hooks cannot be replayed from a CUDA graph."""

    def __init__(self, model: nn.Module, losses: Losses, optimizer: Optimizer, runtime: Runtime) -> None:
        self._model, self._losses, self._optimizer, self._runtime = model, losses, optimizer, runtime
        self._parameters, self._scaler = list(model.parameters()), runtime.accelerator.scaler
        self._sums = torch.zeros(2, device=runtime.device)
        replays = runtime.device.type == "cuda" and runtime.config.cuda_graphs
        self._grads: list[Tensor] = []
        self._flat = self._lay_gradients_end_to_end() if replays or runtime.processes > 1 else None
        for parameter in self._parameters if runtime.processes > 1 else []:
            torch.distributed.broadcast(parameter.detach(), 0)  # unlike processors may round the start differently
        self._accumulate = Replayed(self._add_gradients) if replays else self._add_gradients
        # Loss scaling looks at the gradients from the host.
        self._update = Replayed(self._apply_gradients) if replays and self._scaler is None else self._apply_gradients

    def _lay_gradients_end_to_end(self) -> Tensor:
        sizes = [-(-parameter.numel() // _ALIGNMENT) * _ALIGNMENT for parameter in self._parameters]
        flat = self._sums.new_zeros(sum(sizes))
        for parameter, part in zip(self._parameters, flat.split(sizes), strict=True):
            parameter.grad = part[: parameter.numel()].view_as(parameter)
            self._grads.append(parameter.grad)
        return flat

    def step(self, batches: Iterable[Batch], count: int, weights: Tensor) -> Tensor:
        """Minimize the sum over all processes of the losses times `weights`. Returns this process's logged sums."""
        self._sums.zero_()
        for batch in batches:
            self._accumulate(batch, weights if self._scaler is None else self._scaler.scale(weights))
        if self._flat is not None:
            self._runtime.sum(self._flat)
        self._update()
        return self._sums.clone()

    def _add_gradients(self, batch: Batch, weights: Tensor) -> None:
        with self._runtime.autocast():
            losses, logged = self._losses(self._model, batch)
        self._sums += logged.detach()
        if self._flat is None:
            losses.backward(weights)
            return
        grads = [grad.contiguous() for grad in torch.autograd.grad(losses, self._parameters, weights)]
        torch._foreach_add_(self._grads, grads)

    def _apply_gradients(self) -> None:
        if self._scaler is not None:
            self._scaler.unscale_(self._optimizer)
        if self._runtime.config.clip:
            nn.utils.clip_grad_norm_(self._parameters, self._runtime.config.clip)
        if self._scaler is None:
            self._optimizer.step()
        else:
            self._scaler.step(self._optimizer)
            self._scaler.update()
        if self._flat is None:
            self._optimizer.zero_grad()
        else:
            self._flat.zero_()

    def loss_scale(self) -> dict[str, Any]:
        """The state of fp16's loss scaling, or nothing."""
        return {} if self._scaler is None else {"torch": self._scaler.state_dict()}

    def set_loss_scale(self, state: dict[str, Any]) -> None:
        if "torch" in state.keys() & self.loss_scale():
            self._scaler.load_state_dict(state["torch"])

    def finish(self) -> None:
        """Leave the model in float32 with its final weights, and the devices free for another."""
        self._optimizer.zero_grad()
        del self._accumulate, self._update, self._flat, self._grads


class _Objective(nn.Module):
    """DeepSpeed hooks into a module's `forward`."""

    def __init__(self, model: nn.Module, losses: Losses) -> None:
        super().__init__()
        self.model, self.losses = model, losses

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.losses(self.model, batch)


class ZeroEngine:
    """Without CUDA graphs: DeepSpeed moves gradients as they appear, which a graph's fixed buffers do not allow."""

    def __init__(self, model: nn.Module, losses: Losses, optimizer: Optimizer, runtime: Runtime) -> None:
        self._model, self._optimizer, self._runtime = model, optimizer, runtime
        exact_weights = optimizer.weights()
        self._objective, self._prepared = runtime.accelerator.prepare(_Objective(model, losses), optimizer)
        optimizer.is_partitioned = True
        optimizer.set_weights(exact_weights)  # ZeRO made its float32 copy from the model in 16 bits

    def step(self, batches: Iterable[Batch], count: int, weights: Tensor) -> Tensor:
        accelerator, sums = self._runtime.accelerator, torch.zeros_like(weights)
        for done, batch in enumerate(batches, start=1):
            accelerator.sync_gradients = done == count  # then backward also clips and steps
            losses, logged = self._objective(batch)
            sums += logged.detach()
            accelerator.backward((losses * weights).sum() * self._runtime.processes)  # it averages over them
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
