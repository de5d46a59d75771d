"""One answer for each text, from any of our models."""

from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch

from set_lm.finetuning.bio.decoding import decode
from set_lm.finetuning.bio.spans import Sentence, spans_of
from set_lm.finetuning.bio.windows import encode_sentences
from set_lm.finetuning.classification import labelled, text_fields
from set_lm.finetuning.encoding import encode_texts, flatten, real_logits
from set_lm.model.heads import SetForMaskedLM, SetForSequenceClassification, SetForTokenClassification
from set_lm.model.vocabulary_loss import IGNORED
from set_lm.support.errors import UserError
from set_lm.support.models import load_set_tokenizer, load_tokenizer
from set_lm.text.chars import join, without_surrogates
from set_lm.text.tags import TAG_IDS
from set_lm.training.batches import Batch, Examples, Plan, evaluate_passes, evaluation_tokens
from set_lm.training.loading import load_config, load_trained, task_of

_HEADS = {
    "ForSequenceClassification": SetForSequenceClassification,
    "ForTokenClassification": SetForTokenClassification,
    "ForPreTraining": SetForMaskedLM,
    "ForMaskedLM": SetForMaskedLM,
}
_SIZE_NAMES = {1: "single texts", 2: "pairs of texts"}
_VERB_TAGS = [row for tag, row in TAG_IDS.items() if tag.startswith("VB")]

Text = tuple[str, ...]  # one text, or a pair
Answer = dict[str, Any]


