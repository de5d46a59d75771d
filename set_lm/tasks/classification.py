"""Classification or regression of texts and pairs, for GLUE and for a user's files alike."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from set_lm.data.batches import Batch, Examples
from set_lm.data.bulk_encoding import encode_split
from set_lm.data.encoding import logits_of, probabilities
from set_lm.data.splits import TRAIN
from set_lm.model.heads import SetForSequenceClassification
from set_lm.model.tokens import IGNORED
from set_lm.storage.files import digest_of

from .metrics import confusion, score, scores_by_class
from .task import Prediction


@dataclass(frozen=True)
class Split:
    texts: list[tuple[str, ...]]
    labels: np.ndarray | None  # class numbers or values; None for a test set without them


def text_fields(text: tuple[str, ...]) -> dict[str, str]:
    return dict(zip(("text", "text_pair"), text, strict=False))


def labelled(logits: np.ndarray, classes: list[str]) -> list[Prediction]:
    """Without classes, the one logit is the value of a regression."""
    if not classes:
        return [{"label": None, "score": value} for value in logits[:, 0].tolist()]
    best = zip(logits.argmax(1).tolist(), probabilities(logits).max(1).tolist(), strict=True)
    return [{"label": classes[number], "score": share} for number, share in best]


@dataclass
class Classification:
    splits: dict[str, Split]
    classes: list[str]  # empty for regression
    metrics: tuple[str, ...]
    classifier_size: int | None
    notes: list[str] = field(default_factory=list)
    origin: str = "a local file"
    overlaps: list[str] = field(default_factory=list)
    text_columns: list[str] | None = None  # what the training file calls the text, or the two of a pair

    def __post_init__(self) -> None:
        self.head, self.metric, self.needs_words = SetForSequenceClassification, self.metrics[0], False

    @property
    def model_settings(self) -> dict[str, Any]:
        names = self.classes or ["value"]
        return {
            "id2label": dict(enumerate(names)),
            "label2id": {name: number for number, name in enumerate(names)},
            "problem_type": "single_label_classification" if self.classes else "regression",
            "classifier_hidden_size": self.classifier_size,
            "takes_pairs": len(self.splits[TRAIN].texts[0]) == 2,
            "text_columns": self.text_columns,
        }

    @property
    def description(self) -> str:
        return f"{len(self.splits[TRAIN].texts):,} examples from {self.origin}"

    @property
    def fingerprint(self) -> str:
        contents = {name: [s.texts, None if s.labels is None else s.labels.tolist()] for name, s in self.splits.items()}
        return digest_of([self.classes, contents])

    @property
    def scored_splits(self) -> list[str]:
        return [name for name, split in self.splits.items() if name != TRAIN and split.labels is not None]

    def encode(self, tokenizer: Any, max_length: int) -> tuple[dict[str, Examples], list[str]]:
        encoded, notes = {}, []
        for name, split in self.splits.items():
            title = f"Tokenizing the {name} set"
            encoded[name], was_cut = encode_split(tokenizer, split.texts, max_length, split.labels, title)
            if was_cut.any():
                notes.append(f"{was_cut.sum():,} of {len(was_cut):,} {name} texts were cut to {max_length} tokens.")
        return encoded, notes

    @staticmethod
    def loss(model: Any, batch: Batch) -> Tensor:
        return (model.losses(logits_of(model, batch), batch.labels) * (batch.labels != IGNORED)).sum()

    def _gold(self, split: str) -> np.ndarray:
        labels = self.splits[split].labels
        assert labels is not None
        return labels

    def _predicted(self, predictions: list[Prediction]) -> np.ndarray:
        numbers = {name: number for number, name in enumerate(self.classes)}
        return np.array([numbers[one["label"]] if self.classes else one["score"] for one in predictions])

    def decode(self, split: str, logits: np.ndarray) -> list[Prediction]:
        texts, labels = self.splits[split].texts, self.splits[split].labels
        predictions = [text_fields(text) | one for text, one in zip(texts, labelled(logits, self.classes), strict=True)]
        for prediction, gold in zip(predictions, [] if labels is None else labels.tolist(), strict=False):
            prediction["gold"] = self.classes[gold] if self.classes else gold
        return predictions

    def scores(self, split: str, predictions: list[Prediction]) -> dict[str, float]:
        predicted = self._predicted(predictions)
        return {metric: score(metric, self._gold(split), predicted) for metric in self.metrics}

    def majority(self, split: str) -> list[Prediction]:
        train = self._gold(TRAIN)
        answer = {"label": self.classes[np.bincount(train).argmax()]} if self.classes else {"score": train.mean()}
        return [answer] * len(self.splits[split].texts)

    def details(self, split: str, predictions: list[Prediction]) -> dict[str, Any]:
        if not self.classes:
            return {}
        table = confusion(self._gold(split), self._predicted(predictions), len(self.classes))
        details = {
            "classes": scores_by_class(self.classes, table.diagonal(), table.sum(0), table.sum(1)),
            "confusion": {"labels": self.classes, "counts": table.tolist()},
        }
        if np.count_nonzero(table.sum(0)) == 1:
            return details | {"warning": f"predicts one class, {predictions[0]['label']!r}, for every {split} example"}
        return details

    def reweighted(self, split: str, predictions: list[Prediction]) -> Callable[[np.ndarray], float]:
        return partial(score, self.metric, self._gold(split), self._predicted(predictions))

    def describe(self, prediction: Prediction) -> tuple[str, str, str]:
        text = " | ".join(prediction[name] for name in ("text", "text_pair") if name in prediction)
        return text, str(prediction["gold"]), prediction["label"] or f"{prediction['score']:.2f}"
