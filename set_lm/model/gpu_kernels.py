"""When the Triton kernels apply. Their modules are imported only then, since Triton may not be installed."""

import os
import shutil
import sysconfig
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor


def runs_on_gpu_kernels(tensor: Tensor) -> bool:
    """Only in training: prediction would wait longer for their compilation than it gains."""
    return tensor.is_cuda and tensor.requires_grad and gpu_has("triton")


@torch.compiler.assume_constant_result
def gpu_has(feature: str) -> bool:
    return feature in _features()


@cache
def _features() -> set[str]:
    if torch.cuda.get_device_capability() < (8, 0):
        return set()
    # Triton builds its launchers from C.
    has_compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    has_triton = (
        find_spec("triton") and has_compiler and Path(sysconfig.get_config_var("INCLUDEPY"), "Python.h").exists()
    )
    features = {"triton": has_triton, "flash attention": torch.backends.cuda.is_flash_attention_available()}
    return {name for name, is_present in features.items() if is_present}


def operator_name(module: str) -> str:
    """An export's copy of a module can be loaded beside ours, and must not redefine our operators."""
    return "set_lm::" + "".join(character if character.isalnum() else "_" for character in module)
