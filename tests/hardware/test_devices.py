"""A job that was given GPUs never trains on CPUs instead, and setup installs a torch that suits the card."""

import os
import runpy
from unittest.mock import Mock

import pytest
import torch

from set_lm.errors import UserError
from set_lm.hardware import devices
from tests.helpers import ROOT, TINY_PRETRAINING, launcher, run

V100, OLD_A100 = "Tesla V100-SXM2-16GB, 580.65.06, 7.0", "NVIDIA A100-SXM4-40GB, 535.104.05, 8.0"
H100, B200 = "NVIDIA H100 80GB HBM3, 580.65.06, 9.0", "NVIDIA B200, 570.133.20, 10.0"


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    """Puts a stand-in first on PATH, on a machine where torch finds no GPU."""

    def install(answer, code=0):
        (tool := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{answer}'\nexit {code}\n")
        tool.chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    install("No devices were found", 6)
    return install


@pytest.mark.parametrize("file", ["one-gpu.yaml", "four-gpus.yaml"])
def test_a_launcher_that_asks_for_gpus_and_gets_none_is_refused(corpus, tmp_path, file):
    command = launcher(1, "--config_file", ROOT / "configs" / "accelerate" / file)
    command[command.index("--num_processes") + 1] = 1 if file == "one-gpu.yaml" else 2
    arguments = ["--data", corpus, "--out", tmp_path / "run"]
    said = run(*command, ROOT / "pretrain" / "run.py", *arguments, env={"CUDA_VISIBLE_DEVICES": ""}, code=1)
    assert "The launcher asks for GPUs, but CUDA_VISIBLE_DEVICES hides them" in said
    assert not (tmp_path / "run").exists()


def test_a_card_that_torch_cannot_use_is_refused_with_the_build_that_would_work(
    cli, corpus, tmp_path, nvidia_smi, monkeypatch
):
    nvidia_smi(OLD_A100)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    command = ["pretrain", "--data", corpus, "--out", tmp_path / "run", *TINY_PRETRAINING, "--train.steps", 1]
    said = cli(*command, fails=True)
    assert "cannot use NVIDIA A100-SXM4-40GB (driver 535.104.05)" in said and "TORCH_BUILD=cu126" in said
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    cli(*command)


def test_a_card_without_kernels_and_a_broken_driver_are_refused(nvidia_smi, monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    nvidia_smi(V100)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch, "ones", no_kernel)
    with pytest.raises(UserError, match=r"V100.*no kernel image.*TORCH_BUILD=cu126"):
        devices.require_working_gpu(torch.device("cuda"))
    nvidia_smi("Failed to initialize NVML: Driver/library version mismatch", 18)
    with pytest.raises(UserError, match="version mismatch"):
        devices.should_use_gpu()


def test_more_processes_than_gpus_are_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    with pytest.raises(UserError, match="4 processes on a machine with 2 visible GPUs"):
        devices.should_use_gpu()


def test_a_launcher_that_asks_for_nothing_may_use_the_cpu(nvidia_smi, monkeypatch):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "no")
    assert not devices.should_use_gpu()


@pytest.mark.parametrize(("on_gpu", "expected"), [(True, "fp16"), (False, "fp32")])
def test_a_launchers_bf16_is_not_forced_on_hardware_without_it(monkeypatch, on_gpu, expected):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    monkeypatch.setattr(devices, "_has_bf16", lambda _: False)
    assert devices.choose_precision("auto", on_gpu) == expected


@pytest.fixture
def set_up(nvidia_smi, monkeypatch):
    """Runs setup's choice with a stand-in for pip, and returns the build that is installed in the end."""
    script = runpy.run_path(str(ROOT / "scripts" / "install_torch.py"))["main"].__globals__
    monkeypatch.delenv("TORCH_BUILD", raising=False)

    def run_setup(card=None, present=None, tools=(), reaches_pytorch=True):
        builds = [present]

        def install(build, *_):
            builds.extend([build or "cu132"] if reaches_pytorch or build is None else [])
            return reaches_pytorch or build is None

        if card:
            nvidia_smi(card)
        script.update(install=install, installed_build=lambda: builds[-1], installed_torch_runs_on_the_card=bool)
        monkeypatch.setattr("shutil.which", lambda tool: tool in tools)
        monkeypatch.setattr("sys.platform", "linux")
        script["main"]()
        return builds[-1]

    return run_setup


@pytest.mark.parametrize(
    ("machine", "build"),
    [
        ({"card": H100}, "cu132"),
        ({"card": OLD_A100}, "cu126"),
        ({"card": V100}, "cu126"),
        ({"card": B200}, "cu129"),
        ({"card": OLD_A100, "present": "cu132"}, "cu126"),
        ({"card": H100, "present": "cpu"}, "cu132"),
        ({"card": H100, "present": "cu126"}, "cu126"),
        ({}, "cpu"),
        ({"present": "cu126"}, "cu126"),
        ({"tools": ["sbatch"]}, "cu132"),
        ({"reaches_pytorch": False}, "cu132"),
    ],
)
def test_setup_picks_a_build_that_suits_the_machine(set_up, machine, build):
    assert set_up(**machine) == build


def test_setup_asks_pip_for_a_release_that_has_the_build(monkeypatch):
    script, commands = runpy.run_path(str(ROOT / "scripts" / "install_torch.py")), []
    monkeypatch.setattr("subprocess.run", lambda command, **_: commands.append(command) or Mock(returncode=0))
    for build in (None, "cu132", "cu126"):
        script["install"](build)
    asked = [word for command in commands for word in command if word.startswith("torch")]
    assert asked == ["torch==2.16.0", "torch==2.16.0+cu132", "torch==2.14.1+cu126"]


def test_setup_takes_a_named_build_and_never_one_that_cannot_work(set_up, monkeypatch):
    with pytest.raises(SystemExit, match="Could not install torch's cu126 build"):
        set_up(card=V100, reaches_pytorch=False)
    with pytest.raises(SystemExit, match="No build of torch"):
        set_up(card="Tesla K80, 470.57.02, 3.7")
    monkeypatch.setenv("TORCH_BUILD", "cu126")
    assert set_up(card=H100, present="cu132") == "cu126"


def test_triton_gets_a_cache_where_the_home_folder_cannot_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path)})
    devices.give_triton_a_cache()
    assert "TRITON_CACHE_DIR" not in os.environ
    os.environ["HOME"] = str(tmp_path / "missing")
    devices.give_triton_a_cache()
    assert os.access(os.environ["TRITON_CACHE_DIR"], os.W_OK)
