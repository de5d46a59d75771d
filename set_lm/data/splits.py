"""The splits of a labelled data set, and the two ways to hold out those that it lacks.

Both ways move whole groups of examples, so that copies of an example (see `leaks.py`) stay in one split.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import compress

import numpy as np

TRAIN, VALIDATION, TEST = "train", "validation", "test"


@dataclass(frozen=True)
class TextSplit:
    """One split of a data set for classification or regression."""

    texts: list[tuple[str, ...]]
    labels: np.ndarray | None  # class numbers or values; None for a test set without labels

    def rows(self, mask: np.ndarray) -> "TextSplit":
        return TextSplit(list(compress(self.texts, mask.tolist())), None if self.labels is None else self.labels[mask])


def stratified_holdout(labels: np.ndarray, classes: list[str], groups: np.ndarray, share: float) -> np.ndarray:
    """A mask of the rows to hold out: `share` of each class's groups. Each class keeps at least one for training."""
    by_class = defaultdict(list)
    for group, label in dict(zip(groups.tolist(), labels.tolist(), strict=True)).items():
        by_class[label].append(group)
    generator, held_out = np.random.default_rng(0), []
    for label in sorted(by_class, key=lambda label: classes[label].casefold()):
        members = by_class[label]
        count = min(max(round(share * len(members)), 1), len(members) - 1)
        held_out.append(generator.permutation(members)[:count])
    return np.isin(groups, np.concatenate(held_out))


def random_holdouts(groups: np.ndarray, splits: list[str], share: float, seed: int) -> dict[str, np.ndarray]:
    """A mask of the examples for each of `splits`, which get `share` of the groups each, and one for training."""
    order = np.random.default_rng(seed).permutation(np.unique(groups))[::-1]
    size = max(round(share * len(order)), 1)
    members = {TRAIN: order[len(splits) * size :]}
    members |= {split: order[n * size : (n + 1) * size] for n, split in enumerate(splits)}
    return {split: np.isin(groups, members[split]) for split in members}
