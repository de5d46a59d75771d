"""Running a finished model on a job's examples, whatever its tokenizer and its architecture."""

from functools import partial
from itertools import batched
from typing import Any, Protocol

import numpy as np
import torch
import xxhash

from set_lm.checkpoints.finding import graph_file, model_folder
from set_lm.data.batches import evaluation_tokens
from set_lm.data.bio.spans import Sentence
from set_lm.data.splits import TextSplit
from set_lm.errors import UserError, damage_reported
from set_lm.model.families import SUPPORTED_KINDS
from set_lm.prediction.predictor import Predictor
from set_lm.progress import silenced
from set_lm.tasks.classification import Classification, problem_type_of
from set_lm.tasks.span_labelling import SpanLabelling
from set_lm.tasks.task import labels_of
from set_lm.text.chars import without_surrogates
from set_lm.text.saved_files import read_settings
from set_lm.training.provenance import is_local
from set_lm.training.runtime import Runtime


class FinishedModel(Protocol):
    model: Any
    task: Any
    needs_given_tags: bool

    def logits(self, split: Any) -> np.ndarray:
        """A row for each text, or for each word of a span labeller's sentences. Every process must call this."""


def load_finished(name: str, runtime: Runtime) -> FinishedModel:
    """Models of BERT's family run on set-lm's own encoder, which is faster, and all others under transformers."""
    if graph_file(name):
        raise UserError(f"{name} is an ONNX export, which cannot be a teacher. Name the run that it came from.")
    settings = read_settings(model_folder(name, with_weights=False) / "config.json")
    is_ours = settings.get("model_type", "bert") in SUPPORTED_KINDS
    return _OwnModel(name, runtime) if is_ours else _StockModel(name, settings, runtime)


def weights_fingerprint(model: Any) -> str:
    digest = xxhash.xxh3_64()
    for _, parameter in sorted(model.named_parameters()):
        digest.update(parameter.detach().float().cpu().contiguous().numpy())
    return digest.hexdigest()


class _OwnModel:
    def __init__(self, name: str, runtime: Runtime) -> None:
        self._predictor, self._runtime = Predictor(name), runtime
        self.model, self.needs_given_tags = self._predictor.model, self._predictor.needs_given_tags
        self.task: Any = self._predictor.task

    def logits(self, split: Any) -> np.ndarray:
        with silenced():  # the caller shows the progress of all its chunks together
            return self._predictor.logits(split, self._runtime)[0]


class _StockModel:
    needs_given_tags = False

    def __init__(self, name: str, settings: dict[str, Any], runtime: Runtime) -> None:
        from transformers import AutoModelForSequenceClassification, AutoModelForTokenClassification, AutoTokenizer

        head = (settings.get("architectures") or [""])[0]
        labels_words = head.endswith("ForTokenClassification")
        if not (labels_words or head.endswith("ForSequenceClassification")):
            raise UserError(f"{name} is neither a classifier nor a span labeller. Fine-tune it first.")
        auto = AutoModelForTokenClassification if labels_words else AutoModelForSequenceClassification
        source = str(model_folder(name)) if is_local(name) else name
        with damage_reported(f"Cannot load {name}"):
            model, report = auto.from_pretrained(source, dtype=torch.float32, output_loading_info=True)
            self._tokenizer = AutoTokenizer.from_pretrained(
                source, **{"add_prefix_space": True} if labels_words else {}
            )
        if report["missing_keys"]:
            raise UserError(f"Cannot load {name}: its weights lack {min(report['missing_keys'])}.")
        self.model, self._runtime, config = model.to(runtime.device).eval(), runtime, model.config
        labels = labels_of(config, name)
        self.task: Any = (
            SpanLabelling(labels, False) if labels_words else Classification(labels, problem_type_of(config), None)
        )
        self._max_length = min(self._tokenizer.model_max_length, getattr(config, "max_position_embeddings", 512))

    def logits(self, split: Any) -> np.ndarray:
        run = self._text_logits if isinstance(split, TextSplit) else self._word_logits
        return self._runtime.on_main(partial(run, split))

    def _encoded(self, *sides: list, **options: Any) -> Any:
        return self._tokenizer(
            *sides, truncation=True, max_length=self._max_length, split_special_tokens=True, **options
        )

    def _outputs(self, encoded: Any) -> list[np.ndarray]:
        """The logits of each sequence. Only those of equal length share a batch, since some models cannot be padded."""
        lengths = np.array(list(map(len, encoded["input_ids"])))
        names = [name for name in self._tokenizer.model_input_names if name in encoded]
        can_batch = getattr(self.model.config, "pad_token_id", None) is not None  # a decoder finds its last token by it
        outputs: list[Any] = [None] * len(lengths)
        for length in np.unique(lengths).tolist():
            numbers = np.flatnonzero(lengths == length).tolist()
            size = max(evaluation_tokens(self.model.device) // length, 1) if can_batch else 1
            for batch in batched(numbers, size):
                inputs = {name: torch.tensor([encoded[name][i] for i in batch]).to(self.model.device) for name in names}
                with torch.no_grad():
                    for number, row in zip(batch, self.model(**inputs).logits.float().cpu().numpy(), strict=True):
                        outputs[number] = row
        return outputs

    def _text_logits(self, split: TextSplit) -> np.ndarray:
        sides = [list(map(without_surrogates, side)) for side in zip(*split.texts, strict=True)]
        return np.stack(self._outputs(self._encoded(*sides)))

    def _word_logits(self, sentences: list[Sentence]) -> np.ndarray:
        """A word gets the logits of its first piece. A long sentence is read in several windows."""
        words = [list(map(without_surrogates, sentence.words)) for sentence in sentences]
        encoded = self._encoded(words, is_split_into_words=True, return_overflowing_tokens=True)
        firsts = np.cumsum([0, *map(len, words)])
        logits = np.zeros((firsts[-1], self.model.config.num_labels), np.float32)
        windows = zip(encoded["overflow_to_sample_mapping"], encoded.encodings, self._outputs(encoded), strict=True)
        for sentence, window, rows in reversed(list(windows)):  # backwards, so that a first piece is written last
            for word, row in zip(reversed(window.word_ids), rows[::-1], strict=True):
                if word is not None:
                    logits[firsts[sentence] + word] = row
        return logits
