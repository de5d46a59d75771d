"""A fused kernel that adds a bias and applies GELU, for training on CPUs."""

from typing import Any

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from .launching import flat_array, kernel_threads, thread_rows
from .simd import LANES, copysign, exp, fma, load, padded, scratch, splat, store


class BiasGelu(torch.autograd.Function):
    """Works in place. The forward pass also saves GELU's derivative, `slopes`, which needs mostly the same terms."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, bias: Tensor) -> Tensor:
        slopes = torch.empty_like(values)
        _forward(flat_array(values), flat_array(bias.float()), flat_array(slopes), kernel_threads())
        ctx.mark_dirty(values)
        ctx.save_for_backward(slopes)
        return values

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor]:
        (slopes,) = ctx.saved_tensors
        grad, bias_grads = torch.empty_like(slopes), torch.zeros(kernel_threads(), slopes.shape[1])
        _backward(flat_array(upstream.contiguous()), flat_array(slopes), flat_array(grad), bias_grads.numpy())
        return grad, bias_grads.sum(0)


@njit(cache=True, parallel=True, nogil=True)
def _forward(values: np.ndarray, bias: np.ndarray, slopes: np.ndarray, threads: int) -> None:
    width = len(bias)
    for thread in prange(threads):
        first, last = thread_rows(thread, threads, len(values) // width)
        buffers = scratch(3, padded(width))
        inputs, densities, fractions = buffers[0], buffers[1], buffers[2]
        for row in range(first, last):
            # Two short loops are faster than one long one, since the processor can overlap their iterations.
            for column in range(0, width, LANES):
                x = load(values, row * width + column, width - column) + load(bias, column, width - column)
                store(inputs, column, LANES, x)
                store(densities, column, LANES, exp(x * x * -0.5) * 0.3989422804014327)
                store(fractions, column, LANES, splat(1.0) / fma(copysign(x, 1.0), 0.2316419, 1.0))
            for column in range(0, width, LANES):
                x, density, t = (
                    load(inputs, column, LANES),
                    load(densities, column, LANES),
                    load(fractions, column, LANES),
                )
                # GELU is x times the normal CDF. Formula 26.2.17 of Abramowitz and Stegun gives that to within 1e-7.
                series = fma(fma(fma(t, 1.330274429, -1.821255978), t, 1.781477937), t, -0.356563782)
                cdf = copysign(fma(fma(series, t, 0.31938153), density * t, -0.5), x) + 0.5
                store(values, row * width + column, width - column, x * cdf)
                store(slopes, row * width + column, width - column, fma(x, density, cdf))


@njit(cache=True, parallel=True, nogil=True)
def _backward(upstream: np.ndarray, slopes: np.ndarray, grad: np.ndarray, bias_grads: np.ndarray) -> None:
    threads, width = bias_grads.shape
    for thread in prange(threads):
        sums = np.zeros(width, np.float32)  # a local array, so that threads do not write to one cache line
        first, last = thread_rows(thread, threads, len(grad) // width)
        for row in range(first, last):
            for column in range(0, width, LANES):
                at, count = row * width + column, width - column
                product = load(upstream, at, count) * load(slopes, at, count)
                store(grad, at, count, product)
                store(sums, column, count, load(sums, column, count) + product)
        bias_grads[thread] = sums
