"""Self-attention within each sequence of a flat batch, by the fastest route that the device has."""

import torch
from torch import Tensor
from torch.nn import functional

from .attention_cpu import CpuAttention
from .cpu_kernels import runs_on_cpu_kernels
from .gpu_kernels import fits_tensor_cores, has_flash_attention
from .switches import FLASH_ATTENTION, TRITON_ATTENTION, is_on


def attend(qkv: Tensor, bounds: Tensor, longest: int, dropout: float) -> Tensor:
    """(tokens, 3, heads, head size) -> (tokens, width). `bounds` must cover every token."""
    if runs_on_cpu_kernels(qkv):
        return CpuAttention.apply(qkv, bounds, dropout)
    if qkv.is_cuda and fits_tensor_cores(qkv.dtype, qkv.shape[-1]):
        if qkv.requires_grad and is_on(TRITON_ATTENTION):  # scoring would wait longer for its compilation than it gains
            from .attention_gpu import gpu_attention

            return gpu_attention(qkv, bounds, dropout)
        if is_on(FLASH_ATTENTION) and has_flash_attention():
            return flash_attention(qkv, bounds, longest, dropout)
    return padded_attention(qkv, bounds, longest, dropout)


def flash_attention(qkv: Tensor, bounds: Tensor, longest: int, dropout: float) -> Tensor:
    # The operator behind torch.nn.attention.varlen, which hides its dropout.
    flash = torch.ops.aten._flash_attention_forward
    return flash(*qkv.unbind(1), bounds, bounds, longest, longest, dropout, False, False)[0].flatten(1)


def padded_attention(qkv: Tensor, bounds: Tensor, longest: int, dropout: float) -> Tensor:
    """Runs anywhere, and can be traced. Only this step sees padding."""
    rows = bounds[:-1, None] + torch.arange(longest, device=qkv.device)  # (sequences, longest)
    is_real = rows < bounds[1:, None]
    # Each token's padded slot, found without a shape that depends on the data: padding writes to a spare last place.
    places = rows.where(is_real, qkv.shape[0]).flatten()
    slots = places.new_zeros(qkv.shape[0] + 1).scatter(0, places, torch.arange(places.shape[0], device=qkv.device))[:-1]
    # The tokens are written into zeros. Were the padding to read some token instead, backward would add up thousands
    # of gradients for that one row, which CUDA does one after another (pytorch#41162).
    padded = qkv.new_zeros(places.shape[0], *qkv.shape[1:]).index_copy(0, slots, qkv)
    queries, keys, values = padded.unflatten(0, rows.shape).permute(2, 0, 3, 1, 4).unbind()
    output = functional.scaled_dot_product_attention(queries, keys, values, is_real[:, None, None], dropout)
    return output.transpose(1, 2).flatten(0, 1).flatten(1).index_select(0, slots)
