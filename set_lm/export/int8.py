"""`export --format onnx --int8`: rounding a model to 8 bits, and checking on real texts what that costs."""

import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from set_lm.checkpoints.finding import GRAPH
from set_lm.data.examples import Examples
from set_lm.data.splits import TEST, TRAIN, VALIDATION, rows_of
from set_lm.errors import UserError
from set_lm.evaluation.training_data import Unavailable, training_data_of
from set_lm.finetuning.labelled_data import LabelledData
from set_lm.prediction.inputs import read_all_texts
from set_lm.prediction.predictor import Predictor
from set_lm.progress import explained, points
from set_lm.tasks.graph_model import GraphModel
from set_lm.tasks.inference import model_logits

from .config import ExportConfig
from .int8_layers import OPSET, Int8Model, input_ranges
from .onnx_graph import trace

MOST_LOSS = 0.005
_LEAST_TEXTS = 100  # with fewer, neither the ranges nor the check would mean much
_MOST_FOR_RANGES, _MOST_CHECKED = 512, 4_000


def _sample(split: Any, most: int) -> Any:
    return rows_of(split, np.random.default_rng(0).permutation(len(split)) < most)


@dataclass(frozen=True)
class Int8Export:
    """The float model, with the texts that fix the graph's ranges and those that check it."""

    predictor: Predictor
    for_ranges: Any
    checked: Any
    labelled: LabelledData | None  # the run's data, if `checked` is from its dev set

    @classmethod
    def of(cls, config: ExportConfig) -> "Int8Export":
        predictor = Predictor(config.model)
        task: Any = predictor.task
        if not hasattr(task, "drift"):
            raise UserError(f"--int8 is for classifiers and span labellers. Fine-tune {config.model} first.")
        predictor.model.cpu()
        if config.data is None:
            try:
                data = training_data_of(config.model)
            except Unavailable as reason:
                raise UserError(
                    f"--int8 needs texts to fix its ranges and to check itself, but {reason}. Name a file of at least "
                    f"{_LEAST_TEXTS} typical texts with --data."
                ) from reason
            for_ranges, checked = data.splits[TRAIN], data.splits[VALIDATION]
        else:
            columns, tags = predictor.model.config.text_columns or [], predictor.tag_column(None)
            texts = read_all_texts(config.data, columns, task.takes_pairs, config.encoding, tags)
            data, for_ranges = None, (checked := task.split_of(texts, predictor.tokenizer))
            if len(checked) < _LEAST_TEXTS:
                raise UserError(f"--int8 needs at least {_LEAST_TEXTS} texts, and {config.data} has {len(checked)}.")
        return cls(predictor, _sample(for_ranges, _MOST_FOR_RANGES), _sample(checked, _MOST_CHECKED), data)

    def _encoded(self, split: Any) -> Examples:
        task: Any = self.predictor.task
        return task.encode(self.predictor.tokenizer, TEST, split, self.predictor.max_length)[0]

    def _timed_logits(self, model: Any, examples: Examples) -> tuple[np.ndarray, float]:
        """The logits, and how many of the checked texts a second gave them."""
        task: Any = self.predictor.task
        model_logits(model, examples.picker()(np.arange(min(len(examples), 32))), task.logits)  # it loads compiled code
        started = time.perf_counter()
        return model_logits(model, examples, task.logits), len(self.checked) / (time.perf_counter() - started)

    def write(self, folder: Path, tokenizer: Any) -> dict[str, Any]:
        """Write the graph beside the config in `folder`. Returns the check's figures, which hold no text."""
        model, examples = self.predictor.model, self._encoded(self.checked)
        task: Any = self.predictor.task
        with explained(f"Running the float model on {len(self.checked):,} texts"):
            reference, float_speed = self._timed_logits(model, examples)
        float_bytes, samples = 4 * model.num_parameters(), self._encoded(self.for_ranges)
        if samples.token_labels is not None:  # the graph runs every token through the last layer
            samples = replace(samples, token_labels=np.zeros_like(samples.token_labels))
        with explained("Rounding the model to int8"):
            ranges = input_ranges(model, partial(model_logits, model, samples, task.logits))
            trace(Int8Model(model, ranges, labels_tokens=task.needs_words), tokenizer, folder, OPSET)
        logits, speed = self._timed_logits(GraphModel(folder / GRAPH), examples)
        report = {
            "texts": len(self.checked),
            **task.drift(reference, logits)._asdict(),
            "float": {"bytes": float_bytes, "texts_per_s": float_speed},
            "int8": {"bytes": (folder / GRAPH).stat().st_size, "texts_per_s": speed},
        }
        if data := self.labelled:
            report |= {"metric": data.metric, "was_trained_on": bool(data.folds)}
            for name, own in (("float", reference), ("int8", logits)):
                report[name]["score"] = data.task.score(VALIDATION, task.decode(self.checked, own)).metrics[data.metric]
        _require_small_loss(report)
        return report


def _require_small_loss(report: dict[str, Any]) -> None:
    before, after = report["float"].get("score", 0), report["int8"].get("score", 0)
    if before - after > MOST_LOSS + 1e-9:
        cause = f"its dev {report['metric']} falls from {points(before)} to {points(after)}"
    elif not report["expected_loss"] <= MOST_LOSS:
        cause = f"it is expected to lose {points(report['expected_loss'])} points"
    else:
        return
    raise UserError(
        f"The int8 model may lose at most {points(MOST_LOSS)} points, but {cause}. It was not kept. On "
        f"{report['texts']:,} texts it agrees with the float model by {points(report['agreement'])}%. Leave --int8 "
        "out, or check it on more texts with --data."
    )
