"""Answers, for the simulated card, what torch, accelerate and Triton ask about a machine's GPUs."""

import os
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import torch
import torch._dynamo  # before torch.cuda is replaced, since it looks at that while it is imported
import triton
from torch._dynamo.device_interface import CudaInterface
from torch._subclasses import fake_tensor
from triton.backends.compiler import GPUTarget

from set_lm.kernels.gpu import attention as attention_gpu
from set_lm.kernels.gpu import vocabulary_loss as vocabulary_loss_gpu

from . import inductor, stand_ins
from .card import CARD, CardTensor, Graph

# Compute capability, GiB of memory, and the bytes of shared memory that one block may have.
CARDS = {
    "T4": (75, 15, 65_536),
    "A100": (80, 40, 166_912),
    "A10": (86, 22, 101_376),
    "L4": (89, 22, 101_376),
    "H100": (90, 80, 232_448),
    "B200": (100, 180, 232_448),
    "RTX 5090": (120, 32, 101_376),
}
PROPERTIES = SimpleNamespace(
    **{"multi_processor_count": 132, "regs_per_multiprocessor": 65_536, "L2_cache_size": 50 << 20, "warp_size": 32},
    **{"max_threads_per_multi_processor": 2048, "max_threads_per_block": 1024, "gcnArchName": ""},
)


def plug_in(name):
    capability, memory, shared_memory = CARDS[name]
    PROPERTIES.name, (PROPERTIES.major, PROPERTIES.minor) = f"simulated {name}", divmod(capability, 10)
    PROPERTIES.total_memory, PROPERTIES.shared_memory_per_block_optin = memory << 30, shared_memory


class TritonDriver:
    """Enough for Triton to compile for the card that is plugged in."""

    def get_current_target(self):
        return GPUTarget("cuda", self.get_current_device(), 32)

    def get_current_device(self):
        return 10 * PROPERTIES.major + PROPERTIES.minor  # Triton keeps its kernels by device, so each card is another

    def get_current_stream(self, device=None):
        return 0


def _replace_torch_cuda():
    nothing = lambda *_, **__: None  # noqa: E731
    # The simulated card is never behind the host, so waiting for an earlier event costs nothing.
    stream = SimpleNamespace(record_event=lambda: SimpleNamespace(synchronize=nothing))
    replacements = {
        **dict.fromkeys(("_lazy_init", "set_device", "empty_cache", "graph_pool_handle"), nothing),
        **dict.fromkeys(("manual_seed", "manual_seed_all", "set_rng_state"), nothing),  # the CPU's generator serves
        **dict.fromkeys(("current_device", "_exchange_device", "_maybe_exchange_device"), lambda *_: 0),
        "Stream": SimpleNamespace,
        "current_stream": lambda *_: stream,
        "is_available": lambda: True,
        "device_count": lambda: int(os.environ.get("LOCAL_WORLD_SIZE", 1)),
        "get_device_properties": lambda *_: PROPERTIES,
        "is_bf16_supported": lambda including_emulation=True: including_emulation or PROPERTIES.major >= 8,
        "get_rng_state": lambda *_: torch.get_rng_state(),
        "max_memory_reserved": lambda: CARD.peak_memory,
        "synchronize": lambda *_: CARD.wait("torch.cuda.synchronize"),
        "is_current_stream_capturing": lambda: CARD.recording is not None,
        "stream": nullcontext,
        "CUDAGraph": Graph,
        "graph": lambda graph, *_, **__: graph.capture(),
    }
    for name, replacement in replacements.items():  # Dynamo wants each function to be an object of its own
        setattr(torch.cuda, name, replacement if isinstance(replacement, type) else partial(replacement))
    torch.accelerator.current_accelerator = lambda check_available=False: torch.device("cuda")
    torch.Tensor.pin_memory = lambda tensor: tensor
    torch.backends.cuda.is_flash_attention_available = lambda: True


def _prepare_the_compiler():
    fake_tensor.init_gpu_context = lambda device: None
    fake_tensor.FakeTensorMode.avoid_device_init = True
    CudaInterface.Worker.get_device_properties = CudaInterface.get_device_properties = lambda *_: PROPERTIES
    CudaInterface.current_device = lambda *_: 0
    torch.compile = inductor.compile


def install(card):
    plug_in(card)
    triton.runtime.driver.set_active(TritonDriver())
    _replace_torch_cuda()
    _prepare_the_compiler()
    torch.nn.functional.scaled_dot_product_attention = stand_ins.scaled_dot_product_attention
    attention_gpu._launch = stand_ins.launch_attention
    vocabulary_loss_gpu._logits_to_gradients = stand_ins.LogitsToGradients()
    torch.utils._foreach_utils._foreach_supported_types.append(CardTensor)
    torch.autograd.set_multithreading_enabled(False)  # or backward would start a thread for the device
    torch.__future__.set_swap_module_params_on_conversion(True)  # so that `model.to` keeps tied weights tied
    torch._C._set_only_lift_cpu_tensors(True)  # so that `torch.tensor(..., device=...)` copies where we see it
    if "LOCAL_RANK" in os.environ:
        torch.distributed.init_process_group("gloo")  # before accelerate would ask for NCCL
    CARD.__enter__()
