"""Matrix products by the fastest library for the processor."""

import torch
from torch import Tensor
from torch.nn import functional

from .launching import runs_on_cpu_kernels

# torch multiplies float32 matrices with MKL, which does not use AVX-512 on AMD's processors. A 1x1 convolution computes
# the same product with oneDNN, which is twice as fast there.
_CONVOLUTION_IS_FASTER = (
    "AMD" in torch.cpu.get_capabilities().get("cpu_name", "") and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
_CONVOLUTION_MIN_TOKENS = 128


def matmul(hidden: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`, on any device."""
    if (
        _CONVOLUTION_IS_FASTER
        and not torch.compiler.is_compiling()  # checked first, or torch.compile would specialize on the size
        and hidden.shape[0] >= _CONVOLUTION_MIN_TOKENS
        and hidden.dim() == 2
        and hidden.dtype == torch.float32
        and runs_on_cpu_kernels(hidden)
        and not torch.is_autocast_enabled("cpu")
    ):
        image, filters = hidden[None, :, None].permute(0, 3, 1, 2), weight[:, None, None].permute(0, 3, 1, 2)
        return functional.conv2d(image, filters, bias).permute(0, 2, 3, 1).reshape(len(hidden), -1)
    return functional.linear(hidden, weight, bias)
