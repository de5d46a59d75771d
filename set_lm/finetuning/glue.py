"""`set-lm finetune glue`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from set_lm.data.glue_datasets import GLUE, GlueDataset, glue_names
from set_lm.data.splits import TEST
from set_lm.storage.files import write_bytes, write_json
from set_lm.training.run_folder import METRICS
from set_lm.training.runtime import Runtime

from .config import GlueConfig
from .labelled_data import LabelledData
from .readers import read_data
from .summary import read_predictions
from .sweep import claimed_for_sweeps, sweep

_MNLI_FILES = {TEST: "MNLI-m", "test_mismatched": "MNLI-mm", "test_diagnostic": "AX"}


def finetune_glue(config: GlueConfig) -> dict[str, dict[str, Any]]:
    """Returns the metrics of each GLUE task. With several tasks, each gets a folder of its own inside `out`."""
    runtime, out, names = Runtime(config.train), Path(config.out).expanduser(), glue_names(config.tasks)
    folders = {name: out if len(names) == 1 else out / name for name in names}
    configs = {name: replace(config, tasks=[name], out=str(folders[name])) for name in names}
    data = {name: runtime.on_main(partial(read_data, configs[name])) for name in names}
    sweeps = {name: (data[name], configs[name]) for name in names}

    def run(name: str) -> dict[str, Any]:
        metrics = sweep(*sweeps[name], runtime, name, out)
        runtime.on_main(partial(write_submissions, name, data[name], folders[name], out))
        return metrics

    if len(names) == 1:
        return {names[0]: run(names[0])}
    with claimed_for_sweeps(config, "tasks", sweeps, runtime):
        results = {name: run(name) for name in names}
        runtime.on_main(lambda: write_json(out / METRICS, results))
    return results


def write_submissions(name: str, data: LabelledData, folder: Path, out: Path) -> None:
    """Write the predictions in `folder` for the task's test sets to `out/submission`."""
    for split in (split for split in data.splits if split.startswith(TEST)):
        _write_submission(GLUE[name], split, folder, out / "submission")


def _write_submission(dataset: GlueDataset, split: str, folder: Path, submission: Path) -> None:
    """Write the file that the GLUE server expects for a test set."""

    def answer(prediction: dict[str, Any]) -> object:
        if not dataset.classes:
            return f"{min(max(prediction['score'], 0), 5):.3f}"
        return prediction["label"] if dataset.tsv_has_names else dataset.classes.index(prediction["label"])

    lines = [f"{index}\t{answer(one)}\n" for index, one in enumerate(read_predictions(folder, split))]
    submission.mkdir(exist_ok=True)
    name = _MNLI_FILES[split] if dataset.folder == "MNLI" else dataset.folder
    write_bytes(submission / f"{name}.tsv", "".join(["index\tprediction\n", *lines]).encode())
