"""Whole runs and steps on the CUDA path."""

import shutil
from contextlib import contextmanager
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from set_lm.data.batches import to_batch
from set_lm.kernels import switches
from set_lm.kernels.gpu.availability import why_no_triton
from set_lm.training.log import read_log
from set_lm.training.objective import stacked_losses
from set_lm.training.step import Stepper
from tests import made_up
from tests.gpu.helpers import EAGER, SMALL, fast_paths_of, messages, on_either_gpu, pretrain, pretraining
from tests.gpu.simulation.card import CARD
from tests.helpers import ROOT, launcher, main, read_json, weights, write_csv
from tests.helpers import run as run_process

HALF = "bf16" if not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"


def assert_nothing_failed_its_check(run):
    for start in read_json(run / "fast_paths.json"):
        assert "cuda" in start["devices"] and "CUDA graphs" in start["used"], start
        assert set(start["turned_off"].values()) <= {why_no_triton()}, start


@pytest.fixture(scope="session")
def on_cpu(corpus, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACCELERATE_USE_CPU", "true")
        out = tmp_path_factory.mktemp("on-cpu")
        pretrain(corpus, out, "--train.steps", 12, "--train.precision", "fp32", "--train.kernels", "false")
    return out


@on_either_gpu
@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--train.precision", "fp16", *EAGER],
        ["--train.precision", "fp32", *EAGER],
        ["--train.tokens_per_device", 400, *EAGER],
    ],
    ids=["defaults", "fp16", "fp32", "accumulated"],
)
def test_a_gpu_reaches_the_cpus_loss(gpu, corpus, on_cpu, tmp_path, options):
    pretrain(corpus, tmp_path / "run", "--train.steps", 12, *options)
    assert_nothing_failed_its_check(tmp_path / "run")
    ours, cpus = (read_json(run / "metrics.json")["validation"]["mlm_loss"] for run in (tmp_path / "run", on_cpu))
    assert ours == pytest.approx(cpus, abs=0.01), (ours, cpus)
    start = pretraining(corpus, *SMALL)[0].model.state_dict()
    moves = [
        torch.cat([(end[name] - start[name]).flatten() for name in end])
        for end in map(weights, (tmp_path / "run", on_cpu))
    ]
    assert (similarity := torch.cosine_similarity(*moves, dim=0)) > 0.9, similarity


@contextmanager
def no_wait_allowed(gpu):
    if gpu == "simulated":
        CARD.waits.clear()
        yield
        assert not CARD.waits, CARD.waits
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@on_either_gpu
@pytest.mark.parametrize("precision", [HALF, "fp16"])
@pytest.mark.parametrize("preset", ["set-6m", "paper-6m"])
def test_a_step_never_waits_for_the_gpu(gpu, corpus, preset, precision):
    """The simulated card also refuses any CPU tensor in a recorded step, since a graph would not see it change."""
    stepper = Stepper(*pretraining(corpus, "--config", preset, *SMALL, *EAGER, "--train.precision", precision))
    assert "CUDA graphs" in stepper.fast_paths.used, stepper.fast_paths.turned_off
    stepper.step(0)
    with no_wait_allowed(gpu):
        result = stepper.step(0, votes=(True,))
        assert result.votes.read() == [1]
    assert result.loss_sums.isfinite().all()


@on_either_gpu
@pytest.mark.parametrize("precision", [HALF, "fp16"])
@pytest.mark.parametrize("preset", ["set-6m", "paper-6m"])
def test_the_losses_work_as_zero_runs_them(gpu, corpus, preset, precision):
    """DeepSpeed casts the weights to 16 bits, and uses neither autocast nor CUDA graphs."""
    training, runtime = pretraining(corpus, "--config", preset, *SMALL, *EAGER, "--train.precision", precision)
    runtime.uses_zero, model = True, training.model.to(runtime.device).train()
    paths = fast_paths_of(training, runtime)
    assert set(paths.turned_off.values()) <= {why_no_triton()}, paths.turned_off
    batch, model = to_batch(training.batch(0).build(np.arange(16)), runtime.device, 512), model.to(runtime.dtype)
    with switches.only(paths.used), no_wait_allowed(gpu):
        stacked_losses(training.objective, batch)[0].mean().backward()
    assert all(parameter.grad.dtype == runtime.dtype for parameter in model.parameters())


