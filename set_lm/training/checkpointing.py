"""The checkpoints that a run resumes from. They hold only safetensors and JSON, so reading one runs no code."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor

from set_lm.checkpoints.saving import WEIGHTS, save_tensors, write_model
from set_lm.errors import UserError
from set_lm.progress import say
from set_lm.storage.files import PARTIAL, atomic, checksum, digest_of, remove, remove_abandoned, visible_entries
from set_lm.storage.records import NewerFormat, Record, Schema

from .objective import Objective

CHECKPOINTS = "checkpoints"
_STATE, _MOMENTS = "state.json", "optimizer.safetensors"


class _State(Schema):
    checksums: dict[str, str]  # by file name


class _StateRecord(Record):
    FORMAT, KIND = 2, "checkpoint"

    state: _State
    digest: str  # of the state


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    state: dict[str, Any]

    def restore_weights(self, objective: Objective) -> None:
        objective.model.load_state_dict(load_file(self.folder / WEIGHTS), strict=False)  # tied weights are stored once
        with safe_open(self.folder / _MOMENTS, "pt") as file:
            for name, parameter in objective.own_parameters().items():
                parameter.detach().copy_(file.get_tensor(name))

    def loss_window(self, losses: int) -> list[float]:
        """The sum of each loss since the last line of the log, followed by the count of each."""
        window = self.state["window"]
        if len(window) == 4 and losses == 1:  # format 1 always held two losses, and fine-tuning left one at zero
            return [sum(window[:2]), sum(window[2:])]
        return window

    def moments(self) -> dict[str, Tensor]:
        return load_file(self.folder / _MOMENTS)


def saved_steps(run_folder: Path) -> list[Path]:
    """The folders of a run's checkpoints, newest first. A user's copy under another name is ignored."""
    return sorted((run_folder / CHECKPOINTS).glob("step-" + 9 * "[0-9]"), reverse=True)


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.removeprefix("step-"))


def is_intact(checkpoint: Path) -> bool:
    return _intact_state(checkpoint) is not None


def remove_checkpoints(folders: list[Path], model: Path) -> None:
    """Remove checkpoints, except those where the user added a file. `model` shows which files a saved model has."""
    ours = {*visible_entries(model), _STATE, _MOMENTS}
    for folder in folders:
        if ours.issuperset(visible_entries(folder)):
            remove(folder.rename(folder.with_name(f".{folder.name}{PARTIAL}")))  # so a kill leaves no half checkpoint


class Checkpoints:
    def __init__(self, run_folder: Path, keep: int, lasting_step: int | None = None) -> None:
        """The `keep` newest are kept, and so is the last one up to `lasting_step`."""
        self._folder, self._keep, self._lasting_step = run_folder / CHECKPOINTS, keep, lasting_step or 0

    def save(
        self,
        state: dict[str, Any],
        objective: Objective,
        tokenizer: Any,
        weights: dict[str, Tensor],
        moments: dict[str, Tensor],
    ) -> None:
        self._folder.mkdir(exist_ok=True)
        newest = self._folder / f"step-{state['step']:09d}"
        with atomic(newest) as folder:
            # The objective's own weights go with the optimizer's state, so that the folder still works as a model.
            own = {name: weights[name] for name in objective.own_parameters()}
            write_model(
                folder, objective.model, tokenizer, {name: one for name, one in weights.items() if name not in own}
            )
            save_tensors(moments | own, folder / _MOMENTS)
            state = {**state, "checksums": {name: checksum(folder / name) for name in (WEIGHTS, _MOMENTS)}}
            _StateRecord.write(folder / _STATE, {"state": state, "digest": digest_of(state)})
        saved = saved_steps(self._folder.parent)
        lasting = next((folder for folder in saved if step_of(folder) <= self._lasting_step), None)
        remove_checkpoints([folder for folder in saved[self._keep :] if folder != lasting], newest)

    def newest(self) -> Checkpoint | None:
        """The newest intact checkpoint. Newer ones, which are damaged, are renamed to `.damaged`."""
        remove_abandoned(self._folder)
        damaged: list[Path] = []
        for folder in saved_steps(self._folder.parent):
            if (state := _intact_state(folder)) is None:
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


def _intact_state(folder: Path) -> dict[str, Any] | None:
    """The checkpoint's state, or None if any of its files is damaged or missing."""
    try:
        record = _StateRecord.read(folder / _STATE)
        state = record["state"]
        files_match = (checksum(folder / name) == expected for name, expected in state["checksums"].items())
        return state if record["digest"] == digest_of(state) and all(files_match) else None
    except NewerFormat:
        raise
    except (UserError, FileNotFoundError):
        return None