class Predictor:
    """`Predictor("runs/cola")(["One text.", "Another."])` gives what `set-lm predict` prints, in float32."""

    def __init__(self, name: str, top_k: int = 5) -> None:
        config = load_config(name)
        kind = task_of(config, name)
        if sorted(config.id2label) != list(range(config.num_labels)):
            raise UserError(f"The id2label of {name} must number its labels from 0.")
        self._labels = [config.id2label[number] for number in range(config.num_labels)]
        if kind == "ForTokenClassification":
            spans_of(self._labels, f"{name} cannot label spans")
            self.tokenizer = load_set_tokenizer(name, need_tag_rows=False)
        else:
            self.tokenizer = load_tokenizer(name, with_tags=config.uses_grammar)
        self.model = load_trained(_HEADS[kind], name).to("cuda" if torch.cuda.is_available() else "cpu")
        self.takes_pairs = config.takes_pairs if kind == "ForSequenceClassification" else False
        self._max_length = min(self.tokenizer.model_max_length, config.max_position_embeddings)
        self._top_k = min(top_k, config.vocab_size)

    def __call__(self, texts: list[str] | list[Text]) -> list[Answer]:
        if isinstance(texts, str):
            raise UserError("Pass a list of texts, also for one.")
        inputs = [(text,) if isinstance(text, str) else tuple(text) for text in texts]
        sizes = (1, 2) if self.takes_pairs is None else (1 + self.takes_pairs,)
        if any(len(text) not in sizes for text in inputs):
            raise UserError(f"This model takes {' or '.join(_SIZE_NAMES[size] for size in sizes)}.")
        if not inputs:
            return []
        if isinstance(self.model, SetForSequenceClassification):
            by_size = {n: iter(self._classify([one for one in inputs if len(one) == n])) for n in {*map(len, inputs)}}
            answers = [next(by_size[len(text)]) for text in inputs]
        else:
            answer = self._fill_masks if isinstance(self.model, SetForMaskedLM) else self._label_spans
            answers = answer([without_surrogates(text) for (text,) in inputs])
        return [text_fields(text) | answer for text, answer in zip(inputs, answers, strict=True)]

    def _run(self, examples: Examples, compute: Any) -> list[Any]:
        plan = Plan(examples.lengths, examples.picker() if len(examples) > 1 else lambda _: examples)
        return evaluate_passes(self.model, plan, plan.share(0, 1, evaluation_tokens(self.model.device)), compute)

    def _logits(self, examples: Examples) -> np.ndarray:
        return np.concatenate(self._run(examples, partial(real_logits, self.model)))

    def _classify(self, texts: list[Text]) -> list[Answer]:
        examples, was_cut = encode_texts(self.tokenizer, texts, self._max_length)
        answers = labelled(self._logits(examples), self._labels if len(self._labels) > 1 else [])
        return [answer | {"truncated": True} if cut else answer for answer, cut in zip(answers, was_cut, strict=True)]

    def _fill_masks(self, texts: list[str]) -> list[Answer]:
        encoded = self.tokenizer(texts, truncation=True, max_length=self._max_length, return_attention_mask=False)
        fields, mask_id = flatten(encoded), self.tokenizer.mask_token_id
        token_labels = np.where(fields["ids"] == mask_id, 0, IGNORED)

        def offers(examples: Examples, batch: Batch) -> list[list[Answer]]:
            hidden = self.model.bert.encode(batch.tokens, batch.rows[: examples.label_counts()[0]])
            shares, ids = self.model.cls.predictions(hidden).softmax(1).topk(self._top_k)
            return [
                [{"token": self.tokenizer.convert_ids_to_tokens(i), "score": s} for i, s in zip(*row, strict=True)]
                for row in zip(ids.tolist(), shares.tolist(), strict=True)
            ]

        examples = Examples(labels=np.zeros(len(texts), np.int64), token_labels=token_labels, **fields)
        masks = [mask for part in self._run(examples, offers) for mask in part]
        bounds = pairwise(accumulate((ids.count(mask_id) for ids in encoded["input_ids"]), initial=0))
        return [
            {"masks": masks[start:end]} | ({"truncated": True} if encoding.overflowing else {})
            for (start, end), encoding in zip(bounds, encoded.encodings, strict=True)
        ]

    def _label_spans(self, texts: list[str]) -> list[Answer]:
        """A model that was trained with predicates labels each sentence once for each of its verbs."""
        joined, text_spans = join(texts)
        annotation, by_verb = self.tokenizer.annotator.annotate(joined, text_spans), self.model.config.marks_predicate
        sentences, places = [], []  # each with the number of its text, and the offsets of its words there
        first = 0
        for words, owner in zip(annotation.sentence_words(joined), annotation.sentence_texts.tolist(), strict=True):
            tags = annotation.word_tags[first : first + len(words)].tolist()
            starts = (annotation.word_starts[first : first + len(words)] - text_spans[owner, 0]).tolist()
            first += len(words)
            for predicate in (
                [(i,) for i, tag in enumerate(tags) if tag in _VERB_TAGS] if by_verb else [()] * bool(words)
            ):
                sentences.append(Sentence(tuple(words), (), predicate))
                places.append((owner, starts))

        answers: list[Answer] = [{"frames" if by_verb else "spans": []} for _ in texts]
        if not sentences:
            return answers
        logits = self._logits(encode_sentences(self.tokenizer, sentences, self._max_length))
        decoded = decode(logits, [len(sentence.words) for sentence in sentences], self._labels)
        for sentence, (owner, starts), (tags, shares) in zip(sentences, places, decoded, strict=True):
            stretch = partial(_stretch, texts[owner], sentence.words, starts)
            spans = [
                {"label": role, **stretch(start, end), "score": float(shares[start:end].mean())}
                for role, start, end in spans_of(tags)
            ]
            if by_verb:
                (verb,) = sentence.predicate
                answers[owner]["frames"].append({"predicate": stretch(verb, verb + 1), "spans": spans})
            else:
                answers[owner]["spans"] += spans
        return answers


def _stretch(text: str, words: tuple[str, ...], starts: list[int], first: int, end: int) -> Answer:
    """Words `first` to `end`, as characters of the text."""
    start, stop = starts[first], starts[end - 1] + len(words[end - 1])
    return {"text": text[start:stop], "start": start, "end": stop}
