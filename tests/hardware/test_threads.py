import sys

import pytest

from set_lm.hardware import cores
from tests.helpers import run

WATCHED_PROCESS = """
import threading, time, torch
from set_lm.hardware import threads

load = 0.0
threads.allowed_cores, threads._busy_seconds = lambda: {0, 1}, lambda cores: load * time.monotonic()
torch.set_num_threads(2)
threads.usable_cores = lambda: 2
threads.share_the_cores()
for load, python_threads in ((1.0, 3), (0.0, 2)):
    deadline = time.monotonic() + 60
    while threading.active_count() != python_threads:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert torch.get_num_threads() == 2
"""


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/jobs/one", {"jobs/cpu.max": "400000 100000", "jobs/one/cpu.max": "max 100000"}, 4),
        (
            "2:cpu,cpuacct:/docker/a",
            {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            2,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, membership, files, expected):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cores, "allowed_cores", lambda: set(range(16)))
    assert cores.usable_cores() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only GNU OpenMP is watched")
def test_the_spinning_stops_beside_a_busy_program_and_starts_again_with_as_many_threads(monkeypatch):
    for variable in ("OMP_NUM_THREADS", "OMP_WAIT_POLICY", "GOMP_SPINCOUNT"):
        monkeypatch.delenv(variable, raising=False)
    run(sys.executable, "-c", WATCHED_PROCESS)
