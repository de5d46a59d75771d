"""From examples to tensors: each micro-batch becomes a `Batch` on its device."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from set_lm.model.tokens import Tokens

from .examples import IGNORED, Examples, LazyExamples, positions

# A micro-batch is padded so that its numbers of tokens, labelled tokens and sequences are multiples of these.
_CPU_MULTIPLES, _GPU_MULTIPLES = (16, 16, 8), (512, 256, 64)


class Batch(NamedTuple):
    """One micro-batch on its device. The padding that rounds up its sizes has the label `IGNORED`."""

    tokens: Tokens
    labels: Tensor  # one label, or one row of labels, for each sequence
    rows: Tensor  # the indices of the tokens that have a label
    row_labels: Tensor  # the labels of those tokens
    # `rows`, followed by `tokens.cls_indices`. torch.compile fails if the model concatenates them (pytorch#183696).
    rows_and_cls: Tensor
    step: Tensor  # (1,): the optimizer step's number


def _rounded_up(count: int, multiple: int) -> int:
    """Round up to a multiple of `multiple`, or for a large count to a coarser one, which adds at most 1/32.

    Shapes then repeat, which matters because oneDNN and CUDA graphs both prepare each new shape anew.
    """
    step = max(multiple, 1 << max(count.bit_length() - 6, 0))
    return max(-(-count // step), 1) * step


def padded_length(lengths: np.ndarray, max_length: int) -> int:
    """The longest of `lengths`, rounded up to a power of two where the model's `max_length` allows."""
    longest = int(lengths.max())
    return max(longest, min(1 << (longest - 1).bit_length(), max_length))


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a CPU tensor to `device`, without waiting for the work that a GPU has queued."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def to_batch(examples: Examples, device: torch.device, max_length: int, step: int = 0) -> Batch:
    """The tensors of a micro-batch. `max_length` is the most tokens that the model takes in one sequence.

    Unlabelled sequences are appended as padding, so that micro-batches come in only a few different shapes.
    """

    def tensor(values: np.ndarray, size: int, fill: int, dtype: type = np.int64) -> Tensor:
        padded: np.ndarray = np.full((size, *values.shape[1:]), fill, np.float32 if values.dtype.kind == "f" else dtype)
        padded[: len(values)] = values
        return to_device(torch.from_numpy(padded), device)

    token_count, longest = len(examples.ids), padded_length(examples.lengths, max_length)
    is_single = len(examples) == 1  # a single text is not padded, to keep the latency of a prediction low
    token_step, row_step, sequence_step = _GPU_MULTIPLES if device.type == "cuda" else _CPU_MULTIPLES
    size = token_count if is_single else _rounded_up(token_count, token_step)
    padding = [min(longest, size - start) for start in range(token_count, size, longest)]
    lengths = np.append(examples.lengths, padding) if padding else examples.lengths
    sequences = 1 if is_single else _rounded_up(len(lengths), sequence_step)
    ids, segments, places = (tensor(one, size, 0) for one in (examples.ids, examples.segments, positions(lengths)))
    grammar, dependencies = (
        None if tags is None else tensor(tags, size, 0) for tags in (examples.grammar, examples.dependencies)
    )
    cu_seqlens = np.full(sequences + 1, size)
    cu_seqlens[: len(lengths)] = np.cumsum(lengths) - lengths
    token_labels = np.empty(0, np.int64) if examples.token_labels is None else examples.token_labels
    labelled = np.flatnonzero(token_labels != IGNORED)
    row_count = _rounded_up(len(labelled), row_step)
    # The padding of `rows` points at different tokens, since a GPU is slow to add many gradients into the same row.
    rows = np.append(labelled, np.arange(row_count - len(labelled)) % size)
    return Batch(
        Tokens(ids, grammar, dependencies, segments, places, tensor(cu_seqlens, sequences + 1, 0, np.int32), longest),
        tensor(examples.labels, sequences, IGNORED),
        tensor(rows, row_count, 0),
        tensor(token_labels[labelled], row_count, IGNORED),
        tensor(np.append(rows, cu_seqlens[:-1].clip(max=size - 1)), row_count + sequences, 0),
        tensor(np.array([step]), 1, 0),
    )


def evaluation_tokens(device: torch.device) -> int:
    """The size of a micro-batch for scoring: small enough for a CPU's cache, or large enough to keep a GPU busy."""
    return 2048 if device.type == "cpu" else 16_384


def evaluate_batches[T](
    model: Any, dataset: LazyExamples, micro_batches: list[np.ndarray], compute: Callable[[Examples, Batch], T]
) -> list[T]:
    """The results of `compute` for each micro-batch that has examples, without dropout or gradients."""
    was_training, limit, device = model.training, model.config.max_position_embeddings, model.device
    if was_training:
        model.eval()
    try:
        with torch.no_grad():
            built = (dataset.build(numbers) for numbers in micro_batches if len(numbers))
            return [compute(examples, to_batch(examples, device, limit)) for examples in built]
    finally:
        if was_training:
            model.train()
