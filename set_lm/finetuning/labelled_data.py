"""A data set that is ready for fine-tuning, whatever its task and file format."""

from dataclasses import dataclass
from typing import Any

from set_lm.tasks.task import FinetuningTask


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
