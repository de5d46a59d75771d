"""BERT's transformer layer, with BERT's weight names. Its hidden states have the shape (tokens, width)."""

from torch import Tensor, nn
from transformers.activations import ACT2FN
from transformers.modeling_layers import GradientCheckpointingLayer

from .config import SetConfig
from .ops import attention_with_weights, ops
from .tokens import Tokens


class SelfAttention(nn.Module):
    def __init__(self, config: SetConfig) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(config.hidden_size, config.hidden_size) for _ in range(3))
        self.heads, self.dropout_rate = config.num_attention_heads, config.attention_probs_dropout_prob

    def forward(self, hidden: Tensor, tokens: Tokens, with_weights: bool) -> tuple[Tensor, Tensor | None]:
        qkv = ops.linear(hidden, self.query, self.key, self.value).unflatten(1, (3, self.heads, -1))
        rate = self.dropout_rate if self.training else 0.0
        return attention_with_weights(qkv, tokens, rate) if with_weights else (ops.attention(qkv, tokens, rate), None)


class AddAndNorm(nn.Module):
    """The projection, dropout, skip connection and LayerNorm that end both halves of a layer."""

    def __init__(self, config: SetConfig, input_size: int) -> None:
        super().__init__()
        self.dense = nn.Linear(input_size, config.hidden_size)
        self.LayerNorm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.dropout_rate = config.hidden_dropout_prob

    def forward(self, update: Tensor, residual: Tensor) -> Tensor:
        rate = self.dropout_rate if self.training else 0.0
        return ops.add_and_norm(update, residual, self.dense, self.LayerNorm, rate)


class Layer(GradientCheckpointingLayer):
    def __init__(self, config: SetConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.attention = nn.ModuleDict({"self": SelfAttention(config), "output": AddAndNorm(config, width)})
        self.intermediate = nn.ModuleDict({"dense": nn.Linear(width, config.intermediate_size)})
        self.output = AddAndNorm(config, config.intermediate_size)
        self.activation = ACT2FN[config.hidden_act]

    def forward(
        self, hidden: Tensor, tokens: Tokens, rows: Tensor | None, with_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        """The layer's output, only at the token indices `rows` if given, and its attention weights if asked for."""
        context, weights = self.attention["self"](hidden, tokens, with_weights)
        if rows is not None:  # after attention, no token depends on another
            context, hidden = context.index_select(0, rows), hidden.index_select(0, rows)
        hidden = self.attention["output"](context, hidden)
        inner = ops.linear_and_activation(hidden, self.intermediate["dense"], self.activation)
        return self.output(inner, hidden), weights