@pytest.mark.gpu
@pytest.mark.skipif(not find_spec("deepspeed"), reason="needs the deepspeed extra")
def test_deepspeed_trains_on_its_default_path(corpus, tmp_path):
    command = launcher(1, "--config_file", ROOT / "configs" / "accelerate" / "deepspeed-zero2.yaml")
    options = ["--data", corpus, "--out", tmp_path / "run", *SMALL, "--train.steps", 5]
    assert "cuda process" in run_process(*command, ROOT / "pretrain" / "run.py", *options)
    assert set(read_json(tmp_path / "run" / "fast_paths.json")[0]["turned_off"].values()) <= {why_no_triton()}


@on_either_gpu
def test_replayed_steps_equal_plain_ones(gpu, corpus):
    def losses(replays):
        options = ["--model.dropout", 0.1, "--objective.long_every", 5, "--train.cuda_graphs", replays]
        stepper = Stepper(*pretraining(corpus, *SMALL, *EAGER, *options))
        assert ("CUDA graphs" in stepper.fast_paths.used) == (replays == "true")
        return torch.stack([stepper.step(step).loss_sums for step in range(10)]).cpu()

    torch.testing.assert_close(losses("true"), losses("false"), atol=0, rtol=2e-3)


@on_either_gpu
@pytest.mark.parametrize("preset", ["set-6m", "paper-6m"])
def test_an_overflow_in_fp16_skips_the_step_and_lowers_the_scale(gpu, corpus, preset):
    stepper = Stepper(*pretraining(corpus, "--config", preset, *SMALL, *EAGER, "--train.precision", "fp16"))
    optimizer, engine = stepper.optimizer, stepper.engine
    stepper.step(0)
    before = optimizer.weights(), optimizer.moments()
    engine.set_loss_scale({"torch": engine.loss_scale()["torch"] | {"scale": 2.0**40}})
    stepper.step(1)
    torch.testing.assert_close((optimizer.weights(), optimizer.moments()), before, atol=0, rtol=0)
    assert engine.loss_scale()["torch"]["scale"] == 2.0**39


@on_either_gpu
def test_a_deterministic_run_resumes_to_the_same_bits(gpu, corpus, tmp_path):
    options = ["--train.steps", 6, "--train.deterministic", "--train.save_every", 4, "--model.dropout", 0.1]
    try:
        pretrain(corpus, tmp_path / "calm", *options)
        shutil.copytree(
            tmp_path / "calm", tmp_path / "resumed", ignore=shutil.ignore_patterns("final", "metrics.json", "*06")
        )
        assert "Resuming from step 4" in pretrain(corpus, tmp_path / "resumed", *options)
    finally:
        torch.use_deterministic_algorithms(False)
    assert [start["from_step"] for start in read_json(tmp_path / "resumed" / "fast_paths.json")] == [0, 4]
    torch.testing.assert_close(weights(tmp_path / "resumed"), weights(tmp_path / "calm"), atol=0, rtol=0)


@on_either_gpu
def test_a_stop_request_is_met_within_three_steps(gpu, corpus, tmp_path):
    run, options = tmp_path / "run", [*EAGER, "--train.steps", 1000, "--train.log_every", 50]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("set_lm.training.loop.Meter.update", lambda _, step, __: step == 2 and (run / "STOP").touch())
        said = pretrain(corpus, run, *options, code=75)
    assert "Stopped and saved at step 4 " in said, said
    assert not read_log(run)


@on_either_gpu
@pytest.mark.parametrize("job", ["classify", "bio"])
def test_fine_tuning_and_prediction_run(gpu, corpus, on_cpu, tmp_path, job):
    data = write_csv(tmp_path / "data.csv", [("text", "label"), *made_up.reviews(60)])
    if job == "bio":
        (data := tmp_path / "data.txt").write_text("\n".join(made_up.bracketed_sentences(60)))
    (tmp_path / "new.txt").write_text("The dog found a box.\nThe cat opened a door in the garden.\n")
    with messages() as said:
        options = ["--model", on_cpu, "--data", data, "--out", tmp_path / "run", "--train.epochs", 2]
        assert main(["finetune", job, *options]) == 0, said.getvalue()
        assert main(["predict", tmp_path / "run", tmp_path / "new.txt", "--out", tmp_path / "answers.jsonl"]) == 0
    assert_nothing_failed_its_check(next((tmp_path / "run" / "runs").glob("lr-*")))
    assert len((tmp_path / "answers.jsonl").read_text().splitlines()) == 2
