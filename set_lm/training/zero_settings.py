"""Checks a launcher's DeepSpeed settings, and completes them."""

from typing import Any

from set_lm.errors import UserError

DERIVED_ACCUMULATION = "accumulation is derived from --train.batch_size and --train.tokens_per_device"
# Each of these changes how ZeRO lays out or updates the weights, which our optimizer and checkpoints rely on.
_UNSUPPORTED_ZERO_SETTINGS = ("round_robin_gradients", "parameter_alignment", "zenflow")


def adapt_zero_settings(settings: dict[str, Any], clip: float) -> None:
    """Refuse the DeepSpeed settings that cannot work with our optimizer, and fill in those that set-lm decides."""
    zero = settings.get("zero_optimization", {})
    if zero.get("stage") not in (1, 2):
        raise UserError(f"ZeRO stage {zero.get('stage')} is not supported: these models fit a device. Use 1 or 2.")
    refused: list[str] = [key for key in ("optimizer", "scheduler", "data_types") if key in settings]
    refused += [key for key in _UNSUPPORTED_ZERO_SETTINGS if zero.get(key)]
    refused += ["offload_optimizer"] * (zero.get("offload_optimizer", {}).get("device", "none") != "none")
    if refused:
        raise UserError(f"Remove {refused[0]} from the DeepSpeed settings: set-lm runs its own optimizer.")
    if settings.get("gradient_accumulation_steps", 1) not in (1, "auto"):
        raise UserError(f"Remove gradient_accumulation_steps from the DeepSpeed settings: {DERIVED_ACCUMULATION}.")
    settings.pop("train_batch_size", None)
    settings.get("fp16", {})["auto_cast"] = False  # it would round regression targets, and fails on our `Batch`
    settings.update(train_micro_batch_size_per_gpu=1, gradient_clipping=clip)
