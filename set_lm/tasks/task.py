"""What a sweep needs to know about a labelled data set. Classification and BIO each implement it."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from set_lm.data.batches import Batch, Examples

Prediction = dict[str, Any]  # one line of a predictions file


class Problem(Protocol):
    head: Any  # the model class
    metric: str  # chooses the best learning rate
    needs_words: bool  # whether prediction needs the tokenizer's word splitter even without grammar

    @property
    def model_settings(self) -> dict[str, Any]: ...

    @property
    def description(self) -> str:
        """For a public model card."""

    @property
    def fingerprint(self) -> str: ...

    @property
    def scored_splits(self) -> list[str]:
        """The splits other than training that have labels."""

    @property
    def notes(self) -> list[str]:
        """What was skipped or merged on reading."""

    @property
    def overlaps(self) -> list[str]:
        """Sentences, without local paths, on the examples that the user's own splits share. Shown beside the scores."""

    def encode(self, tokenizer: Any, max_length: int) -> tuple[dict[str, Examples], list[str]]:
        """Every split's examples, and notes on what was cut."""

    @staticmethod
    def loss(model: Any, batch: Batch) -> Tensor:
        """Summed over the batch's labels. It is static, so that a copy of the objective does not copy the data."""

    def decode(self, split: str, logits: np.ndarray) -> list[Prediction]: ...

    def scores(self, split: str, predictions: list[Prediction]) -> dict[str, float]: ...

    def majority(self, split: str) -> list[Prediction]:
        """The predictions of always giving the commonest training label."""

    def details(self, split: str, predictions: list[Prediction]) -> dict[str, Any]:
        """Scores by class, the confusion matrix, and a warning if all predictions are the same."""

    def reweighted(self, split: str, predictions: list[Prediction]) -> Callable[[np.ndarray], float]:
        """`metric` as a function of how often each example counts."""

    def describe(self, prediction: Prediction) -> tuple[str, str, str]:
        """The input, the right answer and the given answer, for people to read."""
