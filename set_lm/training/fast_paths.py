"""Chooses a run's fast paths: kernels, torch.compile and CUDA graphs. On a GPU, each is first checked on real data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from set_lm.kernels.gpu.availability import fits_tensor_cores, has_flash_attention, why_no_triton
from set_lm.kernels.switches import CPU_KERNELS, FLASH_ATTENTION, TRITON_ATTENTION, TRITON_LOSS
from set_lm.progress import explained

from .objective import Losses, Training, stacked_losses
from .runtime import Runtime
from .self_check import COMPILE, CUDA_GRAPHS, SelfCheck
from .token_budget import CPU_TOKENS

# FlashAttention works in tiles of 128 tokens. Our kernel's smaller tiles help only with shorter sequences.
_LONGEST_FOR_TRITON = 128
_FEWEST_FUSED_ACTIVATIONS = 5 * 2**20  # Inductor's own threshold


@dataclass(frozen=True)
class FastPaths:
    used: list[str]
    turned_off: dict[str, str]  # the reason for each path that is not used
    losses: Losses  # the loss function, compiled if torch.compile is used
    tokens: int  # the size of a micro-batch
    are_checked: bool = True  # whether they were compared with plain torch


def has_short_sequences(lengths: np.ndarray) -> bool:
    """Whether the mean length is short. Each sequence is weighted by its length, as long ones take the most time."""
    return bool(np.average(lengths, weights=lengths) <= _LONGEST_FOR_TRITON)


def suitable_paths(model: Any, lengths: np.ndarray, runtime: Runtime, compiles: bool) -> list[str]:
    """The fast paths that would suit this run, in the order in which they build on each other."""
    config, shape = runtime.config, model.config
    if runtime.device.type != "cuda":
        return [CPU_KERNELS] * config.kernels + [COMPILE] * bool(config.compile)
    fuses_attention = fits_tensor_cores(runtime.dtype, shape.hidden_size // shape.num_attention_heads)
    # ZeRO concatenates the weights in one buffer, and compiled code needs each to start at a multiple of 16 bytes.
    is_aligned = not runtime.uses_zero or shape.hidden_size % 8 == shape.intermediate_size % 8 == 0
    suits = {
        FLASH_ATTENTION: fuses_attention and has_flash_attention(),
        TRITON_ATTENTION: config.kernels and fuses_attention and has_short_sequences(lengths),
        # The kernel's gradients are not scaled, so they would underflow in float16.
        TRITON_LOSS: config.kernels and runtime.precision == "bf16" and model.get_output_embeddings() is not None,
        # The compiler chooses its kernels by the first batch that it sees and by timing them, so runs may differ.
        COMPILE: is_aligned and (compiles and not config.deterministic if config.compile is None else config.compile),
        # DeepSpeed moves gradients as they appear, which a graph's fixed buffers do not allow.
        CUDA_GRAPHS: config.cuda_graphs and not runtime.uses_zero,
    }
    return [path for path, is_suitable in suits.items() if is_suitable]


def compiled(losses: Losses, activations: int) -> Losses:
    """Compile one graph for all sizes of batch. `activations` is a usual batch's tokens times the model's width."""
    torch._dynamo.config.specialize_float = True
    torch.fx.experimental._config.use_duck_shape = False  # sizes that are equal in the first batch may differ later
    # Inductor fuses the two sums in LayerNorm's backward only for large inputs, and would compile again whenever a
    # batch fell on the other side of its threshold. So we decide that once for the run.
    fusion = "triton.mix_order_reduction"
    options = {fusion: activations >= _FEWEST_FUSED_ACTIVATIONS, f"{fusion}_non_strict_mode": True}
    known = torch._inductor.list_options()
    return torch.compile(losses, dynamic=True, options={name: on for name, on in options.items() if name in known})


def choose_fast_paths(training: Training, runtime: Runtime) -> FastPaths:
    """Every process must call this, and all get the same fast paths. The objective must be on its device."""
    model, losses, lengths = training.model, stacked_losses, training.batch(0).lengths
    candidates = suitable_paths(model, lengths, runtime, training.compile_on_gpu)
    if runtime.device.type != "cuda" and COMPILE not in candidates:
        return FastPaths(candidates, {}, losses, runtime.config.tokens_per_device or CPU_TOKENS, are_checked=False)

    used: list[str] = []
    turned_off: dict[str, str] = {}
    activations = int(lengths.sum()) // runtime.processes * model.config.hidden_size
    compiled_losses = compiled(losses, activations) if COMPILE in candidates else losses

    def check_on(step: int) -> SelfCheck:
        return SelfCheck(training.objective, compiled_losses, training.batch(step), runtime, candidates)

    with explained("Comparing the fast paths with plain torch on the first batch", shown=runtime.is_main):
        check = check_on(0)
    for path in candidates:
        # `--train.compile true` is tried on any card.
        needs_triton = path in (TRITON_ATTENTION, TRITON_LOSS) or (path == COMPILE and not runtime.config.compile)
        reason = runtime.first_of(why_no_triton() if needs_triton else None)
        if reason is None and path == COMPILE:
            runtime.say("Compiling the model, which takes a while; --train.compile false skips that")
        reason = reason or runtime.first_of(check.fault([*used, path], map(check_on, (1, 2))))
        if reason is None:
            used.append(path)
        else:
            turned_off[path] = reason
            runtime.say(f"Training without {path}: {reason}")
    runtime.say(f"Fast paths in use: {', '.join(used) or 'none'}")
    return FastPaths(used, turned_off, compiled_losses if COMPILE in used else losses, check.token_budget(used))
