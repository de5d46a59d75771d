"""The output projection fused with its cross-entropy, so that the logits are not kept for the backward pass."""

import threading
from typing import Any

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from set_lm.model.tokens import IGNORED

from .launching import flat_array, kernel_threads, thread_rows
from .simd import LANES, exp, fma, lane, load, maximum, splat, store, total

_CHUNK_ROWS = 1536
# Fresh memory for the logits costs more in page faults than their matmul, so each thread keeps one buffer.
_buffers = threading.local()


def cpu_loss(hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    if ((targets >= len(weight)) | ((targets < 0) & (targets != IGNORED))).any():
        raise IndexError(f"A label lies outside the vocabulary of {len(weight)} tokens.")
    with torch.autocast("cpu", enabled=False):
        return _CpuLoss.apply(hidden, weight, bias.float(), targets.long(), float(smoothing))


def _buffer(rows: int, size: int, dtype: torch.dtype) -> Tensor:
    held = getattr(_buffers, "logits", None)
    if held is None or held.dtype != dtype or len(held) < _CHUNK_ROWS * size:
        held = _buffers.logits = torch.empty(_CHUNK_ROWS * size, dtype=dtype)
    return held[: rows * size].view(rows, size)


class _CpuLoss(torch.autograd.Function):
    """`forward` also computes the gradients, while the logits are in the cache. `backward` only has to scale them."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: float) -> Any:
        threads, size = kernel_threads(), len(weight)
        losses, bias_grads = torch.zeros(threads, 2, dtype=torch.float64), torch.zeros(threads, size)
        hidden_grads, weight_grad = [], None
        for rows, row_targets in zip(hidden.split(_CHUNK_ROWS), targets.split(_CHUNK_ROWS), strict=True):
            logits = torch.mm(rows, weight.T, out=_buffer(len(rows), size, hidden.dtype))
            arrays = (flat_array(logits), flat_array(bias.contiguous()), flat_array(row_targets.contiguous()))
            _logits_to_gradients(*arrays, smoothing, losses.numpy(), bias_grads.numpy())
            hidden_grads.append(torch.mm(logits, weight))
            chunk_grad = torch.mm(logits.T, rows)
            weight_grad = chunk_grad if weight_grad is None else weight_grad.float() + chunk_grad
        ctx.save_for_backward(torch.cat(hidden_grads), weight_grad, bias_grads.sum(0))
        smoothed, plain = (total.float() for total in losses.sum(0))
        ctx.mark_non_differentiable(plain)
        return smoothed, plain

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> Any:
        return (*(grad * scale.item() for grad in ctx.saved_tensors), None, None)


@njit(cache=True, parallel=True, nogil=True)
def _logits_to_gradients(
    logits: np.ndarray,
    bias: np.ndarray,
    targets: np.ndarray,
    smoothing: float,
    losses: np.ndarray,
    bias_grads: np.ndarray,
) -> None:
    threads = len(losses)
    for thread in prange(threads):
        first, last = thread_rows(thread, threads, len(targets))
        rows = logits[first * len(bias) : last * len(bias)]
        _rows_to_gradients(rows, bias, targets[first:last], smoothing, losses[thread], bias_grads[thread])


@njit(cache=True)
def _rows_to_gradients(
    logits: np.ndarray,
    bias: np.ndarray,
    targets: np.ndarray,
    smoothing: float,
    losses: np.ndarray,
    bias_grad: np.ndarray,
) -> None:
    """Overwrite each row with its loss's gradient, and add to `losses` and `bias_grad`."""
    size = len(bias)
    values = np.empty(size + LANES, np.float32)
    for row, target in enumerate(targets):
        start = row * size
        if target == IGNORED:
            logits[start : start + size] = 0
            continue
        sums, tops, totals = splat(0.0), splat(-np.inf), splat(0.0)
        for at in range(0, size, LANES):
            vector = load(logits, start + at, size - at) + load(bias, at, size - at)
            store(values, at, LANES, vector)
            sums = sums + vector
        values[size:] = -np.inf
        for at in range(0, size, LANES):
            tops = maximum(load(values, at, LANES), tops)
        top, at_target = max([lane(tops, i) for i in range(LANES)]), values[target]
        for at in range(0, size, LANES):
            vector = exp(load(values, at, LANES) - top)
            store(values, at, LANES, vector)
            totals = totals + vector
        normalizer, mean = np.float64(total(totals)), total(sums) / size
        losses[0] += top + np.log(normalizer) - (1 - smoothing) * at_target - smoothing * mean
        losses[1] += top + np.log(normalizer) - at_target
        values[target] -= (1 - smoothing) * normalizer
        for at in range(0, size, LANES):
            grad = fma(load(values, at, LANES), 1 / normalizer, -smoothing / size)
            store(logits, start + at, size - at, grad)
            store(bias_grad, at, size - at, load(bias_grad, at, size - at) + grad)
