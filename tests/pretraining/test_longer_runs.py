"""Raising --train.steps."""

import os
import shutil
from itertools import count

import pytest

from set_lm.pretraining.config import PretrainSchedule
from set_lm.pretraining.longer_runs import lengthen_run
from set_lm.training.log import read_log
from tests.helpers import TINY_PRETRAINING, contents, main, read_json

# Without a warm-up, the steps before the decay are the same in runs of any length.
RECIPE = [*TINY_PRETRAINING, "--train.warmup", 0, "--train.decay", 0.5, "--train.log_every", 2, "--train.save_every", 3]


def command(corpus, out, steps, *options):
    return ["pretrain", "--data", corpus, "--out", out, *RECIPE, "--train.steps", steps, *options]


@pytest.fixture(scope="module")
def plain_runs(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    for steps in (20, 30):
        assert main(command(corpus, folder / str(steps), steps)) == 0
    return folder


@pytest.fixture
def run(plain_runs, tmp_path):
    return shutil.copytree(plain_runs / "20", tmp_path / "run")


def assert_is_the_longer_run(run, plain_runs):
    assert contents(run / "final") == contents(plain_runs / "30/final")
    assert read_json(run / "metrics.json") == read_json(plain_runs / "30/metrics.json")
    ours, theirs = ([line | {"tokens_per_s": 0} for line in read_log(one)] for one in (run, plain_runs / "30"))
    assert ours == theirs


@pytest.mark.parametrize(("warmup", "decay"), [(0.02, 0.6), (0.1, 1.0), (0.0, 0.0), (0.3, 0.35)])
def test_the_lasting_checkpoint_is_the_last_at_the_full_rate(warmup, decay):
    schedule = PretrainSchedule(warmup=warmup, decay=decay)
    for steps in range(1, 200):
        at_peak = [step + 1 for step in range(steps) if schedule.rate_factor(step, steps) == 1]
        assert schedule.steps_before_decay(steps) == at_peak[-1]


def test_a_finished_run_goes_on_and_keeps_its_model(cli, corpus, run, plain_runs, capsys):
    (run / "final/notes.txt").write_text("mine")
    (run / "steps-20").write_text("also mine")
    model, log = contents(run / "final"), read_log(run)
    assert main(command(corpus, run, 30)) == 0
    assert "Resuming from step 11" in capsys.readouterr().err
    assert_is_the_longer_run(run, plain_runs)
    assert contents(run / "final-20-2") == model and read_log(run / "steps-20-2") == log
    assert read_json(run / "steps-20-2/metrics.json") == read_json(plain_runs / "20/metrics.json")
    cli(*command(corpus, run, 32))
    assert contents(run / "final-30") == contents(plain_runs / "30/final")


def test_a_run_stopped_in_its_decay_can_be_made_longer_and_also_be_finished(cli, corpus, run, plain_runs):
    shutil.rmtree(run / "final")
    (run / "metrics.json").unlink()
    cli(*command(corpus, run, 30))
    assert_is_the_longer_run(run, plain_runs)
    cli(*command(corpus, run / "steps-20", 20))
    assert contents(run / "steps-20/final") == contents(plain_runs / "20/final")


def test_a_kill_before_any_rename_loses_nothing(plain_runs, tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    identity, schedule = read_json(plain_runs / "30/run.json")["identity"], PretrainSchedule(warmup=0, decay=0.5)
    calm = shutil.copytree(plain_runs / "20", tmp_path / "calm")
    lengthen_run(calm, identity, schedule)
    assert set(contents(plain_runs / "20").values()) <= set(contents(calm).values())
    for moment in count():
        run, calls = shutil.copytree(plain_runs / "20", tmp_path / str(moment)), count()

        def dying(function, calls=calls, moment=moment):
            def call(*arguments, **options):
                if next(calls) == moment:
                    raise Killed
                return function(*arguments, **options)

            return call

        try:
            with monkeypatch.context() as patch:
                for name in ("rename", "replace", "unlink"):
                    patch.setattr(os, name, dying(getattr(os, name)))
                lengthen_run(run, identity, schedule)
            break
        except Killed:
            lengthen_run(run, identity, schedule)
            assert contents(run) == contents(calm)
    assert moment > 8


def test_a_refusal_changes_nothing(cli, corpus, run):
    before = contents(run)
    assert "train.lr was" in cli(*command(corpus, run, 30, "--train.lr", 0.5), fails=True)
    assert "train.steps was 20 and is now 19" in cli(*command(corpus, run, 19), fails=True)
    assert contents(run) == before
    (run / "checkpoints/step-000000011/state.json").write_text("")
    before = contents(run)
    message = cli(*command(corpus, run, 30), fails=True)
    assert "no intact checkpoint from before then" in message and f"--model.continue_from {run} " in message
    assert contents(run) == before
