"""What the CPU kernels share: when they apply, and how tensors and threads reach them."""

import numba
import numpy as np
import torch
from torch import Tensor

from ..switches import CPU_KERNELS, is_on


def runs_on_cpu_kernels(tensor: Tensor) -> bool:
    """Whether our CPU kernels take this tensor. They do not while torch traces or compiles, as it cannot see inside."""
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    return not is_traced and tensor.is_cpu and tensor.dtype in (torch.float32, torch.bfloat16) and is_on(CPU_KERNELS)


def flat_array(tensor: Tensor) -> np.ndarray:
    """A view of a contiguous tensor, with bfloat16 as `uint16`."""
    flat = tensor.detach().view(-1)
    return (flat.view(torch.uint16) if flat.dtype == torch.bfloat16 else flat).numpy()


def kernel_threads() -> int:
    """Give numba as many threads as torch has, and return their number."""
    wanted = torch.get_num_threads()
    threads = min(wanted, numba.config.NUMBA_NUM_THREADS)
    if numba.get_num_threads() != threads:
        numba.set_num_threads(threads)
    if torch.get_num_threads() != wanted:  # starting numba's pool resets the OpenMP setting that both share
        torch.set_num_threads(wanted)
    return threads


@numba.njit(inline="always")
def thread_rows(thread: int, threads: int, rows: int) -> tuple[np.int64, np.int64]:
    """Where one thread's even share of the rows starts and ends."""
    return np.int64(thread) * rows // threads, (np.int64(thread) + 1) * rows // threads


def draw_seed() -> int:
    """A seed for a kernel's dropout. It comes from torch's generator, so that `torch.manual_seed` controls it."""
    return int(torch.randint(2**32, ()))
