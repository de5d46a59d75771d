"""The summary of a sweep: its `metrics.json`, and the model, log and predictions of its best run."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from set_lm.checkpoints.final_model import install_model
from set_lm.checkpoints.finding import FINAL
from set_lm.data.splits import TRAIN, VALIDATION
from set_lm.storage.files import write_bytes, write_json
from set_lm.training.log import LOG, PLOT
from set_lm.training.run_folder import (
    METRICS,
)

from .confusion_plot import confusion_png
from .labelled_data import LabelledData

RUNS = "runs"


def summarize(data: LabelledData, runs: list[dict[str, Any]], out: Path) -> dict[str, Any]:
    """Choose the rate with the best mean dev score, average its scores over the seeds, and install its best model."""
    by_rate = {run["lr"]: [other for other in runs if other["lr"] == run["lr"]] for run in runs}
    chosen = max(by_rate.values(), key=lambda group: sum(run[VALIDATION][data.metric] for run in group))
    best = max(chosen, key=lambda run: run[VALIDATION][data.metric])
    splits = data.scored_splits
    majority = {split: data.task.majority(data.splits[TRAIN], data.splits[split]) for split in splits}

    def over_seeds(statistic: Any) -> dict[str, dict[str, float]]:
        return {s: {metric: float(statistic([run[s][metric] for run in chosen])) for metric in best[s]} for s in splits}

    summary = {
        **over_seeds(np.mean),
        "spread": over_seeds(partial(np.std, ddof=1)) if len(chosen) > 1 else None,
        "majority_baseline": {split: data.task.score(split, majority[split]).metrics for split in splits},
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
        ],
        "runs": [{key: run[key] for key in ("folder", "lr", "seed", *splits)} for run in runs],
    }
    source = out / best["folder"]
    install_model(source / FINAL, out / FINAL, earlier_sources=list(out.glob(f"{RUNS}/*/{FINAL}")))
    for file in (*source.glob("predictions-*.jsonl"), source / LOG, source / PLOT):
        write_bytes(out / file.name, file.read_bytes())
    for split, details in best["details"].items():
        if "confusion" in details:
            write_bytes(out / f"confusion-{split}.png", confusion_png(**details["confusion"]))
    write_json(out / METRICS, summary)
    return summary
