"""Dropout. On CPUs torch draws its masks one number at a time, which takes longer than a small model's matmuls."""

from typing import Any

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from .launching import flat_array, kernel_threads
from .simd import LANES, dropout_factors, load, store


class CpuDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, hidden: Tensor, rate: float, seed: int) -> Tensor:
        ctx.settings = (rate, seed)
        output = hidden.new_empty(hidden.shape)
        kernel_threads()
        _drop(flat_array(hidden.contiguous()), flat_array(output), rate, seed)
        return output

    @staticmethod
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor, None, None]:
        return CpuDropout.apply(output_grad, *ctx.settings), None, None


@njit(cache=True, parallel=True, nogil=True)
def _drop(source: np.ndarray, target: np.ndarray, rate: float, seed: int) -> None:
    for vector in prange((len(source) + LANES - 1) // LANES):
        at = np.int64(vector) * LANES
        count = min(len(source) - at, LANES)
        store(target, at, count, load(source, at, count) * dropout_factors(seed + at, rate))
