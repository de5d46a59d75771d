"""Putting a teacher's logits in the order of the job's own labels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from set_lm.data.bio.spans import OUTSIDE
from set_lm.data.labels import label_text
from set_lm.data.reading import listed
from set_lm.data.splits import TRAIN, TextSplit
from set_lm.errors import UserError
from set_lm.finetuning.labelled_data import LabelledData
from set_lm.tasks.classification import MULTI_LABEL, REGRESSION, SINGLE_LABEL, Classification
from set_lm.tasks.span_labelling import SpanLabelling
from set_lm.training.runtime import Runtime

from .teacher import FinishedModel

_KINDS = {SINGLE_LABEL: "one class", MULTI_LABEL: "several labels", REGRESSION: "a number"}
_ROWS_OF_A_CLASS = 50  # that the teacher labels, to show which of its classes that one is


def matched(teacher: FinishedModel, name: str, data: LabelledData, runtime: Runtime) -> tuple[Any, Callable]:
    """The task that decodes the teacher's answers, and a function from a split to its logits for the job's labels."""
    ours, theirs = data.task, teacher.task
    if _purpose(theirs) != _purpose(ours):
        raise UserError(f"The teacher {name} {_purpose(theirs)}, but this data needs one that {_purpose(ours)}.")
    if isinstance(ours, SpanLabelling):
        columns = _tag_columns(ours.tags, theirs.tags, name)
        return ours, lambda split: _best_of_each(teacher.logits(split), columns)
    assert isinstance(ours, Classification)
    if theirs.takes_pairs not in (None, ours.takes_pairs):
        raise UserError(f"One of the teacher {name} and the data has pairs of texts, and the other does not.")
    order = _label_order(ours, teacher, name, data.splits[TRAIN], runtime)
    thresholds = theirs.thresholds and [theirs.thresholds[column] for column in order]
    return replace(ours, thresholds=thresholds), lambda split: teacher.logits(split)[:, order]


def _purpose(task: Any) -> str:
    if isinstance(task, Classification):
        return f"gives a text {_KINDS[task.problem_type]}"
    if isinstance(task, SpanLabelling):
        return "labels the spans of a predicate" if task.marks_predicate else "labels spans"
    return "fills in masked words"


def _key(label: str) -> str:
    return label_text(label).casefold()


def _lacks(name: str, missing: list[str], theirs: list[str]) -> UserError:
    lacked, known = (listed(list(map(repr, labels))) for labels in (missing, theirs))
    return UserError(
        f"The teacher {name} has no label {lacked}; it has {known}. "
        "Fine-tune a teacher on this data, or give the data's labels the teacher's names."
    )


def _label_order(task: Classification, teacher: FinishedModel, name: str, train: TextSplit, runtime: Runtime) -> list:
    """The teacher's column for each of the task's labels."""
    theirs = teacher.task.labels
    if task.problem_type == REGRESSION:
        if len(theirs) > 1:
            raise UserError(f"The teacher {name} predicts {len(theirs)} numbers for each text, and the data has one.")
        return [0]
    columns = {_key(label): column for column, label in enumerate(theirs)}
    if not (missing := [label for label in task.labels if _key(label) not in columns]):
        return [columns[_key(label)] for label in task.labels]
    if task.problem_type == SINGLE_LABEL and len(missing) == len(task.labels) == len(theirs):
        order = _order_by_answers(teacher, train, len(theirs))
        if order is not None:
            pairs = [f"{theirs[column]!r} as {label!r}" for column, label in zip(order, task.labels, strict=True)]
            runtime.say(f"Going by its answers on the training set, reading the teacher's {listed(pairs)}")
            return order
    raise _lacks(name, missing, theirs)


def _order_by_answers(teacher: FinishedModel, train: TextSplit, classes: int) -> list[int] | None:
    """For classes with other names, such as LABEL_0: the answer that most rows of each get, if all those differ."""
    assert train.labels is not None
    is_asked = np.zeros(len(train), bool)
    for label in range(classes):
        rows = np.flatnonzero(train.labels == label)
        is_asked[np.random.default_rng(0).permutation(rows)[:_ROWS_OF_A_CLASS]] = True
    counts = np.zeros((classes, classes))
    np.add.at(counts, (train.labels[is_asked], teacher.logits(train.rows(is_asked)).argmax(1)), 1)
    order = counts.argmax(1).tolist()
    is_clear = len(set(order)) == classes and (2 * counts.max(1) > counts.sum(1)).all()
    return order if is_clear else None


def _tag_columns(ours: list[str], theirs: list[str], name: str) -> list[list[int]]:
    """The teacher's columns for each of our tags. It may use IO, BIOES or BILOU, and its other roles count as O."""

    def columns(role: str, prefixes: str) -> list[int]:
        return [n for n, tag in enumerate(theirs) if tag[0].upper() in prefixes and _key(tag[2:]) == _key(role)]

    found = {tag: columns(tag[2:], "BSU" if tag[0] == "B" else "IEL") for tag in ours if tag != OUTSIDE}
    if missing := sorted({tag[2:] for tag in found if not columns(tag[2:], "BSUIEL")}):
        raise _lacks(name, missing, sorted({tag[2:] for tag in theirs} - {""}))
    found = {tag: own or columns(tag[2:], "BSUIEL") for tag, own in found.items()}
    taken = {column for own in found.values() for column in own}
    return [found.get(tag) or [n for n in range(len(theirs)) if n not in taken] for tag in ours]


def _best_of_each(logits: np.ndarray, columns: list[list[int]]) -> np.ndarray:
    best = np.stack([logits[:, own].max(1, initial=-1e4) for own in columns], axis=1)
    best[:, 2::2] += 1e-3  # if B-X and I-X share a column, this keeps a run of such words in one span
    return best
