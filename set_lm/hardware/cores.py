"""How many processor cores this process may really use."""

import os
from contextlib import suppress
from pathlib import Path

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def allowed_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def _quotas() -> list[float]:
    """The CPU limits, in cores, of our cgroup and of its ancestors. A container's `--cpus` sets such a limit."""
    quotas = []
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)  # cgroup v1, or v2
        group = Path(name.lstrip("/"))
        for folder in (_CGROUPS / controllers / path for path in (group, *group.parents)):
            with suppress(OSError, ValueError):  # a group without a limit lacks the files, or says "max"
                quota, period = map(int, " ".join((folder / file).read_text() for file in files).split())
                quotas += [quota / period] * (quota > 0)
    return quotas


def usable_cores() -> int:
    return max(round(min([len(allowed_cores()), *_quotas()])), 1)
