"""One answer for each text, from any of our models."""

import torch

from set_lm.checkpoints.loading import load_config, load_trained
from set_lm.checkpoints.tokenizers import load_set_tokenizer, load_tokenizer
from set_lm.errors import UserError
from set_lm.hardware.devices import require_working_gpu
from set_lm.tasks.registry import task_class
from set_lm.tasks.task import Answer, Text, text_fields

_SIZE_NAMES = {1: "single texts", 2: "pairs of texts"}


class Predictor:
    """`Predictor("runs/cola")(["One text.", "Another."])` returns the answers that `set-lm predict` prints.

    `top_k` is how many tokens to offer for each mask, or how many of a classifier's labels to give `scores` for.
    """

    def __init__(self, name: str, top_k: int | None = None) -> None:
        if top_k is not None and top_k < 1:
            raise UserError(f"--top_k is {top_k}; it must be at least 1.")
        config = load_config(name)
        self.task = task_class(config, name).of_model(config, name, top_k)
        if self.task.needs_words:
            self.tokenizer = load_set_tokenizer(name, need_tag_rows=False)
        else:
            self.tokenizer = load_tokenizer(name, with_tags=config.uses_grammar)
        self.model = load_trained(self.task.head, name)
        if torch.cuda.is_available():
            require_working_gpu(torch.device("cuda"))
            self.model.to("cuda")
        self._max_length = min(self.tokenizer.model_max_length, config.max_position_embeddings)

    def __call__(self, texts: list[str] | list[Text]) -> list[Answer]:
        if isinstance(texts, str):
            raise UserError("Pass a list of texts, even if there is only one.")
        inputs = [(text,) if isinstance(text, str) else tuple(text) for text in texts]
        sizes = (1, 2) if self.task.takes_pairs is None else (1 + self.task.takes_pairs,)
        if any(len(text) not in sizes for text in inputs):
            raise UserError(f"This model takes {' or '.join(_SIZE_NAMES[size] for size in sizes)}.")
        answers = self.task.answer(self.model, self.tokenizer, inputs, self._max_length) if inputs else []
        return [text_fields(text) | answer for text, answer in zip(inputs, answers, strict=True)]
