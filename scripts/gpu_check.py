"""Check that set-lm works on this machine's GPU, and how fast it is. It needs no network, NLTK data or corpus.

Each line is printed and saved as it comes. A part that fails does not end the others, and the exit code is 0 only if
all of them passed.
"""

import argparse
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PRESETS = {"paper-6m": 30, "set-6m": 200, "paper-66m": 10}  # and how many steps of each are timed
PARTS = ("machine", "tests", "run", *PRESETS)
PACKAGES = ("torch", "triton", "transformers", "accelerate", "deepspeed", "numba", "flash-attn")
RANDOM_START = ["--model.embeddings_from", "null"]
SMALL_MODEL = ["--model.layers", 1, "--model.width", 48, "--train.batch_size", 16]
DESCRIBE_DEVICE = """
import sys, torch
from set_lm.kernels.gpu.availability import why_no_triton
from set_lm.errors import UserError
from set_lm.hardware.nvidia import installed_cards
from set_lm.training.config import TrainConfig
from set_lm.training.runtime import Runtime
try:
    runtime = Runtime(TrainConfig())
except UserError as error:
    sys.exit(f"error: {error}")
print(f"torch {torch.__version__}, CUDA {torch.version.cuda}; a run would use {runtime}")
if runtime.device.type == "cuda":
    card = torch.cuda.get_device_properties(runtime.device)
    print(*dict.fromkeys(map(str, installed_cards())), sep="; ")
    print(f"{torch.cuda.device_count()} visible GPU(s); the first is checked: {card.name}, compute capability "
          f"{card.major}.{card.minor}, {card.total_memory / 2**30:.0f} GiB")
    print(f"Triton: {why_no_triton() or 'usable'}")
"""


class Failure(Exception):
    pass


