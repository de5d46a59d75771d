"""Keeps torch's threads fast when they do not have the machine to themselves.

Between two operators, OpenMP's threads spin. On an idle machine that is a third faster than sleeping. Beside a busy
program it is several times slower, since the spinning uses up the time of the thread that everyone is waiting for.
So we let them spin only while there are enough free cores. Their number stays the same, and with it every result.
"""

import ctypes
import os
import sys
import time
from functools import cache
from threading import Event, Thread

import psutil
import torch

from .cores import allowed_cores, usable_cores

_SECONDS_BETWEEN_LOOKS = 0.25
_TOLERATED_LOAD = 0.25  # in cores


def _busy_seconds(cores: set[int]) -> float:
    """The CPU time that other processes have used on `cores`."""
    times = [one for number, one in enumerate(psutil.cpu_times(percpu=True)) if number in cores]
    return sum(one.user + one.nice + one.system for one in times) - time.process_time()


def _stop_the_spinning(openmp: ctypes.CDLL, until: Event) -> None:
    """Start idle OpenMP threads, which live `until` it is set. GNU OpenMP hardly spins with more threads than cores."""
    openmp.GOMP_parallel(ctypes.CDLL(None).getpid, None, len(allowed_cores()), 0)
    until.wait()


def _watch_the_load(openmp: ctypes.CDLL, threads: int) -> None:
    cores, is_calm = allowed_cores(), Event()
    is_calm.set()
    while True:
        busy, started = _busy_seconds(cores), time.monotonic()
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        others = (_busy_seconds(cores) - busy) / (time.monotonic() - started)
        if others + threads <= len(cores) + _TOLERATED_LOAD:
            is_calm.set()
        elif is_calm.is_set():
            is_calm = Event()
            Thread(target=_stop_the_spinning, args=(openmp, is_calm), daemon=True).start()


@cache
def share_the_cores() -> None:
    """Limit torch to the usable cores and start watching the load, unless the user has set OpenMP's variables."""
    if "OMP_NUM_THREADS" not in os.environ and usable_cores() < torch.get_num_threads():
        torch.set_num_threads(usable_cores())  # torch does not see a container's quota
    is_set_by_hand = "OMP_WAIT_POLICY" in os.environ or "GOMP_SPINCOUNT" in os.environ
    if sys.platform == "linux" and torch.get_num_threads() > 1 and not is_set_by_hand:
        openmp = ctypes.CDLL(torch._C.__file__)  # its symbols include those of the OpenMP library that torch uses
        if hasattr(openmp, "GOMP_parallel"):
            Thread(target=_watch_the_load, args=(openmp, torch.get_num_threads()), daemon=True).start()
