"""Making the most of a small file: held-out rows give the scores, and the saved model is then trained on all rows."""

from dataclasses import replace
from functools import reduce

import numpy as np

from set_lm.data.splits import TRAIN, VALIDATION, TextSplit, stratified_folds
from set_lm.progress import say
from set_lm.storage.files import digest_of

from .config import ClassifyConfig
from .labelled_data import LabelledData

FINAL_FIT_BELOW = 3_000  # rows; in a larger file the held-out share adds too little to be worth a second fit
CROSS_VALIDATION_BELOW = 700  # rows; the default share of a smaller file is under about 100, too few to judge by
FOLDS = 3


def with_folds(data: LabelledData, config: ClassifyConfig) -> LabelledData:
    """Plan the fits for `data`, whose dev set was cut from the training file. A large file stays as it is."""
    train, dev = data.splits[TRAIN], data.splits[VALIDATION]
    count = len(train) + len(dev)
    is_adaptive = config.train.recipe == "adaptive"
    cross_validates = is_adaptive and count < CROSS_VALIDATION_BELOW and config.dev_share == ClassifyConfig.dev_share
    say(
        "So few rows are scored by cross-validation"
        if cross_validates
        else f"Held out {len(dev):,} rows as the dev set"
    )
    if not is_adaptive or count >= FINAL_FIT_BELOW:
        return data
    rows, folds = train.followed_by(dev), [np.arange(count) >= len(train)]
    if cross_validates:
        fold_of_row = np.where(_can_be_held_out(rows), stratified_folds(rows, FOLDS), -1)
        folds = [fold_of_row == fold for fold in range(FOLDS) if fold in fold_of_row]
    held_out = reduce(TextSplit.followed_by, map(rows.rows, folds))
    how = f"cross-validation in {len(folds)} folds" if cross_validates else "a model that did not see the dev set"
    note = f"The validation scores come from {how}. The saved model was then trained on all {count:,} rows."
    if cross_validates and len(held_out) < count:
        note += f" Only {len(held_out):,} of them were scored, since a class with a single example is never held out."
    return replace(
        data,
        splits=data.splits | {TRAIN: rows, VALIDATION: held_out},
        folds=folds,
        description=f"{count:,} {data.description.partition(' ')[2]}",
        fingerprint=digest_of([data.fingerprint, [np.flatnonzero(fold).tolist() for fold in folds]]),
        notes=[*data.notes, note],
    )


def _can_be_held_out(split: TextSplit) -> np.ndarray:
    """A class with a single example, or only copies of it, could not be learned without it."""
    assert split.labels is not None and split.groups is not None
    if split.labels.dtype.kind != "i":
        return np.ones(len(split), bool)
    classes_of_groups = np.unique(np.stack([split.labels, split.groups]), axis=1)[0]
    has_other_examples = np.bincount(classes_of_groups)[split.labels] > 1
    return np.isin(split.groups, split.groups[has_other_examples])  # copies stay together, even if their labels differ
