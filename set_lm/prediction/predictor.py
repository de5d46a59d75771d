"""One answer for each text, from any of our models."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from set_lm.checkpoints.bare_tokenizer import load_bare_tokenizer
from set_lm.checkpoints.finding import graph_file
from set_lm.checkpoints.tag_sets import Tagging, resolved_tagger
from set_lm.checkpoints.tokenizers import load_set_tokenizer, load_tokenizer
from set_lm.data.given_tags import count_tags
from set_lm.data.reading import listed
from set_lm.data.splits import TEST
from set_lm.data.word_lines import TagColumn
from set_lm.errors import UserError
from set_lm.settings.taggers import require_tagger
from set_lm.tasks.graph_model import GraphConfig, GraphModel
from set_lm.tasks.registry import task_class
from set_lm.tasks.task import Answer, Text, text_fields
from set_lm.text.annotators import ENGLISH_TAGGERS
from set_lm.text.given_annotator import GIVEN
from set_lm.text.tagged_text import TaggedText

_SIZE_NAMES = {1: "single texts", 2: "pairs of texts"}


class Predictor:
    """`Predictor("runs/cola")(["One text.", "Another."])` returns the answers that `set-lm predict` prints.

    `top_k` is how many tokens to offer for each mask, or how many of a classifier's labels to give `scores` for.
    `tagger` replaces the model's own. If it is `given`, each text must be a `predictor.tokenizer.tagged(words, tags)`.
    """

    def __init__(self, name: str | Path, top_k: int | None = None, tagger: str | None = None) -> None:
        name = str(name)
        if top_k is not None and top_k < 1:
            raise UserError(f"--top_k is {top_k}; it must be at least 1.")
        config, graph = predicting_config(name), graph_file(name)
        self.task = task_class(config, name).of_model(config, name, top_k)
        if graph and self.task.head == "ForMaskedLM":
            raise UserError(f"{name} is an ONNX export, which cannot fill masks here. Name the run that it came from.")
        if tagger:
            self.tokenizer = _tokenizer_with(tagger, name, config)
        elif graph:
            self.tokenizer = load_bare_tokenizer(graph.parent, config.uses_grammar, self.task.needs_words)
        elif self.task.needs_words:
            self.tokenizer = load_set_tokenizer(name, need_tag_rows=False)
        else:
            self.tokenizer = load_tokenizer(name, with_tags=config.uses_grammar)
        used_tagger = self.tokenizer.tagger if config.uses_grammar else None
        self.needs_given_tags = getattr(self.tokenizer, "tagger", None) == GIVEN
        self.english_tagger = used_tagger if used_tagger in ENGLISH_TAGGERS else None
        self.model: Any = GraphModel(graph) if graph else _torch_model(self.task.head, name)
        self.max_length = min(self.tokenizer.model_max_length, config.max_position_embeddings)

    def __call__(self, texts: Sequence[str] | Sequence[Text]) -> list[Answer]:
        if isinstance(texts, str):
            raise UserError("Pass a list of texts, even if there is only one.")
        inputs = [(text,) if isinstance(text, str) else tuple(text) for text in texts]
        sizes = (1, 2) if self.task.takes_pairs is None else (1 + self.task.takes_pairs,)
        if any(len(text) not in sizes for text in inputs):
            raise UserError(f"This model takes {' or '.join(_SIZE_NAMES[size] for size in sizes)}.")
        if self.needs_given_tags and not all(isinstance(side, TaggedText) for text in inputs for side in text):
            raise UserError(
                "This model reads tags that come with the text, and it was given plain text. Pass "
                '`predictor.tokenizer.tagged(words, tags)` for each text, or name a tagger, as in tagger="spacy:MODEL".'
            )
        answers = self.task.answer(self.model, self.tokenizer, inputs, self.max_length) if inputs else []
        for text, answer in zip(inputs, answers, strict=True) if self.needs_given_tags else ():
            if unknown := self.tokenizer.tag_set.unknown(count_tags(text)):
                answer["unknown_tags"] = list(unknown)
        return [text_fields(text) | answer for text, answer in zip(inputs, answers, strict=True)]

    def logits(self, split: Any, runtime: Any) -> tuple[np.ndarray, list[str]]:
        """The logits for a split of the task's own type, and notes on what was truncated. Every process must call this.

        The batches are those of a fine-tuning run, so the same examples give exactly the same scores.
        """
        task: Any = self.task
        examples, notes = task.encode(self.tokenizer, TEST, split, self.max_length)
        if isinstance(self.model, GraphModel):
            return runtime.on_main(lambda: self.model.logits(examples)), notes
        return runtime.logits(self.model.to(runtime.device), examples, task.logits), notes

    def tag_column(self, name: str | None) -> TagColumn | None:
        """The column to read given tags from, if the model needs any. `name` is the value of --tag_column."""
        if name and not self.needs_given_tags:
            raise UserError("--tag_column is for tags that come with the data. Add --tagger given, or leave it out.")
        return TagColumn.of(name, splits_contractions=self.task.needs_words) if self.needs_given_tags else None


# torch and transformers take seconds to import, and an ONNX export needs neither. So these two import them late.
def predicting_config(name: str) -> Any:
    """The config of any model that can answer, be it an ONNX export or not."""
    if graph := graph_file(name):
        return GraphConfig.read(graph.with_name("config.json"))
    from set_lm.checkpoints.loading import load_config

    return load_config(name)


def _torch_model(head: str, name: str) -> Any:
    import torch

    from set_lm.checkpoints.loading import head_class, load_trained
    from set_lm.hardware.devices import require_working_gpu

    model = load_trained(head_class(head), name)
    if torch.cuda.is_available():
        require_working_gpu(torch.device("cuda"))
        model.to("cuda")
    return model


def _tokenizer_with(tagger: str, name: str, config: Any) -> Any:
    """The model's tokenizer with another tagger, whose tags must be those that the model has learned."""
    require_tagger(tagger)
    if not config.reads_tags:
        raise UserError(f"{name} reads no part-of-speech tags. Leave --tagger out.")
    saved, tagger = Tagging.saved_with(name), resolved_tagger(tagger)
    if tagger != GIVEN and not saved.knows_tags_of(tagger, Counter()):
        raise UserError(
            f"The tags of --tagger {tagger} are not of the tag set of {name}, which has "
            f"{listed(list(saved.tag_set.ids))}. Choose a tagger that gives those."
        )
    return load_set_tokenizer(name, **saved._replace(tagger=tagger).tokenizer_options(saved))
