"""What a GPU can run."""

import os
import shutil
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import torch


def _is_ampere_or_newer() -> bool:
    return torch.cuda.get_device_capability() >= (8, 0)


@torch.compiler.assume_constant_result
def has_flash_attention() -> bool:
    return _is_ampere_or_newer() and torch.backends.cuda.is_flash_attention_available()


def why_no_triton() -> str | None:
    """The reason why neither our Triton kernels nor torch.compile can run on this GPU, if there is one."""
    if not _is_ampere_or_newer():
        return "the GPU is older than Ampere"
    if find_spec("triton") is None:
        return "Triton is not installed"
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        return "Triton needs a C compiler, and there is none on PATH"
    if not Path(sysconfig.get_config_var("INCLUDEPY"), "Python.h").exists():
        return "Triton needs Python's headers, which are not installed"
    return None


def fits_tensor_cores(dtype: torch.dtype, head_size: int) -> bool:
    """Whether the fused attention kernels take heads of this type and size."""
    return dtype in (torch.bfloat16, torch.float16) and head_size % 8 == 0 and head_size <= 192
