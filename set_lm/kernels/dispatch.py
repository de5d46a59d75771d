"""Sends each of the model's operations to the fastest kernel that takes its inputs, or else to plain torch."""

import torch
from torch import Tensor, nn
from transformers.activations import GELUActivation

from set_lm.model import ops as plain
from set_lm.model.tokens import Tokens

from .cpu.activation import BiasGelu
from .cpu.attention import CpuAttention
from .cpu.dropout import CpuDropout
from .cpu.launching import draw_seed, runs_on_cpu_kernels
from .cpu.linear import matmul
from .cpu.norm import ResidualNorm
from .cpu.vocabulary_loss import cpu_loss
from .gpu.availability import fits_tensor_cores, has_flash_attention
from .switches import FLASH_ATTENTION, TRITON_ATTENTION, TRITON_LOSS, is_on


def _is_stock(module: nn.Module, kind: type = nn.Linear) -> bool:
    """Whether a kernel may read the module's weights directly. That would bypass an adapter, a quantizer or a hook."""
    return type(module) is kind and not module._forward_hooks and not module._forward_pre_hooks


def _fuses_on_cpu(hidden: Tensor, dense: nn.Module) -> bool:
    """Whether to fuse `dense` with the operations after it. That is faster only in training."""
    return torch.is_grad_enabled() and runs_on_cpu_kernels(hidden) and _is_stock(dense)


def linear(hidden: Tensor, *layers: nn.Linear) -> Tensor:
    if not all(_is_stock(layer) for layer in layers):
        return plain.linear(hidden, *layers)
    if len(layers) == 1:
        return matmul(hidden, layers[0].weight, layers[0].bias)
    if not torch.is_grad_enabled():  # for a short input, concatenating the weights costs more than one matmul saves
        return torch.cat([linear(hidden, layer) for layer in layers], dim=1)
    return matmul(hidden, torch.cat([layer.weight for layer in layers]), torch.cat([layer.bias for layer in layers]))


def dropout(hidden: Tensor, rate: float) -> Tensor:
    if 0 < rate < 1 and runs_on_cpu_kernels(hidden):
        return CpuDropout.apply(hidden, float(rate), draw_seed())
    return plain.dropout(hidden, rate)


def flash_attention(qkv: Tensor, tokens: Tokens, dropout_rate: float) -> Tensor:
    """Call the private operator behind `torch.nn.attention.varlen`, since the public function has no dropout."""
    lengths = (tokens.cu_seqlens, tokens.cu_seqlens, tokens.max_seqlen, tokens.max_seqlen)
    return torch.ops.aten._flash_attention_forward(*qkv.unbind(1), *lengths, dropout_rate, False, False)[0].flatten(1)


def attention(qkv: Tensor, tokens: Tokens, dropout_rate: float) -> Tensor:
    if runs_on_cpu_kernels(qkv):
        return CpuAttention.apply(qkv, tokens.cu_seqlens, dropout_rate)
    if qkv.is_cuda and fits_tensor_cores(qkv.dtype, qkv.shape[-1]):
        if qkv.requires_grad and is_on(TRITON_ATTENTION):  # in inference, compiling it would cost more than it saves
            from .gpu.attention import gpu_attention  # Triton may not be installed

            return gpu_attention(qkv, tokens.cu_seqlens, dropout_rate)
        if is_on(FLASH_ATTENTION) and has_flash_attention():
            return flash_attention(qkv, tokens, dropout_rate)
    return plain.attention(qkv, tokens, dropout_rate)


def linear_and_activation(hidden: Tensor, dense: nn.Linear, activation: nn.Module) -> Tensor:
    if _fuses_on_cpu(hidden, dense) and _is_stock(activation, GELUActivation):
        return BiasGelu.apply(matmul(hidden, dense.weight), dense.bias)
    return plain.linear_and_activation(hidden, dense, activation)


def add_and_norm(update: Tensor, residual: Tensor, dense: nn.Linear, norm: nn.LayerNorm, dropout_rate: float) -> Tensor:
    if _fuses_on_cpu(update, dense) and _is_stock(norm, nn.LayerNorm):
        settings = (dense.bias, norm.weight, norm.bias, norm.eps, dropout_rate)
        return ResidualNorm.apply(matmul(update, dense.weight), residual, *settings)
    return plain.add_and_norm(update, residual, dense, norm, dropout_rate)


def vocabulary_loss(
    hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: float = 0.0
) -> tuple[Tensor, Tensor]:
    device = hidden.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else hidden.dtype
    if hidden.is_cuda and hidden.requires_grad and dtype == torch.bfloat16 and is_on(TRITON_LOSS):
        from .gpu.vocabulary_loss import gpu_loss

        return gpu_loss(hidden.to(dtype), weight, bias, targets, smoothing)
    if runs_on_cpu_kernels(hidden) and torch.is_grad_enabled() and dtype != torch.float16:
        return cpu_loss(hidden.to(dtype), weight.to(dtype), bias, targets, smoothing)
    return plain.vocabulary_loss(hidden, weight, bias, targets, smoothing)


# Importing this module makes every model of the package use it. `switches` then says which kernels it may call.
vars(plain.ops).update({name: globals()[name] for name in vars(plain.ops)})
