"""Predicting masked words."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor
from torch.nn import functional

_SCORED_ROWS = (128, 4096)  # at a time: what stays in a CPU's cache, and what keeps a GPU busy


def row_losses(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits.float(), labels, reduction="none")


def word_logits(model: Any, masked: Tensor, labels: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """The logits and the labels of masked tokens, some at a time."""
    size = _SCORED_ROWS[masked.is_cuda]
    return zip(map(model.cls.predictions, masked.split(size)), labels.split(size), strict=True)
