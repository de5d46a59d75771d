"""Turns this process, for good, into one on a machine with a GPU. It must not have imported torch yet.

`python -m tests.gpu.simulation.launch CARD SCRIPT ARGUMENT...` runs a script there; so does `accelerate launch -m`.
"""

import ctypes
import runpy
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from set_lm.storage.files import checksum


def _built_device_guard():
    source, home = Path(__file__).with_name("device_guard.cpp"), Path(find_spec("torch").origin).parent
    library = source.parent / "__pycache__" / f"device_guard-{version('torch')}-{checksum(source)[:8]}.so"
    library.parent.mkdir(exist_ok=True)
    with FileLock(f"{library}.lock"):
        if not library.exists():
            command = ["g++", "-std=c++20", "-shared", "-fPIC", f"-I{home}/include", source, "-o", f"{library}.new"]
            subprocess.run([*command, f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", "-lc10", "-ltorch_cpu"], check=True)
            Path(f"{library}.new").replace(library)
    return library


def simulate(card="H100"):
    assert "torch" not in sys.modules, "torch looks its CUDA hooks up once, while it is imported."
    library = ctypes.CDLL(str(_built_device_guard()))
    from . import machine

    library.replace_device_guard()
    machine.install(card)


if __name__ == "__main__":
    simulate(sys.argv[1])
    del sys.argv[:2]
    runpy.run_path(sys.argv[0], run_name="__main__")
