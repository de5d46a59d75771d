"""CUDA graphs. A small model's kernels finish faster than Python can launch them one by one."""

import gc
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
        self._pool = torch.cuda.graph_pool_handle()
        self._largest: tuple[int, ...] = (0, 0)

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

    def forget(self) -> None:
        """Drop the recordings, and with them their memory."""
        torch.cuda.synchronize()
        self._graphs.clear()
        self._pool, self._largest = torch.cuda.graph_pool_handle(), (0, 0)

    def _run_and_record(self, shapes: tuple[Any, ...], inputs: tuple[Any, ...]) -> None:
        slots = [leaf for leaf in tree_flatten(inputs)[0] if isinstance(leaf, Tensor)]
        torch.cuda.synchronize()
        # The graphs share their memory, but larger tensors do not fit the blocks of smaller ones. The plain integer
        # among the inputs is the length to which attention may pad.
        size = (sum(slot.numel() for slot in slots), sum(leaf for leaf in shapes if isinstance(leaf, int)))
        if (largest := tuple(map(max, size, self._largest))) != self._largest:
            self.forget()
            self._largest = largest
        graph, was_collecting = torch.cuda.CUDAGraph(), gc.isenabled()
        with torch.cuda.stream(self._stream):
            self._work(*inputs)  # the real run, which also compiles whatever cannot be compiled while recording
        gc.disable()  # collecting an old graph would spoil the recording
        try:
            # NCCL's watchdog polls the device from its own thread, which the default error mode would forbid.
            recording = torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local")
            with torch.cuda.stream(self._stream), recording:  # a failed recording does not restore the stream itself
                self._work(*inputs)
        finally:
            if was_collecting:
                gc.enable()
        self._graphs[shapes] = (graph, slots)
