"""Whether a job runs on GPUs or on CPUs, and in which precision. A job never falls back to CPUs unasked."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

import torch

from set_lm.errors import UserError, first_line

from .nvidia import Card, DriverError, cards_are_hidden, installed_cards, suitable_builds


def _is_true(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("true", "1")


def launched_with_deepspeed() -> bool:
    return _is_true("ACCELERATE_USE_DEEPSPEED")


def _launcher_asks_for_gpus() -> bool:
    """`accelerate launch` does not tell us, so we infer it from a mixed precision or from a rank that it has set."""
    precision = os.environ.get("ACCELERATE_MIXED_PRECISION")
    return precision is not None and (precision != "no" or "LOCAL_RANK" in os.environ)


def _how_to_ask_for_cpus() -> str:
    if launched_with_deepspeed():
        return "To run on CPUs, set DS_ACCELERATOR=cpu."
    if "ACCELERATE_MIXED_PRECISION" not in os.environ:
        return 'To run on the CPU, set CUDA_VISIBLE_DEVICES="".'
    if "LOCAL_RANK" in os.environ:
        return "To run several processes on CPUs, set ACCELERATE_USE_CPU=true."
    return "To run on the CPU, add --cpu to `accelerate launch`, or leave the launcher out."


def _unusable(cards: list[Card], cause: str) -> UserError:
    builds = suitable_builds(cards)
    if not builds:
        fix = "No build of torch that set-lm knows suits this card and driver; try a newer driver."
    elif f"cu{torch.version.cuda}".replace(".", "") in builds:
        fix = "That build should suit it, so check the driver, and that no other job holds the card."
    else:
        fix = f"Install torch's {builds[0]} build, which `TORCH_BUILD={builds[0]} scripts/setup` does in a checkout."
    card = cards[0] if cards else "the GPU"
    return UserError(f"torch {torch.__version__} cannot use {card}: {cause}. {fix} {_how_to_ask_for_cpus()}")


def _visible_cards() -> list[Card]:
    try:
        return [] if cards_are_hidden() else installed_cards()
    except DriverError as error:
        raise UserError(f"The NVIDIA driver does not work ({error}). {_how_to_ask_for_cpus()}") from error


def should_use_gpu() -> bool:
    """Whether to run on a GPU. It is an error if the machine has one or the launcher asks for one, but none works."""
    asks_for_cpus = os.environ.get("DS_ACCELERATOR") == "cpu" if launched_with_deepspeed() else False
    if asks_for_cpus or _is_true("ACCELERATE_USE_CPU"):
        return False
    if torch.cuda.is_available():
        if (processes := int(os.environ.get("LOCAL_WORLD_SIZE", 1))) > (gpus := torch.cuda.device_count()):
            raise UserError(
                f"The launcher started {processes} processes on a machine with {gpus} visible GPU{'s' * (gpus > 1)}. "
                "Pass a lower --num_processes to `accelerate launch`, or use one-gpu.yaml."
            )
        return True
    if cards := _visible_cards():
        cuda = torch.version.cuda
        raise _unusable(
            cards, f"its CUDA {cuda} does not start on that driver" if cuda else "it was built without CUDA"
        )
    if _launcher_asks_for_gpus():
        cause = "CUDA_VISIBLE_DEVICES hides them" if cards_are_hidden() else "this machine shows no NVIDIA card"
        raise UserError(f"The launcher asks for GPUs, but {cause}. {_how_to_ask_for_cpus()}")
    return False


def require_working_gpu(device: torch.device) -> None:
    """Run one small kernel, since torch calls a card available even if its build has no kernels for that card."""
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        raise _unusable(_visible_cards(), first_line(error)) from error


def give_triton_a_cache() -> None:
    """Give Triton a temporary folder for its kernels if the home folder is read-only, as in many containers."""
    if not ({"TRITON_CACHE_DIR", "TRITON_HOME"} & os.environ.keys() or os.access(Path.home(), os.W_OK)):
        os.environ["TRITON_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="triton-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)


def _has_bf16(on_gpu: bool) -> bool:
    """Whether the hardware has bfloat16. Where it is emulated, it is slower than float32."""
    if on_gpu:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(feature) for feature in ("avx512_bf16", "amx_bf16"))


def choose_precision(asked: str, on_gpu: bool) -> str:
    """Resolve `train.precision`, which is `asked`. A launcher's bf16 is used only if the hardware has it."""
    launcher = os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
    if launcher not in ("no", "bf16", "fp16"):
        raise UserError(f"The launcher asks for {launcher}; only bf16, fp16 and no mixed precision are supported.")
    if launcher != "no" and asked not in ("auto", launcher):
        raise UserError(f"--train.precision is {asked} but the launcher's mixed_precision is {launcher}. Drop one.")
    precision = "fp16" if launcher == "fp16" else asked
    if precision == "fp16" and not on_gpu:
        raise UserError("fp16 needs a GPU. On a CPU use bf16 or fp32.")
    if precision == "bf16" and on_gpu and not _has_bf16(on_gpu):
        raise UserError("This GPU has no bf16. Use fp16, which scales the loss, or leave the precision on auto.")
    if precision != "auto":
        return precision
    return "bf16" if _has_bf16(on_gpu) else "fp16" if on_gpu else "fp32"
