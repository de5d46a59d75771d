"""The splits of a labelled data set, and the ways to hold out those that it lacks.

All of them move whole groups of examples, so that copies of an example (see `leaks.py`) stay in one split.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

TRAIN, VALIDATION, TEST = "train", "validation", "test"
_MOST_RANGES, _ROWS_IN_A_RANGE = 10, 20  # a regression's rows are stratified by ranges of their values


@dataclass(frozen=True)
class TextSplit:
    """One split of a data set for classification or regression."""

    texts: list[tuple[str, ...]]
    # (rows,) class numbers, (rows, labels) float32 zeros and ones, or (rows,) values. None for an unlabelled test set.
    labels: np.ndarray | None
    groups: np.ndarray | None = None  # (rows,): copies share a number, in all labelled splits of a data set

    def __len__(self) -> int:
        return len(self.texts)

    def rows(self, mask: np.ndarray) -> "TextSplit":
        labels, groups = (None if values is None else values[mask] for values in (self.labels, self.groups))
        return TextSplit(list(compress(self.texts, mask.tolist())), labels, groups)

    def followed_by(self, other: "TextSplit") -> "TextSplit":
        """The rows of two splits of one data set, as one split."""
        labels, groups = (
            None if first is None or second is None else np.concatenate([first, second])
            for first, second in ((self.labels, other.labels), (self.groups, other.groups))
        )
        return TextSplit(self.texts + other.texts, labels, groups)


def _strata(labels: np.ndarray) -> np.ndarray:
    """What a split keeps in proportion: each row's class, its rarest label (-1 for none), or the range of its value."""
    if labels.ndim == 2:
        rarest_first = np.argsort(labels.sum(0), kind="stable")
        return np.where(labels.any(1), labels.astype(bool)[:, rarest_first].argmax(1), -1)
    if labels.dtype.kind == "f":
        ranges = min(max(len(labels) // _ROWS_IN_A_RANGE, 1), _MOST_RANGES)
        return np.searchsorted(np.sort(labels), labels) * ranges // len(labels)
    return labels


def _groups_by_stratum(labels: np.ndarray, groups: np.ndarray) -> dict[int, list[int]]:
    by_stratum = defaultdict(list)
    for group, stratum in dict(zip(groups.tolist(), _strata(labels).tolist(), strict=True)).items():
        by_stratum[stratum].append(group)
    return by_stratum


def stratified_holdout(labels: np.ndarray, classes: list[str], groups: np.ndarray, share: float) -> np.ndarray:
    """A mask of the rows to hold out: `share` of each stratum's groups. Each keeps at least one for training."""
    by_stratum = _groups_by_stratum(labels, groups)
    generator, held_out = np.random.default_rng(0), []
    # Classes are drawn in the order of their names, so that the split does not depend on how a file numbers them.
    for stratum in sorted(by_stratum, key=(lambda one: classes[one].casefold()) if labels.dtype.kind == "i" else None):
        members = by_stratum[stratum]
        count = min(max(round(share * len(members)), 1), len(members) - 1)
        held_out.append(generator.permutation(members)[:count])
    return np.isin(groups, np.concatenate(held_out))


def stratified_folds(split: TextSplit, folds: int) -> np.ndarray:
    """Each row's fold for cross-validation, from 0. A fold is empty only if there are fewer groups than folds."""
    assert split.labels is not None and split.groups is not None
    by_stratum, generator = _groups_by_stratum(split.labels, split.groups), np.random.default_rng(0)
    dealt = np.concatenate([generator.permutation(by_stratum[stratum]) for stratum in sorted(by_stratum)])
    fold_of_group = np.zeros(dealt.max() + 1, np.int64)
    fold_of_group[dealt] = np.arange(len(dealt)) % folds
    return fold_of_group[split.groups]


def random_holdouts(groups: np.ndarray, splits: list[str], share: float, seed: int) -> dict[str, np.ndarray]:
    """A mask of the examples for each of `splits`, which get `share` of the groups each, and one for training."""
    order = np.random.default_rng(seed).permutation(np.unique(groups))[::-1]
    size = max(round(share * len(order)), 1)
    members = {TRAIN: order[len(splits) * size :]}
    members |= {split: order[n * size : (n + 1) * size] for n, split in enumerate(splits)}
    return {split: np.isin(groups, members[split]) for split in members}


def subset_order(split: Any, seed: int) -> np.ndarray:
    """Each example's rank in a random order, any start of which holds the classes in proportion, and all if it can."""
    order = np.random.default_rng(seed).permutation(len(split))
    if isinstance(split, TextSplit):
        assert split.labels is not None
        strata, progress = _strata(split.labels)[order], np.empty(len(order))
        for stratum in np.unique(strata):
            members = np.flatnonzero(strata == stratum)
            progress[members] = np.arange(len(members)) / len(members)
        order = order[np.argsort(progress, kind="stable")]
    return np.argsort(order)


def rows_of(split: Any, mask: np.ndarray) -> Any:
    """Some examples of a split of either kind."""
    return split.rows(mask) if isinstance(split, TextSplit) else list(compress(split, mask))


def texts_of(split: Any) -> list[tuple[str, ...]]:
    """The texts of a `TextSplit`, or the words of each labelled sentence joined into a text."""
    return split.texts if isinstance(split, TextSplit) else [(" ".join(sentence.words),) for sentence in split]
