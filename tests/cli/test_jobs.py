"""`set_lm.jobs.run`, the way to run a job from Python."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import yaml
from accelerate import Accelerator

from set_lm.errors import UserError
from set_lm.jobs import run
from tests import made_up
from tests.helpers import TINY_PRETRAINING, contents, read_json

TINY = {"model": {"layers": 2, "heads": 2, "width": 32}, "objective": {"validation_pairs": 64}}


def test_jobs_of_different_precisions_off_the_main_thread_do_what_the_command_does(cli, corpus, tmp_path):
    cli("pretrain", "--data", corpus, "--out", tmp_path / "command", *TINY_PRETRAINING, "--train.steps", 3)
    callers = Accelerator()
    with ThreadPoolExecutor(2) as threads:
        jobs = {
            precision: threads.submit(
                run,
                "pretrain",
                data=corpus,
                out=tmp_path / precision,
                train={"steps": 3, "batch_size": 16, "precision": precision, "deterministic": precision == "bf16"},
                **TINY,
            )
            for precision in ("bf16", "fp32")
        }
    assert "bf16" in jobs["bf16"].result()["run"]["devices"]
    assert jobs["fp32"].result() == read_json(tmp_path / "command/metrics.json")
    assert contents(tmp_path / "fp32/final") == contents(tmp_path / "command/final")
    assert yaml.safe_load((tmp_path / "fp32/config.yaml").read_text())["train"]["optimizer"] == "muon"
    assert callers.mixed_precision == "no" and not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_corpus_is_prepared_off_the_main_thread(bert, tmp_path, workers):
    files = [tmp_path / f"{number}.txt" for number in range(5)]
    for file, document in zip(files, made_up.documents(5), strict=True):
        file.write_text(document)
    with ThreadPoolExecutor(1) as threads:
        job = threads.submit(run, "prepare", sources=files, out=tmp_path / "out", tokenizer=bert, workers=workers)
    assert job.result()["counts"]["documents"]["kept"] == 5


@pytest.mark.parametrize(
    ("command", "settings", "message"),
    [
        ("finetune", {}, "finetune classify"),
        ("pretrain", {"steps": 3}, "Did you mean train.steps?"),
        ("pretrain", {"train": {"steps": 0}}, "at least 1"),
        ("pretrain", {"train": 3}, "is a section"),
        ("pretrain", {"out": ""}, "out is empty"),
        ("pretrain", {"config": "set-7m"}, "one of the presets"),
        ("pretrain", {"model": {"continue_from": "m", "embeddings_from": None}}, "does not apply"),
    ],
)
def test_a_mistake_raises_the_command_lines_error(command, settings, message):
    with pytest.raises(UserError, match=re.escape(message)):
        run(command, **{"data": "d", "out": "o"} | settings)
