"""The CUDA path. The first test traces it without a GPU; `pytest -m gpu` runs the others."""

import shutil

import numpy as np
import pytest
import torch

from set_lm import SetConfig, SetForPreTraining
from set_lm.cli.parsing import parse
from set_lm.corpus.shards import Corpus
from set_lm.pretraining import objective
from set_lm.pretraining.examples import Masker
from set_lm.pretraining.pairs import PairSampler
from set_lm.pretraining.pretrain import make_task
from set_lm.pretraining.sampled_softmax import SampledSoftmax
from set_lm.training.batches import to_batch
from set_lm.training.runtime import Runtime
from set_lm.training.step import Stepper
from tests.helpers import SET_LM, TINY_PRETRAINING, read_json, run, weights

EAGER = ["--train.compile", "false"]


@pytest.mark.parametrize("is_sampled", [False, True])
def test_the_loss_compiles_as_one_graph_with_the_same_gradients(corpus, tokenizer, is_sampled):
    """A graph break would be a host sync on a GPU, and would keep the step out of a CUDA graph."""
    sampler = PairSampler(Corpus.open(corpus), "train", 0, 128)
    batch = to_batch(
        Masker.of(sampler, tokenizer, 0.15).plan(sampler, 0, 9).build(np.arange(9)), torch.device("cpu"), 128
    )
    model = SetForPreTraining(SetConfig(vocab_size=len(tokenizer), hidden_size=24, num_hidden_layers=2)).eval()
    compiled = torch.compile(objective.losses, fullgraph=True, backend="aot_eager")
    sampled = SampledSoftmax.of(batch.tokens.ids.numpy(), len(tokenizer), model.device) if is_sampled else None
    gradients = [
        torch.autograd.grad(losses(model, batch, 0.1, sampled)[0].sum(), list(model.parameters()))
        for losses in (compiled, objective.losses)
    ]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "options",
    [
        ["bf16"],
        ["fp16", "--objective.softmax", "full"],
        ["bf16", "--train.tokens_per_device", "128", *EAGER],
        ["fp32", *EAGER],
    ],
    ids=["bf16", "fp16", "accumulated", "fp32"],
)
def test_a_gpu_reaches_the_cpus_loss(corpus, tmp_path, options):
    command = [*SET_LM, "pretrain", "--data", corpus, *TINY_PRETRAINING, "--train.steps", 60]
    run(*command, "--out", tmp_path / "cpu", env={"CUDA_VISIBLE_DEVICES": ""})
    assert "cuda" in run(*command, "--out", tmp_path / "gpu", "--train.precision", *options)
    cpu, gpu = (read_json(tmp_path / name / "metrics.json")["validation"]["mlm_loss"] for name in ("cpu", "gpu"))
    assert gpu == pytest.approx(cpu, abs=0.05)


@pytest.mark.gpu
def test_a_step_never_waits_for_the_gpu(corpus, tokenizer):
    config = parse(
        ["pretrain", "--data", str(corpus), "--out", "unused", *TINY_PRETRAINING, "--train.precision", "bf16", *EAGER]
    )[1]
    runtime = Runtime(config.train)
    stepper = Stepper(make_task(config, Corpus.open(corpus), tokenizer, runtime), runtime)
    for _ in range(4):
        stepper.step(0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        sums = stepper.step(0)[0]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert sums.isfinite().all()


@pytest.mark.gpu
def test_replayed_steps_equal_plain_ones(corpus, tokenizer):
    arguments = ["pretrain", "--data", str(corpus), "--out", "unused", *TINY_PRETRAINING, *EAGER]
    arguments += ["--train.precision", "bf16", "--model.dropout", "0.1", "--train.batch_size", "64"]

    def losses(replays):
        config = parse([*arguments, "--train.cuda_graphs", replays])[1]
        runtime = Runtime(config.train)
        stepper = Stepper(make_task(config, Corpus.open(corpus), tokenizer, runtime), runtime)
        return torch.stack([stepper.step(step)[0] for step in range(30)])

    torch.testing.assert_close(losses("true"), losses("false"), atol=0, rtol=1e-3)


@pytest.mark.gpu
def test_a_deterministic_run_resumes_to_the_same_bits(corpus, tmp_path):
    command = [
        *SET_LM,
        "pretrain",
        "--data",
        corpus,
        *TINY_PRETRAINING,
        "--train.precision",
        "bf16",
        "--train.steps",
        20,
    ]
    command += ["--train.deterministic", "--train.save_every", 12, "--model.dropout", 0.1]
    run(*command, "--out", tmp_path / "calm")
    shutil.copytree(tmp_path / "calm", tmp_path / "resumed", ignore=shutil.ignore_patterns("final", "metrics.json"))
    run(*command, "--out", tmp_path / "resumed")
    torch.testing.assert_close(weights(tmp_path / "resumed"), weights(tmp_path / "calm"), atol=0, rtol=0)
