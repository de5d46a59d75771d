"""Adding up the gradients of a step's micro-batches."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import Tensor

from set_lm.data.batches import Batch

from .graphs import Replayed
from .objective import Losses, Objective

_ALIGNMENT = 16  # fused kernels are faster if each gradient starts at a multiple of this many elements


class Gradients:
    """Accumulates into each parameter's `grad`, and the logged losses into `loss_sums`.

    With `is_flat`, the gradients are views of one buffer, `flat`. CUDA graphs need that, because its address stays the
    same, and several processes can add it up with one all-reduce.
    """

    def __init__(
        self,
        objective: Objective,
        losses: Losses,
        autocast: Callable[[], AbstractContextManager[None]],
        uses_graphs: bool,
        is_flat: bool,
    ) -> None:
        self._objective, self._losses, self._autocast = objective, losses, autocast
        self._parameters = list(objective.trained_parameters().values())
        self.loss_sums = torch.zeros(len(objective.loss_names), device=self._parameters[0].device)
        self._views: list[Tensor] = []
        self.flat = self._make_flat_buffer() if is_flat or uses_graphs else None
        self._replayed = Replayed(self._add) if uses_graphs else None

    def _make_flat_buffer(self) -> Tensor:
        sizes = [-(-parameter.numel() // _ALIGNMENT) * _ALIGNMENT for parameter in self._parameters]
        flat = self._parameters[0].new_zeros(sum(sizes))
        for parameter, chunk in zip(self._parameters, flat.split(sizes), strict=True):
            parameter.grad = chunk[: parameter.numel()].view_as(parameter)
            self._views.append(parameter.grad)
        return flat

    def add(self, batch: Batch, weights: Tensor) -> None:
        """Add the gradient of the batch's losses times `weights`."""
        (self._replayed or self._add)(batch, weights)

    def _add(self, batch: Batch, weights: Tensor) -> None:
        with self._autocast():
            losses, logged = self._losses(self._objective, batch)
        self.loss_sums += logged.detach()
        if self.flat is None:
            losses.backward(weights)
            return
        grads = [grad.contiguous() for grad in torch.autograd.grad(losses, self._parameters, weights)]
        torch._foreach_add_(self._views, grads)

    def zero(self) -> None:
        self.loss_sums.zero_()
        if self.flat is None:
            self._objective.zero_grad()
        else:
            self.flat.zero_()

    def discard(self) -> None:
        """Forget an unfinished step, and free the memory that the CUDA graphs hold."""
        if self._replayed is not None:
            self._replayed.forget()
        self.zero()
