"""Nothing is lost: real kills and signals, damaged checkpoints, other runs' folders."""

import shutil
import signal

import pytest
import torch

from set_lm import SetForPreTraining
from set_lm.pretraining.objective import PretrainingObjective
from set_lm.training.log import read_log
from set_lm.training.objective import Loss
from tests.helpers import SET_LM, TINY_PRETRAINING, contents, finish, main, started, wait_until, weights

RECIPE = [
    *TINY_PRETRAINING,
    "--model.dropout",
    0.1,
    "--train.steps",
    120,
    "--train.save_every",
    7,
    "--train.validate_every",
    50,
]


@pytest.fixture
def command(corpus, tmp_path):
    return ["pretrain", "--data", corpus, "--out", tmp_path / "run", *RECIPE]


@pytest.fixture
def calm(cli, corpus, tmp_path):
    cli("pretrain", "--data", corpus, "--out", tmp_path / "calm", *RECIPE)
    return tmp_path / "calm"


def assert_same_run(run, calm):
    assert (run / "final" / "model.safetensors").read_bytes() == (calm / "final" / "model.safetensors").read_bytes()
    ours, theirs = ([line | {"tokens_per_s": 0} for line in read_log(folder)] for folder in (run, calm))
    assert ours == theirs and len(ours) == 12


def unfinish(run):
    shutil.rmtree(run / "final")
    (run / "metrics.json").unlink()


def test_repeated_kills_change_no_bit(cli, command, calm, tmp_path):
    run = tmp_path / "run"
    moments = [
        lambda: len(read_log(run)) >= 2,
        lambda: len(read_log(run)) >= 5 and any(run.glob("checkpoints/.step-*.*.partial")),  # in the middle of a save
        lambda: len(read_log(run)) == 12,
    ]
    for moment in moments:
        with started(*SET_LM, *command) as process:
            wait_until(moment, process)
        assert not (run / "metrics.json").exists()
    cli(*command)
    assert_same_run(run, calm)
    assert sorted(run.glob("checkpoints/*")) == [run / f"checkpoints/step-{step:09}" for step in (49, 105, 112, 119)]


def test_signals_and_the_stop_file_save_and_exit(cli, command, calm, tmp_path):
    run = tmp_path / "run"
    for lines, (number, code) in enumerate(
        [(signal.SIGTERM, 75), (signal.SIGUSR1, 75), (signal.SIGINT, 130), (None, 75)]
    ):
        with started(*SET_LM, *command, "--train.save_every", 1000) as process:
            wait_until(lambda lines=lines: len(read_log(run)) > 2 * lines, process)
            process.send_signal(number) if number else (run / "STOP").touch()
            output = finish(process, code)
        assert "Stopped and saved" in output and "Traceback" not in output
        assert ("Resuming from" in output) == (lines > 0)
    cli(*command)
    assert_same_run(run, calm)


def test_a_stop_during_the_last_step_is_not_lost(cli, command, calm, tmp_path, monkeypatch):
    run = shutil.copytree(calm, tmp_path / "run")
    unfinish(run)
    with monkeypatch.context() as patch:
        patch.setattr("set_lm.training.loop.Meter.update", lambda _, step, __: step == 120 and (run / "STOP").touch())
        assert main(command) == 75
    assert (run / "checkpoints" / "step-000000120").is_dir() and not (run / "final").exists()
    cli(*command)
    assert_same_run(run, calm)


@pytest.mark.parametrize("file", ["model.safetensors", "optimizer.safetensors", "state.json"])
def test_a_damaged_checkpoint_falls_back_and_says_so(command, calm, tmp_path, file, cli, monkeypatch):
    run = shutil.copytree(calm, tmp_path / "run")
    unfinish(run)
    path = run / "checkpoints" / "step-000000119" / file
    path.write_bytes(
        path.read_bytes().replace(b"119", b"118") if file == "state.json" else path.read_bytes()[:-4] + b"oops"
    )
    said = []
    monkeypatch.setattr("set_lm.training.checkpointing.say", said.append)
    cli(*command)
    assert "step-000000119 is damaged; falling back to step-000000112" in said[0]
    assert_same_run(run, calm)


def test_a_run_is_not_silently_restarted_when_every_checkpoint_is_damaged(cli, command, tmp_path):
    cli(*command)
    unfinish(tmp_path / "run")
    for state in (tmp_path / "run").glob("checkpoints/*/state.json"):
        state.write_text("")
    assert "Every checkpoint" in cli(*command, fails=True)


def test_a_loss_that_is_not_finite_never_replaces_a_checkpoint(cli, command, calm, tmp_path, monkeypatch):
    calls, forward = iter(range(1000)), PretrainingObjective.forward

    def diverge(objective, batch):
        factor = torch.nan if next(calls) >= 25 else 1
        return {name: Loss(*(factor * part for part in loss)) for name, loss in forward(objective, batch).items()}

    with monkeypatch.context() as patch:
        patch.setattr(PretrainingObjective, "forward", diverge)
        assert "not finite at step 28" in cli(*command, fails=True)
    assert sorted(path.name[-2:] for path in (tmp_path / "run").glob("checkpoints/*")) == ["07", "14", "21"]
    cli(*command)
    assert_same_run(tmp_path / "run", calm)


def test_another_config_or_corpus_is_refused_by_key(cli, command, corpus, bert, tmp_path):
    cli(*command)
    before = contents(tmp_path / "run")
    assert "train.lr was" in cli(*command, "--train.lr", 0.5, fails=True)
    assert "seed was 0 and is now 1" in cli(*command, "--seed", 1, fails=True)
    cli("prepare", corpus.parent / "text" / "1*", "--out", tmp_path / "other", "--tokenizer", bert, "--workers", 1)
    assert "data was the corpus" in cli(*command, "--data", tmp_path / "other", fails=True)
    assert "holds other files" in cli(*command, "--out", tmp_path / "other", fails=True)
    cli(*command, "--data", shutil.copytree(corpus, tmp_path / "moved"), "--train.save_every", 3)
    cli("pretrain", "--config", tmp_path / "run" / "config.yaml")
    assert contents(tmp_path / "run") == before


def test_two_jobs_cannot_write_one_folder(cli, command, tmp_path):
    endless = [*command, "--train.steps", 10**7]
    with started(*SET_LM, *endless) as process:
        wait_until(lambda: read_log(tmp_path / "run"), process)
        assert "Another job is writing" in cli(*endless, fails=True)


def test_checkpoints_hold_no_pickle_and_load_as_models(calm):
    checkpoint = calm / "checkpoints" / "step-000000119"
    assert {path.suffix for path in checkpoint.iterdir()} == {".json", ".safetensors"}
    loaded = SetForPreTraining.from_pretrained(checkpoint).state_dict()
    for name, final in weights(calm).items():
        torch.testing.assert_close(loaded[name], final, atol=1e-3, rtol=0)


def test_trackers_get_the_log(cli, command, tmp_path, monkeypatch):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    pytest.importorskip("wandb")
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "CONSOLE": "off"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    cli(*command, "--train.trackers", "tensorboard,wandb")
    scalars = events.EventAccumulator(str(tmp_path / "run" / "tensorboard")).Reload().Scalars("mlm_loss")
    assert [event.value for event in scalars] == pytest.approx(
        [line["mlm_loss"] for line in read_log(tmp_path / "run")]
    )
    (record,) = (tmp_path / "run" / "wandb").glob("offline-run-*/*.wandb")
    assert b"validation_nsp_accuracy" in record.read_bytes()
