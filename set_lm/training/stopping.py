"""Requests to stop a job: signals, and a file in its folder. The job acts on them when it can save its work."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import torch

from set_lm.errors import Stopped
from set_lm.storage.files import remove

from .runtime import Runtime

STOP_FILE = "STOP"  # making this file in a run's folder stops the run; launchers may not forward signals
STOPPED_EXIT_CODE = 75  # EX_TEMPFAIL: the job is unfinished, and running it again goes on
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)


@dataclass
class StopRequests:
    file: Path
    runtime: Runtime
    signals: list[int] = field(default_factory=list)

    def is_asked_of_this_process(self) -> bool:
        return bool(self.signals) or (self.runtime.is_main and self.file.exists())

    def is_asked_of_any_process(self) -> bool:
        return bool(self.runtime.sum(torch.tensor(float(self.is_asked_of_this_process()), device=self.runtime.device)))

    def stopped(self, when: str) -> Stopped:
        """The exception for every process to raise, once the work is saved. The request is then used up."""
        self.runtime.on_main(lambda: remove(self.file))
        message = f"Stopped and saved {when}. The same command goes on from there."
        return Stopped(message, exit_code=130 if signal.SIGINT in self.signals else STOPPED_EXIT_CODE)


@contextmanager
def stop_requests(file: Path, runtime: Runtime) -> Iterator[StopRequests]:
    """Collect stop signals instead of dying of them. Ctrl-C pressed again interrupts at once."""
    requests, first_at = StopRequests(file, runtime), math.inf

    def catch(number: int, _: object) -> None:
        nonlocal first_at
        first_at = min(first_at, time.monotonic())
        if number == signal.SIGINT and time.monotonic() - first_at > 1:  # a launcher repeats the first Ctrl-C
            raise KeyboardInterrupt
        requests.signals.append(number)

    is_allowed = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, catch) for number in _STOP_SIGNALS if is_allowed}
    try:
        yield requests
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
