"""Metrics. `weights` say how often a bootstrap sample holds each example.

The values equal those of scikit-learn, SciPy and seqeval, which the tests check. We do not call those libraries,
because a comparison scores 2,000 samples for each run, and scikit-learn takes about 90 times as long for each.
"""

from typing import Any

import numpy as np


def _ratio(top: Any, bottom: Any) -> Any:
    """Dividing by 0 gives 0, as in scikit-learn and seqeval."""
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=np.asarray(bottom) != 0)


def precision_recall_f1(hits: float, predicted: float, gold: float) -> dict[str, float]:
    shares = {"precision": (hits, predicted), "recall": (hits, gold), "f1": (2 * hits, predicted + gold)}
    return {name: float(top / bottom) if bottom else 0.0 for name, (top, bottom) in shares.items()}


def _by_class(classes: list[str], counts: np.ndarray) -> dict[str, Any]:
    columns = zip(classes, counts.T, strict=True)
    return {name: precision_recall_f1(*column) | {"support": int(column[2])} for name, column in columns}


def class_details(classes: list[str], counts: np.ndarray, labels: list[str], table: np.ndarray, unit: str) -> dict:
    """The `details` of `Scores`. `counts` is (3, classes): how many items are correct, predicted and true.

    `table` is the confusion matrix between `labels`, and `unit` names what it counts, such as "test word".
    """
    details: dict[str, Any] = {
        "classes": _by_class(classes, counts),
        "confusion": {"labels": labels, "counts": table.tolist()},
    }
    if len(predicted := np.flatnonzero(table.sum(0))) == 1:
        details["warning"] = f"predicts one class, {labels[predicted[0]]!r}, for every {unit}"
    return details


def confusion(gold: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """The confusion matrix, with a row for each true class and a column for each predicted one."""
    return np.bincount(gold * classes + predicted, minlength=classes * classes).reshape(classes, classes)


def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Equal values share their mean rank."""
    groups = np.unique(values, return_inverse=True)[1]
    sizes = np.bincount(groups, weights)
    return (np.cumsum(sizes) - sizes / 2)[groups]


def _correlation(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> float:
    is_drawn = weights > 0
    if np.ptp(a[is_drawn]) == 0 or np.ptp(b[is_drawn]) == 0:
        return 0.0
    covariance = np.cov(a, b, aweights=weights)
    return float(_ratio(covariance[0, 1], np.sqrt(covariance[0, 0] * covariance[1, 1])))


def score(metric: str, gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None) -> float:
    """`metric` is pearson, spearmanr, mae, rmse, accuracy, matthews_correlation, f1 (of class 1) or macro_f1."""
    weights = np.ones(len(gold)) if weights is None else weights
    if metric == "pearson":
        return _correlation(gold, predicted, weights)
    if metric == "spearmanr":
        return _correlation(_ranks(gold, weights), _ranks(predicted, weights), weights)
    if metric == "mae":
        return float(np.average(abs(predicted - gold), weights=weights))
    if metric == "rmse":
        return float(np.average((predicted - gold) ** 2, weights=weights) ** 0.5)
    classes, total = max(gold.max(), predicted.max(), 1) + 1, weights.sum()
    hits = np.bincount(gold, weights * (gold == predicted), classes)
    in_gold, in_predicted = np.bincount(gold, weights, classes), np.bincount(predicted, weights, classes)
    if metric == "accuracy":
        return float(hits.sum() / total)
    if metric == "matthews_correlation":
        spread = (total**2 - in_gold @ in_gold) * (total**2 - in_predicted @ in_predicted)
        return float(_ratio(hits.sum() * total - in_gold @ in_predicted, np.sqrt(spread)))
    f1 = _ratio(2 * hits, in_gold + in_predicted)
    return float({"f1": f1[1], "macro_f1": f1[in_gold + in_predicted > 0].mean()}[metric])


class LabelSets:
    """The true and the predicted labels of multi-label examples, each as a set of label numbers."""

    def __init__(self, gold: list[set[int]], predicted: list[set[int]], labels: list[str]) -> None:
        self._labels, self._predicted = labels, predicted
        self.errors = np.array([len(right ^ given) for right, given in zip(gold, predicted, strict=True)])
        hits = [right & given for right, given in zip(gold, predicted, strict=True)]
        # Lists of (example, label) keep a bootstrap sample quick to score, however many labels there are.
        self._pairs = [
            np.array([(row, label) for row, one in enumerate(sets) for label in one], np.int64).reshape(-1, 2).T
            for sets in (hits, predicted, gold)
        ]

    def _counts(self, weights: np.ndarray) -> np.ndarray:
        """(3, labels): how often each label is correct, predicted and true."""
        return np.stack([np.bincount(labels, weights[rows], len(self._labels)) for rows, labels in self._pairs])

    def score(self, metric: str, weights: np.ndarray | None = None) -> float:
        """`metric` is exact_match, micro_f1, or macro_f1, which leaves out labels that are never true or predicted."""
        weights = np.ones(len(self.errors)) if weights is None else weights
        if metric == "exact_match":
            return float(np.average(self.errors == 0, weights=weights))
        hits, predicted, gold = self._counts(weights)
        if metric == "micro_f1":
            return float(_ratio(2 * hits.sum(), predicted.sum() + gold.sum()))
        return float(_ratio(_ratio(2 * hits, predicted + gold).sum(), np.count_nonzero(predicted + gold)))

    def details(self, unit: str) -> dict[str, Any]:
        """As `class_details`. There is no confusion matrix, as a wrong label does not replace any one right label."""
        details: dict[str, Any] = {"classes": _by_class(self._labels, self._counts(np.ones(len(self.errors))))}
        if all(labels == self._predicted[0] for labels in self._predicted):
            details["warning"] = f"predicts {'the same labels' if self._predicted[0] else 'no label'} for every {unit}"
        return details
