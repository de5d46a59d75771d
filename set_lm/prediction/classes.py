"""A sequence classifier's logits as answers: one label, several labels, or values."""

from typing import Any

import numpy as np

from set_lm.data.encoding import probabilities
from set_lm.tasks.classification import labelled
from set_lm.tasks.task import Prediction


def is_regression(config: Any) -> bool:
    """As in transformers, a model that does not state its problem is a regression if it has one output."""
    return config.problem_type == "regression" or (config.problem_type is None and config.num_labels == 1)


def classifier_answers(logits: np.ndarray, config: Any, labels: list[str], top_k: int | None) -> list[Prediction]:
    if is_regression(config):
        if len(labels) == 1:
            return labelled(logits, [])
        return [{"scores": dict(zip(labels, values, strict=True))} for values in logits.tolist()]

    def best(shares: np.ndarray, count: int) -> dict[str, float]:
        return {labels[number]: float(shares[number]) for number in np.argsort(-shares, kind="stable")[:count]}

    if config.problem_type == "multi_label_classification":
        sigmoids = np.exp(-np.logaddexp(0, -logits.astype(np.float64)))
        chosen = [best(row, int((row > 0.5).sum())) for row in sigmoids]
        scores = chosen if top_k is None else [best(row, top_k) for row in sigmoids]
        return [{"labels": list(names), "scores": shown} for names, shown in zip(chosen, scores, strict=True)]
    answers = labelled(logits, labels)
    if top_k is None:
        return answers
    return [answer | {"scores": best(row, top_k)} for answer, row in zip(answers, probabilities(logits), strict=True)]
