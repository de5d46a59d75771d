"""A simulated CUDA device. Its tensors say that they are on cuda:0, and compute real numbers on the CPU.

It refuses what a GPU refuses (tensors of two devices in one operation, a wait inside a CUDA graph, more memory than it
has), and notes each time that the host would wait for it.
"""

import weakref
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from .stand_ins import STAND_INS

aten = torch.ops.aten
DEVICE = torch.device("cuda", 0)
_COPIES = (aten._to_copy.default, aten.copy_.default)


class CardTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        layout = {"strides": host.stride(), "storage_offset": host.storage_offset(), "dtype": host.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, host.shape, **layout, device=DEVICE)
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return CARD.__torch_dispatch__(operator, types, args, kwargs)

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"CardTensor({self.host})"


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _needs_the_values_on_the_host(operator, args):
    if operator is aten.index.Tensor:
        return any(index.dtype == torch.bool for index in _tensors(args[1]))
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*operator.tags})


class Card(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.waits = []  # what made the host wait until the device had nothing left to do
        self.recording = None
        self.memory_limit, self.used_memory, self.peak_memory = float("inf"), 0, 0
        self._storages = WeakIdKeyDictionary()

    def wait(self, cause):
        if self.recording is not None:
            raise RuntimeError(f"CUDA error: {cause} is not permitted when stream is capturing")
        self.waits.append(cause)

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        inputs = _tensors((args, kwargs))
        on_card = {id(tensor.host): tensor for tensor in inputs if isinstance(tensor, CardTensor)}
        if kwargs.get("device") is not None:
            ends_on_card, kwargs["device"] = kwargs["device"].type == "cuda", torch.device("cpu")
        else:
            ends_on_card = isinstance(args[0], CardTensor) if operator is aten.copy_.default else bool(on_card)
        if not on_card and not ends_on_card:
            return operator(*args, **kwargs)

        crosses = not ends_on_card or any(not isinstance(tensor, CardTensor) for tensor in inputs)
        if crosses and operator in _COPIES:
            is_asynchronous = kwargs.get("non_blocking") or args[2:] == (True,)
            if not is_asynchronous or self.recording is not None:
                self.wait("a copy between host and device")
        elif on_card and any(tensor.is_cpu and (tensor.dim() or self.recording is not None) for tensor in inputs):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {operator} got cuda:0 and cpu")
        if _needs_the_values_on_the_host(operator, args):
            self.wait(str(operator))

        args, kwargs = tree_map_only(CardTensor, lambda tensor: tensor.host, (args, kwargs))
        function = STAND_INS.get(operator, operator)
        if self.recording is None:
            outputs = function(*args, **kwargs)
        else:
            outputs = self.recording.record(operator, function, args, kwargs)
        if not ends_on_card:
            return outputs
        return tree_map_only(torch.Tensor, lambda host: self._wrapped(host, on_card), outputs)

    def _wrapped(self, host, inputs):
        if id(host) in inputs:  # the operator worked in place
            return inputs[id(host)]
        if (storage := host.untyped_storage()) not in self._storages:
            if self.used_memory + storage.nbytes() > self.memory_limit:
                raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {storage.nbytes()} bytes.")
            self._storages[storage] = weakref.finalize(storage, self._count, -storage.nbytes())
            self._count(storage.nbytes())
        return CardTensor(host)

    def _count(self, size):
        self.used_memory += size
        self.peak_memory = max(self.peak_memory, self.used_memory)


CARD = Card()


class _Input(NamedTuple):
    """A recorded operator's tensor: an earlier operator's output by its number, or else one from outside the graph."""

    number: int | None
    outside: weakref.ref


class Graph:
    """Replays operators on the tensors that they were recorded with. Python's part in the work does not run again."""

    def __init__(self):
        self._calls, self._numbers, self._undo, self._outputs = [], WeakIdKeyDictionary(), [], 0

    @contextmanager
    def capture(self):
        CARD.wait("torch.cuda.graph")
        CARD.recording, random_state = self, torch.get_rng_state()
        try:
            yield
        finally:
            CARD.recording = None
            torch.set_rng_state(random_state)
            while self._undo:  # a GPU does not run what it records
                tensor, before = self._undo.pop()
                tensor.copy_(before)

    def record(self, operator, function, args, kwargs):
        for argument, value in zip(operator._schema.arguments, args, strict=False):
            if argument.alias_info and argument.alias_info.is_write:
                self._undo += [(tensor, tensor.clone()) for tensor in _tensors(value)]
        inputs = tree_map_only(torch.Tensor, lambda t: _Input(self._numbers.get(t), weakref.ref(t)), (args, kwargs))
        self._calls.append((function, inputs))
        outputs = function(*args, **kwargs)
        for output in _tensors(outputs):
            self._numbers[output], self._outputs = self._outputs, self._outputs + 1
        return outputs

    def replay(self):
        outputs = []

        def found(tensor):
            if tensor.number is not None:
                return outputs[tensor.number]
            assert tensor.outside() is not None, "The graph reads memory that was freed after it was recorded."
            return tensor.outside()

        with torch.utils._python_dispatch._disable_current_modes(), torch.no_grad():
            for function, inputs in self._calls:
                args, kwargs = tree_map_only(_Input, found, inputs, is_leaf=lambda node: isinstance(node, _Input))
                outputs += _tensors(function(*args, **kwargs))
