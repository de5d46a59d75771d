"""A run's folder: whose it is, whether it has finished, and what it leaves."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from set_lm.support.errors import UserError, first_difference
from set_lm.support.files import atomic, locked, read_record, remove, visible_entries, write_bytes, write_json
from set_lm.support.models import FINAL

from .checkpoints import write_model
from .config import EXECUTION_SETTINGS
from .runtime import Runtime

FORMAT_VERSION = 1
IDENTITY, CONFIG, METRICS = "run.json", "config.yaml", "metrics.json"


def plain(config: Any) -> dict[str, Any]:
    """A config dataclass as it reads back from JSON or YAML."""
    return json.loads(json.dumps(asdict(config)))


def identity_of(config: Any, **contents: Any) -> dict[str, Any]:
    """What decides a run's result. `contents` put fingerprints in the place of paths, which may change."""
    settings = {name: value for name, value in plain(config).items() if name not in ("out", "dry_run")}
    settings["train"] = {name: value for name, value in settings["train"].items() if name not in EXECUTION_SETTINGS}
    return settings | contents


def require_claimable(folder: Path, identity: dict[str, Any], may_grow: tuple[str, ...] = ()) -> None:
    """Refuse a folder that is another's, and change nothing. Lists in `may_grow` may have gained members."""
    if not (folder / IDENTITY).exists():
        if visible_entries(folder):
            raise UserError(f"{folder} holds other files. Choose a new or empty folder for --out.")
        return
    record = read_record(folder / IDENTITY, "format_version")
    if record["format_version"] > FORMAT_VERSION:
        raise UserError(f"{folder} has run format {record['format_version']}; upgrade set-lm to read it.")
    before = record["identity"]
    if before.keys() != identity.keys():
        raise UserError(
            f"{folder} holds another kind of run: of another command, or of one GLUE task and not several, or the "
            "reverse. Choose another --out."
        )
    is_open = not (folder / METRICS).exists()  # with no summary to overwrite, members may also go
    grown = {key: identity[key] for key in may_grow if is_open or {*before[key]} <= {*identity[key]}}
    if change := first_difference(before | grown, identity):
        raise UserError(f"{folder} holds another run: {change}. Choose another --out, or put that setting back.")


def _claim(folder: Path, identity: dict[str, Any], config: Any, may_grow: tuple[str, ...]) -> None:
    require_claimable(folder, identity, may_grow)
    record = {"format_version": FORMAT_VERSION, "identity": identity}
    if not (folder / IDENTITY).exists() or read_record(folder / IDENTITY) != record:
        remove(folder / METRICS)
        write_json(folder / IDENTITY, record)
    if not (folder / METRICS).exists():
        write_bytes(folder / CONFIG, yaml.safe_dump(plain(config), sort_keys=False).encode())


@contextmanager
def claimed(
    folder: Path, identity: dict[str, Any], config: Any, runtime: Runtime, may_grow: tuple[str, ...] = ()
) -> Iterator[None]:
    """Hold `folder` for this run, unless `require_claimable` refuses it."""
    with ExitStack() as stack:
        runtime.on_main(lambda: stack.enter_context(locked(folder)))
        runtime.on_main(lambda: _claim(folder, identity, config, may_grow))
        yield


def finished_metrics(folder: Path) -> dict[str, Any] | None:
    """`metrics.json` is written last, so it marks a finished run."""
    return read_record(folder / METRICS) if (folder / METRICS).exists() and (folder / FINAL).is_dir() else None


def write_results(folder: Path, model: Any, tokenizer: Any, metrics: dict[str, Any]) -> None:
    remove(folder / METRICS)
    remove(folder / FINAL)
    with atomic(folder / FINAL) as final:
        weights = {name: parameter.detach().to("cpu", copy=True) for name, parameter in model.named_parameters()}
        write_model(final, model, tokenizer, weights)
    write_json(folder / METRICS, metrics)
