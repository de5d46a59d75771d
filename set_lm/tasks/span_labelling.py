"""Labelling spans of words with BIO tags. Scores count exact spans in whole sentences, as seqeval does."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from set_lm.data.annotating import sentences_in
from set_lm.data.bio.spans import OUTSIDE, Sentence, bracketed_words, spans_of
from set_lm.data.bio.windows import encode_sentences
from set_lm.data.examples import Examples
from set_lm.data.splits import TRAIN
from set_lm.errors import UserError
from set_lm.progress import explained
from set_lm.text.chars import without_surrogates

from .calibration import Calibration
from .drift import Drift, drift_of_choices
from .inference import model_logits, softmax
from .metrics import class_details, confusion, precision_recall_f1
from .span_answers import bracketed_answer, label_spans
from .span_decoding import decode, tag_set
from .task import Answer, Scores, Text, Usage, label_settings, labels_of

if TYPE_CHECKING:  # an ONNX export answers without torch
    from torch import Tensor

    from set_lm.data.batches import Batch


def _padded_logits(model: Any, batch: Batch) -> Tensor:
    return model.logits(batch.tokens, batch.rows).float()


def _with_sentence(sentence: Sentence, tags: list[str]) -> Answer:
    predicate = {"predicate": sentence.predicate} if sentence.predicate else {}
    return {"words": sentence.words, "tags": tags, "gold": sentence.tags, **predicate}


@dataclass
class SpanLabelling:
    head: ClassVar[str] = "ForTokenClassification"
    usage: ClassVar[Usage] = Usage("labelling spans", "token-classification", ', aggregation_strategy="first"')
    needs_words: ClassVar[bool] = True

    tags: list[str]  # the model's labels
    marks_predicate: bool
    scored_roles: list[str] = field(default_factory=list)  # they include any that the training set lacks
    repeats_tag: bool = False  # whether a word's later pieces are trained on the word's own tag instead of I-X
    takes_pairs: bool | None = False

    @classmethod
    def of_model(cls, config: Any, name: str, top_k: int | None) -> Self:
        if top_k:
            raise UserError(f"{name} labels spans, and gives only the best labelling. Leave --top_k out.")
        tags = labels_of(config, name)
        spans_of(tags, f"{name} cannot label spans")  # refuses labels that are not BIO tags
        return cls(tags, config.marks_predicate)

    @property
    def model_settings(self) -> dict[str, Any]:
        return label_settings(self.tags) | {"marks_predicate": self.marks_predicate}

    def encode(self, tokenizer: Any, name: str, split: list[Sentence], max_length: int) -> tuple[Examples, list[str]]:
        labels = None
        if name == TRAIN:
            numbers = self.model_settings["label2id"]
            later = {tag: tag if self.repeats_tag or tag == OUTSIDE else f"I{tag[1:]}" for tag in self.tags}
            labels = np.array([(numbers[tag], numbers[later[tag]]) for sentence in split for tag in sentence.tags])
        with explained(f"Tokenizing {len(split):,} {name} sentences"):
            return encode_sentences(tokenizer, split, max_length, labels), []

    def split_of(self, texts: list[Text], tokenizer: Any) -> list[Sentence]:
        return sentences_in([text for (text,) in texts], tokenizer.annotator, self.marks_predicate)

    def drift(self, reference: np.ndarray, logits: np.ndarray) -> Drift:
        """It counts words, and not spans."""
        return drift_of_choices(softmax(reference), logits)

    def loss(self, model: Any, batch: Batch) -> Tensor:
        return model.losses(_padded_logits(model, batch), batch.row_labels).sum()

    def logits(self, model: Any, examples: Examples, batch: Batch) -> np.ndarray:
        return _padded_logits(model, batch)[: examples.label_counts()[0]].cpu().numpy()

    def calibrate(self, split: list[Sentence], logits: np.ndarray) -> Calibration:
        return Calibration(1.0, np.zeros(len(self.tags)))  # the logits stay as they are

    def calibrated(self, calibration: Calibration) -> Self:
        return self

    def decode(self, split: list[Sentence], logits: np.ndarray) -> list[Answer]:
        decoded = decode(logits, [len(sentence.words) for sentence in split], self.tags)
        return [_with_sentence(sentence, tags) for sentence, (tags, _) in zip(split, decoded, strict=True)]

    def majority(self, train: list[Sentence], split: list[Sentence]) -> list[Answer]:
        ((tag, _),) = Counter(tag for sentence in train for tag in sentence.tags).most_common(1)
        return [_with_sentence(sentence, [tag] * len(sentence.words)) for sentence in split]

    def _span_counts(self, answers: list[Answer]) -> np.ndarray:
        """How many spans are correct, predicted and true, as (sentences, 3, roles).

        seqeval gives only totals, and the bootstrap needs the counts of each sentence.
        """
        counts = np.zeros((len(answers), 3, len(self.scored_roles)), np.int32)
        numbers = {role: number for number, role in enumerate(self.scored_roles)}
        for row, answer in zip(counts, answers, strict=True):
            predicted, gold = set(spans_of(answer["tags"])), set(spans_of(answer["gold"]))
            for kind, spans in enumerate((predicted & gold, predicted, gold)):
                for span in spans:
                    row[kind, numbers[span.role]] += 1
        return counts

    def score(self, name: str, answers: list[Answer]) -> Scores:
        counts, roles = self._span_counts(answers), self.scored_roles
        numbers = {tag: number for number, tag in enumerate(tag_set(roles))}
        gold, predicted = (np.array([numbers[tag] for one in answers for tag in one[key]]) for key in ("gold", "tags"))
        # The confusion matrix counts words by role, so B-X and I-X, which are neighbours in the tag set, share a row.
        table = confusion((gold + 1) // 2, (predicted + 1) // 2, 1 + len(roles))
        by_sentence, lengths = counts.sum(2).astype(float), np.array([len(answer["gold"]) for answer in answers])
        right_words = np.bincount(np.repeat(np.arange(len(answers)), lengths), gold == predicted, len(answers))

        def resampled(metric: str, weights: np.ndarray) -> float:
            if metric == "accuracy":
                return float(weights @ right_words / (weights @ lengths))
            return precision_recall_f1(*(weights @ by_sentence).tolist())[metric]

        return Scores(
            metrics=precision_recall_f1(*counts.sum((0, 2))) | {"accuracy": float(np.mean(gold == predicted))},
            details=class_details(roles, counts.sum(0), [OUTSIDE, *roles], table, f"{name} word"),
            resampled=resampled,
            errors=by_sentence @ [-2, 1, 1],  # the false spans and the missed ones
        )

    def describe(self, answer: Answer) -> tuple[str, str, str]:
        words = [f"*{word}*" if i in answer.get("predicate", ()) else word for i, word in enumerate(answer["words"])]
        gold, given = (bracketed_words(words, spans_of(answer[key])) for key in ("gold", "tags"))
        return " ".join(words), gold, given

    def answer(self, model: Any, tokenizer: Any, texts: list[Text], max_length: int) -> list[Answer]:
        logits = partial(model_logits, model, logits=self.logits)
        cleaned = [without_surrogates(text) for (text,) in texts]
        return label_spans(cleaned, tokenizer, logits, self.tags, max_length, by_verb=self.marks_predicate)

    def show(self, text: str, answer: Answer) -> str:
        return bracketed_answer(answer)

    def cells(self, answer: Answer) -> dict[str, Any]:
        return {"prediction": bracketed_answer(answer)}
