"""GLUE's metrics as `evaluate` modules. Unlike `evaluate.load`, they need no network and share no cache file."""

from functools import cache
from tempfile import TemporaryDirectory

import datasets
import evaluate
import numpy as np

from set_lm.data.glue_datasets import GLUE, glue_names
from set_lm.tasks.metrics import score


class Glue(evaluate.Metric):
    """`Glue("cola").compute(predictions=..., references=...)`"""

    def __init__(self, task: str) -> None:
        # `evaluate` makes its cache folder even when it works in memory, and the home folder may be read-only.
        self._unused_cache = TemporaryDirectory()
        super().__init__(config_name=glue_names([task])[0], keep_in_memory=True, cache_dir=self._unused_cache.name)

    def _info(self) -> evaluate.MetricInfo:
        value = datasets.Value("int64" if GLUE[self.config_name].classes else "float64")
        features = datasets.Features({"predictions": value, "references": value})
        return evaluate.MetricInfo(description="The official metrics of a GLUE task.", citation="", features=features)

    def _compute(self, predictions: list[float], references: list[float]) -> dict[str, float]:
        gold, predicted = np.array(references), np.array(predictions)
        return {metric: score(metric, gold, predicted) for metric in GLUE[self.config_name].metrics}


_module = cache(Glue)


def glue_metrics(name: str, gold: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    return _module(name).compute(predictions=predicted.tolist(), references=gold.tolist())
