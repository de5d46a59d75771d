"""Scoring masked tokens against the whole vocabulary."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor
from torch.nn import functional

_ROWS_AT_ONCE = (128, 4096)  # on a CPU, what fits its cache; on a GPU, what keeps it busy


def row_losses(logits: Tensor, labels: Tensor) -> Tensor:
    """The cross-entropy of each masked token."""
    return functional.cross_entropy(logits.float(), labels, reduction="none")


def word_logits(model: Any, masked: Tensor, labels: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """The logits and labels for the hidden states of masked tokens, in chunks, since all logits would be too large."""
    size = _ROWS_AT_ONCE[masked.is_cuda]
    return zip(map(model.cls.predictions, masked.split(size)), labels.split(size), strict=True)
