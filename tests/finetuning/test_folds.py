import pytest

from set_lm.finetuning import linear_probe, runner
from set_lm.prediction.predictor import Predictor
from tests import made_up
from tests.finetuning.test_recipe import file_of, read
from tests.helpers import json_lines, read_json, run
from tests.training.test_distributed import DEEPSPEED_ON_CPUS, needs_deepspeed, zero


def test_a_copy_with_a_label_of_its_own_stays_in_the_fold_of_its_text(tmp_path):
    rows = made_up.reviews(30)
    data = read(tmp_path, [*rows, (rows[0][0], "slip"), ("Alone.", "single")])
    train = data.splits["train"]
    for fold in data.folds:
        assert set(train.rows(fold).texts).isdisjoint(train.rows(~fold).texts)
    assert "all 32 rows. Only 31 of them were scored" in data.notes[-1]


def test_the_folds_fit_their_heads_again_only_if_the_saved_model_does(cli, bert, tmp_path, monkeypatch):
    refitted = []
    monkeypatch.setattr(runner, "refit_head", lambda _, examples, __: refitted.append(examples.lengths.sum()))
    data = file_of(tmp_path, made_up.reviews(30))
    command = ("finetune", "classify", "--model", bert, "--data", data, "--train.epochs", 1, "--out")
    cli(*command, tmp_path / "small")
    assert len(refitted) == 4
    monkeypatch.setattr(linear_probe, "_SAMPLE_ROWS", 1)
    monkeypatch.setattr(linear_probe, "_SAMPLE_TOKENS", max(refitted) - 50)  # each fold fits, and the file does not
    cli(*command, tmp_path / "larger")
    assert len(refitted) == 4


def test_scores_of_a_model_that_was_fine_tuned_before_get_a_warning(cli, bert, tmp_path):
    options = ("--data", file_of(tmp_path, made_up.reviews(30)), "--train.epochs", 1)
    warning = "had been fine-tuned already, on 30 examples from a local file."
    assert warning not in cli("finetune", "classify", "--model", bert, *options, "--out", tmp_path / "first")
    assert warning in cli("finetune", "classify", "--model", tmp_path / "first", *options, "--out", tmp_path / "second")


@needs_deepspeed
def test_deepspeed_in_bf16_cross_validates_and_saves_the_model_that_it_scored(bert, tmp_path):
    data = file_of(tmp_path, made_up.reviews(90))
    options = ("--model", bert, "--data", data, "--test", data, "--train.precision", "bf16", "--out", tmp_path / "run")
    said = run(*zero(2, "bf16"), "-m", "set_lm", "finetune", "classify", *options, env=DEEPSPEED_ON_CPUS)
    assert said.count("on 2 cpu processes, bf16, ZeRO 2") == 4
    metrics = read_json(tmp_path / "run/metrics.json")
    assert metrics["folds"] == 3 and metrics["validation"]["accuracy"] > 0.7  # chance is 0.5
    answers = json_lines((tmp_path / "run/predictions-test.jsonl").read_text())
    again = Predictor(tmp_path / "run")([answer["text"] for answer in answers])
    assert [one["score"] for one in again] == pytest.approx([one["score"] for one in answers], abs=1e-4)
