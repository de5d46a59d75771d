"""torch.compile for the simulated card: Dynamo and Inductor generate their CUDA code, which nothing here can run."""

import copy
from types import SimpleNamespace
from unittest import mock

import torch
from torch._inductor.compile_fx import compile_fx
from torch._inductor.graph import GraphLowering
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import _disable_current_modes

from .card import DEVICE, CardTensor

GENERATED = []  # the source of each forward and each backward graph so far
_FAKE = FakeTensorMode()
_real_compile = torch.compile
_SETTINGS = {
    "fx_graph_cache": False,
    "compile_threads": 1,
    "shape_padding": False,  # it times matmuls
    "joint_graph_constant_folding": False,  # it runs operators
}


class _Compiled(Exception):
    """Takes the place of running the generated code."""


def _keep_source(graph):
    GENERATED.append(graph.codegen()[0].value)
    graph.cache_key, graph.cache_path, graph.cache_linemap = "simulated", __file__, []
    return SimpleNamespace(call=None, key="simulated", __file__="simulated")


def _backend(module, inputs, options):
    with (
        mock.patch.object(GraphLowering, "compile_to_module", _keep_source),
        torch._functorch.config.patch(force_non_lazy_backward_lowering=True, enable_autograd_cache=False),
        torch._inductor.config.patch(_SETTINGS),
    ):
        compile_fx(module, inputs, config_patches=options)

    def stop(*_):
        raise _Compiled

    return stop


def _without_values(tree):
    """A copy with the fake tensors that the compiler traces."""

    def fake(tensor, memo):
        with _FAKE:
            twin = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=DEVICE)
            return torch.nn.Parameter(twin) if isinstance(tensor, torch.nn.Parameter) else twin

    with mock.patch.object(CardTensor, "__deepcopy__", fake):
        return copy.deepcopy(tree)


def generate_code(function, **options):
    """A function that only compiles `function` for its arguments, if no earlier graph fits them.

    A graph break is an error: on a GPU it would cost a wait, and keep the step out of a CUDA graph.
    """
    compiled = _real_compile(function, **options, fullgraph=True, backend=_backend)

    def generate(*arguments):
        try:
            with _disable_current_modes():
                compiled(*_without_values(arguments))
        except _Compiled:
            pass

    return generate


def compile(function, **options):
    """Generates the code, and then gets the numbers from the uncompiled function."""
    generate = generate_code(function, **options)

    def run(*arguments):
        generate(*arguments)
        return function(*arguments)

    return run
