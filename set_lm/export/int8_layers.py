"""Stand-ins for a model's layers that are traced as onnxruntime's int8 and fused operators. They do not run in torch.

The range of each matmul's input is fixed from sample texts. onnxruntime's usual way measures it anew in each batch,
which makes a text's answer depend on the other texts in its batch.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import GELUActivation

from set_lm.model.tokens import Padding, Tokens

# Processors without VNNI add two products in 16 bits, and weights of all 8 bits could overflow that.
_LARGEST_WEIGHT, _LARGEST_EMBEDDING = 63, 127
_SMOOTHING = 0.8  # from 0 to 1: how far the features of an input are evened out, at the cost of the weights
_UNEVEN = 4  # an input is smoothed if its largest feature is this many times the median one
_TINY = 1e-6
OPSET = 23  # the first with Attention

Ranges = dict[nn.Module, Tensor]  # for each linear layer, the least and the greatest of each input feature


def _runtime_op(name: str, inputs: tuple, shape: Any) -> Tensor:
    return torch.onnx.ops.symbolic(f"com.microsoft::{name}", inputs, dtype=torch.float32, shape=shape, version=1)


def _rounded(rows: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    """Each row as integers, and the scale that restores it."""
    scales = rows.abs().amax(1).clamp(min=_TINY) / largest
    return (rows / scales[:, None]).round().to(torch.int8), scales


def input_ranges(model: Any, run: Callable[[], object]) -> Ranges:
    """The ranges that the linear layers of the encoder see while `run` uses the model."""
    ranges: Ranges = {}

    def record(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        seen = torch.cat([inputs[0], ranges[layer]]) if layer in ranges else inputs[0]
        ranges[layer] = torch.stack([seen.amin(0), seen.amax(0)])

    layers = [one for one in model.base_model.encoder.modules() if isinstance(one, nn.Linear)]
    hooks = [layer.register_forward_pre_hook(record) for layer in layers]
    run()
    for hook in hooks:
        hook.remove()
    return ranges


class _Int8Linears(nn.Module):
    """Linear layers that read the same input, which is therefore rounded once."""

    def __init__(self, layers: list[Any], ranges: Ranges) -> None:
        super().__init__()
        weight, seen = torch.cat([layer.weight.detach() for layer in layers]), ranges[layers[0]]
        # A few features of a BERT are far larger than the others, and would take all the levels. So each feature is
        # scaled down, and its weights up (Xiao et al., 2023, "SmoothQuant"). A feature that was quiet in the samples
        # keeps the room of a usual one, since other texts may wake it.
        sizes = seen.abs().amax(0)
        sizes = sizes.clamp(min=max(float(sizes.median()), _TINY))
        factors = weight.abs().amax(0).clamp(min=_TINY) ** (1 - _SMOOTHING) / sizes**_SMOOTHING
        self.is_smoothed = bool(sizes.max() > _UNEVEN * sizes.min())  # it costs a pass over the input
        factors = factors if self.is_smoothed else torch.ones_like(factors)
        least, greatest = (seen * factors).min().clamp(max=0), (seen * factors).max().clamp(min=_TINY)
        self.factors, self.step = nn.Buffer(factors), nn.Buffer((greatest - least) / 255)
        self.zero = nn.Buffer((-least / self.step).round().to(torch.uint8))
        self.parts = nn.ModuleList(nn.Module() for _ in layers)
        for part, layer in zip(self.parts, layers, strict=True):
            integers, scales = _rounded(layer.weight.detach() / factors, _LARGEST_WEIGHT)
            part.weight, part.scales, part.bias = map(nn.Buffer, (integers.T.contiguous(), scales, layer.bias.detach()))

    def outputs(self, hidden: Tensor) -> list[Tensor]:
        inputs = (hidden * self.factors if self.is_smoothed else hidden, self.step, self.zero)
        rounded = torch.onnx.ops.symbolic("QuantizeLinear", inputs, dtype=torch.uint8, shape=hidden.shape)
        multiply = partial(_runtime_op, "MatMulIntegerToFloat")
        parts: Any = self.parts
        return [
            multiply(
                (rounded, one.weight, self.step, one.scales, self.zero, None, one.bias),
                (*hidden.shape[:-1], len(one.bias)),
            )
            for one in parts
        ]

    def forward(self, hidden: Tensor) -> Tensor:
        return self.outputs(hidden)[0]


class _Int8Attention(nn.Module):
    def __init__(self, attention: Any, ranges: Ranges) -> None:
        super().__init__()
        self.projections = _Int8Linears([attention.query, attention.key, attention.value], ranges)
        self.heads = attention.heads

    def forward(self, hidden: Tensor, tokens: Tokens, with_weights: bool) -> tuple[Tensor, None]:
        is_real = tokens.layout().is_real
        queries, keys, values = self.projections.outputs(hidden.view(*is_real.shape, hidden.shape[1]))
        # onnxruntime needs a row of the mask for each query. All layers come to share this one.
        mask = ((is_real.float() - 1) * 1e9)[:, None, None].expand(-1, 1, is_real.shape[1], -1)
        heads = {"q_num_heads": self.heads, "kv_num_heads": self.heads}
        inputs = (queries, keys, values, mask)
        context = torch.onnx.ops.symbolic(
            "Attention", inputs, heads, dtype=torch.float32, shape=queries.shape, version=OPSET
        )
        return context.flatten(0, 1), None


class _Int8Embedding(nn.Module):
    def __init__(self, table: nn.Embedding) -> None:
        super().__init__()
        integers, scales = _rounded(table.weight.detach(), _LARGEST_EMBEDDING)
        self.integers, self.scales = nn.Buffer(integers), nn.Buffer(scales[:, None])

    def forward(self, ids: Tensor) -> Tensor:
        return nn.functional.embedding(ids, self.integers).float() * nn.functional.embedding(ids, self.scales)


class _FastGelu(nn.Module):
    """GELU's approximation by tanh, whose error is far below that of rounding its output to 8 bits."""

    def forward(self, hidden: Tensor) -> Tensor:
        return _runtime_op("FastGelu", (hidden,), hidden.shape)


