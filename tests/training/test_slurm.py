"""The Slurm files under bash, with stand-ins for Slurm's commands and for the job."""

import os
import signal

import pytest

from tests.helpers import ROOT, started, wait_until

# Like `accelerate launch`, it turns every failure of the run, and so also its stop, into exit code 1.
LAUNCHED_RUN = """echo "$*" > srun-arguments; touch started; sleep 1; mkdir -p run; touch run/run.json
while [ ! -e run/STOP ]; do sleep 0.05; done; rm run/STOP; exit 1"""
FINE_TUNING = "trap 'exit 75' USR1 TERM; touch started; while :; do sleep 0.05; done"


def submit(folder, file, job, number=None):
    """Returns the exit code, and whether the job was requeued."""
    for name, body in {"srun": job, "set-lm": job, "scontrol": 'echo node; echo "$*" >> scontrol-calls'}.items():
        (folder / name).write_text(f"#!/bin/bash\n{body}\n")
        (folder / name).chmod(0o755)
    env = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "node"}
    env |= {"SLURM_NNODES": "1", "SLURM_GPUS_ON_NODE": "4", "SLURM_CPUS_PER_TASK": "8"}
    with started("bash", ROOT / file, "run", env=env, cwd=folder) as process:
        if number:
            wait_until((folder / "started").exists, process)
            process.send_signal(number)
        code = process.wait(60)
    calls = folder / "scontrol-calls"
    return code, calls.exists() and "requeue 7" in calls.read_text()


@pytest.mark.parametrize(
    ("file", "job"),
    [("pretrain/pretrain.slurm", LAUNCHED_RUN), ("finetune/finetune.slurm", FINE_TUNING)],
    ids=["pretrain", "finetune"],
)
@pytest.mark.parametrize(("number", "is_requeued"), [(signal.SIGUSR1, True), (signal.SIGTERM, False)])
def test_a_warned_job_is_requeued_and_a_cancelled_one_is_not(tmp_path, file, job, number, is_requeued):
    assert submit(tmp_path, file, job, number) == (75, is_requeued)
    if "pretrain" in file:
        assert "--cpus-per-task 8" in (tmp_path / "srun-arguments").read_text()


@pytest.mark.parametrize("file", ["pretrain/pretrain.slurm", "finetune/finetune.slurm"])
@pytest.mark.parametrize("code", [0, 1, 75])
def test_only_an_unfinished_job_is_requeued(tmp_path, file, code):
    assert submit(tmp_path, file, f"exit {code}") == (code, code == 75)


def test_fine_tuning_that_is_warned_before_it_trains_is_requeued(tmp_path):
    job = "touch started; exec sleep 60"
    assert submit(tmp_path, "finetune/finetune.slurm", job, signal.SIGUSR1) == (75, True)
