"""The operations in which the model spends its time, in plain torch.

The model calls them through `ops`. Importing set-lm replaces them there with faster ones; an export uses these.
"""

from collections.abc import Callable, Sequence
from types import SimpleNamespace

import torch
from torch import Tensor, nn
from torch.nn import functional

from .tokens import IGNORED, Tokens


def linear(hidden: Tensor, *layers: nn.Module) -> Tensor:
    """Apply each of `layers` to the same input, and concatenate their outputs."""
    return layers[0](hidden) if len(layers) == 1 else torch.cat([layer(hidden) for layer in layers], dim=1)


def dropout(hidden: Tensor, rate: float) -> Tensor:
    return functional.dropout(hidden, rate) if rate else hidden


def _padded_heads(qkv: Tensor, tokens: Tokens) -> tuple[Sequence[Tensor], Tensor, Callable[[Tensor], Tensor]]:
    """Queries, keys and values padded to (sequences, heads, length, head size), the mask, and a function to unpad."""
    padding = tokens.layout()
    padded = padding.add(qkv).permute(2, 0, 3, 1, 4).unbind()
    return padded, padding.is_real[:, None, None], lambda heads: padding.remove(heads.transpose(1, 2)).flatten(1)


def attention(qkv: Tensor, tokens: Tokens, dropout_rate: float) -> Tensor:
    """Self-attention within each sequence: (tokens, 3, heads, head size) -> (tokens, width). Only this step pads."""
    (queries, keys, values), is_real, unpadded = _padded_heads(qkv, tokens)
    return unpadded(functional.scaled_dot_product_attention(queries, keys, values, is_real, dropout_rate))


def attention_with_weights(qkv: Tensor, tokens: Tokens, dropout_rate: float) -> tuple[Tensor, Tensor]:
    """As `attention`, and also its (sequences, heads, length, length) weights."""
    (queries, keys, values), is_real, unpadded = _padded_heads(qkv, tokens)
    scores = queries @ keys.mT / qkv.shape[-1] ** 0.5
    weights = dropout(scores.masked_fill(~is_real, torch.finfo(scores.dtype).min).softmax(-1), dropout_rate)
    return unpadded(weights.to(values.dtype) @ values), weights


def linear_and_activation(hidden: Tensor, dense: nn.Module, activation: nn.Module) -> Tensor:
    return activation(ops.linear(hidden, dense))


def add_and_norm(update: Tensor, residual: Tensor, dense: nn.Module, norm: nn.Module, dropout_rate: float) -> Tensor:
    return norm(residual + ops.dropout(ops.linear(update, dense), dropout_rate))


def vocabulary_loss(
    hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: float = 0.0
) -> tuple[Tensor, Tensor]:
    """Project to the vocabulary and sum the cross-entropy. Returns it with label smoothing, and without for the log."""
    logits = functional.linear(hidden, weight, bias.to(weight.dtype))
    log_probabilities = logits.log_softmax(-1, dtype=torch.promote_types(logits.dtype, torch.float32))
    plain = functional.nll_loss(log_probabilities, targets, reduction="sum")
    if not smoothing:
        return plain, plain.detach()
    return torch.lerp(plain, -(log_probabilities.mean(1) * (targets != IGNORED)).sum(), smoothing), plain.detach()


ops = SimpleNamespace(
    linear=linear,
    dropout=dropout,
    attention=attention,
    linear_and_activation=linear_and_activation,
    add_and_norm=add_and_norm,
    vocabulary_loss=vocabulary_loss,
)
