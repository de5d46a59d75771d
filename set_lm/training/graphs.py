"""CUDA graphs. A small model's kernels finish faster than Python can launch them one by one."""

import gc
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_map_only


class Replayed:
    """Runs `work` and records it as a CUDA graph when its inputs have new shapes, and otherwise replays that graph.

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
        graph, static_inputs = self._graphs[shapes]
        for static, tensor in zip(static_inputs, tensors, strict=True):
            static.copy_(tensor)
        graph.replay()

    def forget(self) -> None:
        """Drop the recordings, and with them their memory."""
        torch.cuda.synchronize()
        self._graphs.clear()
        self._pool, self._largest = torch.cuda.graph_pool_handle(), (0, 0)

    def _run_and_record(self, shapes: tuple[Any, ...], inputs: tuple[Any, ...]) -> None:
        static_inputs = [leaf for leaf in tree_flatten(inputs)[0] if isinstance(leaf, Tensor)]
        torch.cuda.synchronize()
        # The graphs share one memory pool, but a larger batch cannot reuse the blocks of smaller ones. So we drop all
        # graphs when the largest batch so far arrives. The only integer among the inputs is `max_seqlen`.
        size = (sum(static.numel() for static in static_inputs), sum(leaf for leaf in shapes if isinstance(leaf, int)))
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
        self._graphs[shapes] = (graph, static_inputs)
