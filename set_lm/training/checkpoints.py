"""Checkpoints: atomic folders of safetensors and JSON. Reading one runs no code from it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from set_lm.support.errors import UserError
from set_lm.support.files import (
    PARTIAL,
    atomic,
    checksum,
    digest_of,
    read_json,
    remove,
    remove_abandoned,
    visible_entries,
    write_json,
)
from set_lm.support.models import save_tokenizer
from set_lm.support.progress import say

FORMAT_VERSION = 1
CHECKPOINTS = "checkpoints"
WEIGHTS, _STATE, _MOMENTS = "model.safetensors", "state.json", "optimizer.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    state: dict[str, Any]

    def weights(self) -> dict[str, Tensor]:
        return load_file(self.folder / WEIGHTS)

    def moments(self) -> dict[str, Tensor]:
        return load_file(self.folder / _MOMENTS)


def _save_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    try:
        save_file(tensors, path, metadata={"format": "pt"})
    except SafetensorError as error:  # its name for a full disk
        raise OSError(str(error)) from error


def write_model(folder: Path, model: Any, tokenizer: Any, weights: dict[str, Tensor]) -> None:
    """What `from_pretrained` reads."""
    write_weights(folder, model, weights)
    save_tokenizer(tokenizer, folder)


def write_weights(folder: Path, model: Any, weights: dict[str, Tensor]) -> None:
    """With their config, into a new folder."""
    folder.mkdir()
    model.config.architectures, model.config.dtype = [type(model).__name__], "float32"
    model.config.save_pretrained(folder)
    _save_tensors(weights, folder / WEIGHTS)
    (folder / WEIGHTS).chmod((folder / "config.json").stat().st_mode)  # safetensors makes its files private


def saved_steps(run_folder: Path) -> list[Path]:
    """The folders of a run's checkpoints, newest first. A user's copy under another name is none of them."""
    return sorted((run_folder / CHECKPOINTS).glob("step-" + 9 * "[0-9]"), reverse=True)


def remove_checkpoints(folders: list[Path], model: Path) -> None:
    """One that holds more than its state and files like those in `model` stays, since the user put something there."""
    ours = {*visible_entries(model), _STATE, _MOMENTS}
    for folder in folders:
        if ours.issuperset(visible_entries(folder)):
            remove(folder.rename(folder.with_name(f".{folder.name}{PARTIAL}")))  # a kill leaves no half of a checkpoint


class Checkpoints:
    def __init__(self, run_folder: Path, keep: int) -> None:
        self._folder, self._keep = run_folder / CHECKPOINTS, keep

    def save(
        self, state: dict[str, Any], model: Any, tokenizer: Any, weights: dict[str, Tensor], moments: dict[str, Tensor]
    ) -> None:
        self._folder.mkdir(exist_ok=True)
        newest = self._folder / f"step-{state['step']:09d}"
        with atomic(newest) as folder:
            write_model(folder, model, tokenizer, weights)
            _save_tensors(moments, folder / _MOMENTS)
            state = {**state, "checksums": {name: checksum(folder / name) for name in (WEIGHTS, _MOMENTS)}}
            write_json(folder / _STATE, {"format_version": FORMAT_VERSION, "state": state, "digest": digest_of(state)})
        remove_checkpoints(saved_steps(self._folder.parent)[self._keep :], newest)

    def newest(self) -> Checkpoint | None:
        """The newest that is whole. Damaged newer ones are set aside."""
        remove_abandoned(self._folder)
        damaged: list[Path] = []
        for folder in saved_steps(self._folder.parent):
            if (state := _whole_state(folder)) is None:
                damaged.append(folder)
                continue
            for bad in damaged:
                say(f"The checkpoint {bad} is damaged; falling back to {folder.name}")
                remove(bad.with_suffix(".damaged"))
                bad.rename(bad.with_suffix(".damaged"))
            return Checkpoint(folder, state)
        if damaged:
            raise UserError(
                f"Every checkpoint in {self._folder} is damaged. Restore one, or delete them to start over."
            )
        return None


def _whole_state(folder: Path) -> dict[str, Any] | None:
    try:
        record = read_json(folder / _STATE)
        version = record["format_version"]
        if version <= FORMAT_VERSION:
            state = record["state"]
            is_whole = record["digest"] == digest_of(state)
            return state if is_whole and all(checksum(folder / n) == c for n, c in state["checksums"].items()) else None
    except (UserError, FileNotFoundError, KeyError, TypeError):
        return None
    raise UserError(f"{folder} has checkpoint format {version}; upgrade set-lm to read it.")
