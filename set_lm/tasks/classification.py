"""Classification and regression of texts and of pairs of texts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from set_lm.data.bulk_encoding import encode_many, encode_split
from set_lm.data.examples import Examples, has_label
from set_lm.data.splits import TextSplit
from set_lm.errors import UserError

from .calibration import Calibration, fit_label_probabilities, fit_temperature
from .drift import Drift, drift_of_choices, drift_of_labels, drift_of_values
from .inference import model_logits, sigmoid, softmax
from .metrics import LabelSets, class_details, confusion, score
from .task import Answer, Scores, Text, Usage, label_settings, labels_of, text_fields

if TYPE_CHECKING:  # an ONNX export answers without torch
    from torch import Tensor

    from set_lm.data.batches import Batch

# These are the values of `problem_type` in transformers.
SINGLE_LABEL, MULTI_LABEL, REGRESSION = "single_label_classification", "multi_label_classification", "regression"
METRICS = {  # the main one comes first
    SINGLE_LABEL: ("accuracy", "macro_f1", "matthews_correlation"),
    MULTI_LABEL: ("macro_f1", "micro_f1", "exact_match"),
    REGRESSION: ("pearson", "spearmanr", "mae", "rmse"),
}


def problem_type_of(config: Any) -> str:
    """As in transformers, a model that states no problem type is a regression if it has one output."""
    return config.problem_type or (REGRESSION if config.num_labels == 1 else SINGLE_LABEL)


def _listed(labels: list[str]) -> str:
    return ", ".join(labels) or "(no label)"


def _padded_logits(model: Any, batch: Batch) -> Tensor:
    return model.logits(batch.tokens).float()


@dataclass
class Classification:
    head: ClassVar[str] = "ForSequenceClassification"
    usage: ClassVar[Usage] = Usage("classifying text", "text-classification")
    needs_words: ClassVar[bool] = False

    labels: list[str]  # the classes, or the names of a regression's outputs
    problem_type: str
    takes_pairs: bool | None
    top_k: int | None = None
    compute_metrics: Callable[[np.ndarray, np.ndarray], dict[str, float]] | None = None  # replaces `METRICS`
    thresholds: list[float] | None = None  # the probability above which each of several labels applies; 0.5 if unset
    # A regression is trained on (target - mean) / std. Its logits are in the target's units only once calibrated.
    target_mean: float = 0.0
    target_std: float = 1.0

    @classmethod
    def of_model(cls, config: Any, name: str, top_k: int | None) -> Self:
        problem_type = problem_type_of(config)
        if top_k and problem_type == REGRESSION:
            raise UserError(f"{name} predicts values, so it has no labels to rank. Leave --top_k out.")
        thresholds = config.label_thresholds if problem_type == MULTI_LABEL else None
        if thresholds is not None and len(thresholds) != config.num_labels:
            raise UserError(f"The label_thresholds of {name} must hold one number for each of its labels.")
        return cls(labels_of(config, name), problem_type, config.takes_pairs, top_k, thresholds=thresholds)

    @property
    def model_settings(self) -> dict[str, Any]:
        return label_settings(self.labels) | {"problem_type": self.problem_type, "takes_pairs": self.takes_pairs}

    def encode(self, tokenizer: Any, name: str, split: TextSplit, max_length: int) -> tuple[Examples, list[str]]:
        targets = split.labels
        if self.problem_type == REGRESSION and targets is not None:
            targets = (targets - self.target_mean) / self.target_std
        examples, was_cut = encode_split(tokenizer, split.texts, max_length, targets, f"Tokenizing the {name} set")
        note = f"{was_cut.sum():,} of {len(was_cut):,} {name} texts were cut to {max_length} tokens."
        return examples, [note] if was_cut.any() else []

    def split_of(self, texts: list[Text], tokenizer: Any) -> TextSplit:
        if len(set(map(len, texts))) > 1:
            raise UserError("The texts are a mix of single texts and pairs. Give only one of the two kinds.")
        return TextSplit(texts, None)

    def drift(self, reference: np.ndarray, logits: np.ndarray) -> Drift:
        if self.problem_type == REGRESSION:
            return drift_of_values(reference, logits)
        if self.problem_type == MULTI_LABEL:
            return drift_of_labels(sigmoid(reference), sigmoid(logits), np.array(self.thresholds or 0.5))
        return drift_of_choices(softmax(reference), logits)

    def loss(self, model: Any, batch: Batch) -> Tensor:
        return (model.losses(_padded_logits(model, batch), batch.labels) * has_label(batch.labels)).sum()

    def logits(self, model: Any, examples: Examples, batch: Batch) -> np.ndarray:
        return _padded_logits(model, batch)[: len(examples)].cpu().numpy()

    def calibrate(self, split: TextSplit, logits: np.ndarray) -> Calibration:
        """Fit on the logits of rows that the model was not trained on. A regression only gets its units back."""
        assert split.labels is not None
        if self.problem_type == REGRESSION:
            return Calibration(self.target_std, np.array([self.target_mean]))
        fit = fit_label_probabilities if self.problem_type == MULTI_LABEL else fit_temperature
        return fit(logits.astype(np.float64), split.labels)

    def calibrated(self, calibration: Calibration) -> Self:
        """The task that decodes `calibration.logits(...)`, or the logits of a model that it was folded into."""
        return replace(self, thresholds=calibration.thresholds, target_mean=0.0, target_std=1.0)

    def _answers(self, logits: np.ndarray) -> list[Answer]:
        if self.problem_type == REGRESSION:
            if len(self.labels) == 1:
                return [{"label": None, "score": value} for value in logits[:, 0].tolist()]
            return [{"scores": dict(zip(self.labels, values, strict=True))} for values in logits.tolist()]
        if self.problem_type == MULTI_LABEL:
            sigmoids = sigmoid(logits)
            applies = sigmoids > np.array(self.thresholds or 0.5)
            chosen = [self._top_labels(row * mask, mask.sum()) for row, mask in zip(sigmoids, applies, strict=True)]
            scores = [self._top_labels(row, self.top_k) for row in sigmoids] if self.top_k else chosen
            return [{"labels": list(names), "scores": shown} for names, shown in zip(chosen, scores, strict=True)]
        probabilities = softmax(logits)
        best = zip(logits.argmax(1).tolist(), probabilities.max(1).tolist(), strict=True)
        answers: list[Answer] = [{"label": self.labels[number], "score": probability} for number, probability in best]
        if self.top_k:
            for answer, row in zip(answers, probabilities, strict=True):
                answer["scores"] = self._top_labels(row, self.top_k)
        return answers

    def _top_labels(self, probabilities: np.ndarray, count: int) -> dict[str, float]:
        return {self.labels[i]: float(probabilities[i]) for i in np.argsort(-probabilities, kind="stable")[:count]}

    def _with_examples(self, split: TextSplit, answers: list[Answer]) -> list[Answer]:
        answers = [text_fields(text) | answer for text, answer in zip(split.texts, answers, strict=True)]
        if split.labels is not None:
            for answer, gold in zip(answers, self._gold(split.labels), strict=True):
                answer["gold"] = gold
        return answers

    def _gold(self, labels: np.ndarray) -> list[Any]:
        if self.problem_type == MULTI_LABEL:
            return [[self.labels[number] for number in np.flatnonzero(row)] for row in labels]
        return labels.tolist() if self.problem_type == REGRESSION else [self.labels[one] for one in labels.tolist()]

    def decode(self, split: TextSplit, logits: np.ndarray) -> list[Answer]:
        return self._with_examples(split, self._answers(logits))

    def majority(self, train: TextSplit, split: TextSplit) -> list[Answer]:
        assert train.labels is not None
        answer: Answer
        if self.problem_type == REGRESSION:
            answer = {"label": None, "score": float(train.labels.mean())}
        elif self.problem_type == MULTI_LABEL:
            answer = {"labels": [self.labels[train.labels.sum(0).argmax()]]}
        else:
            answer = {"label": self.labels[np.bincount(train.labels).argmax()]}
        return self._with_examples(split, [answer] * len(split.texts))

    def score(self, name: str, answers: list[Answer]) -> Scores:
        numbers, names = self.model_settings["label2id"], METRICS[self.problem_type]
        if self.problem_type == MULTI_LABEL:
            right, given = ([{numbers[one] for one in answer[key]} for answer in answers] for key in ("gold", "labels"))
            sets = LabelSets(right, given, self.labels)
            metrics = {metric: sets.score(metric) for metric in names}
            return Scores(metrics, sets.details(f"{name} example"), sets.score, sets.errors)
        if is_regression := self.problem_type == REGRESSION:
            gold, predicted = (np.array([answer[key] for answer in answers]) for key in ("gold", "score"))
            details, errors = {}, abs(predicted - gold)
        else:
            gold, predicted = (np.array([numbers[answer[key]] for answer in answers]) for key in ("gold", "label"))
            table = confusion(gold, predicted, len(self.labels))
            counts = np.stack([table.diagonal(), table.sum(0), table.sum(1)])
            details = class_details(self.labels, counts, self.labels, table, f"{name} example")
            errors = predicted != gold
        if self.compute_metrics:
            metrics = self.compute_metrics(gold, predicted)
        else:
            metrics = {metric: score(metric, gold, predicted) for metric in names}
        return Scores(
            metrics, details, lambda one, weights: score(one, gold, predicted, weights), errors, is_regression
        )

    def describe(self, answer: Answer) -> tuple[str, str, str]:
        text = " | ".join(answer[name] for name in ("text", "text_pair") if name in answer)
        if self.problem_type == MULTI_LABEL:
            return text, _listed(answer["gold"]), _listed(answer["labels"])
        return text, str(answer["gold"]), answer["label"] or f"{answer['score']:.2f}"

    def answer(self, model: Any, tokenizer: Any, texts: list[Text], max_length: int) -> list[Answer]:
        by_size = {}  # the tokenizer cannot take single texts and pairs in one call
        for size in set(map(len, texts)):
            examples, was_cut = encode_many(tokenizer, [text for text in texts if len(text) == size], max_length)
            answers = self._answers(model_logits(model, examples, self.logits))
            for number in np.flatnonzero(was_cut):
                answers[number]["truncated"] = True
            by_size[size] = iter(answers)
        return [next(by_size[len(text)]) for text in texts]

    def show(self, text: str, answer: Answer) -> str:
        if "label" in answer:
            text = f"{answer['label'] or ''}  {answer['score']:.3f}  {text}".lstrip()
        elif "labels" in answer:
            text = f"{_listed(answer['labels'])}  {text}"
        scores = ", ".join(f"{label} {value:.3f}" for label, value in answer.get("scores", {}).items())
        return f"{text}\n  {scores}" if scores else text

    def cells(self, answer: Answer) -> dict[str, Any]:
        cells: dict[str, Any] = {name: answer[name] for name in ("label", "score") if name in answer}
        if "labels" in answer:
            cells["labels"] = ("; " if self._has_comma_in_a_name else ", ").join(answer["labels"])
        if "scores" not in answer or (self.problem_type == MULTI_LABEL and not self.top_k):
            return cells
        if (self.top_k or len(self.labels)) >= len(self.labels):  # a column for each label can be sorted and filtered
            return cells | {f"score_{label}": answer["scores"][label] for label in self.labels}
        for rank, (label, probability) in enumerate(answer["scores"].items(), start=1):
            if rank > 1 or "label" not in answer:
                cells |= {f"label_{rank}": label, f"score_{rank}": probability}
        return cells

    @cached_property
    def _has_comma_in_a_name(self) -> bool:
        return any("," in label for label in self.labels)
