"""Classification and regression of texts and of pairs of texts."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from set_lm.data.batches import Batch, Examples
from set_lm.data.bulk_encoding import encode_split
from set_lm.data.encoding import encode_texts
from set_lm.data.splits import TextSplit
from set_lm.errors import UserError
from set_lm.model.heads import SetForSequenceClassification
from set_lm.model.tokens import IGNORED

from .inference import run_model, softmax
from .metrics import class_details, confusion, score
from .task import Answer, Scores, Text, Usage, label_settings, labels_of, text_fields

# These are the values of `problem_type` in transformers. Only a model trained elsewhere can be multi-label so far.
SINGLE_LABEL, MULTI_LABEL, REGRESSION = "single_label_classification", "multi_label_classification", "regression"
CLASS_METRICS = ("accuracy", "macro_f1", "matthews_correlation")


def _class_metrics(gold: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    return {metric: score(metric, gold, predicted) for metric in CLASS_METRICS}


def _padded_logits(model: Any, batch: Batch) -> Tensor:
    return model.classify(model.bert.encode(batch.tokens, batch.tokens.cls_indices)).float()


@dataclass
class Classification:
    head: ClassVar[Any] = SetForSequenceClassification
    usage: ClassVar[Usage] = Usage("classifying text", "text-classification")
    needs_words: ClassVar[bool] = False

    labels: list[str]  # the classes, or the names of a regression's outputs
    problem_type: str
    takes_pairs: bool | None
    top_k: int | None = None
    compute_metrics: Callable[[np.ndarray, np.ndarray], dict[str, float]] = _class_metrics  # the main one comes first

    @classmethod
    def of_model(cls, config: Any, name: str, top_k: int | None) -> Self:
        # As in transformers, a model that states no problem type is a regression if it has one output.
        problem_type = config.problem_type or (REGRESSION if config.num_labels == 1 else SINGLE_LABEL)
        if top_k and problem_type == REGRESSION:
            raise UserError(f"{name} predicts values, so it has no labels to rank. Leave --top_k out.")
        return cls(labels_of(config, name), problem_type, config.takes_pairs, top_k)

    @property
    def model_settings(self) -> dict[str, Any]:
        return label_settings(self.labels) | {"problem_type": self.problem_type, "takes_pairs": self.takes_pairs}

    def encode(self, tokenizer: Any, name: str, split: TextSplit, max_length: int) -> tuple[Examples, list[str]]:
        examples, was_cut = encode_split(tokenizer, split.texts, max_length, split.labels, f"Tokenizing the {name} set")
        note = f"{was_cut.sum():,} of {len(was_cut):,} {name} texts were cut to {max_length} tokens."
        return examples, [note] if was_cut.any() else []

    def loss(self, model: Any, batch: Batch) -> Tensor:
        return (model.losses(_padded_logits(model, batch), batch.labels) * (batch.labels != IGNORED)).sum()

    def logits(self, model: Any, examples: Examples, batch: Batch) -> np.ndarray:
        return _padded_logits(model, batch)[: len(examples)].cpu().numpy()

    def _answers(self, logits: np.ndarray) -> list[Answer]:
        if self.problem_type == REGRESSION:
            if len(self.labels) == 1:
                return [{"label": None, "score": value} for value in logits[:, 0].tolist()]
            return [{"scores": dict(zip(self.labels, values, strict=True))} for values in logits.tolist()]
        if self.problem_type == MULTI_LABEL:
            sigmoids = np.exp(-np.logaddexp(0, -logits.astype(np.float64)))
            chosen = [self._top_labels(row, int((row > 0.5).sum())) for row in sigmoids]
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
            for answer, gold in zip(answers, split.labels.tolist(), strict=True):
                answer["gold"] = gold if self.problem_type == REGRESSION else self.labels[gold]
        return answers

    def decode(self, split: TextSplit, logits: np.ndarray) -> list[Answer]:
        return self._with_examples(split, self._answers(logits))

    def majority(self, train: TextSplit, split: TextSplit) -> list[Answer]:
        assert train.labels is not None
        if self.problem_type == REGRESSION:
            return self._with_examples(split, [{"score": train.labels.mean()}] * len(split.texts))
        return self._with_examples(
            split, [{"label": self.labels[np.bincount(train.labels).argmax()]}] * len(split.texts)
        )

    def score(self, name: str, answers: list[Answer]) -> Scores:
        if is_regression := self.problem_type == REGRESSION:
            gold, predicted = (np.array([answer[key] for answer in answers]) for key in ("gold", "score"))
            details, errors = {}, abs(predicted - gold)
        else:
            numbers = self.model_settings["label2id"]
            gold, predicted = (np.array([numbers[answer[key]] for answer in answers]) for key in ("gold", "label"))
            table = confusion(gold, predicted, len(self.labels))
            counts = np.stack([table.diagonal(), table.sum(0), table.sum(1)])
            details, errors = (
                class_details(self.labels, counts, self.labels, table, f"{name} example"),
                predicted != gold,
            )
        metrics = self.compute_metrics(gold, predicted)
        return Scores(metrics, details, partial(score, next(iter(metrics)), gold, predicted), errors, is_regression)

    def describe(self, answer: Answer) -> tuple[str, str, str]:
        text = " | ".join(answer[name] for name in ("text", "text_pair") if name in answer)
        return text, str(answer["gold"]), answer["label"] or f"{answer['score']:.2f}"

    def answer(self, model: Any, tokenizer: Any, texts: list[Text], max_length: int) -> list[Answer]:
        by_size = {}  # the tokenizer cannot take single texts and pairs in one call
        for size in set(map(len, texts)):
            examples, was_cut = encode_texts(tokenizer, [text for text in texts if len(text) == size], max_length)
            answers = self._answers(np.concatenate(run_model(model, examples, self.logits)))
            for number in np.flatnonzero(was_cut):
                answers[number]["truncated"] = True
            by_size[size] = iter(answers)
        return [next(by_size[len(text)]) for text in texts]

    def show(self, text: str, answer: Answer) -> str:
        if "label" in answer:
            text = f"{answer['label'] or ''}  {answer['score']:.3f}  {text}".lstrip()
        elif "labels" in answer:
            text = f"{', '.join(answer['labels']) or '(no label)'}  {text}"
        scores = ", ".join(f"{label} {value:.3f}" for label, value in answer.get("scores", {}).items())
        return f"{text}\n  {scores}" if scores else text

    def cells(self, answer: Answer) -> dict[str, Any]:
        plain = {name: answer[name] for name in ("label", "score") if name in answer}
        nested = [name for name in ("labels", "scores") if name in answer]
        return plain | {name: json.dumps(answer[name], ensure_ascii=False) for name in nested}
