"""A sweep: one fine-tuning run for each learning rate and seed, and their summary. Finished runs are not repeated."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from set_lm.checkpoints.finding import FINAL
from set_lm.checkpoints.loading import file_fingerprints, load_config, model_fingerprint
from set_lm.errors import UserError
from set_lm.settings.defaults import TEACHER_SETTINGS
from set_lm.training.checkpointing import WEIGHTS, saved_steps
from set_lm.training.run_folder import (
    MODEL_FILES,
    claimed,
    identity_of,
    read_run,
    require_claimable,
)
from set_lm.training.runtime import Runtime
from set_lm.training.stopping import STOP_FILE

from .config import FinetuneConfig
from .labelled_data import LabelledData
from .recipe import default_rate, default_schedule
from .runner import Runner, finished_run
from .starting_point import change_since_training, starting_tokenizer
from .summary import RUNS, summarize

# The keys under which `run.json` records the default learning rates, and the default epochs and batch size.
_RATES, _SCHEDULE = "rate_by_width", "schedule"
# These say only how the data was read. The data's fingerprint covers them, so they are no part of a run's identity.
_READING_SETTINGS = (
    *("dev", "test", "text_column", "pair_column", "label_column", "tag_column"),
    *("encoding", "verbatim", "kind", "hub_config"),
    *("variants", "train_sizes", "margin"),
    *TEACHER_SETTINGS,
)


def _recorded(folder: Path, key: str) -> dict[str, Any]:
    return (read_run(folder) or {}).get("defaults", {}).get(key, {})


def _default_rates(configs: Iterable[FinetuneConfig], job_folder: Path) -> dict[str, float]:
    """The default learning rate for each model width. A resumed job keeps the defaults that it started with."""
    recorded, rates = _recorded(job_folder, _RATES), {}
    for config in configs:
        width = load_config(config.model).hidden_size
        key = f"{width} with a teacher" if config.teacher else str(width)
        rates[key] = recorded.get(key, default_rate(width, config))
    return rates


def _grid(config: FinetuneConfig, job_folder: Path) -> dict[str, list]:
    """The learning rates and seeds of a sweep. A later command may add to both."""
    rates = config.train.named_rates() or list(_default_rates([config], job_folder).values())
    return {"train.lr": rates, "seeds": list(range(config.seed, config.seed + config.seeds))}


def _identity(data: LabelledData, config: FinetuneConfig) -> dict[str, Any]:
    """The model, data and settings that all runs of a sweep share. Resuming with other ones is refused."""
    weights, examples = f"the weights {model_fingerprint(config.model)}", f"the examples {data.fingerprint}"
    examples += f" with the transfer set {data.transfer.fingerprint}" if data.transfer else ""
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
    first_model = next(iter(sweeps.values()))[1].model  # a comparison's own setting may name several
    grid = runtime.on_main(lambda: _grid(replace(config, model=first_model), out))
    identity = {kind: list(sweeps), **grid}

    def check() -> None:
        for data, inner in sweeps.values():
            _require_resumable(inner, _identity(data, inner), _grid(inner, out))

    runtime.on_main(check)
    rates = runtime.on_main(lambda: _default_rates((inner for _, inner in sweeps.values()), out))
    with claimed(out, identity, config, runtime, may_grow=tuple(identity), derived_defaults={_RATES: rates}):
        yield


@contextmanager
def claimed_for_students(
    data: LabelledData, config: FinetuneConfig, sources: dict[str, Any], runtime: Runtime
) -> Iterator[None]:
    """Lock the folder of a job with a teacher. `sources` are the fingerprints of what its transfer set comes from."""
    out = Path(config.out).expanduser()
    identity, grid = runtime.on_main(lambda: (_identity(data, config), _grid(config, out)))
    identity |= grid | sources | {"transfer_words": config.transfer_words}
    rates = runtime.on_main(lambda: _default_rates([config, config.without_teacher()], out))
    with claimed(out, identity, config, runtime, tuple(grid), {_RATES: rates}):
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
    tokenizer = starting_tokenizer(config, data.task, data.splits)
    schedule = default_schedule(config, len(data.trained_on), runtime.processes)
    schedule |= runtime.on_main(lambda: _recorded(out, _SCHEDULE))
    runner = Runner(data, config, schedule, runtime, tokenizer, identity, job / STOP_FILE)

    with claimed(out, identity | grid, config, runtime, tuple(grid), {_RATES: rates, _SCHEDULE: schedule}):
        if summary := runtime.on_main(lambda: finished_run(out, data)):
            return summary
        for note in (*data.notes, *data.overlaps):
            runtime.say(note)
        runs = [runner.run(out, label, lr, seed) for lr in grid["train.lr"] for seed in grid["seeds"]]
        return runtime.on_main(lambda: summarize(data, runs, out))
