"""The two kinds of examples that a transfer set holds: texts or pairs for a classifier, and sentences for spans."""

from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np

from set_lm.data.annotating import annotated_chunks, sentences_in, tags_given_with
from set_lm.data.bio.spans import Sentence, spans_of
from set_lm.data.splits import TextSplit
from set_lm.tasks.classification import MULTI_LABEL, REGRESSION, Classification
from set_lm.tasks.inference import sigmoid, softmax
from set_lm.tasks.span_decoding import decode
from set_lm.tasks.span_labelling import SpanLabelling
from set_lm.tasks.task import Text
from set_lm.text.annotator import GRAMMAR_IDS, Annotator
from set_lm.text.chars import without_surrogates
from set_lm.text.tagged_text import TaggedText

from .alteration import Altered, Alterer, Words

_TEMPERATURE = 2.0  # softens the teacher's probabilities, so that the student sees which wrong classes come close
_GOLD_SHARE = 0.5  # of a labelled row's target; the rest is the teacher's


@dataclass
class Texts:
    task: Classification

    def of_split(self, split: TextSplit) -> list[Text]:
        return split.texts

    def as_split(self, examples: list[Text]) -> TextSplit:
        return TextSplit(examples, None)

    def of_raw(self, texts: list[Text], annotator: Annotator) -> list[Text]:
        return texts

    def alterer(self, examples: list[Text], annotator: Annotator) -> Any:
        """A function that makes a new example from the one with a given number."""
        texts, sides = list(chain.from_iterable(examples)), len(examples[0])
        spellings, is_spaced, tags, counts = [], [], [], []
        for joined, annotation in annotated_chunks(texts, annotator):
            spans = annotation.word_spans.tolist()
            spellings += [joined[start:end] for start, end in spans]
            text_ends = set(annotation.texts[:, 1].tolist())
            is_spaced += [end in text_ends or joined[end].isspace() for _, end in spans]
            tags.append(annotation.tags[GRAMMAR_IDS][:-1])
            counts.append(np.diff(np.searchsorted(annotation.word_spans[:, 0], annotation.texts[:, 1]), prepend=0))
        words = Words(spellings, np.array(is_spaced, bool), np.concatenate(tags), np.concatenate(counts))
        alterer, given, generator = Alterer(words), tags_given_with(texts), np.random.default_rng(1)

        def written(new: Altered) -> str:
            chosen = [spellings[word] for word in new.words.tolist()]
            # A word keeps the space before it, so a full stop still follows at once when the word before it is dropped.
            spaces = [*words.is_spaced[new.places[1:] - 1].tolist(), False]
            if given:
                return TaggedText.of(chosen, [given[word] for word in new.words], spaces[: len(chosen)])
            return "".join(word + " " * space for word, space in zip(chosen, spaces, strict=False))

        def alter(number: int) -> Text:
            changed = generator.integers(1, 2**sides)  # a bit for each side: either text of a pair, or both
            return tuple(
                written(alterer.altered(number * sides + side)) if changed >> side & 1 else text
                for side, text in enumerate(examples[number])
            )

        return alter

    def answers(self, examples: list[Text], logits: np.ndarray) -> np.ndarray:
        return logits

    def taught(self, examples: list[Text], answers: np.ndarray, train: TextSplit) -> TextSplit:
        """The split that the student is trained on. `examples` begins with those of `train`."""
        gold = train.labels
        assert gold is not None
        if self.task.problem_type == REGRESSION:
            targets = answers[:, 0].astype(np.float64)
        elif self.task.problem_type == MULTI_LABEL:
            targets = sigmoid(answers).astype(np.float32)
        else:
            targets = softmax(answers / _TEMPERATURE).astype(np.float32)
            gold = gold[:, None] == np.arange(answers.shape[1])
        targets[: len(gold)] += _GOLD_SHARE * (gold - targets[: len(gold)])
        return TextSplit(examples, targets)

    def as_json(self, example: Text) -> Any:
        return [
            {"text": text, "words": text.word_spans.tolist(), "tags": text.tags}
            if isinstance(text, TaggedText)
            else text
            for text in example
        ]

    def of_json(self, record: Any) -> Text:
        return tuple(
            one
            if isinstance(one, str)
            else TaggedText.with_spans(one["text"], np.array(one["words"], np.int32).reshape(-1, 2), one["tags"])
            for one in record
        )


@dataclass
class Sentences:
    task: SpanLabelling

    def of_split(self, split: list[Sentence]) -> list[Sentence]:
        return split

    def as_split(self, examples: list[Sentence]) -> list[Sentence]:
        return examples

    def of_raw(self, texts: list[Text], annotator: Annotator) -> list[Sentence]:
        return sentences_in([text for (text,) in texts], annotator, self.task.marks_predicate)

    def alterer(self, examples: list[Sentence], annotator: Annotator) -> Any:
        """A function that makes a new example from the one with a given number."""
        spellings = [word for sentence in examples for word in sentence.words]
        if given := [tag for sentence in examples for tag in sentence.input_tags]:
            tags = np.unique(given, return_inverse=True)[1]
        else:
            cleaned = [list(map(without_surrogates, sentence.words)) for sentence in examples]
            tags = annotator.tag_words(cleaned)[GRAMMAR_IDS][:-1]
        counts = np.array([len(sentence.words) for sentence in examples])
        alterer = Alterer(Words(spellings, np.ones(len(spellings), bool), tags, counts))

        def alter(number: int) -> Sentence:
            predicate = examples[number].predicate
            places, words = alterer.altered(number, kept=predicate)
            return Sentence(
                tuple(spellings[word] for word in words.tolist()),
                predicate=tuple(np.searchsorted(places, alterer.starts[number] + np.array(predicate, int)).tolist()),
                input_tags=tuple(given[word] for word in words) if given else (),
            )

        return alter

    def answers(self, examples: list[Sentence], logits: np.ndarray) -> np.ndarray:
        """The number of each word's tag. All logits of all words would take too much room."""
        numbers = {tag: number for number, tag in enumerate(self.task.tags)}
        decoded = decode(logits, [len(sentence.words) for sentence in examples], self.task.tags)
        return np.array([numbers[tag] for tags, _ in decoded for tag in tags], np.int32)

    def taught(self, examples: list[Sentence], answers: np.ndarray, train: list[Sentence]) -> list[Sentence]:
        """The split that the student is trained on. `examples` begins with those of `train`, which keep their spans."""
        tags = (self.task.tags[number] for number in answers.tolist())
        labelled = [replace(one, spans=spans_of(list(islice(tags, len(one.words))))) for one in examples]
        return train + labelled[len(train) :]

    def as_json(self, example: Sentence) -> Any:
        return {"words": example.words, "predicate": example.predicate, "tags": example.input_tags}

    def of_json(self, record: Any) -> Sentence:
        return Sentence(tuple(record["words"]), predicate=tuple(record["predicate"]), input_tags=tuple(record["tags"]))


def kind_of(task: Any) -> Any:
    return Sentences(task) if isinstance(task, SpanLabelling) else Texts(task)
