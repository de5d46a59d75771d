"""Metrics. `weights` say how often a bootstrap sample holds each example.

The values equal those of scikit-learn, SciPy and seqeval, which the tests check. We do not call those libraries,
because a comparison scores 2,000 samples for each run, and scikit-learn takes about 90 times as long for each.
"""

from typing import Any

import numpy as np


def _ratio(top: Any, bottom: Any) -> Any:
    """Dividing by 0 gives 0, as in scikit-learn and seqeval."""
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=np.asarray(bottom) != 0)


def precision_recall_f1(hits: Any, predicted: Any, gold: Any) -> dict[str, Any]:
    scores = {
        "precision": _ratio(hits, predicted),
        "recall": _ratio(hits, gold),
        "f1": _ratio(2 * hits, predicted + gold),
    }
    return {name: score.tolist() for name, score in scores.items()}


def class_details(classes: list[str], counts: np.ndarray, labels: list[str], table: np.ndarray, unit: str) -> dict:
    """The `details` of `Scores`. `counts` is (3, classes): how many items are correct, predicted and true.

    `table` is the confusion matrix between `labels`, and `unit` names what it counts, such as "test word".
    """
    by_class = zip(classes, counts.T, strict=True)
    details: dict[str, Any] = {
        "classes": {name: precision_recall_f1(*column) | {"support": int(column[2])} for name, column in by_class},
        "confusion": {"labels": labels, "counts": table.tolist()},
    }
    if len(predicted := np.flatnonzero(table.sum(0))) == 1:
        details["warning"] = f"predicts one class, {labels[predicted[0]]!r}, for every {unit}"
    return details


def confusion(gold: np.ndarray, predicted: np.ndarray, classes: int, weights: np.ndarray | None = None) -> np.ndarray:
    """The confusion matrix, with a row for each true class and a column for each predicted one."""
    return np.bincount(gold * classes + predicted, weights, classes * classes).reshape(classes, classes)


def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Equal values share their mean rank."""
    groups = np.unique(values, return_inverse=True)[1]
    sizes = np.bincount(groups, weights)
    return (np.cumsum(sizes) - sizes / 2)[groups]


def _correlation(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> float:
    if np.ptp(a) == 0 or np.ptp(b) == 0:
        return 0.0
    covariance = np.cov(a, b, aweights=weights)
    return float(_ratio(covariance[0, 1], np.sqrt(covariance[0, 0] * covariance[1, 1])))


def score(metric: str, gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None) -> float:
    """`metric` is pearson, spearmanr, accuracy, matthews_correlation, f1 (of class 1) or macro_f1."""
    weights = np.ones(len(gold)) if weights is None else weights
    if metric == "pearson":
        return _correlation(gold, predicted, weights)
    if metric == "spearmanr":
        return _correlation(_ranks(gold, weights), _ranks(predicted, weights), weights)
    table = confusion(gold, predicted, max(gold.max(), predicted.max(), 1) + 1, weights)
    hits, in_gold, in_predicted, total = table.diagonal(), table.sum(1), table.sum(0), table.sum()
    if metric == "accuracy":
        return float(hits.sum() / total)
    if metric == "matthews_correlation":
        spread = (total**2 - in_gold @ in_gold) * (total**2 - in_predicted @ in_predicted)
        return float(_ratio(hits.sum() * total - in_gold @ in_predicted, np.sqrt(spread)))
    f1 = _ratio(2 * hits, in_gold + in_predicted)
    return float({"f1": f1[1], "macro_f1": f1[in_gold + in_predicted > 0].mean()}[metric])
