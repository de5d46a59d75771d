import csv
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from accelerate.state import AcceleratorState
from safetensors.torch import load_file

from set_lm.cli import main as command_line

ROOT = Path(__file__).parents[1]
SET_LM = [sys.executable, "-m", "set_lm"]
TINY_PRETRAINING = [
    *("--model.layers", "2", "--model.heads", "2", "--model.width", "32", "--objective.validation_pairs", "64"),
    *("--train.batch_size", "16", "--train.precision", "fp32"),
]


def forget_accelerator():
    AcceleratorState._reset_state(reset_partial_state=True)


def main(arguments):
    """A command's exit code, run in this process."""
    forget_accelerator()
    return command_line.main(list(map(str, arguments)))


def read_json(path):
    return json.loads(Path(path).read_text())


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def write_csv(path, rows, **options):
    with path.open("w", newline="") as file:
        csv.writer(file, **options).writerows(rows)
    return path


def contents(folder):
    """Every visible file's bytes."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def weights(run):
    return load_file(run / "final" / "model.safetensors")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def started(*command, env=None, **options):
    """A process whose whole family gets `kill -9` when the block ends."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    process = subprocess.Popen(list(map(str, command)), env=os.environ | (env or {}), **pipes | options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def finish(process, code=0):
    output = process.communicate(timeout=400)[0]
    assert process.returncode == code, output
    return output


def run(*command, code=0, **options):
    with started(*command, **options) as process:
        return finish(process, code)


def wait_until(condition, process):
    deadline = time.monotonic() + 400
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.001)


def launcher(processes, *options):
    """`accelerate launch` for CPU processes on loopback."""
    address = ["--main_process_ip", "127.0.0.1", "--main_process_port", free_port()]
    command = [sys.executable, "-m", "accelerate.commands.launch", "--num_processes", processes, *address]
    return [*command, *(options or ["--multi_gpu"])]
