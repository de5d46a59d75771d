"""Fine-tuning for each learning rate and seed, and the summary of all of them. Finished cells are not run again."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from set_lm.checkpoints.final_model import install_model
from set_lm.checkpoints.finding import FINAL
from set_lm.checkpoints.loading import file_fingerprints, load_config, model_fingerprint
from set_lm.data.batches import Examples, LazyExamples
from set_lm.data.encoding import real_logits
from set_lm.data.splits import TRAIN, VALIDATION
from set_lm.errors import UserError
from set_lm.storage.files import write_bytes, write_json
from set_lm.tasks.task import Prediction, Problem
from set_lm.training.checkpointing import CHECKPOINTS, WEIGHTS, remove_checkpoints, saved_steps
from set_lm.training.log import LOG, PLOT
from set_lm.training.loop import STOP_FILE, train
from set_lm.training.provenance import public_name, record_stage
from set_lm.training.run_folder import (
    METRICS,
    MODEL_FILES,
    claimed,
    finished_metrics,
    identity_of,
    read_run,
    require_claimable,
    write_results,
)
from set_lm.training.runtime import Runtime

from .config import FinetuneConfig, default_rate
from .figures import confusion_picture
from .objective import make_training
from .overlaps import with_overlaps
from .variant import change_since_training, starting_model, starting_tokenizer

CELLS = "runs"
_RATES = "rate_by_width"  # among the defaults that a run records
# These only say how the data was read, and its fingerprint stands for them.
_READING_SETTINGS = ("dev", "test", "text_column", "pair_column", "label_column", "encoding", "hub_config", "variants")


def read_predictions(folder: Path, split: str) -> list[Prediction]:
    return list(map(json.loads, (folder / f"predictions-{split}.jsonl").read_bytes().splitlines()))


def _default_rates(configs: Iterable[FinetuneConfig], job_folder: Path) -> dict[str, float]:
    """By the model's width, the rate for a command that names none. A job keeps those that it started with."""
    widths = {load_config(config.model).hidden_size for config in configs}
    recorded = (read_run(job_folder) or {}).get("defaults", {}).get(_RATES, {})
    return {str(width): recorded.get(str(width), default_rate(width)) for width in widths}


def _grid(config: FinetuneConfig, job_folder: Path) -> dict[str, list]:
    """What a folder's runs differ in. A later command may add to both."""
    rates = config.train.named_rates() or list(_default_rates([config], job_folder).values())
    return {"train.lr": rates, "seeds": list(range(config.seed, config.seed + config.seeds))}


def _identity(problem: Problem, config: FinetuneConfig) -> dict[str, Any]:
    """What a folder's runs share."""
    model, data = f"the weights {model_fingerprint(config.model)}", f"the examples {problem.fingerprint}"
    identity = identity_of(config, model=model, data=data) | {MODEL_FILES: file_fingerprints(config.model)}
    del identity["train"]["lr"]
    return {name: value for name, value in identity.items() if name not in ("seed", "seeds", *_READING_SETTINGS)}


def _require_resumable(config: FinetuneConfig, identity: dict[str, Any], grid: dict[str, list]) -> None:
    """Refuse the folder of a sweep that is another's, and change nothing.

    The first release recorded no fingerprint of the base's config and tokenizer, but its saved models show both.
    """
    out = Path(config.out).expanduser()
    require_claimable(out, identity | grid, tuple(grid))
    if (record := read_run(out)) is None or MODEL_FILES in record["identity"]:
        return
    saved = sorted(weights.parent for weights in out.glob(f"{CELLS}/*/{FINAL}/{WEIGHTS}"))
    saved += [step for cell in sorted(out.glob(f"{CELLS}/*")) for step in saved_steps(cell)]
    if saved and (change := change_since_training(config.model, str(saved[0].absolute()))):
        raise UserError(f"{out} holds another run than {config.model} now gives: {change}. Choose another --out.")


@contextmanager
def claimed_for_sweeps(
    config: FinetuneConfig, kind: str, sweeps: Mapping[str, tuple[Problem, FinetuneConfig]], runtime: Runtime
) -> Iterator[None]:
    """Hold the folder of a job of several sweeps. One that would be refused is refused before anything changes."""
    out = Path(config.out).expanduser()
    grid = runtime.on_main(lambda: _grid(config, out))
    identity = {kind: list(sweeps), **grid}

    def check() -> None:
        for problem, inner in sweeps.values():
            _require_resumable(inner, _identity(problem, inner), _grid(inner, out))

    runtime.on_main(check)
    rates = runtime.on_main(lambda: _default_rates((inner for _, inner in sweeps.values()), out))
    with claimed(out, identity, config, runtime, may_grow=tuple(identity), derived_defaults={_RATES: rates}):
        yield


def sweep(
    problem: Problem, config: FinetuneConfig, runtime: Runtime, label: str, job_folder: Path | None = None
) -> dict[str, Any]:
    """Leave the best run's model, log and predictions in `config.out`, and return the summary."""
    out = Path(config.out).expanduser()
    job = job_folder or out
    identity, grid = runtime.on_main(lambda: (_identity(problem, config), _grid(config, job)))
    runtime.on_main(lambda: _require_resumable(config, identity, grid))
    rates = runtime.on_main(lambda: _default_rates([config], job))
    config = replace(config, train=replace(config.train, lr=grid["train.lr"]))
    tokenizer = starting_tokenizer(config, problem)
    cells = _Cells(problem, config, runtime, tokenizer, identity, job / STOP_FILE)

    with claimed(out, identity | grid, config, runtime, may_grow=tuple(grid), derived_defaults={_RATES: rates}):
        if summary := runtime.on_main(lambda: _finished_metrics(out, problem)):
            return summary
        for note in (*problem.notes, *problem.overlaps):
            runtime.say(note)
        runs = [cells.run(out, label, lr, seed) for lr in grid["train.lr"] for seed in grid["seeds"]]
        return runtime.on_main(lambda: _summarize(problem, runs, out))


