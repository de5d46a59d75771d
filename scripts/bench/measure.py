"""What the benchmarks share."""

import time
from collections.abc import Callable

import torch


def seconds(work: Callable[[], object]) -> float:
    """Wall-clock time, with any GPU drained before and after."""
    drain = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    drain()
    started = time.perf_counter()
    work()
    drain()
    return time.perf_counter() - started


def matmul_peak(device: torch.device, dtype: torch.dtype) -> float:
    """The best FLOP/s of a large square product, by the fastest route that we know on this device."""
    from set_lm.kernels.cpu.linear import matmul

    size = 8192 if device.type == "cuda" else 2048
    a, b = torch.randn(2, size, size, device=device).to(dtype)
    return 2 * size**3 / min(seconds(lambda: matmul(a, b, b[0])) for _ in range(12))


def forward_flops(config: object, lengths: torch.Tensor, outputs: int) -> float:
    """Of the encoder's matmuls and attention, for real tokens, with the end of the last layer at `outputs` rows."""
    width, layers, tokens = config.hidden_size, config.num_hidden_layers, int(lengths.sum())
    after_attention = width * (width + 2 * config.intermediate_size)
    weights = layers * 3 * width**2 * tokens + after_attention * ((layers - 1) * tokens + outputs)
    return 2 * weights + 4 * layers * width * int(lengths.square().sum())


def report(name: str, rate: float, unit: str, remark: str = "") -> None:
    print(f"{name:58} {rate:12,.{0 if rate > 100 else 2}f} {unit}  {remark}", flush=True)
