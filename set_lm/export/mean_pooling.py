"""Makes a stock BERT pool by the mean, although its classifier reads only the first token.

One more layer does it. Its queries and keys are zero, so every token attends equally to all real tokens. The skip
connection is made a millionth of that mean, and the layer's LayerNorm then gives our features.
"""

import torch
from torch import Tensor
from torch.nn import functional

from set_lm.model.config import SetConfig

# Powers of two change no digits. These two keep every weight and activation within the range of float16.
_SMALL, _LARGE = 2.0**-12, 2.0**8


def with_mean_pooling_layer(weights: dict[str, Tensor], config: SetConfig, pooler_act: str) -> dict[str, Tensor]:
    """The `weights` of a mean-pooled classifier, for a stock one with one more layer and a pooler with `pooler_act`."""
    last, added = (f"bert.encoder.layer.{config.num_hidden_layers + step}." for step in (-1, 0))
    identity, ones = torch.eye(config.hidden_size), torch.ones(config.hidden_size)
    zeros = {name.replace(last, added): torch.zeros_like(weights[name]) for name in weights if name.startswith(last)}
    shrunk = {name: weights[name] * _SMALL for name in weights if name.startswith(f"{last}output.LayerNorm.")}
    pooler, classifier = _past_activation(weights["classifier.weight"], pooler_act)
    chosen = {
        f"{added}attention.self.value.weight": identity / _SMALL,
        f"{added}attention.output.dense.weight": identity * _LARGE,
        f"{added}attention.output.LayerNorm.weight": ones,
        # The feed-forward block is zero. Its LayerNorm sees a variance of one, so only the epsilon must be undone.
        f"{added}output.LayerNorm.weight": ones * (1 + config.layer_norm_eps) ** 0.5,
        "bert.pooler.dense.weight": pooler,
        "bert.pooler.dense.bias": torch.zeros(config.hidden_size),
        "classifier.weight": classifier,
    }
    return weights | zeros | shrunk | chosen


def _past_activation(matrix: Tensor, activation: str) -> tuple[Tensor, Tensor]:
    """The weights of a pooler and of a classifier that, with `activation` between them, multiply by `matrix`."""
    labels, width = matrix.shape
    if activation == "tanh":  # it is linear for such small inputs
        return torch.eye(width) * _SMALL, matrix / _SMALL
    # gelu(x) - gelu(-x) is x, so each label takes two of the pooler's units.
    signs = functional.pad(torch.cat([torch.eye(labels), -torch.eye(labels)], dim=1), (0, width - 2 * labels))
    return signs.T @ matrix, signs
