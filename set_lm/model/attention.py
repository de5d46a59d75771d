"""Self-attention within each sequence of a flat batch, by the fastest route that the device has."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from .attention_cpu import CpuAttention
from .cpu_kernels import runs_on_cpu_kernels
from .gpu_kernels import runs_on_gpu_kernels


def attend(qkv: Tensor, bounds: Tensor, longest: int, dropout: float) -> Tensor:
    """(tokens, 3, heads, head size) -> (tokens, width). `bounds` must cover every token."""
    if runs_on_cpu_kernels(qkv):
        return CpuAttention.apply(qkv, bounds, dropout)
    fits_tensor_cores = qkv.dtype in (torch.bfloat16, torch.float16) and qkv.shape[-1] % 8 == 0 and qkv.shape[-1] <= 192
    if fits_tensor_cores and runs_on_gpu_kernels(qkv):
        from .attention_gpu import gpu_attention

        return gpu_attention(qkv, bounds, dropout)
    if fits_tensor_cores and qkv.is_cuda and _has_flash_attention():
        return flash_attention(qkv, bounds, longest, dropout)
    return padded_attention(qkv, bounds, longest, dropout)


@torch.compiler.assume_constant_result
def _has_flash_attention() -> bool:
    return _probe_flash_attention()


@cache
def _probe_flash_attention() -> bool:
    return torch.backends.cuda.is_flash_attention_available() and torch.cuda.get_device_capability() >= (8, 0)


def flash_attention(qkv: Tensor, bounds: Tensor, longest: int, dropout: float) -> Tensor:
    # The operator behind torch.nn.attention.varlen, which hides its dropout.
    flash = torch.ops.aten._flash_attention_forward
    return flash(*qkv.unbind(1), bounds, bounds, longest, longest, dropout, False, False)[0].flatten(1)


def padded_attention(qkv: Tensor, bounds: Tensor, longest: int, dropout: float) -> Tensor:
    """Runs anywhere, and can be traced. Only this step sees padding."""
    slots = bounds[:-1, None] + torch.arange(longest, device=qkv.device)  # (sequences, longest)
    is_real = slots < bounds[1:, None]
    queries, keys, values = qkv[slots * is_real].permute(2, 0, 3, 1, 4).unbind()
    output = functional.scaled_dot_product_attention(queries, keys, values, is_real[:, None, None], dropout)
    # Each token's slot, found without a shape that depends on the data: padding writes to a spare place at the end.
    places = slots.where(is_real, qkv.shape[0]).flatten()
    slot_of = places.new_zeros(qkv.shape[0] + 1).scatter(0, places, torch.arange(places.shape[0], device=qkv.device))
    return output.transpose(1, 2).flatten(0, 1).flatten(1)[slot_of[:-1]]
