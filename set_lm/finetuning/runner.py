"""One run of a sweep: train with one learning rate and seed, calibrate, score, and write the run's folder."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from set_lm.checkpoints.finding import FINAL
from set_lm.data.examples import Examples
from set_lm.data.splits import TRAIN, VALIDATION
from set_lm.storage.files import write_array, write_json
from set_lm.training.checkpointing import CHECKPOINTS, remove_checkpoints, saved_steps
from set_lm.training.loop import train
from set_lm.training.objective import Objective
from set_lm.training.provenance import public_name, record_stage
from set_lm.training.run_folder import METRICS, claimed, finished_metrics, write_results
from set_lm.training.runtime import Runtime

from .config import FinetuneConfig
from .labelled_data import LabelledData
from .linear_probe import fit_starting_head, needs_refit, refit_head
from .objective import BalancedObjective, TaskObjective, make_training
from .overlaps import with_overlaps
from .recipe import adapts_classifier, class_weights, freezes_embeddings, with_schedule
from .starting_point import starting_model
from .summary import RUNS, write_predictions

_HELD_OUT_LOGITS = "logits.npy"  # all that is kept of a fold's model; it is written last, and marks the fold as done


def finished_run(folder: Path, data: LabelledData) -> dict[str, Any] | None:
    """The metrics in `folder`, if its run has finished. Overlaps that version 0.1.0 missed are added to them."""
    if (stored := finished_metrics(folder)) is None:
        return None
    metrics = with_overlaps(stored, data.overlaps)
    if stored.get("overlaps") != data.overlaps:
        write_json(folder / METRICS, metrics)
    return metrics


def _drop_checkpoints(run: Path) -> None:
    for folder in (run, *run.glob("fold-*")):
        remove_checkpoints(saved_steps(folder), run / FINAL)
        with suppress(OSError):  # there were none, or the folder holds something of the user's
            (folder / CHECKPOINTS).rmdir()


@dataclass
class Runner:
    """Trains and scores the runs of one sweep. The data is tokenized once, when the first run needs it."""

    data: LabelledData
    config: FinetuneConfig
    default_schedule: dict[str, Any]
    runtime: Runtime
    tokenizer: Any
    identity: dict[str, Any]
    stop_file: Path

    @cached_property
    def _encoded(self) -> tuple[dict[str, Examples], list[str]]:
        """The examples of each split that the saved model reads, and notes on what was truncated."""
        encode = partial(self.data.task.encode, self.tokenizer, max_length=self.config.max_length)
        wanted = {name: one for name, one in self.data.splits.items() if name != VALIDATION or not self.data.folds}
        wanted[TRAIN] = self.data.trained_on
        encoded = self.runtime.on_main(lambda: {name: encode(name, split) for name, split in wanted.items()})
        splits = {
            name: one.with_shuffled_tags() if self.data.shuffles_tags else one for name, (one, _) in encoded.items()
        }
        notes = [note for _, split_notes in encoded.values() for note in split_notes]
        for note in notes:
            self.runtime.say(note)
        return splits, notes

    def run(self, out: Path, label: str, lr: float, seed: int) -> dict[str, Any]:
        runtime, name = self.runtime, f"{RUNS}/lr-{lr:g}-seed-{seed}"
        config = replace(self.config, out=str(out / name), seed=seed, seeds=1, train=replace(self.config.train, lr=lr))
        config = with_schedule(config, self.default_schedule)
        with claimed(out / name, self.identity | {"lr": lr, "seed": seed}, config, runtime):
            metrics = runtime.on_main(lambda: finished_run(out / name, self.data))
            metrics = metrics or self._train_and_score(config, f"{label}, lr {lr:g}, seed {seed}")
        return {"folder": name, "lr": lr, "seed": seed, **metrics}

    def _logits(self, model: Any, examples: Examples) -> np.ndarray:
        """They are computed in float32, so that the predictions equal those of `set-lm predict`."""
        return self.runtime.logits(model, examples, self.data.task.logits)

    def _validate(self, model: Any) -> dict[str, float]:
        task, dev = self.data.task, self.data.splits[VALIDATION]
        logits = self._logits(model, self._encoded[0][VALIDATION])
        calibration = task.calibrate(dev, logits)
        return task.score(VALIDATION, task.calibrated(calibration).decode(dev, calibration.logits(logits))).metrics

    def _fit(self, config: FinetuneConfig, examples: Examples, label: str) -> Any:
        """A model trained on `examples`, with its log and checkpoints in `config.out`."""
        data, runtime = self.data, self.runtime
        model = starting_model(config, data, self.tokenizer, config.seed)
        description = data.description + (f", with {data.transfer.description}" if data.transfer else "")
        record_stage(model, "fine-tuning", public_name(config.model), description, config)
        objective: Objective = TaskObjective(model, data.task.loss)
        if freezes_embeddings(config, len(data.trained_on), model.config.hidden_size):
            model.get_input_embeddings().requires_grad_(False)
        if adapts_classifier(config):
            fit_starting_head(model, examples, runtime)
            if (weights := class_weights(examples.labels, model.config.num_labels)) is not None:
                objective = BalancedObjective(model, weights)
        validate = None if data.folds else partial(self._validate, model)
        training = make_training(objective, examples, config, validate)
        runtime.say(f"Fine-tuning {label}: {len(examples):,} examples, {training.steps:,} steps on {runtime}")
        train(training, self.tokenizer, Path(config.out), runtime, "Fine-tuning", self.stop_file)
        # The whole training set decides for each fold too. The folds' logits calibrate the saved model, and a head that
        # was fitted again gives logits of another scale.
        if adapts_classifier(config) and needs_refit(self._encoded[0][TRAIN]):
            refit_head(model, examples, runtime)
        return model

    def _held_out_logits(self, config: FinetuneConfig, number: int, label: str) -> np.ndarray:
        """The logits of the rows of one fold, from a model that was trained on all other rows."""
        runtime, is_held_out, pick = self.runtime, self.data.folds[number - 1], self._encoded[0][TRAIN].picker()
        folder = Path(config.out) / f"fold-{number}"
        config, saved = replace(config, out=str(folder)), folder / _HELD_OUT_LOGITS
        if runtime.on_main(saved.exists):
            return runtime.on_main(lambda: np.load(saved))
        with claimed(folder, self.identity | {"fold": number}, config, runtime):
            count = len(self.data.folds)
            label += f", fold {number} of {count}" if count > 1 else ", without the dev set"
            model = self._fit(config, pick(np.flatnonzero(~is_held_out)), label)
            logits = self._logits(model, pick(np.flatnonzero(is_held_out)))
            runtime.on_main(lambda: write_array(saved, logits))
        return logits

    def _train_and_score(self, config: FinetuneConfig, label: str) -> dict[str, Any]:
        folder, data, (splits, notes) = Path(config.out), self.data, self._encoded
        by_fold = [self._held_out_logits(config, number + 1, label) for number in range(len(data.folds))]
        model = self._fit(config, splits[TRAIN], label + ", on all rows" * bool(by_fold))
        dev_logits = np.concatenate(by_fold) if by_fold else self._logits(model, splits[VALIDATION])
        calibration = data.task.calibrate(data.splits[VALIDATION], dev_logits)
        calibration.fold_into(model)
        task, logits = data.task.calibrated(calibration), {VALIDATION: calibration.logits(dev_logits)}
        logits |= {split: self._logits(model, splits[split]) for split in splits if split not in (TRAIN, VALIDATION)}

        predictions = {split: task.decode(data.splits[split], logits[split]) for split in logits}
        scores = {split: task.score(split, predictions[split]) for split in data.scored_splits}
        metrics: dict[str, Any] = {split: scores[split].metrics for split in scores}
        metrics["details"] = {split: scores[split].details for split in scores}
        metrics |= {"folds": len(data.folds), "overlaps": data.overlaps, "notes": [*data.notes, *notes]}

        def write() -> None:
            for split, answers in predictions.items():
                write_predictions(folder, split, answers)
            write_results(folder, model, self.tokenizer, metrics)
            _drop_checkpoints(folder)

        self.runtime.on_main(write)
        return metrics
