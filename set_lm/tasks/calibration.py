"""Turning a classifier's logits into probabilities that match how often it is right on held-out rows.

A calibration is a scale and a shift of the logits, so it folds into the last layer and every export has it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .inference import sigmoid

# The standard deviations of normal priors, which decide where a few rows say little.
_LOG_SCALE_PRIOR = 2.0  # around a scale of 1
_LABEL_SHIFT_PRIOR = 1.0  # around the shift that all labels share
_LOG_SCALE_BOUNDS = (-5.0, 5.0)
_CANDIDATES = np.linspace(0.02, 0.9, 45)  # the thresholds that are tried
_ROWS_FOR_OWN_THRESHOLD = 30  # a label with this many rows gets a threshold halfway between its own and the shared one


@dataclass(frozen=True)
class Calibration:
    scale: float
    shift: np.ndarray  # (labels,)
    thresholds: list[float] | None = None  # for multi-label data: the probability above which each label applies

    def logits(self, logits: np.ndarray) -> np.ndarray:
        return logits * self.scale + self.shift

    def fold_into(self, model: Any) -> None:
        """Make the model itself give the calibrated logits. `Classification.calibrated` decodes them."""
        weight, bias = model.classifier.weight.detach(), model.classifier.bias.detach()
        weight.mul_(self.scale)
        bias.mul_(self.scale).add_(bias.new_tensor(self.shift))
        model.config.label_thresholds = self.thresholds


def fit_temperature(logits: np.ndarray, classes: np.ndarray) -> Calibration:
    """Temperature scaling (Guo et al., 2017), which never changes the chosen class.

    As in Platt scaling, the right class has the target (n + 1) / (n + 2) and not 1. So n rows without an error give
    that confidence, and not certainty.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import logsumexp

    rows, count = logits.shape
    right = logits[np.arange(rows), classes].sum()
    wrong = (logits.sum() - right) / (count - 1)
    target_logits = (right * (rows + 1) + wrong) / (rows + 2)

    def loss(log_scale: float) -> float:
        scale = np.exp(log_scale)
        return logsumexp(scale * logits, axis=1).sum() - scale * target_logits + (log_scale / _LOG_SCALE_PRIOR) ** 2 / 2

    best = minimize_scalar(loss, bounds=_LOG_SCALE_BOUNDS, method="bounded")
    return Calibration(float(np.exp(best.x)), np.zeros(count))


def fit_label_probabilities(logits: np.ndarray, applies: np.ndarray) -> Calibration:
    """Platt scaling with one scale for all labels and a shift for each, and then each label's threshold."""
    from scipy.optimize import minimize

    positives, negatives = float(applies.sum()), float((1 - applies).sum())
    targets = np.where(applies > 0, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    mean = logits.mean()
    centred = logits - mean  # the scale and the shift are then nearly independent, so the search is short

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_scale, shifts = parameters[0], parameters[1:]
        scaled, spread = np.exp(log_scale) * centred, shifts - shifts.mean()
        fitted = scaled + shifts
        errors = sigmoid(fitted) - targets
        prior = (log_scale / _LOG_SCALE_PRIOR) ** 2 + ((spread / _LABEL_SHIFT_PRIOR) ** 2).sum()
        by_scale = (errors * scaled).sum() + log_scale / _LOG_SCALE_PRIOR**2
        by_shift = errors.sum(0) + spread / _LABEL_SHIFT_PRIOR**2
        return (np.logaddexp(0, fitted) - targets * fitted).sum() + prior / 2, np.append(by_scale, by_shift)

    count = logits.shape[1]
    start, bounds = np.append(0.0, np.full(count, mean)), [_LOG_SCALE_BOUNDS, *[(None, None)] * count]
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    scale = float(np.exp(best[0]))
    shift = best[1:] - scale * mean
    return Calibration(scale, shift, _thresholds(sigmoid(logits * scale + shift), applies > 0))


def _thresholds(probabilities: np.ndarray, applies: np.ndarray) -> list[float]:
    """For each label, the threshold with the best F1, drawn towards the best shared one if the label is rare."""
    support = applies.sum(0)
    f1 = np.stack(  # (candidates, labels)
        [
            2 * (chosen & applies).sum(0) / np.maximum(chosen.sum(0) + support, 1)
            for chosen in (probabilities > threshold for threshold in _CANDIDATES)
        ]
    )
    f1 -= 1e-9 * abs(_CANDIDATES - 0.5)[:, None]  # of equally good thresholds, the one nearest to 0.5 wins
    shared, own = _CANDIDATES[f1.sum(1).argmax()], _CANDIDATES[f1.argmax(0)]
    trust = support / (support + _ROWS_FOR_OWN_THRESHOLD)
    return (shared + trust * (own - shared)).round(4).tolist()
