"""Makes a stock BERT pool by the mean, although its classifier reads only the first token.

One more layer does it. Its queries and keys are zero, so every token attends equally to all real tokens. The skip
connection is made a millionth of that mean, and the layer's LayerNorm then gives our features.
"""

from typing import Any

import torch
from torch import Tensor

# Powers of two change no digits. These two keep every weight and activation within the range of float16.
_SMALL, _LARGE = 2.0**-12, 2.0**8


def with_mean_pooling_layer(weights: dict[str, Tensor], bert: Any) -> dict[str, Tensor]:
    """The `weights` of a mean-pooled classifier, rewritten for `bert`, which has a pooler and one more layer."""
    config = bert.config
    last, added = (f"bert.encoder.layer.{config.num_hidden_layers - back}" for back in (2, 1))
    identity, ones = torch.eye(config.hidden_size), torch.ones(config.hidden_size)
    zeros = {name: torch.zeros_like(weight) for name, weight in bert.state_dict().items() if name not in weights}
    shrunk = {name: weights[name] * _SMALL for name in weights if name.startswith(f"{last}.output.LayerNorm.")}
    chosen = {
        f"{added}.attention.self.value.weight": identity / _SMALL,
        f"{added}.attention.output.dense.weight": identity * _LARGE,
        f"{added}.attention.output.LayerNorm.weight": ones,
        # The feed-forward block is zero. Its LayerNorm sees a variance of one, so only the epsilon must be undone.
        f"{added}.output.LayerNorm.weight": ones * (1 + config.layer_norm_eps) ** 0.5,
        # The pooler's tanh is linear for such small inputs.
        "bert.pooler.dense.weight": identity * _SMALL,
        "classifier.weight": weights["classifier.weight"] / _SMALL,
    }
    return weights | zeros | shrunk | chosen
