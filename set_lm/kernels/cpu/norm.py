"""A fused kernel for a bias, dropout, the skip connection and LayerNorm, for training on CPUs."""

from typing import Any

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from .launching import draw_seed, flat_array, kernel_threads, thread_rows
from .simd import LANES, dropout_factors, fma, load, padded, scratch, splat, store, total

Settings = tuple[float, int, int]  # dropout rate, seed, threads


class ResidualNorm(torch.autograd.Function):
    """LayerNorm(hidden + dropout(update + bias)), where `gain` and `shift` are LayerNorm's weight and bias.

    It computes in float32, and returns the dtype of `update`, so that the next matmul needs no cast.
    """

    @staticmethod
    def forward(
        ctx: Any, update: Tensor, hidden: Tensor, bias: Tensor, gain: Tensor, shift: Tensor, eps: float, rate: float
    ) -> Tensor:
        output, normalized, scales = torch.empty_like(update), torch.empty_like(update), torch.empty(len(update))
        ctx.settings = (float(rate), draw_seed() if rate else 0, kernel_threads())
        inputs = (update, hidden.to(update.dtype).contiguous(), bias.float(), gain.float(), shift.float())
        _forward(*map(flat_array, (*inputs, output, normalized, scales)), eps, ctx.settings)
        ctx.save_for_backward(normalized, scales, inputs[3])
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> Any:
        (normalized, scales, gain), (rate, _, threads) = ctx.saved_tensors, ctx.settings
        hidden_grad, sums = torch.empty_like(normalized), torch.zeros(threads, 3 * len(gain))
        update_grad = torch.empty_like(normalized) if rate else hidden_grad
        tensors = (upstream.contiguous(), normalized, scales, gain, update_grad, hidden_grad)
        _backward(*map(flat_array, tensors), sums.numpy(), ctx.settings)
        return update_grad, hidden_grad, *sums.sum(0).chunk(3), None, None


@njit(cache=True, parallel=True, nogil=True)
def _forward(
    update: np.ndarray,
    hidden: np.ndarray,
    bias: np.ndarray,
    gain: np.ndarray,
    shift: np.ndarray,
    output: np.ndarray,
    normalized: np.ndarray,
    scales: np.ndarray,
    eps: float,
    settings: Settings,
) -> None:
    (rate, seed, threads), width = settings, len(gain)
    for thread in prange(threads):
        values = scratch(1, padded(width))[0]
        first, last = thread_rows(thread, threads, len(scales))
        for row in range(first, last):
            sums = squares = splat(0.0)
            for column in range(0, width, LANES):
                at, count = row * width + column, width - column
                x = load(update, at, count) + load(bias, column, count)
                x = (x * dropout_factors(seed + at, rate) if rate else x) + load(hidden, at, count)
                store(values, column, LANES, x)
                sums, squares = sums + x, fma(x, x, squares)
            mean = total(sums) / width
            scales[row] = scale = 1 / np.sqrt(max(total(squares) / width - mean * mean, 0.0) + eps)
            for column in range(0, width, LANES):
                at, count = row * width + column, width - column
                x = (load(values, column, LANES) - mean) * scale
                store(normalized, at, count, x)
                store(output, at, count, fma(x, load(gain, column, count), load(shift, column, count)))


@njit(cache=True, parallel=True, nogil=True)
def _backward(
    upstream: np.ndarray,
    normalized: np.ndarray,
    scales: np.ndarray,
    gain: np.ndarray,
    update_grad: np.ndarray,
    hidden_grad: np.ndarray,
    thread_sums: np.ndarray,
    settings: Settings,
) -> None:
    """A row of `thread_sums` gets one thread's gradients of the bias, the gain and the shift."""
    (rate, seed, threads), width = settings, len(gain)
    for thread in prange(threads):
        sums = np.zeros(3 * width, np.float32)
        first, last = thread_rows(thread, threads, len(scales))
        for row in range(first, last):
            grad_sums = dot_sums = splat(0.0)
            for column in range(0, width, LANES):
                at, count = row * width + column, width - column
                grad = load(upstream, at, count) * load(gain, column, count)
                grad_sums, dot_sums = grad_sums + grad, fma(grad, load(normalized, at, count), dot_sums)
            mean, mean_dot = total(grad_sums) / width, total(dot_sums) / width
            for column in range(0, width, LANES):
                at, count = row * width + column, width - column
                incoming, x = load(upstream, at, count), load(normalized, at, count)
                grad = (incoming * load(gain, column, count) - fma(x, mean_dot, mean)) * scales[row]
                store(hidden_grad, at, count, grad)
                if rate:
                    grad = grad * dropout_factors(seed + at, rate)
                    store(update_grad, at, count, grad)
                _add(sums, column, count, grad)
                _add(sums, width + column, count, incoming * x)
                _add(sums, 2 * width + column, count, incoming)
        thread_sums[thread] = sums


@njit(inline="always")
def _add(sums: np.ndarray, at: int, count: int, vector: Any) -> None:
    store(sums, at, count, load(sums, at, count) + vector)
