"""Real processes on loopback. Every test checks how many of them really joined."""

import shutil
from importlib.util import find_spec

import psutil
import pytest
import torch
from safetensors.torch import load_file

from set_lm.training.log import read_log
from tests.helpers import ROOT, TINY_PRETRAINING, finish, launcher, read_json, run, started, wait_until, weights

RECIPE = [*TINY_PRETRAINING, "--train.steps", 20, "--train.save_every", 8, "--train.log_every", 5]
ON_CPUS = {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo"}
DEEPSPEED_ON_CPUS = {"DS_ACCELERATOR": "cpu", "GLOO_SOCKET_IFNAME": "lo"}
ACCELERATE = ROOT / "configs" / "accelerate"
needs_deepspeed = pytest.mark.skipif(not find_spec("deepspeed"), reason="needs the deepspeed extra")


def zero(stage, precision="no"):
    return launcher(2, "--config_file", ACCELERATE / f"deepspeed-zero{stage}.yaml", "--mixed_precision", precision)


@pytest.fixture
def pretrain(corpus, tmp_path):
    return lambda out, *options: ["--data", corpus, "--out", tmp_path / out, *RECIPE, *options]


def launch(command, arguments, **options):
    env = DEEPSPEED_ON_CPUS if any("deepspeed" in str(part) for part in command[3:]) else ON_CPUS
    return run(*command, ROOT / "pretrain" / "run.py", *arguments, env=env, **options)


def assert_agree(folder, expected, processes, tolerance=2e-3):
    """To rounding: the weights lie far closer to each other than to where a checkpoint had them."""
    assert read_json(folder / "metrics.json")["run"]["processes"] == processes
    ours, theirs = weights(folder), weights(expected)
    # A key's bias has no effect, so its gradient is rounding noise, which Adam scales up.
    names = [name for name in theirs if "key.bias" not in name]
    distance = torch.cat([(ours[name] - theirs[name]).flatten() for name in names]).norm()
    assert distance < tolerance
    for key in ("step", "tokens", "mlm_loss", "nsp_loss"):
        assert [line[key] for line in read_log(folder)] == pytest.approx(
            [line[key] for line in read_log(expected)], abs=1e-4
        )
    assert read_json(folder / "metrics.json")["validation"] == pytest.approx(
        read_json(expected / "metrics.json")["validation"], abs=1e-4
    )


def rewind(source, target):
    """A copy of a run as it was before its last checkpoint."""
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("final", "metrics.json", "step-000000016"))
    return target


def test_accumulation_gives_the_same_weights(cli, pretrain, tmp_path):
    cli("pretrain", *pretrain("one"))
    cli("pretrain", *pretrain("accumulated", "--train.tokens_per_device", 20))
    assert_agree(tmp_path / "accumulated", tmp_path / "one", processes=1)
    cli("pretrain", *pretrain("other", "--train.batch_size", 15))
    with pytest.raises(AssertionError):
        assert_agree(tmp_path / "other", tmp_path / "one", processes=1)


def test_two_processes_give_the_same_weights_and_resume_as_one(cli, pretrain, tmp_path):
    cli("pretrain", *pretrain("one"))
    launch(launcher(2), pretrain("two", "--train.tokens_per_device", 90))
    assert_agree(tmp_path / "two", tmp_path / "one", processes=2)
    resumed = rewind(tmp_path / "two", tmp_path / "resumed")
    cli("pretrain", *pretrain("resumed"))
    assert_agree(resumed, tmp_path / "one", processes=1)


def test_three_processes_resume_to_the_same_bits(pretrain, tmp_path):
    """With more than two, the order in which gradients are added shows."""
    launch(launcher(3), pretrain("calm", "--model.dropout", 0.1))
    resumed = rewind(tmp_path / "calm", tmp_path / "resumed")
    assert "Resuming from step 9" in launch(launcher(3), pretrain("resumed", "--model.dropout", 0.1))
    assert_agree(resumed, tmp_path / "calm", processes=3, tolerance=1e-30)


@needs_deepspeed
@pytest.mark.parametrize(("stage", "preset"), [(1, "paper-6m"), (2, "set-6m")])
def test_deepspeed_gives_the_same_weights_and_its_checkpoints_resume_without_it(cli, pretrain, tmp_path, stage, preset):
    recipe = ["--config", preset, "--model.dropout", 0]
    cli("pretrain", *pretrain("one", *recipe))
    assert f"ZeRO {stage}" in launch(zero(stage), pretrain("zero", *recipe, "--train.tokens_per_device", 90))
    assert_agree(tmp_path / "zero", tmp_path / "one", processes=2)
    resumed = rewind(tmp_path / "zero", tmp_path / "resumed")
    cli("pretrain", *pretrain("resumed", *recipe))
    assert_agree(resumed, tmp_path / "one", processes=1)
    cli("export", tmp_path / "zero", "--out", tmp_path / "export")
    exported = load_file(tmp_path / "export/model.safetensors")
    torch.testing.assert_close(exported, weights(tmp_path / "zero"), rtol=0, atol=0)


