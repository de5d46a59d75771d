"""A later release may add settings and change defaults and presets. Runs that exist go on as they started."""

import shutil
from dataclasses import field, make_dataclass, replace
from pathlib import Path

import pytest
import yaml

from set_lm.cli.commands import COMMANDS
from set_lm.cli.request import first_release_defaults
from set_lm.finetuning.config import ClassifyConfig, FinetuneSchedule
from set_lm.settings import presets
from set_lm.settings.defaults import VALUES_BEFORE_ADDED, current_defaults
from set_lm.training.config import EXECUTION_SETTINGS
from tests.helpers import contents, read_json


@pytest.mark.parametrize("name", [name for name, command in COMMANDS.items() if command.is_run])
def test_every_added_setting_says_what_older_runs_did(name):
    today, first = current_defaults(COMMANDS[name].config), first_release_defaults(name)
    added = today["settings"].keys() - first["settings"].keys() - {f"train.{one}" for one in EXECUTION_SETTINGS}
    assert added <= VALUES_BEFORE_ADDED.keys(), "Put the value that gives the earlier behaviour in VALUES_BEFORE_ADDED."
    assert first["settings"].keys() <= today["settings"].keys(), "Runs that hold a removed setting would be refused."


def started_by(release, command, cli):
    """Return the command of a run in the archive, or start the same run with today's code and return that."""
    if release == "first":
        return command.split()
    arguments = [*command.split(), "--out", "todays"]
    cli(*arguments)
    return arguments


@pytest.mark.parametrize("release", ["first", "today"])
def test_a_run_keeps_its_preset_when_that_changes(cli, expected, release, tmp_path, monkeypatch):
    command = started_by(release, expected["commands"]["stopped-pretraining"], cli)
    metrics = expected["metrics"]["stopped-pretraining"] if release == "first" else read_json("todays/metrics.json")
    monkeypatch.setattr(presets, "CONFIGS", shutil.copytree(presets.CONFIGS, tmp_path / "configs"))
    preset = presets.presets("pretrain")["set-6m"]
    preset.write_text(yaml.safe_dump({"objective": {"mask_rate": 0.4, "max_length": 64}, "train": {"lr": 0.5}}))
    Path("mine.yaml").write_text("objective: {mask_rate: 0.4}")

    assert "train.lr was 0.003 and is now 0.5" in cli(*command, "--train.lr", 0.5, fails=True)
    assert "mask_rate was 0.3 and is now 0.4" in cli(*command, "--config", "mine.yaml", fails=True)
    assert "dropout was 0.0 and is now 0.1" in cli(*command, "--config", "paper-6m", fails=True)
    without_steps = " ".join(command).replace("--train.steps 40 ", "").split()
    assert "train.steps was 40 and is now 40000" in cli(*without_steps, fails=True)
    assert "train.steps was 40 and is now 39" in cli(*command, "--train.steps", 39, fails=True)
    for same_preset in ([], ["--config", "set-6m"], [f"--config={preset}"]):
        cli(*command, *same_preset)
    assert read_json(f"{command[-1]}/metrics.json")["validation"] == pytest.approx(metrics["validation"], abs=1e-3)

    cli(*command, "--out", "new", "--train.steps", 1)
    assert yaml.safe_load(Path("new/config.yaml").read_text())["objective"]["mask_rate"] == 0.4


@pytest.mark.parametrize("release", ["first", "today"])
def test_a_run_outlives_added_settings_and_changed_defaults(cli, expected, release, monkeypatch):
    command = started_by(release, expected["commands"]["classifier"], cli)
    options = {"frozen": True, "kw_only": True}
    in_train = [("averaging", float, 0.9), ("warmup", float, 0.3)]
    schedule = make_dataclass("Schedule", in_train, bases=(FinetuneSchedule,), **options)
    at_top = [("pooling", str, "mean"), ("max_length", int, 64), ("train", schedule, field(default_factory=schedule))]
    later = make_dataclass("Later", at_top, bases=(ClassifyConfig,), **options)
    monkeypatch.setitem(COMMANDS, "finetune classify", replace(COMMANDS["finetune classify"], config=later))
    monkeypatch.setitem(VALUES_BEFORE_ADDED, "pooling", "first")
    monkeypatch.setitem(VALUES_BEFORE_ADDED, "train.averaging", 0.0)

    out = Path(command[-1])
    cli(*command)
    before = contents(out)
    assert "pooling was first and is now mean" in cli(*command, "--pooling", "mean", fails=True)
    assert "train.warmup was 0.1 and is now 0.3" in cli(*command, "--train.warmup=0.3", fails=True)
    cli("finetune", "classify", "--config", out / "config.yaml")
    assert contents(out) == before
    for _ in range(2):
        cli(*command, "--seeds", 2)
    added = yaml.safe_load((out / "runs/lr-0.03-seed-1/config.yaml").read_text())
    assert (added["pooling"], added["max_length"]) == ("first", 256)
    assert (added["train"]["averaging"], added["train"]["warmup"]) == (0, 0.1)


def test_a_comparison_keeps_its_default_rate_also_for_an_added_variant(cli, expected, monkeypatch):
    command = started_by("today", expected["commands"]["comparison"], cli)
    monkeypatch.setattr("set_lm.finetuning.sweep.default_rate", lambda width, config: 0.5)
    cli(*command, "--variants", "none", "pos-add-input")
    assert [variant["lr"] for variant in read_json("todays/metrics.json")["variants"].values()] == [0.03] * 3
