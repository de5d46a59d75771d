"""Reading the data that a finished run was trained on again, from where its `config.yaml` says."""

from pathlib import Path
from typing import Any

from yaml import YAMLError

from set_lm.checkpoints.finding import CONFIG, FINAL, model_folder
from set_lm.errors import UserError
from set_lm.finetuning.config import BioConfig, ClassifyConfig, GlueConfig
from set_lm.finetuning.labelled_data import LabelledData
from set_lm.finetuning.readers import read_data
from set_lm.hub import HUB_PREFIX
from set_lm.progress import say, silenced
from set_lm.settings.defaults import VALUES_BEFORE_ADDED, current_defaults, dotted
from set_lm.settings.options import build_config, load_yaml
from set_lm.training.run_folder import read_run

_DATA_SETTINGS = ("data", "dev", "test")


class Unavailable(Exception):
    """The training data cannot be had. The message says why."""


def training_data_of(model: str) -> LabelledData:
    """The splits of the run that made `model`, if they are still exactly what they were."""
    folder = model_folder(model, with_weights=False).resolve()
    run = folder.parent
    if folder.name != FINAL or not (run / CONFIG).is_file() or (record := read_run(run)) is None:
        raise Unavailable("the model is not in the folder of the run that trained it")
    say(f"Reading the data that {run / CONFIG} names")
    try:
        with silenced():  # what the readers say would be taken to be about the data that is scored
            data = read_data(_config_of(run))
    except (UserError, OSError) as error:
        say(f"That failed: {error}")
        raise Unavailable("the run's data can no longer be read where its config.yaml says") from error
    if data.fingerprint not in str(record["identity"].get("data")).split():
        raise Unavailable("the run's data has changed since it was trained")
    return data


def _config_of(run: Path) -> Any:
    try:
        saved = load_yaml((run / CONFIG).read_text("utf-8"))
    except (ValueError, YAMLError) as error:
        raise UserError(f"{run / CONFIG} is damaged.") from error
    if not isinstance(saved, dict) or not {"data", "out"} <= saved.keys():
        raise UserError(f"{run / CONFIG} does not hold the settings of a fine-tuning job.")
    kind = GlueConfig if "tasks" in saved else BioConfig if "split_seed" in saved else ClassifyConfig
    values = current_defaults(kind)["settings"] | VALUES_BEFORE_ADDED | dotted(saved)
    for name in _DATA_SETTINGS:
        if (path := values.get(name)) and not path.startswith(HUB_PREFIX):
            values[name] = _as_from_here(path, run, Path(saved["out"]))
    # The run's own tokenizer splits the data as the base model's did, and that model may be gone.
    return build_config(kind, values | {"model": str(run), "out": str(run)})


def _as_from_here(path: str, run: Path, out: Path) -> str:
    """Relative paths start at the folder in which the job was started. A relative `out` shows which that was."""
    depth = len(out.parts)
    if not out.is_absolute() and depth and run.parts[-depth:] == out.parts:
        from_there = run.parents[depth - 1] / path
        return str(from_there) if from_there.exists() else path
    return path
