"""How far an approximation of a model, such as its int8 export, has moved from the model. This needs no labels."""

from typing import NamedTuple

import numpy as np


class Drift(NamedTuple):
    agreement: float  # the share of equal answers, or for a regression the correlation of its values
    expected_loss: float  # in accuracy, if the model's own probabilities are right; or in that correlation


def drift_of_choices(probabilities: np.ndarray, logits: np.ndarray) -> Drift:
    """For rows that each choose one class. `probabilities` are the model's, and `logits` the approximation's."""
    chosen = logits.argmax(1)
    losses = probabilities.max(1) - probabilities[np.arange(len(chosen)), chosen]
    return Drift(float(np.mean(chosen == probabilities.argmax(1))), float(losses.mean()))


def drift_of_labels(probabilities: np.ndarray, approximated: np.ndarray, thresholds: np.ndarray) -> Drift:
    """For rows with any number of labels. A changed label costs as much as the model was sure of its own choice."""
    has_changed = (probabilities > thresholds) != (approximated > thresholds)
    losses = (2 * abs(probabilities - thresholds) * has_changed).sum(1)
    return Drift(float(np.mean(~has_changed.any(1))), float(losses.mean()))


def drift_of_values(values: np.ndarray, approximated: np.ndarray) -> Drift:
    agreement = float(np.corrcoef(values.ravel(), approximated.ravel())[0, 1])
    return Drift(agreement, 1 - agreement)
