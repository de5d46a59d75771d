"""Which hand-written kernels the model may call. Where a kernel is off, plain torch does its work."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

CPU_KERNELS = "CPU kernels"
FLASH_ATTENTION = "FlashAttention"
TRITON_ATTENTION = "Triton attention"
TRITON_LOSS = "Triton vocabulary loss"

# The Triton kernels are off until a training job has compared them with plain torch on its own GPU.
_is_on = {CPU_KERNELS: True, FLASH_ATTENTION: True, TRITON_ATTENTION: False, TRITON_LOSS: False}


def is_on(kernel: str) -> bool:
    return _is_on[kernel]


@contextmanager
def only(kernels: Collection[str]) -> Iterator[None]:
    """Switch on `kernels` and no others, in all threads."""
    before = dict(_is_on)
    _is_on.update({kernel: kernel in kernels for kernel in before})
    try:
        yield
    finally:
        _is_on.update(before)
