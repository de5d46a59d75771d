"""Raising `--train.steps` takes a run back to its last checkpoint before the decay, and keeps what came after that.

The plan is written to a file first, and each of its moves can be repeated. So the next start finishes it after a kill.
"""

import shutil
from itertools import count
from pathlib import Path
from typing import Any

from set_lm.checkpoints.finding import CONFIG, FINAL
from set_lm.errors import UserError
from set_lm.progress import say
from set_lm.storage.files import atomic, locked, remove
from set_lm.storage.records import Record
from set_lm.training.checkpointing import CHECKPOINTS, is_intact, saved_steps, step_of
from set_lm.training.config import TrainConfig
from set_lm.training.log import LOG, PLOT
from set_lm.training.run_folder import IDENTITY, METRICS, read_run, require_claimable, write_run

PLAN = "lengthening.json"


class _Plan(Record):
    FORMAT, KIND = 1, "run"

    steps: int  # the new number
    from_step: int  # the checkpoint to go on from
    ending: str  # of the two names that the shorter run is kept under


def lengthen_run(folder: Path, identity: dict[str, Any], schedule: TrainConfig) -> None:
    """If `folder` holds this run with fewer steps, make it the start of the longer one. Otherwise do nothing."""
    if read_run(folder) is None:
        return
    with locked(folder):
        if (folder / PLAN).exists():
            _carry_out_plan(folder)
        record, steps = read_run(folder), identity["train"]["steps"]
        assert record is not None
        if (steps_before := record["identity"].get("train", {}).get("steps") or steps) < steps:
            require_claimable(folder, _with_steps(identity, steps_before))
            from_step = _step_to_go_on_from(folder, schedule.steps_before_decay(steps_before))
            _Plan.write(
                folder / PLAN, {"steps": steps, "from_step": from_step, "ending": _ending(folder, steps_before)}
            )
            say(f"The run in {folder} grows from {steps_before:,} to {steps:,} steps.")
            _carry_out_plan(folder)


def _with_steps(identity: dict[str, Any], steps: int) -> dict[str, Any]:
    return identity | {"train": identity["train"] | {"steps": steps}}


def _step_to_go_on_from(folder: Path, latest: int) -> int:
    checkpoints = saved_steps(folder)
    if usable := next((one for one in checkpoints if step_of(one) <= latest and is_intact(one)), None):
        return step_of(usable)
    if not checkpoints and not (folder / FINAL).exists():
        return 0
    model = folder if (folder / FINAL).exists() else checkpoints[0]
    raise UserError(
        f"The run in {folder} cannot be made longer: its learning rate began to decay after step {latest:,}, and it "
        f"has no intact checkpoint from before then. Choose another --out, and add --model.continue_from {model} to "
        "start from its weights. Or put --train.steps back."
    )


def _ending(folder: Path, steps: int) -> str:
    """`-1000` for a run of 1,000 steps, with a further number if the user has taken one of the names."""
    endings = (f"-{steps}" + f"-{number}" * (number > 1) for number in count(1))
    return next(one for one in endings if not any((folder / (name + one)).exists() for name in (FINAL, "steps")))


def _carry_out_plan(folder: Path) -> None:
    plan, record = _Plan.read(folder / PLAN), read_run(folder)
    assert record is not None
    kept_model, kept_run = folder / (FINAL + plan["ending"]), folder / f"steps{plan['ending']}"
    in_decay = [one for one in saved_steps(folder) if step_of(one) > plan["from_step"]]
    if (in_decay or (folder / FINAL).exists()) and not kept_run.exists():
        with atomic(kept_run) as copy:
            (copy / CHECKPOINTS).mkdir(parents=True)
            for name in (IDENTITY, CONFIG, METRICS, LOG, PLOT):
                if (folder / name).exists():
                    shutil.copy(folder / name, copy)
        say(f"The shorter run's log, scores and later checkpoints are kept in {kept_run}.")
    for checkpoint in in_decay:
        checkpoint.rename(kept_run / CHECKPOINTS / checkpoint.name)
    remove(folder / METRICS)
    if (folder / FINAL).exists():
        (folder / FINAL).rename(kept_model)
        say(f"Its model is kept in {kept_model}.")
    write_run(folder, record | {"identity": _with_steps(record["identity"], plan["steps"])})
    remove(folder / PLAN)
