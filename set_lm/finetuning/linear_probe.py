"""Fitting a classifier's last layer to the frozen encoder's features, before fine-tuning and again after it.

A random head spends a short run on finding the classes, and its gradients meanwhile damage the features (Kumar et al.,
2022, "Fine-Tuning can Distort Pretrained Features and Underperform Out-of-Distribution").
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from set_lm.data.batches import Batch
from set_lm.data.examples import Examples, LazyExamples
from set_lm.tasks.classification import MULTI_LABEL
from set_lm.training.runtime import Runtime

from .recipe import class_weights

_SAMPLE_ROWS, _SAMPLE_TOKENS = 3_000, 100_000  # a sample that has both is enough for a start
# L2 penalties, beside the summed loss on features of unit length. The first is strong on purpose: a head that is
# already sure of every training row would leave fine-tuning no gradient.
_STARTING_PENALTY, _FINAL_PENALTY = 1.0, 0.1
_BIAS_PENALTY = 0.01  # keeps the bias of a class that the rows lack finite
_ITERATIONS = 60


def fit_starting_head(model: Any, examples: Examples, runtime: Runtime) -> None:
    _fit_head(model, examples, runtime, _STARTING_PENALTY)


def needs_refit(training_set: Examples) -> bool:
    """In a short run the head does not keep up with the features. In a long one it does, and is left as it is."""
    return len(_sample(training_set)) == len(training_set)


def refit_head(model: Any, examples: Examples, runtime: Runtime) -> None:
    _fit_head(model, examples, runtime, _FINAL_PENALTY)


def _sample(examples: Examples) -> np.ndarray:
    order = np.random.default_rng(0).permutation(len(examples))
    return order[: max(_SAMPLE_ROWS, int(np.searchsorted(np.cumsum(examples.lengths[order]), _SAMPLE_TOKENS)) + 1)]


def _fit_head(model: Any, examples: Examples, runtime: Runtime, penalty: float) -> None:
    """Set the weight and the bias of `model.classifier`. Every process must call this."""
    chosen = _sample(examples)
    model.to(runtime.device)

    def features_of(micro_batch: Examples, batch: Batch) -> Tensor:
        with runtime.autocast():
            return model.features(batch.tokens)[: len(micro_batch)].float().cpu()

    sample = LazyExamples(examples.lengths, examples.picker()).subset(chosen)
    features, labels = torch.cat(runtime.evaluate(model, sample, features_of)), examples.labels[chosen]
    targets, outputs = torch.from_numpy(labels), model.config.num_labels
    by_class = class_weights(examples.labels, outputs)
    weights = torch.ones(len(labels)) if by_class is None else torch.from_numpy(by_class[labels])

    def loss(logits: Tensor) -> Tensor:
        terms = outputs if model.config.problem_type == MULTI_LABEL else 1  # that loss is a mean over a row's labels
        return model.losses(logits, targets) @ weights * terms

    weight, bias = runtime.on_main(lambda: fit_linear_layer(features, outputs, loss, penalty))
    model.classifier.load_state_dict({"weight": weight, "bias": bias})


def fit_linear_layer(
    features: Tensor, outputs: int, loss: Callable[[Tensor], Tensor], penalty: float
) -> tuple[Tensor, Tensor]:
    """The weight and bias that minimize `loss(logits)` plus the penalty.

    Encoders differ in how far apart they place texts, so the features are centred and scaled first.
    """
    mean = features.mean(0)
    length = (features - mean).square().sum(1).mean().sqrt().clamp(min=1e-2)
    scaled = (features - mean) / length
    weight, bias = torch.zeros(outputs, features.shape[1], requires_grad=True), torch.zeros(outputs, requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        size = (penalty * weight.square().sum() + _BIAS_PENALTY * bias.square().sum()) / 2
        total = loss(torch.addmm(bias, scaled, weight.T)) + size
        total.backward()
        return total

    optimizer.step(objective)
    unscaled = weight.detach() / length
    return unscaled, bias.detach() - unscaled @ mean
