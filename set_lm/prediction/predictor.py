"""One answer for each text, from any of our models."""

from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch

from set_lm.checkpoints.loading import load_config, load_trained, task_of
from set_lm.checkpoints.tokenizers import load_set_tokenizer, load_tokenizer
from set_lm.data.batches import Batch, Examples, LazyExamples, evaluate_batches, evaluation_tokens
from set_lm.data.bio.spans import spans_of
from set_lm.data.encoding import encode_texts, flatten, real_logits
from set_lm.errors import UserError
from set_lm.hardware.devices import require_working_gpu
from set_lm.model.heads import SetForMaskedLM, SetForSequenceClassification, SetForTokenClassification
from set_lm.model.tokens import IGNORED
from set_lm.tasks.classification import text_fields
from set_lm.text.chars import without_surrogates

from .classes import classifier_answers, is_regression
from .spans import label_spans

_HEADS = {
    "ForSequenceClassification": SetForSequenceClassification,
    "ForTokenClassification": SetForTokenClassification,
    "ForPreTraining": SetForMaskedLM,
    "ForMaskedLM": SetForMaskedLM,
}
_SIZE_NAMES = {1: "single texts", 2: "pairs of texts"}
_MASK_OFFERS = 5

Text = tuple[str, ...]  # one text, or a pair
Answer = dict[str, Any]


class Predictor:
    """`Predictor("runs/cola")(["One text.", "Another."])` gives what `set-lm predict` prints, in float32.

    `top_k` is how many tokens to offer for each mask, or for how many of its labels a classifier gives `scores`.
    """

    def __init__(self, name: str, top_k: int | None = None) -> None:
        config = load_config(name)
        kind = task_of(config, name)
        if top_k is not None:
            _check_top_k(top_k, name, kind, config)
        if sorted(config.id2label) != list(range(config.num_labels)):
            raise UserError(f"The id2label of {name} must number its labels from 0.")
        self._labels = [config.id2label[number] for number in range(config.num_labels)]
        if kind == "ForTokenClassification":
            spans_of(self._labels, f"{name} cannot label spans")
            self.tokenizer = load_set_tokenizer(name, need_tag_rows=False)
        else:
            self.tokenizer = load_tokenizer(name, with_tags=config.uses_grammar)
        self.model = load_trained(_HEADS[kind], name)
        if torch.cuda.is_available():
            require_working_gpu(torch.device("cuda"))
            self.model.to("cuda")
        self.takes_pairs = config.takes_pairs if kind == "ForSequenceClassification" else False
        self._max_length = min(self.tokenizer.model_max_length, config.max_position_embeddings)
        self._top_k = top_k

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
        plan = LazyExamples(examples.lengths, examples.picker() if len(examples) > 1 else lambda _: examples)
        return evaluate_batches(
            self.model, plan, plan.micro_batches(0, 1, evaluation_tokens(self.model.device)), compute
        )

    def _logits(self, examples: Examples) -> np.ndarray:
        return np.concatenate(self._run(examples, partial(real_logits, self.model)))

    def _classify(self, texts: list[Text]) -> list[Answer]:
        examples, was_cut = encode_texts(self.tokenizer, texts, self._max_length)
        answers = classifier_answers(self._logits(examples), self.model.config, self._labels, self._top_k)
        return [answer | {"truncated": True} if cut else answer for answer, cut in zip(answers, was_cut, strict=True)]

    def _fill_masks(self, texts: list[str]) -> list[Answer]:
        encoded = self.tokenizer(texts, truncation=True, max_length=self._max_length, return_attention_mask=False)
        fields, mask_id = flatten(encoded), self.tokenizer.mask_token_id
        token_labels = np.where(fields["ids"] == mask_id, 0, IGNORED)
        count = min(self._top_k or _MASK_OFFERS, self.model.config.vocab_size)

        def offers(examples: Examples, batch: Batch) -> list[list[Answer]]:
            hidden = self.model.bert.encode(batch.tokens, batch.rows[: examples.label_counts()[0]])
            shares, ids = self.model.cls.predictions(hidden).softmax(1).topk(count)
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
        return label_spans(
            texts, self.tokenizer, self._logits, self._labels, self._max_length, self.model.config.marks_predicate
        )


def _check_top_k(top_k: int, name: str, kind: str, config: Any) -> None:
    if top_k < 1:
        raise UserError(f"--top_k is {top_k}; it must be at least 1.")
    if kind == "ForTokenClassification":
        raise UserError(f"{name} labels spans, and gives only the best labelling. Leave --top_k out.")
    if kind == "ForSequenceClassification" and is_regression(config):
        raise UserError(f"{name} predicts values, so it has no labels to rank. Leave --top_k out.")