class Check:
    def __init__(self, report: Path, scratch: Path, parts: list[str], minutes: float, is_small: bool) -> None:
        self.parts, self.is_exclusive = parts, False
        self._report, self._scratch, self._is_small = report.open("x", buffering=1), scratch, is_small
        self._started = time.monotonic()
        self._deadline = self._started + 60 * minutes
        self._corpus_lock, self._has_corpus, self.has_gpu = threading.Lock(), False, False
        self.outcomes: dict[str, str] = {}
        self.processes: set[subprocess.Popen] = set()

    def say(self, part: str, line: str) -> None:
        text = f"{time.monotonic() - self._started:4.0f} s  {part:9}  {line}\n"
        print(text, end="", flush=True)
        self._report.write(text)

    def python(
        self, part: str, *arguments: object, share: float = 1.0, kill_when: Callable[[], bool] = lambda: False
    ) -> str:
        """Run Python with `arguments`, for at most `share` of the time that is left, and return its output."""
        deadline = time.monotonic() + share * (self._deadline - time.monotonic())
        paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        process = subprocess.Popen(
            [sys.executable, "-u", *map(str, arguments)],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": paths, "HF_HUB_OFFLINE": "1", "KINETO_LOG_LEVEL": "6"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        self.processes.add(process)
        lines: list[str] = []

        def copy_output() -> None:
            for line in filter(str.strip, process.stdout):
                lines.append(line)
                self.say(part, line.rstrip())

        (reader := threading.Thread(target=copy_output, daemon=True)).start()
        while process.poll() is None and time.monotonic() < deadline and not kill_when():
            time.sleep(0.02)
        code = process.poll()
        self.kill(process)
        reader.join(5)
        if code is None and not kill_when():
            raise Failure(f"ran out of time; `scripts/gpu-check {part} --minutes 20` runs it alone")
        if code:
            raise Failure(f"exit code {code}")
        return "".join(lines)

    def kill(self, process: subprocess.Popen) -> None:
        """With its children, such as the compiler's workers."""
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        self.processes.discard(process)

    def corpus(self, part: str) -> Path:
        with self._corpus_lock:
            if not self._has_corpus:
                shutil.rmtree(self._scratch / "language", ignore_errors=True)
                self.python(part, "-m", "tests.made_up_language", self._scratch / "language", 1500)
                self._has_corpus = True
        return self._scratch / "language" / "corpus"

    def machine(self) -> None:
        versions = [f"Python {platform.python_version()}"]
        for package in PACKAGES:
            with suppress(PackageNotFoundError):
                versions.append(f"{package} {version(package)}")
        self.say("machine", f"{platform.platform()}, {os.cpu_count()} CPUs; {', '.join(versions)}")
        self.has_gpu = "cuda process" in self.python("machine", "-c", DESCRIBE_DEVICE, share=0.5)
        if self.has_gpu and shutil.which("nvidia-smi"):  # some clusters allow only one process on a card
            modes = subprocess.run(["nvidia-smi", "-q", "-d", "COMPUTE"], capture_output=True, text=True, check=False)
            self.is_exclusive = "Exclusive" in modes.stdout
        if not self.has_gpu and not self._is_small:
            raise Failure("there is no GPU here, so the other parts run at small size on the CPU")

    @property
    def _size(self) -> list[object]:
        return SMALL_MODEL if self._is_small or not self.has_gpu else []

    def tests(self) -> str | None:
        options = ["-m", "gpu", "-q", "--tb=short", "-p", "no:cacheprovider", "--basetemp", self._scratch / "tests"]
        self.python("tests", "-m", "pytest", "tests/gpu", *options, share=0.5)
        return None if self.has_gpu else "skipped: they need a GPU"

    def run(self) -> str | None:
        """The default preset must learn, and resume after `kill -9`."""
        out, steps = self._scratch / "run", 300 if self._size else 600
        command = ["-m", "set_lm", "pretrain", "--data", self.corpus("run"), "--out", out, *RANDOM_START, *self._size]
        command += ["--train.steps", steps, "--train.save_every", steps // 3, "--train.validate_every", steps // 12]
        command += ["--objective.validation_pairs", 128]
        self.python("run", *command, share=0.4, kill_when=lambda: any(out.glob("checkpoints/step-*")))
        self.say("run", "Killed it after its first checkpoint")
        if "Resuming from step" not in self.python("run", *command, share=0.4):
            raise Failure("the run did not resume from its checkpoint")
        log = list(map(json.loads, (out / "metrics.jsonl").read_text().splitlines()))
        # Both are on the same pairs and masks. The training loss is too noisy to compare with.
        first = next(line["validation_mlm_loss"] for line in log if "validation_mlm_loss" in line)
        last = json.loads((out / "metrics.json").read_text())["validation"]["mlm_loss"]
        self.say("run", f"The validation MLM loss went from {first:.2f} to {last:.2f}")
        if not last < first - 0.1:
            raise Failure("the run did not learn")
        if self.has_gpu and (off := json.loads((out / "fast_paths.json").read_text())[-1]["turned_off"]):
            return f"passed, but it is slower without {', '.join(off)}"
        return None

    def speed(self, preset: str) -> None:
        # A preset may take a little more than an even share of the time, but not all that the later ones need.
        share = min(1.3 / len([name for name in self.parts if name in PRESETS and name not in self.outcomes]), 1)
        steps = ["--steps", 3, "--peer-steps", 1] if self._size else ["--steps", PRESETS[preset]]
        options = ["--config", preset, *RANDOM_START, *self._size, *steps, "--peers", "modernbert", "--profile"]
        self.python(preset, "scripts/bench/pretrain.py", self.corpus(preset), *options, share=share)

    def attempt(self, part: str) -> None:
        try:
            self.outcomes[part] = (self.speed(part) if part in PRESETS else getattr(self, part)()) or "passed"
        except Exception as error:
            self.outcomes[part] = f"FAILED: {error if isinstance(error, Failure) else repr(error)}"
        self.say(part, self.outcomes[part])


def main() -> int:
    parser = argparse.ArgumentParser("scripts/gpu-check", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(PARTS)}; all if none is named")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu-check"), help="the folder for the report")
    parser.add_argument("--minutes", type=float, default=7.8, help="the time for all parts together")
    parser.add_argument("--small", action="store_true", help="use tiny models, and accept a machine without a GPU")
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in PARTS]:
        parser.error(f"{unknown[0]} is none of the parts {', '.join(PARTS)}")
    wanted = [part for part in PARTS if part in (options.parts or PARTS)]
    options.out.mkdir(parents=True, exist_ok=True)
    report = options.out / f"{time.strftime('%Y-%m-%d-%H%M%S')}-{os.getpid()}.txt"

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    with tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as scratch:
        check = Check(report, Path(scratch), wanted, options.minutes, options.small)
        try:
            check.attempt("machine")
            # Nothing is timed in these two, and they mostly wait for the compiler, so they run side by side.
            untimed = [part for part in wanted if part in ("tests", "run")]
            threads = [threading.Thread(target=check.attempt, args=[part], daemon=True) for part in untimed]
            for thread in threads:
                thread.start()
                thread.join(None if check.is_exclusive else 0)
            for thread in threads:
                thread.join()
            for preset in (part for part in wanted if part in PRESETS):
                check.attempt(preset)
        finally:
            for process in list(check.processes):
                check.kill(process)
    for part in (part for part in PARTS if part in check.outcomes):
        check.say("summary", f"{part}: {check.outcomes[part]}")
    print(f"The report is {report}.")
    return any(outcome.startswith("FAILED") for outcome in check.outcomes.values())


if __name__ == "__main__":
    try:
        sys.exit(int(main()))
    except KeyboardInterrupt:
        sys.exit(130)
