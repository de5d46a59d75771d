"""What `set-lm evaluate` scores a model on, whatever its task."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from set_lm.data.reading import listed
from set_lm.data.splits import TEST, TRAIN, VALIDATION
from set_lm.errors import UserError
from set_lm.tasks.task import Answer, FinetuningTask

from .config import EvaluateConfig


@dataclass(frozen=True, kw_only=True)
class ScoredSet:
    """Labelled examples, which may have labels that the model does not know."""

    model_task: FinetuningTask  # with the model's own labels
    inputs: Any  # the split that `model_task` answers
    scoring_task: FinetuningTask  # with the unknown labels too
    gold: list[Any]  # each example's right answer
    for_scoring: Callable[[list[Answer]], list[Answer]]  # turns answers of `model_task` into those of `scoring_task`
    metric: str  # the main one
    unknown: dict[str, int]  # how often each unknown label occurs
    notes: list[str]


def chosen_split[T](splits: Mapping[str, T], config: EvaluateConfig, notes: list[str]) -> T:
    """The one of the data's `splits` to score. A single file counts as a training set."""
    if config.split and len(splits) == 1:
        raise UserError(f"--split is for data with several sets, and {config.data} has only one. Leave it out.")
    usual = next(name for name in (TEST, VALIDATION, TRAIN) if name in splits)
    name = config.split or usual
    if name not in splits:
        raise UserError(f"{config.data} has no {name} set, only {' and '.join(splits)}.")
    if len(splits) > 1:
        notes.append(f"These scores are for the data's {name} set. --split chooses another.")
    return splits[name]


def require_a_known_label(found: Collection[str], unknown: Collection[str], known: list[str], data: str) -> None:
    """Data that shares no label with the model would score 0, which says nothing about the model."""
    if unknown and len(unknown) == len(found):
        theirs, ours = (listed(list(map(repr, labels)), most=8) for labels in (unknown, known))
        raise UserError(
            f"The model knows none of the labels in {data}. The data has {theirs}, and the model has {ours}. Check "
            "--label_column, or give the data's labels the model's names."
        )


def unknown_label_warnings(unknown: dict[str, int]) -> list[str]:
    if not unknown:
        return []
    counts = listed([f"{label!r} ({count:,})" for label, count in unknown.items()], most=8)
    return [f"The model does not know these labels, so each time that one occurs counts as an error: {counts}."]
