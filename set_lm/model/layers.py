"""BERT's layers, under BERT's weight names, on flat tokens."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import ACT2FN

from .activation_cpu import BiasGelu
from .attention import attend
from .config import SetConfig
from .cpu_kernels import runs_on_cpu_kernels
from .dropout import dropout
from .linear import Linear, linear
from .norm_cpu import ResidualNorm
from .tokens import Tokens


def _may_fuse(*parts: nn.Module) -> bool:
    """Fused steps pay in training, and read the weights themselves, so they would bypass an adapter."""
    return torch.is_grad_enabled() and all(type(part) is Linear for part in parts)


class SelfAttention(nn.Module):
    def __init__(self, config: SetConfig) -> None:
        super().__init__()
        self.query, self.key, self.value = (Linear(config.hidden_size, config.hidden_size) for _ in range(3))
        self.heads = config.num_attention_heads
        self.dropout = config.attention_probs_dropout_prob

    def forward(self, hidden: Tensor, tokens: Tokens) -> Tensor:
        parts = (self.query, self.key, self.value)
        if _may_fuse(*parts):
            qkv = linear(hidden, torch.cat([part.weight for part in parts]), torch.cat([part.bias for part in parts]))
        else:
            qkv = torch.cat([part(hidden) for part in parts], dim=1)
        qkv = qkv.unflatten(1, (3, self.heads, -1))
        return attend(qkv, tokens.cu_seqlens, tokens.max_seqlen, self.dropout if self.training else 0.0)


class Residual(nn.Module):
    """The projection, dropout, skip connection and norm that close both halves of a layer."""

    def __init__(self, config: SetConfig, input_size: int) -> None:
        super().__init__()
        self.dense = Linear(input_size, config.hidden_size)
        self.LayerNorm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.dropout = config.hidden_dropout_prob

    def forward(self, update: Tensor, hidden: Tensor) -> Tensor:
        dense, norm = self.dense, self.LayerNorm
        if _may_fuse(dense) and runs_on_cpu_kernels(update):
            settings = (dense.bias, norm.weight, norm.bias, norm.eps, self.dropout * self.training)
            return ResidualNorm.apply(linear(update, dense.weight), hidden, *settings)
        return norm(hidden + dropout(dense(update), self.dropout, self.training))


class Layer(nn.Module):
    def __init__(self, config: SetConfig) -> None:
        super().__init__()
        self.attention = nn.ModuleDict({"self": SelfAttention(config), "output": Residual(config, config.hidden_size)})
        self.intermediate = nn.ModuleDict({"dense": Linear(config.hidden_size, config.intermediate_size)})
        self.output = Residual(config, config.intermediate_size)
        self.activation, self.has_gelu = ACT2FN[config.hidden_act], config.hidden_act == "gelu"

    def forward(self, hidden: Tensor, tokens: Tokens, wanted: Tensor | None = None) -> Tensor:
        """With `wanted`, all that follows attention is computed for those rows only."""
        context = self.attention["self"](hidden, tokens)
        if wanted is not None:
            context, hidden = context.index_select(0, wanted), hidden.index_select(0, wanted)
        hidden = self.attention["output"](context, hidden)
        dense: Any = self.intermediate["dense"]
        if self.has_gelu and _may_fuse(dense) and runs_on_cpu_kernels(hidden):
            return self.output(BiasGelu.apply(linear(hidden, dense.weight), dense.bias), hidden)
        return self.output(self.activation(dense(hidden)), hidden)
