"""The tuned start of a new encoder: its positions are sinusoids, and its attention already looks at nearby tokens.

A shift by some tokens turns each sinusoid by the same angle wherever it happens. So what the model learns about
neighbours in short examples also holds at later positions, which it sees far less often.
"""

import math
from typing import Any

import torch
from torch import Tensor

from set_lm.model.config import SetConfig
from set_lm.model.encoder import SetModel

# The norms of the embeddings at any width. That of the tokens suits the tied output layer.
_TOKEN_NORM, _TAG_NORM, _POSITION_NORM = 2.0, 1.0, 1.4
_FASTEST_WAVE, _SLOWEST_WAVE = 2.0, 0.005  # in radians per token
_MOST_WAVES = 16
_QUERY_NORM = 0.6  # of each row of the query weights, in a head that looks for similar tokens
_NEIGHBOUR_LOGIT = 12.0  # high enough that 500 distant tokens together get little attention


def position_width(config: SetConfig) -> int:
    """How many of the last dimensions hold the positions. The tokens start at zero there, so they add no noise."""
    head_size = config.hidden_size // config.num_attention_heads
    return 2 * min(head_size // 2, config.hidden_size // 8, _MOST_WAVES)


def tune_start(encoder: SetModel, tag_rows: list[int]) -> None:
    """Rescale the token embeddings, keeping their directions, and set the positions and the attention."""
    tokens, positions = encoder.embeddings.word_embeddings.weight, encoder.embeddings.position_embeddings.weight
    waves = position_width(encoder.config) // 2
    tokens[:, tokens.shape[1] - 2 * waves :] = 0
    tags = _with_norm(tokens[tag_rows], _TAG_NORM)
    tokens.copy_(_with_norm(tokens, _TOKEN_NORM))
    tokens[tag_rows] = tags
    if encoder.grammar_table is not None:
        table = encoder.grammar_table.weight
        table[:, table.shape[1] - 2 * waves :] = 0
        table.copy_(_with_norm(table, _TAG_NORM))

    frequencies = torch.logspace(math.log10(_FASTEST_WAVE), math.log10(_SLOWEST_WAVE), waves)
    angles = torch.arange(len(positions))[:, None] * frequencies
    sinusoids = _with_norm(torch.cat([angles.cos(), angles.sin()], dim=1), _POSITION_NORM)
    positions[:, positions.shape[1] - 2 * waves :] = sinusoids
    for layer in encoder.encoder["layer"]:
        _start_attention(layer.attention["self"], frequencies)


def _with_norm(vectors: Tensor, norm: float) -> Tensor:
    """Scale all `vectors` by one factor, so that their root-mean-square norm is `norm`."""
    return vectors * (norm / vectors.square().sum(1).mean().sqrt())


def _start_attention(attention: Any, frequencies: Tensor) -> None:
    """Two thirds of the heads look at the token at an offset of -1, +1, -2, +2, ..., and the rest at similar tokens."""
    width, used = attention.query.in_features, 2 * len(frequencies)
    queries, keys = (part.weight.view(attention.heads, -1, width) for part in (attention.query, attention.key))
    local_heads = round(attention.heads * 2 / 3)
    # With equal query and key weights, a token attends to vectors that are like its own.
    keys[local_heads:] = queries[local_heads:].normal_(0, _QUERY_NORM / width**0.5)

    # LayerNorm gives a hidden vector a squared norm of `width`, of which the position has this share.
    position_share = _POSITION_NORM**2 / (_TOKEN_NORM**2 + _TAG_NORM**2 + _POSITION_NORM**2)
    gain = math.sqrt(_NEIGHBOUR_LOGIT * math.sqrt(queries.shape[1]) / (position_share * width))
    for head in range(local_heads):
        offset = (head // 2 + 1) * (1 if head % 2 else -1)
        cos, sin = (offset * frequencies).cos().diag(), (offset * frequencies).sin().diag()
        shift_back = torch.cat([torch.cat([cos, sin], dim=1), torch.cat([-sin, cos], dim=1)])
        queries[head, :used, width - used :] += gain * torch.eye(used)
        keys[head, :used, width - used :] += gain * shift_back