class _PaddedTokens(Tokens):
    """A padded batch as one row of tokens. Its padding stays in, since a graph is slow to take it out."""

    def means(self, rows: Tensor) -> Tensor:
        shares = (is_real := self.layout().is_real.to(rows.dtype)) / is_real.sum(1, keepdim=True)
        return (shares[:, None] @ rows.view(*is_real.shape, rows.shape[1]))[:, 0]


class Int8Model(nn.Module):
    """Takes the tokenizer's outputs, as `model` does. `model` is changed, and then serves for nothing else."""

    def __init__(self, model: Any, ranges: Ranges, labels_tokens: bool) -> None:
        super().__init__()
        self.model, self._labels_tokens = model, labels_tokens
        model.set_input_embeddings(_Int8Embedding(model.get_input_embeddings()))
        for layer in model.base_model.encoder["layer"]:
            layer.attention["self"] = _Int8Attention(layer.attention["self"], ranges)
            for owner in (layer.attention["output"], layer.intermediate, layer.output):
                owner.dense = _Int8Linears([owner.dense], ranges)
            if isinstance(layer.activation, GELUActivation):
                layer.activation = _FastGelu()

    def forward(self, input_ids: Tensor, attention_mask: Tensor, **others: Tensor) -> tuple[Tensor]:
        (sequences, length), flat = input_ids.shape, {name: values.flatten() for name, values in others.items()}
        starts = torch.arange(sequences) * length + attention_mask.argmax(1)  # the padding may be on the left
        tokens = _PaddedTokens(
            input_ids.flatten(),
            flat.get("grammar_ids"),
            flat.get("dependency_ids"),
            flat.get("token_type_ids", torch.zeros_like(input_ids).flatten()),
            torch.arange(length).repeat(sequences),
            nn.functional.pad(starts, (0, 1)),  # only the starts are read
            max_seqlen=0,  # the tracer must not take the model's check of this as a limit on the graph
            padding=Padding(attention_mask != 0, starts),
        )
        logits = self.model.logits(tokens)
        return (logits.view(sequences, length, logits.shape[1]) if self._labels_tokens else logits,)
