"""When the Triton kernels apply. Their modules are imported only then, since Triton may not be installed."""

import os
import shutil
from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor


def runs_on_gpu_kernels(tensor: Tensor) -> bool:
    """Only in training: prediction would wait longer for their compilation than it gains."""
    return tensor.is_cuda and tensor.requires_grad and _has_triton()


@torch.compiler.assume_constant_result
def _has_triton() -> bool:
    return _probe_triton()


@cache
def _probe_triton() -> bool:
    has_c_compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")  # Triton builds its launcher
    return bool(find_spec("triton") and has_c_compiler) and torch.cuda.get_device_capability() >= (8, 0)


def operator_name(module: str) -> str:
    """An export's copy of a module can be loaded beside ours, and must not redefine our operators."""
    return "set_lm::" + "".join(character if character.isalnum() else "_" for character in module)
