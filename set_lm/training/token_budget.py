"""How many tokens one micro-batch may have: an estimate from the GPU's memory, lowered whenever that runs out."""

import gc
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import torch

from set_lm.data.batches import padded_length
from set_lm.data.examples import LazyExamples
from set_lm.errors import UserError
from set_lm.kernels.switches import FLASH_ATTENTION, TRITON_ATTENTION, TRITON_LOSS
from set_lm.progress import say

CPU_TOKENS = 8192
# CUDA graphs hold one micro-batch's memory, and running a new shape before it is recorded needs as much again.
_SHARE_OF_MEMORY = 0.4
_BYTES_PER_PARAMETER = 24  # the weight, its gradient, two moments, and the temporaries of a step


def bytes_per_token(model: Any, batch: LazyExamples, kernels: Collection[str], dtype: torch.dtype) -> float:
    """The peak memory of a forward and backward pass, per token, for examples like those of `batch`."""
    shape, sample = model.config, batch.build(np.arange(min(len(batch.lengths), 256)))
    layer = 16 + 16 * dtype.itemsize  # bytes in one layer, for each unit of the model's width
    if FLASH_ATTENTION not in kernels and TRITON_ATTENTION not in kernels:
        padding = padded_length(batch.lengths, shape.max_position_embeddings) / batch.lengths.mean()
        layer += 5 * dtype.itemsize * padding
    logits = 0.0
    if model.get_output_embeddings() is not None:
        logits = shape.vocab_size * sample.label_counts()[0] / len(sample.ids)
    return layer * shape.hidden_size * shape.num_hidden_layers + logits * (2 if TRITON_LOSS in kernels else 16)


def estimated_tokens(model: Any, batch: LazyExamples, kernels: Collection[str], dtype: torch.dtype) -> int:
    if model.device.type != "cuda":
        return CPU_TOKENS
    memory = torch.cuda.get_device_properties(model.device).total_memory
    room = _SHARE_OF_MEMORY * (memory - _BYTES_PER_PARAMETER * model.num_parameters())
    return max(int(room / bytes_per_token(model, batch, kernels, dtype)), model.config.max_position_embeddings)


def is_out_of_memory(error: Exception) -> bool:
    """cuBLAS, Triton and the compiler each report a lack of memory with an error of their own."""
    return isinstance(error, torch.OutOfMemoryError) or any(
        words in str(error) for words in ("out of memory", "CUBLAS_STATUS_ALLOC_FAILED")
    )


def lowered(tokens: int) -> int:
    return tokens * 2 // 3


def out_of_memory_notice(tokens: int) -> str:
    return f"The GPU ran out of memory; going on with about {tokens:,} tokens in a micro-batch"


class TokenBudget:
    """The size of a micro-batch in tokens. It may differ between processes, as it does not decide who gets what."""

    def __init__(self, tokens: int, is_quiet: bool = False) -> None:
        self.tokens, self._is_quiet = tokens, is_quiet

    def run[T](self, work: Callable[[int], T], lengths: np.ndarray, undo: Callable[[], None] = lambda: None) -> T:
        """Call `work(tokens)`. If memory runs out, `undo` it and retry with fewer, down to the longest of `lengths`."""
        while True:
            try:
                return work(self.tokens)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            # We clean up after the `except` block, in which the traceback keeps the failed attempt's tensors alive.
            undo()
            gc.collect()
            torch.cuda.empty_cache()
            if self.tokens <= (longest := int(lengths.max())):
                raise UserError(
                    "The GPU has too little free memory for even one example. See with nvidia-smi whether another "
                    "job holds it, or choose a smaller model."
                )
            self.tokens = max(lowered(min(self.tokens, int(lengths.sum()))), longest)
            if not self._is_quiet:
                say(out_of_memory_notice(self.tokens))
