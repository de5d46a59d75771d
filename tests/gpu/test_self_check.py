"""A fast path that fails or disagrees is turned off before the first step, and the run goes on without it."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch

from set_lm.training import graphs
from set_lm.training.fast_paths import has_short_sequences
from tests.gpu.helpers import EAGER, SMALL, fast_paths_of, pretrain, pretraining
from tests.helpers import ROOT, launcher, read_json, run

pytestmark = pytest.mark.simulated_gpu
KERNELS = ["FlashAttention", "Triton attention", "Triton vocabulary loss"]


def chosen(corpus, *options):
    return fast_paths_of(*pretraining(corpus, *SMALL, *options))


@contextmanager
def faulty_attention(fault):
    """`fault` gets the kernel's dropout rate and its output: the context, or in backward the gradient."""
    from set_lm.kernels.gpu import attention as attention_gpu

    launch = attention_gpu._launch

    def launch_with_fault(kernel, qkv, cu_seqlens, rate, *tensors):
        launch(kernel, qkv, cu_seqlens, rate, *tensors)
        fault(rate, tensors[1] if kernel is attention_gpu._forward else tensors[-1])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attention_gpu, "_launch", launch_with_fault)
        yield


def fail(*_, **__):
    raise RuntimeError("out of resource: shared memory\nand many more lines")


def test_a_kernel_that_raises_is_turned_off_with_one_line_and_the_run_records_it(corpus, tmp_path):
    with faulty_attention(fail):
        said = pretrain(corpus, tmp_path / "run", "--train.steps", 3, *EAGER)
    reason = "it failed (RuntimeError: out of resource: shared memory)"
    assert [line for line in said.splitlines() if "without" in line] == [f"Training without Triton attention: {reason}"]
    (start,) = read_json(tmp_path / "run" / "fast_paths.json")
    assert start["turned_off"] == {"Triton attention": reason}
    assert start["used"] == ["FlashAttention", "Triton vocabulary loss", "CUDA graphs"]


def too_large_query_gradient(rate, output):
    if output.dim() == 4:
        output[:, 0] *= 1.05


def one_wrong_token_in_fifty(rate, output):
    output[::50] = 0


def nan_with_dropout(rate, output):
    output[0] = torch.nan if rate else output[0]


@pytest.mark.parametrize(
    ("fault", "precision"),
    [(too_large_query_gradient, "bf16"), (one_wrong_token_in_fifty, "fp16"), (nan_with_dropout, "bf16")],
)
def test_attention_that_is_slightly_wrong_is_turned_off(corpus, fault, precision):
    with faulty_attention(fault):
        paths = chosen(corpus, "--model.dropout", 0.1, "--train.precision", precision)
    assert list(paths.turned_off) == ["Triton attention"], paths.turned_off
    assert "differs from plain torch" in paths.turned_off["Triton attention"]


def test_a_loss_kernel_whose_gradients_are_three_percent_off_is_turned_off(corpus):
    from set_lm.kernels.gpu import vocabulary_loss as vocabulary_loss_gpu

    kernel = vocabulary_loss_gpu._logits_to_gradients
    run_kernel = kernel._run
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "_run", lambda logits, *rest, **tiling: (run_kernel(logits, *rest), logits.mul_(1.03)))
        assert list(chosen(corpus).turned_off) == ["Triton vocabulary loss"]


def test_a_compiler_that_fails_leaves_the_uncompiled_losses(corpus, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "compile", lambda *_, **__: fail)
        assert "Training without torch.compile: it failed" in pretrain(corpus, tmp_path / "run", "--train.steps", 3)


@pytest.mark.parametrize("stale", ["batch", "learning rate"])
def test_a_graph_that_replays_stale_values_is_turned_off(corpus, stale):
    from set_lm.training.optimizer import Optimizer

    call = graphs.Replayed.__call__

    def without_new_inputs(replayed, *inputs):
        call(replayed, *vars(replayed).setdefault("first_inputs", inputs))

    with pytest.MonkeyPatch.context() as patch:
        if stale == "batch":
            patch.setattr(graphs.Replayed, "__call__", without_new_inputs)
        else:
            patch.setattr(
                Optimizer,
                "set_rate_factor",
                lambda self, factor: setattr(self, "_rate_factor", torch.tensor(factor, device="cuda")),
            )
        assert list(chosen(corpus).turned_off) == ["CUDA graphs"]


