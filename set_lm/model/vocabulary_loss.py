"""Cross-entropy over the vocabulary, without float32 copies of the logits."""

from typing import Any

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from .kernels import flat_array, kernel_threads, runs_on_cpu_kernels
from .simd import LANES, exp, fma, lane, load, maximum, splat, store


def vocabulary_loss(logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> tuple[Tensor, Tensor]:
    """Per row: the loss to optimize, and the plain cross-entropy without label smoothing, detached."""
    if runs_on_cpu_kernels(logits):
        if len(targets) and not 0 <= int(targets.min()) <= int(targets.max()) < logits.shape[1]:
            raise IndexError(f"A label lies outside the vocabulary of {logits.shape[1]} tokens.")
        return _CpuLoss.apply(logits.contiguous(), targets.long(), float(smoothing))
    log_probabilities = logits.log_softmax(-1, dtype=torch.promote_types(logits.dtype, torch.float32))
    plain = -log_probabilities.gather(1, targets[:, None])[:, 0]
    smoothed = torch.lerp(plain, -log_probabilities.mean(1), smoothing) if smoothing else plain
    return smoothed, plain.detach()


class _CpuLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
        log_totals, means = torch.empty(2, len(targets), dtype=torch.float32)
        kernel_threads()
        _summarize(flat_array(logits), logits.shape[1], log_totals.numpy(), means.numpy())
        plain = log_totals - logits.gather(1, targets[:, None])[:, 0]
        ctx.save_for_backward(logits, targets, log_totals, plain)
        ctx.smoothing = smoothing
        ctx.mark_non_differentiable(plain)
        return torch.lerp(plain, log_totals - means, smoothing), plain

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, loss_grads: Tensor, _: Tensor) -> tuple[Tensor, None, None]:
        logits, targets, log_totals, plain = ctx.saved_tensors
        grads, size, weights = torch.empty_like(logits), logits.shape[1], loss_grads.contiguous()
        _gradient(flat_array(logits), flat_array(grads), size, ctx.smoothing, log_totals.numpy(), weights.numpy())
        at_targets = weights * ((-plain).exp() - ctx.smoothing / size - (1 - ctx.smoothing))
        grads.scatter_(1, targets[:, None], at_targets[:, None].to(grads.dtype))
        return grads, None, None


@njit(cache=True, parallel=True, nogil=True)
def _summarize(logits: np.ndarray, size: int, log_totals: np.ndarray, means: np.ndarray) -> None:
    """Each row's log-sum-exp and mean."""
    whole = size // LANES * LANES
    for row in prange(len(means)):
        start = np.int64(row) * size
        rest = load(logits, start + whole, size - whole)
        tops, sums, totals = splat(-np.inf), rest, splat(0.0)
        for at in range(start, start + whole, LANES):
            tops, sums = maximum(load(logits, at, LANES), tops), sums + load(logits, at, LANES)
        top, mean, total = -np.inf, 0.0, 0.0
        for i in range(LANES):
            top = max(top, lane(tops, i), lane(rest, i) if i < size - whole else top)
        for at in range(start, start + whole, LANES):
            totals = totals + exp(load(logits, at, LANES) - top)
        for i in range(LANES):
            total += lane(totals, i) + (np.exp(lane(rest, i) - top) if i < size - whole else 0.0)
            mean += lane(sums, i) / size
        log_totals[row], means[row] = top + np.log(total), mean


@njit(cache=True, parallel=True, nogil=True)
def _gradient(
    logits: np.ndarray, grads: np.ndarray, size: int, smoothing: float, log_totals: np.ndarray, weights: np.ndarray
) -> None:
    """The gradient for every logit but the target's."""
    for row in prange(len(weights)):
        start, weight, log_total = np.int64(row) * size, weights[row], log_totals[row]
        uniform = -weight * smoothing / size
        for at in range(start, start + size, LANES):
            count = start + size - at
            store(grads, at, count, fma(exp(load(logits, at, count) - log_total), weight, uniform))