@needs_deepspeed
def test_deepspeed_in_bf16_reaches_the_same_loss_and_resumes_to_the_same_bits(cli, pretrain, tmp_path):
    """Without our kernels, which would hide tensors of mixed types from torch's stricter operators."""
    cli("pretrain", *pretrain("one"))
    options = ["--train.precision", "bf16", "--train.kernels", "false"]
    launch(zero(2, "bf16"), pretrain("zero", *options))
    losses = [read_json(tmp_path / name / "metrics.json")["validation"]["mlm_loss"] for name in ("one", "zero")]
    assert losses[1] == pytest.approx(losses[0], abs=0.03)
    resumed = rewind(tmp_path / "zero", tmp_path / "resumed")
    launch(zero(2, "bf16"), pretrain("resumed", *options))
    assert_agree(resumed, tmp_path / "zero", processes=2, tolerance=1e-30)


@needs_deepspeed
def test_under_deepspeed_the_weights_stay_aligned_for_compiled_kernels(pretrain, tmp_path):
    """Only NSP's bias of two elements may follow the vocabulary's, whose size is odd."""
    (script := tmp_path / "show_alignment.py").write_text(
        "import sys\n"
        "from set_lm.cli.main import main\n"
        "from set_lm.training.engines import ZeroEngine\n"
        "finish = ZeroEngine.finish\n"
        "def checked_finish(engine):\n"
        "    assert any(p.numel() % 8 and p.numel() > 2 for p in engine._model.parameters())\n"
        "    assert not any(p.data_ptr() % 16 for p in engine._model.parameters() if p.numel() > 2)\n"
        "    finish(engine)\n"
        "ZeroEngine.finish = checked_finish\n"
        "sys.exit(main(['pretrain', *sys.argv[1:]]))\n"
    )
    run(*zero(2), script, *pretrain("run", "--train.steps", 1), env=DEEPSPEED_ON_CPUS)


@needs_deepspeed
def test_zero_3_is_refused_at_the_start(pretrain, tmp_path):
    assert "ZeRO stage 3 is not supported" in launch(
        launcher(2, "--use_deepspeed", "--zero_stage", 3), pretrain("run"), code=1
    )
    assert not (tmp_path / "run").exists()


def test_a_batch_too_small_to_share_is_refused_at_the_start(pretrain, tmp_path):
    said = launch(launcher(2), pretrain("run", "--train.batch_size", 1), code=1)
    assert "--train.batch_size 1 is less than the 2 processes" in said
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("ACCELERATE_MIXED_PRECISION", "fp8", "only bf16, fp16"),
        ("ACCELERATE_MIXED_PRECISION", "bf16", "--train.precision is fp32 but"),
        ("ACCELERATE_GRADIENT_ACCUMULATION_STEPS", "4", "accumulation is derived"),
    ],
)
def test_launcher_settings_that_cannot_work_are_refused(cli, pretrain, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    monkeypatch.setenv("ACCELERATE_USE_CPU", "true")
    assert message in cli("pretrain", *pretrain("run"), fails=True)


def test_two_launchers_act_as_two_nodes_and_exit_when_a_rank_dies(cli, pretrain, tmp_path):
    cli("pretrain", *pretrain("one"))
    command = launcher(2, "--config_file", ACCELERATE / "multi-node.yaml", "--mixed_precision", "no")

    def node(rank, arguments):
        return started(*command, "--machine_rank", rank, ROOT / "pretrain" / "run.py", *arguments, env=ON_CPUS)

    with node(0, pretrain("nodes")) as first, node(1, pretrain("nodes")) as second:
        finish(first)
        finish(second)
    assert_agree(tmp_path / "nodes", tmp_path / "one", processes=2)

    endless = pretrain("endless", "--train.steps", 10**7)
    with node(0, endless) as first, node(1, endless) as second:
        wait_until(lambda: read_log(tmp_path / "endless"), first)
        (worker,) = psutil.Process(second.pid).children()
        worker.kill()
        assert "on 2 cpu processes" in finish(first, code=1)
        finish(second, code=1)
