"""The TF-IDF baseline: a linear model that a fine-tuned one has to beat to be worth its cost."""

import warnings
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from set_lm.data.splits import VALIDATION, TextSplit
from set_lm.tasks.calibration import fit_label_probabilities
from set_lm.tasks.classification import MULTI_LABEL, REGRESSION, Classification
from set_lm.tasks.inference import sigmoid
from set_lm.tasks.task import Answer, Text

from .tfidf_features import features_of

# The classifiers of all labels together read about this many nonzero features. Past it, each reads only some rows.
_WORK_LIMIT = 200_000_000
_LEAST_NEGATIVES = 2_000
_CERTAIN = 10.0  # the margin of a label that all training rows have, or that none has
_TYPICAL_FEATURES = 30  # the number of a label's features by which we look for the rows that resemble it


def tfidf_answers(
    task: Classification, train: TextSplit, splits: dict[str, TextSplit], folds: Sequence[np.ndarray] = ()
) -> dict[str, list[Answer]]:
    """Fit the baseline on `train`, and answer each of `splits` in the form that `task.score` takes.

    In a multi-label task, the split called `validation` chooses the thresholds, by the same rule as for a fine-tuned
    model. Otherwise no label but those of `train` is read.
    """
    outputs: dict[str, np.ndarray] = {}
    if folds:
        by_fold = [_outputs(task, train.rows(~fold), train.rows(fold).texts) for fold in folds]
        outputs[VALIDATION] = np.concatenate(by_fold)
    if others := {name: split.texts for name, split in splits.items() if name not in outputs}:
        together = _outputs(task, train, [text for texts in others.values() for text in texts])
        outputs |= zip(others, np.split(together, np.cumsum(list(map(len, others.values())))[:-1]), strict=True)
    calibration = None
    if task.problem_type == MULTI_LABEL and VALIDATION in splits and (gold := splits[VALIDATION].labels) is not None:
        calibration = fit_label_probabilities(outputs[VALIDATION], gold)

    def given(values: np.ndarray) -> list[Answer]:
        if task.problem_type == REGRESSION:
            return [{"score": value} for value in values.tolist()]
        if task.problem_type != MULTI_LABEL:
            return [{"label": task.labels[number]} for number in values.tolist()]
        applies = sigmoid(calibration.logits(values)) > np.array(calibration.thresholds) if calibration else values > 0
        return [{"labels": [task.labels[number] for number in np.flatnonzero(row)]} for row in applies]

    # The majority baseline's answers hold each example and its right answer already, so we only put in our own.
    return {
        name: [example | ours for example, ours in zip(task.majority(train, split), given(outputs[name]), strict=True)]
        for name, split in splits.items()
    }


def _outputs(task: Classification, train: TextSplit, texts: list[Text]) -> np.ndarray:
    """Fit on `train`. For each of `texts`, return its value, the margin of each label, or the number of its class."""
    assert train.labels is not None
    features = features_of([*train.texts, *texts], len(train))
    known, new = features[: len(train)], features[len(train) :]
    del features
    if task.problem_type == REGRESSION:
        return Ridge().fit(known, train.labels).predict(new)
    if task.problem_type == MULTI_LABEL:
        return np.column_stack(list(_margins(known, train.labels.T > 0, len(task.labels), new, True)))
    members = (train.labels == number for number in range(len(task.labels)))
    best, winners = np.full(new.shape[0], -np.inf), np.zeros(new.shape[0], int)
    for number, margins in enumerate(_margins(known, members, len(task.labels), new, False)):
        winners[margins > best] = number
        best = np.maximum(best, margins)
    return winners


def _margins(
    known: sparse.csr_matrix, members: Iterable[np.ndarray], labels: int, new: sparse.csr_matrix, is_multi_label: bool
) -> Iterator[np.ndarray]:
    """For each label, given as a mask of the `known` rows, how strongly each `new` row seems to have it.

    Each label has a support vector machine of its own, which is dropped after use: the weights of 2,000 classes
    would not fit in memory together.
    """
    rows = known.shape[0]
    most_negatives = max(_LEAST_NEGATIVES, rows * _WORK_LIMIT // max(labels * known.nnz, 1))
    by_feature = known.tocsc() if most_negatives < rows else None
    for has_label in members:
        if (positives := has_label.sum()) in (0, rows):
            yield np.full(new.shape[0], _CERTAIN if positives else -_CERTAIN)
            continue
        features, targets = known, has_label
        if rows - positives > most_negatives:
            chosen = _with_closest_negatives(known, by_feature, has_label, most_negatives)
            features, targets = known[chosen], has_label[chosen]
        if is_multi_label:
            options = {"C": 0.1, "class_weight": "balanced"}
        else:  # every class has the same weight in all, however few its rows
            options = {"C": 0.5, "class_weight": {True: rows / (labels * positives)}}
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            machine = LinearSVC(**options, dual=True, tol=0.1, max_iter=200, random_state=0).fit(features, targets)
        yield new @ machine.coef_[0] + machine.intercept_[0]


def _with_closest_negatives(
    by_row: sparse.csr_matrix, by_feature: sparse.csc_matrix, has_label: np.ndarray, count: int
) -> np.ndarray:
    """A mask of the rows with the label and about `count` others: half at random, and half the most similar ones.

    Only rows near the boundary move a support vector machine, so it learns almost the same from these as from all.
    """
    totals = sparse.csr_matrix(np.ones((1, has_label.sum()))) @ by_row[has_label]
    typical = np.argsort(-totals.data, kind="stable")[:_TYPICAL_FEATURES]
    similarity = by_feature[:, totals.indices[typical]] @ totals.data[typical]
    candidates = np.flatnonzero((similarity > 0) & ~has_label)
    if len(candidates) > count // 2:
        candidates = candidates[np.argpartition(-similarity[candidates], count // 2)[: count // 2]]
    chosen = has_label.copy()
    chosen[candidates] = chosen[np.random.default_rng(0).choice(np.flatnonzero(~has_label), count // 2)] = True
    return chosen
