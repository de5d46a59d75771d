"""`set-lm finetune bio`. Scores are seqeval's: exact spans, by word, on whole sentences."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional

from set_lm.checkpoints.tokenizers import load_set_tokenizer
from set_lm.data.batches import Batch, Examples
from set_lm.data.bio.raw_text import with_taggers_words
from set_lm.data.bio.spans import OUTSIDE, Sentence, bracketed_words, spans_of
from set_lm.data.bio.splits import BioData, read_bio
from set_lm.data.bio.windows import encode_sentences
from set_lm.data.encoding import logits_of
from set_lm.data.labels import spellings
from set_lm.data.splits import TRAIN
from set_lm.hub import HUB_PREFIX
from set_lm.model.heads import SetForTokenClassification
from set_lm.progress import explained
from set_lm.storage.files import digest_of
from set_lm.tasks.metrics import confusion, precision_recall_f1, scores_by_class
from set_lm.tasks.span_decoding import decode, tag_set
from set_lm.tasks.task import Prediction
from set_lm.training.runtime import Runtime

from .config import BioConfig
from .earlier_split import as_the_folder_split_it, exact_groups
from .sweep import sweep


def finetune_bio(config: BioConfig) -> dict[str, dict[str, Any]]:
    runtime, name = Runtime(config.train), Path(config.data).name
    return {name: sweep(runtime.on_main(lambda: read_bio_problem(config)), config, runtime, name)}


def read_bio_problem(config: BioConfig) -> "SpanLabelling":
    data = read_bio(config)
    exact_words = (sentence.words for sentence in data.given[TRAIN])
    return as_the_folder_split_it(
        config.out, _problem_of(data, config), lambda: _problem_of(data, config, exact_groups(exact_words))
    )


def _problem_of(data: BioData, config: BioConfig, together: np.ndarray | None = None) -> "SpanLabelling":
    origin = config.data.removeprefix(HUB_PREFIX) if config.data.startswith(HUB_PREFIX) else "local files"
    splits, overlaps = data.split(config, together)
    if any(sentence.is_raw for sentences in splits.values() for sentence in sentences):
        annotator = load_set_tokenizer(config.model, need_tag_rows=False).annotator
        with explained("Splitting the bracketed text into words"):
            splits = {split: with_taggers_words(sentences, annotator) for split, sentences in splits.items()}
    problem = SpanLabelling(splits, config.later_pieces == "same", origin)
    problem.notes += data.notes
    problem.overlaps = overlaps
    problem.model_settings["text_columns"] = [data.text_column] if data.text_column else None
    return problem


def _roles(sentences: list[Sentence]) -> list[str]:
    return list(spellings(span.role for sentence in sentences for span in sentence.spans).values())


class SpanLabelling:
    def __init__(self, splits: dict[str, list[Sentence]], copies_labels: bool, origin: str = "local files") -> None:
        self.description = f"{len(splits[TRAIN]):,} labelled sentences from {origin}"
        self.head, self.metric, self.needs_words = SetForTokenClassification, "f1", True
        self.splits, self._copies_labels = splits, copies_labels
        self.scored_splits = [split for split in splits if split != TRAIN]
        trained = _roles(splits[TRAIN])
        self._tags = tag_set(trained)
        self._roles = _roles([sentence for sentences in splits.values() for sentence in sentences])
        self.overlaps: list[str] = []
        self.notes = [
            f"The role {role!r} is not in the training set; it counts as missed."
            for role in self._roles
            if role not in trained
        ]
        if any(sentence.predicate for sentence in splits[TRAIN]):
            self.notes.append(
                "As in seqeval, the given predicate's own span counts; published SRL scores leave it out."
            )
        self.model_settings: dict[str, Any] = {
            "id2label": dict(enumerate(self._tags)),
            "label2id": {tag: number for number, tag in enumerate(self._tags)},
            "marks_predicate": any(sentence.predicate for sentence in splits[TRAIN]),
        }

    @property
    def fingerprint(self) -> str:
        return digest_of(
            {split: [(s.words, s.spans, s.predicate) for s in self.splits[split]] for split in self.splits}
        )

    def encode(self, tokenizer: Any, max_length: int) -> tuple[dict[str, Examples], list[str]]:
        numbers = {tag: number for number, tag in enumerate(self._tags)}
        later = {tag: tag if self._copies_labels or tag == OUTSIDE else f"I{tag[1:]}" for tag in self._tags}
        labels = np.array([(numbers[tag], numbers[later[tag]]) for one in self.splits[TRAIN] for tag in one.tags])
        with explained(f"Tokenizing {sum(map(len, self.splits.values())):,} sentences"):
            encoded = {
                split: encode_sentences(tokenizer, sentences, max_length, labels if split == TRAIN else None)
                for split, sentences in self.splits.items()
            }
        return encoded, []

    @staticmethod
    def loss(model: Any, batch: Batch) -> Tensor:
        return functional.cross_entropy(logits_of(model, batch), batch.row_labels, reduction="sum")

    def decode(self, split: str, logits: np.ndarray) -> list[Prediction]:
        sentences = self.splits[split]
        decoded = decode(logits, [len(sentence.words) for sentence in sentences], self._tags)
        return [
            {"words": one.words, "tags": tags, "gold": one.tags}
            | ({"predicate": one.predicate} if one.predicate else {})
            for one, (tags, _) in zip(sentences, decoded, strict=True)
        ]

    def _span_counts(self, split: str, predictions: list[Prediction]) -> np.ndarray:
        """(sentences, 3, roles): the spans that are right, predicted and true."""
        counts = np.zeros((len(predictions), 3, len(self._roles)), np.int32)
        numbers = {role: number for number, role in enumerate(self._roles)}
        for row, sentence, prediction in zip(counts, self.splits[split], predictions, strict=True):
            predicted, gold = set(spans_of(prediction["tags"])), set(sentence.spans)
            for kind, spans in enumerate((predicted & gold, predicted, gold)):
                for span in spans:
                    row[kind, numbers[span.role]] += 1
        return counts

    def _tag_pairs(self, split: str, predictions: list[Prediction]) -> list[tuple[str, str]]:
        sentences = zip(self.splits[split], predictions, strict=True)
        return [pair for one, prediction in sentences for pair in zip(one.tags, prediction["tags"], strict=True)]

    def scores(self, split: str, predictions: list[Prediction]) -> dict[str, float]:
        accuracy = np.mean([gold == predicted for gold, predicted in self._tag_pairs(split, predictions)])
        return precision_recall_f1(*self._span_counts(split, predictions).sum((0, 2))) | {"accuracy": float(accuracy)}

    def majority(self, split: str) -> list[Prediction]:
        ((tag, _),) = Counter(tag for sentence in self.splits[TRAIN] for tag in sentence.tags).most_common(1)
        return [{"tags": [tag] * len(sentence.words)} for sentence in self.splits[split]]

    def details(self, split: str, predictions: list[Prediction]) -> dict[str, Any]:
        """The confusion matrix counts words by their role."""
        names = [OUTSIDE, *self._roles]
        numbers = {tag: (number + 1) // 2 for number, tag in enumerate(tag_set(self._roles))}
        gold, predicted = np.array([(numbers[a], numbers[b]) for a, b in self._tag_pairs(split, predictions)]).T
        details = {
            "classes": scores_by_class(self._roles, *self._span_counts(split, predictions).sum(0)),
            "confusion": {"labels": names, "counts": confusion(gold, predicted, len(names)).tolist()},
        }
        if np.ptp(predicted) == 0:
            return details | {"warning": f"predicts one class, {names[predicted[0]]!r}, for every {split} word"}
        return details

    def reweighted(self, split: str, predictions: list[Prediction]) -> Callable[[np.ndarray], float]:
        counts = self._span_counts(split, predictions).sum(2).astype(float)
        return lambda weights: precision_recall_f1(*(weights @ counts))["f1"]

    def describe(self, prediction: Prediction) -> tuple[str, str, str]:
        words = [
            f"*{word}*" if i in prediction.get("predicate", ()) else word for i, word in enumerate(prediction["words"])
        ]
        gold, given = (bracketed_words(words, spans_of(prediction[key])) for key in ("gold", "tags"))
        return " ".join(words), gold, given