def _finished_metrics(folder: Path, problem: Problem) -> dict[str, Any] | None:
    """Those of a finished run. If they do not name the overlaps between its splits yet, the file gets them too."""
    if (stored := finished_metrics(folder)) is None:
        return None
    metrics = with_overlaps(stored, problem.overlaps)
    if stored.get("overlaps", []) != problem.overlaps:
        write_json(folder / METRICS, metrics)
    return metrics


@dataclass
class _Cells:
    problem: Problem
    config: FinetuneConfig
    runtime: Runtime
    tokenizer: Any
    identity: dict[str, Any]
    stop_file: Path

    @cached_property
    def _encoded(self) -> tuple[dict[str, Examples], list[str]]:
        splits, notes = self.runtime.on_main(lambda: self.problem.encode(self.tokenizer, self.config.max_length))
        for note in notes:
            self.runtime.say(note)
        return splits, notes

    def run(self, out: Path, label: str, lr: float, seed: int) -> dict[str, Any]:
        runtime, name = self.runtime, f"{CELLS}/lr-{lr:g}-seed-{seed}"
        config = replace(self.config, out=str(out / name), seed=seed, seeds=1, train=replace(self.config.train, lr=lr))
        with claimed(out / name, self.identity | {"lr": lr, "seed": seed}, config, runtime):
            metrics = runtime.on_main(lambda: _finished_metrics(out / name, self.problem))
            metrics = metrics or self._train(config, f"{label}, lr {lr:g}, seed {seed}", lr)
        return {"folder": name, "lr": lr, "seed": seed, **metrics}

    def _predict(self, model: Any, split: str) -> list[Prediction]:
        """In float32, as `set-lm predict` does."""
        examples = self._encoded[0][split]
        logits = self.runtime.evaluate(
            model, LazyExamples(examples.lengths, examples.picker()), partial(real_logits, model)
        )
        return self.problem.decode(split, np.concatenate(logits))

    def _validate(self, model: Any) -> dict[str, float]:
        return self.problem.scores(VALIDATION, self._predict(model, VALIDATION))

    def _train(self, config: FinetuneConfig, label: str, lr: float) -> dict[str, Any]:
        folder = Path(config.out)
        problem, runtime, (splits, notes) = self.problem, self.runtime, self._encoded
        model = starting_model(config, problem, self.tokenizer, config.seed)
        record_stage(model, "fine-tuning", public_name(config.model), problem.description, config)
        task = make_training(problem, model, splits[TRAIN], config, lr, partial(self._validate, model))
        runtime.say(f"Fine-tuning {label}: {len(splits[TRAIN]):,} examples, {task.steps:,} steps on {runtime}")
        train(task, self.tokenizer, folder, runtime, "Fine-tuning", self.stop_file)

        predictions = {split: self._predict(model, split) for split in splits if split != TRAIN}
        metrics: dict[str, Any] = {split: problem.scores(split, predictions[split]) for split in problem.scored_splits}
        metrics["details"] = {split: problem.details(split, predictions[split]) for split in problem.scored_splits}
        metrics |= {"overlaps": problem.overlaps, "notes": [*problem.notes, *notes]}

        def write() -> None:
            for split, lines in predictions.items():
                write_bytes(
                    folder / f"predictions-{split}.jsonl", "".join(json.dumps(x) + "\n" for x in lines).encode()
                )
            write_results(folder, model, self.tokenizer, metrics)
            remove_checkpoints(saved_steps(folder), folder / FINAL)
            with suppress(OSError):  # there were none, or the folder holds something of the user's
                (folder / CHECKPOINTS).rmdir()

        runtime.on_main(write)
        return metrics


def _summarize(problem: Problem, runs: list[dict[str, Any]], out: Path) -> dict[str, Any]:
    """Scores are means over the seeds, at the rate whose mean on the dev set is best."""
    by_rate = {run["lr"]: [other for other in runs if other["lr"] == run["lr"]] for run in runs}
    chosen = max(by_rate.values(), key=lambda group: sum(run[VALIDATION][problem.metric] for run in group))
    best = max(chosen, key=lambda run: run[VALIDATION][problem.metric])
    splits = problem.scored_splits

    def over_seeds(statistic: Any) -> dict[str, dict[str, float]]:
        return {s: {metric: float(statistic([run[s][metric] for run in chosen])) for metric in best[s]} for s in splits}

    summary = {
        **over_seeds(np.mean),
        "spread": over_seeds(partial(np.std, ddof=1)) if len(chosen) > 1 else None,
        "majority_baseline": {split: problem.scores(split, problem.majority(split)) for split in splits},
        "overlaps": problem.overlaps,
        "metric": problem.metric,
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
    install_model(source / FINAL, out / FINAL, earlier_sources=list(out.glob(f"{CELLS}/*/{FINAL}")))
    for file in (*source.glob("predictions-*.jsonl"), source / LOG, source / PLOT):
        write_bytes(out / file.name, file.read_bytes())
    for split, details in best["details"].items():
        if "confusion" in details:
            write_bytes(out / f"confusion-{split}.png", confusion_picture(**details["confusion"]))
    write_json(out / METRICS, summary)
    return summary
