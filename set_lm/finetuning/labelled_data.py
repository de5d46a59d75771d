"""A data set that is ready for fine-tuning, whatever its task and file format."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from set_lm.data.splits import TRAIN
from set_lm.tasks.task import FinetuningTask


class Transfer(NamedTuple):
    """The training rows and further texts, with a teacher's answers as their labels."""

    split: Any
    description: str  # of the further texts, for a public model card
    fingerprint: str


@dataclass(frozen=True, kw_only=True)
class LabelledData:
    task: FinetuningTask
    splits: dict[str, Any]  # each in the type that the task takes
    scored_splits: list[str]  # those that have labels, except the training set
    metric: str  # the main metric, which chooses the learning rate
    model_settings: dict[str, Any]  # for the model's config, besides the task's own
    description: str  # for a public model card, so it names no path
    fingerprint: str  # equal for equal examples. Run folders store it, so the way it is computed must not change.
    notes: list[str]  # what the reader skipped or merged
    overlaps: list[str]  # sentences that count the examples which two splits share; they are shown beside the scores
    has_cut_dev_set: bool = False  # whether the dev set was cut from a file of labelled texts
    # Masks of training rows. If there are any, the dev set is their rows in this order, each scored by a model that was
    # trained without its fold, and the saved model is trained on all rows.
    folds: list[np.ndarray] = field(default_factory=list)
    transfer: Transfer | None = None
    shuffles_tags: bool = False  # for a control: the model gets each split's tags in random places

    @property
    def trained_on(self) -> Any:
        return self.transfer.split if self.transfer else self.splits[TRAIN]
