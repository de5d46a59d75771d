"""A sweep: one fine-tuning run for each learning rate and seed, and their summary. Finished runs are not repeated."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from set_lm.checkpoints.finding import FINAL
from set_lm.checkpoints.loading import file_fingerprints, load_config, model_fingerprint
from set_lm.data.batches import Examples, LazyExamples
from set_lm.data.splits import TRAIN, VALIDATION
from set_lm.errors import UserError
from set_lm.storage.files import write_bytes, write_json
from set_lm.tasks.task import Answer
from set_lm.training.checkpointing import CHECKPOINTS, WEIGHTS, remove_checkpoints, saved_steps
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
from .labelled_data import LabelledData
from .objective import make_training
from .overlaps import with_overlaps
from .starting_point import change_since_training, starting_model, starting_tokenizer
from .summary import RUNS, summarize

_RATES = "rate_by_width"  # the key under which `run.json` records the default learning rates
# These say only how the data was read. The data's fingerprint covers them, so they are no part of a run's identity.
_READING_SETTINGS = (
    *("dev", "test", "text_column", "pair_column", "label_column"),
    *("encoding", "verbatim", "kind", "hub_config", "variants"),
)


def read_predictions(folder: Path, split: str) -> list[Answer]:
    return list(map(json.loads, (folder / f"predictions-{split}.jsonl").read_bytes().splitlines()))


def _default_rates(configs: Iterable[FinetuneConfig], job_folder: Path) -> dict[str, float]:
    """The default learning rate for each model width. A resumed job keeps the defaults that it started with."""
    widths = {load_config(config.model).hidden_size for config in configs}
    recorded = (read_run(job_folder) or {}).get("defaults", {}).get(_RATES, {})
    return {str(width): recorded.get(str(width), default_rate(width)) for width in widths}


def _grid(config: FinetuneConfig, job_folder: Path) -> dict[str, list]:
    """The learning rates and seeds of a sweep. A later command may add to both."""
    rates = config.train.named_rates() or list(_default_rates([config], job_folder).values())
    return {"train.lr": rates, "seeds": list(range(config.seed, config.seed + config.seeds))}


def _identity(data: LabelledData, config: FinetuneConfig) -> dict[str, Any]:
    """The model, data and settings that all runs of a sweep share. Resuming with other ones is refused."""
    weights, examples = f"the weights {model_fingerprint(config.model)}", f"the examples {data.fingerprint}"
    identity = identity_of(config, model=weights, data=examples) | {MODEL_FILES: file_fingerprints(config.model)}
    del identity["train"]["lr"]
    return {name: value for name, value in identity.items() if name not in ("seed", "seeds", *_READING_SETTINGS)}


def _require_resumable(config: FinetuneConfig, identity: dict[str, Any], grid: dict[str, list]) -> None:
    """Refuse `config.out`, without changing it, if it holds a different sweep.

    Version 0.1.0 recorded no fingerprint of the base model's config and tokenizer, so for its folders we compare those
    with a saved model's.
    """
    out = Path(config.out).expanduser()
    require_claimable(out, identity | grid, tuple(grid))
    if (record := read_run(out)) is None or MODEL_FILES in record["identity"]:
        return
    saved = sorted(weights.parent for weights in out.glob(f"{RUNS}/*/{FINAL}/{WEIGHTS}"))
    saved += [step for run in sorted(out.glob(f"{RUNS}/*")) for step in saved_steps(run)]
    if saved and (change := change_since_training(config.model, str(saved[0].absolute()))):
        raise UserError(f"{out} holds another run than {config.model} now gives: {change}. Choose another --out.")


@contextmanager
def claimed_for_sweeps(
    config: FinetuneConfig, kind: str, sweeps: Mapping[str, tuple[LabelledData, FinetuneConfig]], runtime: Runtime
) -> Iterator[None]:
    """Lock the folder of a job with several sweeps. If one cannot be resumed, refuse before writing anything."""
    out = Path(config.out).expanduser()
    grid = runtime.on_main(lambda: _grid(config, out))
    identity = {kind: list(sweeps), **grid}

    def check() -> None:
        for data, inner in sweeps.values():
            _require_resumable(inner, _identity(data, inner), _grid(inner, out))

    runtime.on_main(check)
    rates = runtime.on_main(lambda: _default_rates((inner for _, inner in sweeps.values()), out))
    with claimed(out, identity, config, runtime, may_grow=tuple(identity), derived_defaults={_RATES: rates}):
        yield


def sweep(
    data: LabelledData, config: FinetuneConfig, runtime: Runtime, label: str, job_folder: Path | None = None
) -> dict[str, Any]:
    """Run a sweep, leave its best run's model, log and predictions in `config.out`, and return the summary.

    `job_folder` is the folder of the whole job, if this sweep is one of several.
    """
    out = Path(config.out).expanduser()
    job = job_folder or out
    identity, grid = runtime.on_main(lambda: (_identity(data, config), _grid(config, job)))
    runtime.on_main(lambda: _require_resumable(config, identity, grid))
    rates = runtime.on_main(lambda: _default_rates([config], job))
    config = replace(config, train=replace(config.train, lr=grid["train.lr"]))
    tokenizer = starting_tokenizer(config, data.task)
    runner = _Runner(data, config, runtime, tokenizer, identity, job / STOP_FILE)

    with claimed(out, identity | grid, config, runtime, may_grow=tuple(grid), derived_defaults={_RATES: rates}):
        if summary := runtime.on_main(lambda: _finished_metrics(out, data)):
            return summary
        for note in (*data.notes, *data.overlaps):
            runtime.say(note)
        runs = [runner.run(out, label, lr, seed) for lr in grid["train.lr"] for seed in grid["seeds"]]
        return runtime.on_main(lambda: summarize(data, runs, out))


def _finished_metrics(folder: Path, data: LabelledData) -> dict[str, Any] | None:
    """The metrics in `folder`, if its run has finished. Overlaps that version 0.1.0 missed are added to them."""
    if (stored := finished_metrics(folder)) is None:
        return None
    metrics = with_overlaps(stored, data.overlaps)
    if stored.get("overlaps") != data.overlaps:
        write_json(folder / METRICS, metrics)
    return metrics


@dataclass
class _Runner:
    """Trains and scores the runs of one sweep. The data is tokenized once, when the first run needs it."""

    data: LabelledData
    config: FinetuneConfig
    runtime: Runtime
    tokenizer: Any
    identity: dict[str, Any]
    stop_file: Path

    @cached_property
    def _encoded(self) -> tuple[dict[str, Examples], list[str]]:
        """Each split's examples, and notes on what was truncated."""
        encode = partial(self.data.task.encode, self.tokenizer, max_length=self.config.max_length)
        encoded = self.runtime.on_main(lambda: {name: encode(name, split) for name, split in self.data.splits.items()})
        splits = {name: examples for name, (examples, _) in encoded.items()}
        notes = [note for _, split_notes in encoded.values() for note in split_notes]
        for note in notes:
            self.runtime.say(note)
        return splits, notes

    def run(self, out: Path, label: str, lr: float, seed: int) -> dict[str, Any]:
        runtime, name = self.runtime, f"{RUNS}/lr-{lr:g}-seed-{seed}"
        config = replace(self.config, out=str(out / name), seed=seed, seeds=1, train=replace(self.config.train, lr=lr))
        with claimed(out / name, self.identity | {"lr": lr, "seed": seed}, config, runtime):
            metrics = runtime.on_main(lambda: _finished_metrics(out / name, self.data))
            metrics = metrics or self._train(config, f"{label}, lr {lr:g}, seed {seed}", lr)
        return {"folder": name, "lr": lr, "seed": seed, **metrics}

    def _predict(self, model: Any, split: str) -> list[Answer]:
        """Predictions are made in float32, so that they equal those of `set-lm predict`."""
        examples = self._encoded[0][split]
        lazy = LazyExamples(examples.lengths, examples.picker())
        logits = self.runtime.evaluate(model, lazy, partial(self.data.task.logits, model))
        return self.data.task.decode(self.data.splits[split], np.concatenate(logits))

    def _validate(self, model: Any) -> dict[str, float]:
        return self.data.task.score(VALIDATION, self._predict(model, VALIDATION)).metrics

    def _train(self, config: FinetuneConfig, label: str, lr: float) -> dict[str, Any]:
        folder = Path(config.out)
        data, runtime, (splits, notes) = self.data, self.runtime, self._encoded
        model = starting_model(config, data, self.tokenizer, config.seed)
        record_stage(model, "fine-tuning", public_name(config.model), data.description, config)
        training = make_training(data.task, model, splits[TRAIN], config, lr, partial(self._validate, model))
        runtime.say(f"Fine-tuning {label}: {len(splits[TRAIN]):,} examples, {training.steps:,} steps on {runtime}")
        train(training, self.tokenizer, folder, runtime, "Fine-tuning", self.stop_file)

        predictions = {split: self._predict(model, split) for split in splits if split != TRAIN}
        scores = {split: data.task.score(split, predictions[split]) for split in data.scored_splits}
        metrics: dict[str, Any] = {split: scores[split].metrics for split in scores}
        metrics["details"] = {split: scores[split].details for split in scores}
        metrics |= {"overlaps": data.overlaps, "notes": [*data.notes, *notes]}

        def write() -> None:
            for split, lines in predictions.items():
                text = "".join(json.dumps(line) + "\n" for line in lines)
                write_bytes(folder / f"predictions-{split}.jsonl", text.encode())
            write_results(folder, model, self.tokenizer, metrics)
            remove_checkpoints(saved_steps(folder), folder / FINAL)
            with suppress(OSError):  # there were none, or the folder holds something of the user's
                (folder / CHECKPOINTS).rmdir()

        runtime.on_main(write)
        return metrics
