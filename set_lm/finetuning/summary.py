"""The summary of a sweep: its `metrics.json`, and the model, log and predictions of its best run."""

import json
import weakref
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from set_lm.checkpoints.final_model import install_model
from set_lm.checkpoints.finding import FINAL
from set_lm.checkpoints.loading import load_config
from set_lm.data.splits import TRAIN, VALIDATION
from set_lm.scoring.baselines import AnswersBySplit, baseline_answers, intervals_and_baselines
from set_lm.scoring.remarks import MAJORITY, earlier_training_warnings, loss_warnings
from set_lm.storage.files import write_bytes, write_json
from set_lm.tasks.task import Answer
from set_lm.training.log import LOG, PLOT
from set_lm.training.run_folder import METRICS

from .confusion_plot import write_confusion_plots
from .labelled_data import LabelledData

RUNS = "runs"
_baselines_by_data: dict[int, dict[str, AnswersBySplit]] = {}


def read_predictions(folder: Path, split: str) -> list[Answer]:
    return list(map(json.loads, (folder / f"predictions-{split}.jsonl").read_bytes().splitlines()))


def write_predictions(folder: Path, split: str, answers: list[Answer]) -> None:
    write_bytes(folder / f"predictions-{split}.jsonl", "".join(json.dumps(one) + "\n" for one in answers).encode())


def baselines_of(data: LabelledData) -> dict[str, AnswersBySplit]:
    """The baselines' answers. They are kept as long as `data` lives, since all sweeps of a comparison share it."""
    key = id(data.splits)  # a distilled student's data is a copy that shares them
    if key not in _baselines_by_data:
        scored = {split: data.splits[split] for split in data.scored_splits}
        _baselines_by_data[key] = baseline_answers(data.task, data.splits[TRAIN], scored, data.folds)
        weakref.finalize(data, _baselines_by_data.pop, key)
    return _baselines_by_data[key]


def summarize(data: LabelledData, runs: list[dict[str, Any]], out: Path) -> dict[str, Any]:
    """Choose the rate with the best mean dev score, average its scores over the seeds, and install its best model."""
    by_rate = {run["lr"]: [other for other in runs if other["lr"] == run["lr"]] for run in runs}
    chosen = max(by_rate.values(), key=lambda group: sum(run[VALIDATION][data.metric] for run in group))
    best = max(chosen, key=lambda run: run[VALIDATION][data.metric])
    splits, source = data.scored_splits, out / best["folder"]
    folders = [out / run["folder"] for run in sorted(chosen, key=lambda run: run is not best)]
    scores = {split: [data.task.score(split, read_predictions(one, split)) for one in folders] for split in splits}
    perspective = intervals_and_baselines(data.task, data.metric, scores, baselines_of(data))

    def over_seeds(statistic: Any) -> dict[str, dict[str, float]]:
        return {s: {metric: float(statistic([run[s][metric] for run in chosen])) for metric in best[s]} for s in splits}

    summary = {
        **over_seeds(np.mean),
        "spread": over_seeds(partial(np.std, ddof=1)) if len(chosen) > 1 else None,
        **perspective,
        "majority_baseline": perspective["baselines"][MAJORITY],
        "folds": len(data.folds),
        "overlaps": data.overlaps,
        "metric": data.metric,
        "lr": best["lr"],
        "best_run": best["folder"],
        "details": best["details"],
        "notes": best["notes"],
        "warnings": [
            f"The model of seed {run['seed']} {details['warning']}."
            for run in chosen
            for details in run["details"].values()
            if "warning" in details
        ]
        + earlier_training_warnings(load_config(str(source / FINAL)).history)
        + loss_warnings(data.metric, over_seeds(np.mean), perspective["baselines"]),
        "runs": [{key: run[key] for key in ("folder", "lr", "seed", *splits)} for run in runs],
    }
    install_model(source / FINAL, out / FINAL, earlier_sources=list(out.glob(f"{RUNS}/*/{FINAL}")))
    for file in (*source.glob("predictions-*.jsonl"), source / LOG, source / PLOT):
        write_bytes(out / file.name, file.read_bytes())
    write_confusion_plots(out, best["details"])
    write_json(out / METRICS, summary)
    return summary
