"""`scripts/gpu-check`, all of it, at small size on the CPU."""

import sys

from tests.helpers import ROOT, started

CHECK = ROOT / "scripts" / "gpu-check"
ON_CPU = {"CUDA_VISIBLE_DEVICES": "", "PYTHON": sys.executable}


def checked(folder, *options, code):
    with started(CHECK, "--out", folder, *options, env=ON_CPU) as process:
        printed = process.communicate(timeout=1200)[0]
    assert process.returncode == code, printed
    (report,) = folder.glob("*.txt")
    assert printed.startswith(report.read_text())
    return printed


def test_every_part_runs(tmp_path):
    printed = checked(tmp_path, "--small", "--minutes", 19, code=0)
    for part in ("machine", "run", "paper-6m", "set-6m", "paper-66m"):
        assert f"{part}: passed" in printed
    assert "tests: skipped" in printed and "Resuming from step 100" in printed
    for result in ("pairs/s", "of the measured matmul peak", "Profile of a step", "compiled", "set-lm is"):
        assert printed.count(result) == 3, result


def test_a_part_that_fails_does_not_end_the_others(tmp_path):
    printed = checked(tmp_path, "set-6m", "paper-66m", "--minutes", 0.001, code=1)
    for part in ("machine", "set-6m", "paper-66m"):
        assert f"{part}: FAILED: ran out of time" in printed