def test_one_unlucky_batch_turns_nothing_off(corpus):
    verdicts = iter(["by luck"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("set_lm.training.self_check.disagreement", lambda *_: next(verdicts, None))
        assert not chosen(corpus).turned_off


def test_a_loss_that_overflows_fp16_at_the_usual_scale_turns_nothing_off(corpus):
    training, runtime = pretraining(corpus, *SMALL, "--train.precision", "fp16")
    training.model.cls.seq_relationship.weight.data *= 1e5
    assert not fast_paths_of(training, runtime).turned_off


def test_the_check_changes_neither_the_weights_nor_the_random_numbers(corpus):
    training, runtime = pretraining(corpus, *SMALL, "--model.dropout", 0.1)
    model = training.model.to(runtime.device).train()
    before, random_state = {name: value.cpu() for name, value in model.state_dict().items()}, torch.get_rng_state()
    assert fast_paths_of(training, runtime).used == [
        *KERNELS,
        "CUDA graphs",
    ]
    assert torch.equal(torch.get_rng_state(), random_state) and model.training
    assert all(torch.equal(value.cpu(), before[name]) for name, value in model.state_dict().items())
    assert all(parameter.grad is None for parameter in model.parameters())


def test_one_option_turns_our_kernels_off(corpus, tmp_path):
    with faulty_attention(fail):
        assert "without" not in pretrain(
            corpus, tmp_path / "run", "--train.steps", 3, *EAGER, "--train.kernels", "false"
        )
    assert read_json(tmp_path / "run" / "fast_paths.json")[0]["used"] == ["FlashAttention", "CUDA graphs"]


def test_attention_is_chosen_by_length(corpus):
    assert has_short_sequences(np.array([50] * 500 + [512])) and not has_short_sequences(
        np.array([20] * 20 + [400] * 5)
    )
    training, runtime = pretraining(corpus, *SMALL, "--train.batch_size", 512)
    plan = training.batch(0)
    longest = plan.subset(np.argsort(-plan.lengths)[:4])
    paths = fast_paths_of(replace(training, batch=lambda _: longest), runtime)
    assert paths.used == ["FlashAttention", "Triton vocabulary loss", "CUDA graphs"] and not paths.turned_off


def test_a_fault_on_one_rank_turns_the_path_off_on_all(corpus, tmp_path):
    """The second rank also has too little memory, and cuts its share finer than the first."""
    script = tmp_path / "second_rank_is_faulty.py"
    script.write_text(
        "import os, runpy, torch\n"
        "from set_lm.kernels.gpu import attention as attention_gpu\n"
        "from set_lm.training.gradients import Gradients\n"
        "add = Gradients.add\n"
        "def add_if_small(self, batch, weights):\n"
        "    if batch.step.item() == 1 and (batch.labels >= 0).sum() > 4:\n"
        "        raise torch.OutOfMemoryError\n"
        "    add(self, batch, weights)\n"
        "if os.environ['RANK'] == '1':\n"
        "    attention_gpu._launch, Gradients.add = None, add_if_small\n"
        f"runpy.run_path({str(ROOT / 'pretrain' / 'run.py')!r}, run_name='__main__')\n"
    )
    options = ["--train.steps", 3, *EAGER]
    command = launcher(2, "--config_file", ROOT / "configs/accelerate/four-gpus.yaml", "-m")
    arguments = ["--data", corpus, "--out", tmp_path / "two", *SMALL, "--objective.validation_pairs", 16, *options]
    said = run(
        *command, "tests.gpu.simulation.launch", "H100", script, *arguments, env={"GLOO_SOCKET_IFNAME": "lo"}, cwd=ROOT
    )
    assert said.count("Training without Triton attention: on rank 1, it failed") == 1, said
    assert "on 2 cuda processes" in said and "ran out of memory" in said, said
    pretrain(corpus, tmp_path / "one", *options)
    one, two = (read_json(tmp_path / name / "metrics.json")["validation"]["mlm_loss"] for name in ("one", "two"))
    assert two == pytest.approx(one, abs=2e-3), (one, two)
