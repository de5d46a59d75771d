"""The result of a distillation: the score, size and speed of the teacher and of both students."""

import time
from typing import NamedTuple

import numpy as np

from set_lm.data.leaks import ModelView, copy_groups
from set_lm.data.splits import TRAIN, texts_of
from set_lm.evaluation.training_data import Unavailable, training_data_of
from set_lm.finetuning.labelled_data import LabelledData

from .examples import kind_of
from .teacher import FinishedModel

_TIMED_EXAMPLES = 1_000


def size_and_speed(finished: FinishedModel, data: LabelledData) -> dict[str, float]:
    """The speed includes tokenizing and tagging, and is that of `set-lm predict`, in float32."""
    kind = kind_of(data.task)
    examples = kind.of_split(data.splits[data.scored_splits[0]])[:_TIMED_EXAMPLES]
    finished.logits(kind.as_split(examples[:32]))  # the first call loads compiled code
    started = time.perf_counter()
    finished.logits(kind.as_split(examples))
    speed = len(examples) / (time.perf_counter() - started)
    return {"parameters": finished.model.num_parameters(), "texts_per_s": speed}


class SeenByTeacher(NamedTuple):
    """What is known about the scored texts that the teacher was trained on. A student inherits its answers on them."""

    overlaps: list[str]
    notes: list[str]
    mostly_seen: list[str]  # the splits whose scores say little about new texts


def seen_by_teacher(teacher: str, data: LabelledData, view: ModelView) -> SeenByTeacher:
    try:
        trained_on = texts_of(training_data_of(teacher).splits[TRAIN])
    except Unavailable as reason:
        note = f"We cannot tell whether the teacher was trained on any scored text, as {reason}."
        return SeenByTeacher([], [note], [])
    groups = copy_groups({TRAIN: trained_on} | {name: texts_of(data.splits[name]) for name in data.scored_splits}, view)
    seen = SeenByTeacher([], [], [])
    for name in data.scored_splits:
        count, size = np.isin(groups[name], groups[TRAIN]).sum(), len(groups[name])
        effect = "flatters its score there and the distilled student's."
        if 2 * count > size:
            seen.mostly_seen.append(name)
            effect = "makes its score there and the distilled student's far too high. Judge both on new labelled texts."
        if count:
            seen.overlaps.append(f"The teacher was trained on {count:,} of the {size:,} {name} texts, which {effect}")
    return seen
