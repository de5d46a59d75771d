"""What a fine-tuning job chooses for itself, from the model's width and from the training set."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .config import BioConfig, FinetuneConfig

_MOST_WEIGHT = 10  # times that of the commonest class; with more, a few rare rows would decide each update


def adapts_classifier(config: FinetuneConfig) -> bool:
    """Whether the job trains a classifier or a regression by the adaptive recipe."""
    return config.train.recipe == "adaptive" and not isinstance(config, BioConfig)


def freezes_embeddings(config: FinetuneConfig, examples: int, width: int) -> bool:
    """Updating the token embeddings takes much of a step, and moves the words of a small set away from all others.

    Given many examples, span labellers gain from it, and so do narrow classifiers, whose layers can learn little.
    """
    return config.train.recipe == "adaptive" and (examples < 1_000 or (adapts_classifier(config) and width >= 256))


def class_weights(labels: np.ndarray, classes: int) -> np.ndarray | None:
    """Weights under which all classes count the same and the average row counts 1. None if `labels` are no classes."""
    if labels.dtype.kind != "i":
        return None
    counts = np.bincount(labels, minlength=classes)
    weights = 1 / np.maximum(counts, counts.max() / _MOST_WEIGHT)
    return (weights * len(labels) / (weights @ counts)).astype(np.float32)


def default_rate(width: int, config: FinetuneConfig) -> float:
    """BERT's usual learning rate, raised for a narrower model. Runs of the first release rely on the plain rule."""
    if config.teacher:
        return float(f"{8e-5 * (768 / width) ** 1.5:.1g}")
    if config.train.recipe == "adaptive" and isinstance(config, BioConfig):
        return float(f"{1e-4 * 768 / width:.1g}")
    return float(f"{3e-5 * (768 / width) ** 1.5:.1g}")


def default_schedule(config: FinetuneConfig, examples: int, processes: int) -> dict[str, Any]:
    """The epochs and the batch size for a training set of this many examples."""
    labels_spans = isinstance(config, BioConfig)
    if config.teacher:  # a transfer set is large, whatever the size of the labelled data
        return {"epochs": 3, "batch_size": max(64, processes)}
    if config.train.recipe == "plain":
        return {"epochs": 10 if labels_spans else 3, "batch_size": max(32, processes)}
    if labels_spans:
        batch_size, least_epochs, least_steps = 16 if examples < 5_000 else 32, 10, 400
    else:
        batch_size, least_epochs, least_steps = 16 if examples < 2_000 else 32, 3, 48
    batch_size = config.train.batch_size or max(batch_size, processes)
    epochs = max(least_epochs, math.ceil(least_steps / math.ceil(examples / batch_size)))
    return {"epochs": epochs, "batch_size": batch_size}


def with_schedule(config: FinetuneConfig, defaults: dict[str, Any]) -> FinetuneConfig:
    """`config` with the values of `default_schedule` wherever the user has set none."""
    unset = {name: value for name, value in defaults.items() if getattr(config.train, name) is None}
    return replace(config, train=replace(config.train, **unset))
