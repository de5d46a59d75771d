"""Running an ONNX export under onnxruntime. Nothing here imports torch or transformers."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, fields
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np

from set_lm.data.encoding import FIELDS
from set_lm.data.examples import IGNORED, Examples
from set_lm.errors import UserError, damage_reported
from set_lm.hardware.cores import usable_cores
from set_lm.model.format_version import require_known_format
from set_lm.model.grammar import GrammarSettings
from set_lm.storage.files import read_record

_TOKENS_AT_ONCE = 384  # the activations of a larger batch no longer fit a core's cache
_MOST_THREADS_FOR_ONE_BATCH = 4


@dataclass
class GraphConfig(GrammarSettings):
    """The part of a model's `config.json` that prediction reads. The defaults are those that transformers omits."""

    architectures: list[str]
    max_position_embeddings: int
    grammar: str
    grammar_table: str
    marks_predicate: bool
    takes_pairs: bool | None = None
    text_columns: list[str] | None = None
    problem_type: str | None = None
    label_thresholds: list[float] | None = None
    id2label: dict[int, str] = field(default_factory=lambda: {0: "LABEL_0", 1: "LABEL_1"})

    @classmethod
    def read(cls, file: Path) -> Self:
        with damage_reported(f"Cannot load {file.parent}"):
            saved = read_record(file)
            require_known_format(saved["format_version"])
            config = cls(**{one.name: saved[one.name] for one in fields(cls) if one.name in saved})
            config.id2label = {int(number): label for number, label in config.id2label.items()}
        return config

    @property
    def num_labels(self) -> int:
        return len(self.id2label)


class GraphModel:
    """Only sequences of equal length share a batch, so nothing is padded. Each core runs whole batches by itself."""

    def __init__(self, graph: Path) -> None:
        if find_spec("onnxruntime") is None:
            raise UserError(f"{graph.parent} is an ONNX export, which needs `pip install onnxruntime`.")
        self.config, self._graph, self._cores = GraphConfig.read(graph.with_name("config.json")), graph, usable_cores()
        self._session_for_one_batch = self._session(min(self._cores, _MOST_THREADS_FOR_ONE_BATCH))
        self._input_names = [one.name for one in self._session_for_one_batch.get_inputs()]

    def _session(self, threads: int) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        options.enable_mem_pattern = False  # it would keep a plan for each shape of batch
        # The fused SkipLayerNormalization takes six times as long as the two operators that it replaces.
        with damage_reported(f"Cannot load {self._graph}"):
            return onnxruntime.InferenceSession(
                self._graph, options, ["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
            )

    @cached_property
    def _session_for_each_core(self) -> Any:
        return self._session(1)

    def logits(self, examples: Examples) -> np.ndarray:
        """A row for each sequence. A span labeller gives one for each token that is marked in `token_labels`."""
        if len(examples) == 1:
            return _marked(self._run(self._session_for_one_batch, examples, np.s_[None, :]), examples)
        starts, batches = np.cumsum(examples.lengths) - examples.lengths, _batches_of_equal_length(examples.lengths)
        places = [starts[batch, None] + np.arange(examples.lengths[batch[0]]) for batch in batches]
        if len(batches) < 2 * self._cores or self._cores == 1:
            outputs = [self._run(self._session_for_one_batch, examples, one) for one in places]
        else:
            session = self._session_for_each_core
            with ThreadPoolExecutor(self._cores) as pool:
                outputs = list(pool.map(lambda one: self._run(session, examples, one), places))
        order = np.concatenate(batches if examples.token_labels is None else places, axis=None)
        logits = np.empty((len(order), self.config.num_labels), np.float32)
        logits[order] = np.concatenate(outputs)
        return _marked(logits, examples)

    def _run(self, session: Any, examples: Examples, places: Any) -> np.ndarray:
        """`places` selects the tokens of a batch of the shape (sequences, length)."""
        inputs = {name: getattr(examples, FIELDS[name]) for name in self._input_names if name in FIELDS}
        inputs = {name: values[places].astype(np.int64) for name, values in inputs.items()}
        if "attention_mask" in self._input_names:
            inputs["attention_mask"] = np.ones_like(inputs["input_ids"])
        return session.run(None, inputs)[0].reshape(-1, self.config.num_labels)


def _batches_of_equal_length(lengths: np.ndarray) -> list[np.ndarray]:
    """The numbers of the sequences in each batch. The longest come first, so that the cores finish together."""
    order = np.argsort(-lengths, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1)
    counts = (min(-(-len(group) * lengths[group[0]] // _TOKENS_AT_ONCE), len(group)) for group in groups)
    return [batch for group, count in zip(groups, counts, strict=True) for batch in np.array_split(group, count)]


def _marked(logits: np.ndarray, examples: Examples) -> np.ndarray:
    return logits if examples.token_labels is None else logits[examples.token_labels != IGNORED]
