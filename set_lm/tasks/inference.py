"""Running a model on encoded examples, in this process alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from set_lm.data.batches import Batch, Examples, LazyExamples, evaluate_batches, evaluation_tokens


def run_model[T](model: Any, examples: Examples, compute: Callable[[Any, Examples, Batch], T]) -> list[T]:
    """The result of `compute(model, examples, batch)` for each micro-batch, without dropout or gradients."""
    lazy = LazyExamples(examples.lengths, examples.picker() if len(examples) > 1 else lambda _: examples)
    micro_batches = lazy.micro_batches(0, 1, evaluation_tokens(model.device))
    return evaluate_batches(model, lazy, micro_batches, partial(compute, model))


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    return weights / weights.sum(-1, keepdims=True)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))
