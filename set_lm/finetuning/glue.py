"""`set-lm finetune glue`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from set_lm.data.glue_data import read_glue
from set_lm.data.glue_tasks import TASKS, GlueTask, task_names
from set_lm.data.leaks import ModelView
from set_lm.data.splits import TEST
from set_lm.storage.files import write_bytes, write_json
from set_lm.training.run_folder import METRICS
from set_lm.training.runtime import Runtime

from .config import GlueConfig
from .sweep import claimed_for_sweeps, read_predictions, sweep

_MNLI_FILES = {TEST: "MNLI-m", "test_mismatched": "MNLI-mm", "test_diagnostic": "AX"}


def finetune_glue(config: GlueConfig) -> dict[str, dict[str, Any]]:
    """Each task's metrics. One task's results go into `out`, and those of several into a folder each."""
    runtime, out, names = Runtime(config.train), Path(config.out).expanduser(), task_names(config.tasks)
    view = ModelView(config.model, config.max_length)
    problems = {
        name: runtime.on_main(partial(read_glue, name, config.data, config.classifier_size, view)) for name in names
    }
    folders = {name: out if len(names) == 1 else out / name for name in names}
    sweeps = {name: (problems[name], replace(config, tasks=[name], out=str(folders[name]))) for name in names}

    def run(name: str) -> dict[str, Any]:
        metrics = sweep(*sweeps[name], runtime, name, out)
        for split in (split for split in problems[name].splits if split.startswith(TEST)):
            runtime.on_main(partial(_write_submission, TASKS[name], split, folders[name], out / "submission"))
        return metrics

    if len(names) == 1:
        return {names[0]: run(names[0])}
    with claimed_for_sweeps(config, "tasks", sweeps, runtime):
        results = {name: run(name) for name in names}
        runtime.on_main(lambda: write_json(out / METRICS, results))
    return results


def _write_submission(task: GlueTask, split: str, folder: Path, submission: Path) -> None:
    """The file that the GLUE server expects for a test set."""

    def answer(prediction: dict[str, Any]) -> object:
        if not task.classes:
            return f"{min(max(prediction['score'], 0), 5):.3f}"
        return prediction["label"] if task.tsv_has_names else task.classes.index(prediction["label"])

    lines = [f"{index}\t{answer(one)}\n" for index, one in enumerate(read_predictions(folder, split))]
    submission.mkdir(exist_ok=True)
    name = _MNLI_FILES[split] if task.folder == "MNLI" else task.folder
    write_bytes(submission / f"{name}.tsv", "".join(["index\tprediction\n", *lines]).encode())
