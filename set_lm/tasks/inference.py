"""Running a model on encoded examples, in this process alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from set_lm.data.examples import Examples, LazyExamples

from .graph_model import GraphModel


def run_model[T](model: Any, examples: Examples, compute: Callable[[Any, Examples, Any], T]) -> list[T]:
    """The result of `compute(model, examples, batch)` for each micro-batch, without dropout or gradients."""
    from set_lm.data.batches import evaluate_batches, evaluation_tokens  # an ONNX export answers without torch

    lazy = LazyExamples(examples.lengths, examples.picker() if len(examples) > 1 else lambda _: examples)
    micro_batches = lazy.micro_batches(0, 1, evaluation_tokens(model.device))
    return evaluate_batches(model, lazy, micro_batches, partial(compute, model))


def model_logits(model: Any, examples: Examples, logits: Callable[[Any, Examples, Any], np.ndarray]) -> np.ndarray:
    """The logits of all examples. `logits` is the task's method that computes them for a micro-batch in torch."""
    if isinstance(model, GraphModel):
        return model.logits(examples)
    return np.concatenate(run_model(model, examples, logits))


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    return weights / weights.sum(-1, keepdims=True)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))
