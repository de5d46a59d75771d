"""A run's folder: which run it belongs to, whether that run has finished, and writing the results."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from set_lm.checkpoints.final_model import save_final_model
from set_lm.checkpoints.finding import CONFIG, FINAL
from set_lm.errors import UserError, first_difference
from set_lm.settings.defaults import VALUES_BEFORE_ADDED, current_defaults, dotted
from set_lm.storage.files import locked, read_record, remove, visible_entries, write_bytes, write_json
from set_lm.storage.records import Record

from .config import EXECUTION_SETTINGS
from .runtime import Runtime

IDENTITY, METRICS = "run.json", "metrics.json"
# The part of an identity that holds the fingerprints of a model's files. Two identities are compared on it only if both
# have it: the first release recorded none, and a run can resume without the model that gave it its embeddings.
MODEL_FILES = "model_files"
_SPLIT_SETTINGS = ("dev_share", "split_seed")  # they may differ as long as the examples and their splits are the same


class _RunRecord(Record):
    FORMAT, KIND = 1, "run"

    identity: dict[str, Any]
    defaults: dict[str, Any] | None = None  # the first release recorded none


def plain(config: Any) -> dict[str, Any]:
    """A config dataclass as it reads back from JSON or YAML."""
    return json.loads(json.dumps(asdict(config)))


def identity_of(config: Any, **contents: Any) -> dict[str, Any]:
    """The settings that decide a run's result. `contents` replace paths, which may change, with fingerprints."""
    settings = {name: value for name, value in plain(config).items() if name not in ("out", "dry_run")}
    settings["train"] = {name: value for name, value in settings["train"].items() if name not in EXECUTION_SETTINGS}
    return settings | contents


def read_run(folder: Path) -> dict[str, Any] | None:
    """The record in `run.json`, or None for a folder that holds no run."""
    return _RunRecord.read(folder / IDENTITY) if (folder / IDENTITY).exists() else None


def write_run(folder: Path, record: dict[str, Any]) -> None:
    _RunRecord.write(folder / IDENTITY, record)


def require_claimable(folder: Path, identity: dict[str, Any], may_grow: tuple[str, ...] = ()) -> None:
    """Refuse a folder that holds another run, or other files. This changes nothing in it.

    `may_grow` names the settings, such as a sweep's seeds, whose lists may be longer than when the run started.
    """
    if (record := read_run(folder)) is None:
        if visible_entries(folder):
            raise UserError(f"{folder} holds other files. Choose a new or empty folder for --out.")
        return
    before, now = (dotted(one | {MODEL_FILES: {}}) for one in (record["identity"], identity))
    before |= {name: value for name, value in VALUES_BEFORE_ADDED.items() if name in now and name not in before}
    if before.keys() != now.keys():
        raise UserError(
            f"{folder} holds another kind of run: of another command, or of one GLUE task and not several, or the "
            "reverse. Choose another --out."
        )
    is_open = not (folder / METRICS).exists()  # until there is a summary to overwrite, the lists may also shrink
    grown = {key: now[key] for key in may_grow if is_open or {*before[key]} <= {*now[key]}}
    if before.get("data") == now.get("data"):
        grown |= {key: now[key] for key in _SPLIT_SETTINGS if key in now}
    if change := first_difference(before | grown, now):
        if change.startswith("data was the examples") and "defaults" not in record:
            change += " (set-lm 0.1.0 started it, and may have read or split the same file another way)"
        raise UserError(f"{folder} holds another run: {change}. Choose another --out, or put that setting back.")
    files_before, files_now = record["identity"].get(MODEL_FILES), identity.get(MODEL_FILES)
    if files_before and files_now and files_before != files_now:
        changed = sorted({name for name, _ in files_before.items() ^ files_now.items()})
        raise UserError(
            f"{folder} holds another run: the model that it started from has changed since, in its "
            f"{' and '.join(changed)}. Choose another --out, or put the earlier model back."
        )


def _claim(
    folder: Path, identity: dict[str, Any], config: Any, may_grow: tuple[str, ...], derived_defaults: dict[str, Any]
) -> None:
    require_claimable(folder, identity, may_grow)
    if (record := read_run(folder)) is None:
        defaults = current_defaults(type(config)) | derived_defaults
        write_run(folder, {"identity": identity, "defaults": defaults})
    elif any(record["identity"][key] != identity[key] for key in may_grow):
        remove(folder / METRICS)
        write_run(folder, record | {"identity": identity})
    if not (folder / METRICS).exists():
        write_bytes(folder / CONFIG, yaml.safe_dump(plain(config), sort_keys=False).encode())


@contextmanager
def claimed(
    folder: Path,
    identity: dict[str, Any],
    config: Any,
    runtime: Runtime,
    may_grow: tuple[str, ...] = (),
    derived_defaults: dict[str, Any] | None = None,
) -> Iterator[None]:
    """Hold `folder` for this run, unless `require_claimable` refuses it.

    A new run records the defaults of this release, along with `derived_defaults`, which the job has worked out.
    """
    with ExitStack() as stack:
        runtime.on_main(lambda: stack.enter_context(locked(folder)))
        runtime.on_main(lambda: _claim(folder, identity, config, may_grow, derived_defaults or {}))
        yield


def finished_metrics(folder: Path) -> dict[str, Any] | None:
    """The metrics of a finished run, or else None. `metrics.json` is written last, so it marks the end."""
    return read_record(folder / METRICS) if (folder / METRICS).exists() and (folder / FINAL).is_dir() else None


def write_results(folder: Path, model: Any, tokenizer: Any, metrics: dict[str, Any]) -> None:
    """Write `final/`, and then `metrics.json`."""
    remove(folder / METRICS)
    save_final_model(folder / FINAL, model, tokenizer)
    write_json(folder / METRICS, metrics)
