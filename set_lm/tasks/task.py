"""What the jobs ask of a task. A task knows its labels and settings, and is handed the examples that it works on."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from set_lm.data.examples import Examples
from set_lm.errors import UserError

from .calibration import Calibration
from .drift import Drift

if TYPE_CHECKING:  # an ONNX export answers without torch
    from torch import Tensor

    from set_lm.data.batches import Batch

Text = tuple[str, ...]  # one text, or a pair
Answer = dict[str, Any]  # what a model says about one example, as a JSON object


class Usage(NamedTuple):
    """What a model card says about a task."""

    purpose: str  # completes "An encoder for ..."
    pipeline: str  # the task's name in `transformers.pipeline`
    pipeline_options: str = ""  # further arguments of that call, as code
    example: str = "She opened the door."  # {mask} stands for the mask token


class Task(Protocol):
    """What prediction and export need. `registry.py` finds the task of a saved model."""

    head: ClassVar[str]  # one of `heads.HEADS`
    usage: ClassVar[Usage]
    needs_words: ClassVar[bool]  # whether it needs the tokenizer's word splitter, even for a model without tags
    takes_pairs: bool | None  # None if the model does not say, in which case it takes single texts too

    @classmethod
    def of_model(cls, config: Any, name: str, top_k: int | None) -> Self:
        """The task of the saved model `name`. Refuses a config or a `top_k` that it cannot work with."""

    def answer(self, model: Any, tokenizer: Any, texts: list[Text], max_length: int) -> list[Answer]:
        """One answer for each raw text."""

    def show(self, text: str, answer: Answer) -> str:
        """The text with its answer, for a terminal."""

    def cells(self, answer: Answer) -> dict[str, Any]:
        """The answer as cells of a table, by column name."""


class Scores(NamedTuple):
    """How good the answers on one split are."""

    metrics: dict[str, float]
    details: dict[str, Any]  # scores by class, the confusion matrix, and a warning if all answers are the same
    resampled: Callable[[str, np.ndarray], float]  # a metric, given how often a bootstrap sample holds each example
    errors: np.ndarray  # for each example: how many of its labels or spans are wrong, or how far off a value is
    is_regression: bool = False


class FinetuningTask(Task, Protocol):
    """What fine-tuning and evaluation need besides. A `split` holds labelled examples, in the task's own type."""

    @property
    def model_settings(self) -> dict[str, Any]:
        """What the model's config has to record, so that `of_model` can rebuild the task."""

    def encode(self, tokenizer: Any, name: str, split: Any, max_length: int) -> tuple[Examples, list[str]]:
        """The model's inputs for the split called `name`, and notes on what was truncated."""

    def split_of(self, texts: list[Text], tokenizer: Any) -> Any:
        """Raw texts as a split without labels."""

    def drift(self, reference: np.ndarray, logits: np.ndarray) -> Drift:
        """How far the `logits` of an approximation of a model are from the model's own."""

    def loss(self, model: Any, batch: Batch) -> Tensor:
        """The loss, summed over the batch's labels."""

    def logits(self, model: Any, examples: Examples, batch: Batch) -> np.ndarray:
        """The logits that `decode` takes, without the rows of the batch's padding."""

    def calibrate(self, split: Any, logits: np.ndarray) -> Calibration:
        """Fit a calibration to the logits of examples that the model was not trained on."""

    def calibrated(self, calibration: Calibration) -> Self:
        """The task that decodes calibrated logits."""

    def decode(self, split: Any, logits: np.ndarray) -> list[Answer]:
        """An answer for each example. It includes the input and, under `gold`, the right answer if that is known."""

    def majority(self, train: Any, split: Any) -> list[Answer]:
        """As `decode`, for the baseline that always gives the commonest training label."""

    def score(self, name: str, answers: list[Answer]) -> Scores:
        """Score the decoded answers of the split called `name`."""

    def describe(self, answer: Answer) -> tuple[str, str, str]:
        """The input, the right answer and the given answer, for a report."""


def text_fields(text: Text) -> dict[str, str]:
    return dict(zip(("text", "text_pair"), text, strict=False))


def label_settings(labels: list[str]) -> dict[str, Any]:
    return {"id2label": dict(enumerate(labels)), "label2id": {label: number for number, label in enumerate(labels)}}


def labels_of(config: Any, name: str) -> list[str]:
    """The labels of the saved model `name`, in the order of its logits."""
    if sorted(config.id2label) != list(range(config.num_labels)):
        raise UserError(f"The id2label of {name} must number its labels from 0.")
    return [config.id2label[number] for number in range(config.num_labels)]
