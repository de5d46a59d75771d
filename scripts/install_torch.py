"""Put a build of torch that suits this machine into this Python environment. `TORCH_BUILD` names one by hand.

A torch that is already there is left alone, unless this machine's card cannot use it or another build is named.
"""

import os
import re
import runpy
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

RELEASE = "2.16.0"  # which the tests run on
# Older cards and drivers need CUDA 12, which later releases of torch are not built for.
LAST_RELEASE_BY_BUILD = {"cu126": "2.14.1", "cu129": "2.13.0"}
DEFAULT_BUILD = "cu132"  # what a plain `pip install torch` gives on Linux
PYTORCH_WHEELS = "https://download.pytorch.org/whl"

# By its path, since importing the package needs libraries that are not installed yet.
nvidia = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "set_lm" / "hardware" / "nvidia.py")))


def installed_build() -> str | None:
    if (spec := find_spec("torch")) is None:
        return None
    cuda = runpy.run_path(str(Path(spec.origin).with_name("version.py")))["cuda"]
    return f"cu{cuda.replace('.', '')}" if cuda else "cpu"


def installed_torch_runs_on_the_card() -> bool:
    command = [sys.executable, "-c", "import torch; torch.ones(1, device='cuda').add(1).item()"]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def requirement(build: str | None) -> str:
    return f"torch=={LAST_RELEASE_BY_BUILD.get(build, RELEASE)}" + (f"+{build}" if build else "")


def install(build: str | None, *options: str) -> bool:
    """`None` takes whatever pip's own index has for this platform."""
    index = ["--index-url", f"{PYTORCH_WHEELS}/{build}"] if build else []
    command = [sys.executable, "-m", "pip", "install", "--quiet", requirement(build), *index, *options]
    return subprocess.run(command, stderr=subprocess.DEVNULL if options else None, check=False).returncode == 0


def require(build: str) -> None:
    """Never another build in its place: a run would then find no GPU."""
    print(f"Installing {requirement(build)}", file=sys.stderr)
    if build == DEFAULT_BUILD and installed_build() is None:
        install(None)  # clusters mirror pip's own index more often than PyTorch's
    if installed_build() != build and not install(build):
        sys.exit(
            f"error: Could not install torch's {build} build from {PYTORCH_WHEELS}/{build}. Fetch it elsewhere with "
            f"`pip download {requirement(build)} --index-url {PYTORCH_WHEELS}/{build}`, install those files with "
            ".venv/bin/pip, and run this again."
        )


def install_without_a_card() -> None:
    """A cluster's login node has no card, but its jobs will. Elsewhere on Linux, the CPU build saves 3 GB."""
    is_login_node = any(map(shutil.which, ("sbatch", "qsub", "bsub")))
    if is_login_node:
        print(
            "This looks like a cluster's login node, so torch gets CUDA 13, which needs driver 580 and a T4 or newer. "
            "For other GPUs, run this again with TORCH_BUILD=cu126, or on a node that has them.",
            file=sys.stderr,
        )
    print(f"Installing torch {RELEASE}", file=sys.stderr)
    wants_cpu_build = sys.platform == "linux" and not is_login_node
    if not (wants_cpu_build and install("cpu", "--retries", "0", "--timeout", "10")) and not install(None):
        sys.exit("error: Could not install torch; pip says why above.")


def main() -> None:
    present = installed_build()
    if named := os.environ.get("TORCH_BUILD"):
        if not re.fullmatch(r"cpu|cu\d+", named):
            sys.exit(f"error: TORCH_BUILD is {named}; it must be cpu or a CUDA build such as cu126.")
        if named != present:
            require(named)
        return
    try:
        cards = [] if nvidia.cards_are_hidden() else nvidia.installed_cards()
    except nvidia.DriverError as error:
        sys.exit(f"error: The NVIDIA driver does not work ({error}). Mend that, or name a build with TORCH_BUILD.")
    builds = nvidia.suitable_builds(cards)
    if not cards:
        if present is None:
            install_without_a_card()
    elif present in builds or (present is not None and installed_torch_runs_on_the_card()):
        return
    elif builds:
        require(builds[0])
    else:
        sys.exit(f"error: No build of torch suits {cards[0]}. Update the driver, or set TORCH_BUILD=cpu.")


if __name__ == "__main__":
    main()
