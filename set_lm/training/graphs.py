"""CUDA graphs. A small model's kernels finish faster than Python can launch them one by one."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_map_only


class Replayed:
    """Runs `work` the first time that its inputs have some shapes, and a recording of it from then on.

    `work` must not wait for the GPU, and must leave its results in tensors that existed before.
    """

    def __init__(self, work: Callable[..., None]) -> None:
        self._work, self._stream = work, torch.cuda.Stream()
        self._graphs: dict[tuple[Any, ...], tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}
        self._pool, self._largest = torch.cuda.graph_pool_handle(), 0

    def __call__(self, *inputs: Any) -> None:
        leaves = tree_flatten(inputs)[0]
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        shapes = tuple(leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in leaves)
        if shapes not in self._graphs:
            self._run_and_record(shapes, tree_map_only(Tensor, torch.clone, inputs))
            return
        graph, slots = self._graphs[shapes]
        for slot, tensor in zip(slots, tensors, strict=True):
            slot.copy_(tensor)
        graph.replay()

    def _run_and_record(self, shapes: tuple[Any, ...], inputs: tuple[Any, ...]) -> None:
        slots = [leaf for leaf in tree_flatten(inputs)[0] if isinstance(leaf, Tensor)]
        torch.cuda.synchronize()
        if (size := sum(slot.numel() for slot in slots)) > self._largest:
            # The graphs share their memory, but larger tensors do not fit the blocks of smaller ones.
            self._graphs.clear()
            self._pool, self._largest = torch.cuda.graph_pool_handle(), size
            torch.cuda.empty_cache()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(self._stream):
            self._work(*inputs)  # also compiles and allocates what a recording cannot
            graph.capture_begin(self._pool, capture_error_mode="thread_local")  # NCCL's watchdog polls meanwhile
            try:
                self._work(*inputs)
            finally:
                graph.capture_end()
        torch.cuda.synchronize()
        self._graphs[shapes] = (graph, slots)
