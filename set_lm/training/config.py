"""The `train` settings that pretraining and fine-tuning share."""

from dataclasses import dataclass, field
from typing import Literal

from set_lm.errors import UserError, require_at_least, require_fraction

Precision = Literal["auto", "fp32", "bf16", "fp16"]

# These say how a run is carried out and not what it computes, so they may change when it resumes.
EXECUTION_SETTINGS = (
    *("tokens_per_device", "precision", "kernels", "compile", "cuda_graphs", "deterministic"),
    *("log_every", "validate_every", "save_every", "save_minutes", "keep_checkpoints", "trackers"),
)


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """How to optimize.

    Args:
        batch_size: Examples in one step, over all devices.
        optimizer: With muon, the encoder's matrices use Muon and everything else AdamW.
        betas: AdamW's two decay rates.
        weight_decay: Applied to matrices and embeddings.
        clip: The largest gradient norm, or 0 for no clipping.
        warmup: The share of the steps over which the learning rate rises from zero.
        decay: The share of the steps, at the end, over which it falls to zero.
        tokens_per_device: The most tokens in one forward pass; a larger share of a batch is accumulated.
            8,192 on a CPU if unset, and on a GPU what fits its memory. It is lowered if memory runs out.
        precision: auto is fp16 if the launcher names that, and otherwise the fastest that the device has.
        kernels: Use set-lm's own kernels: Triton on a GPU, and numba on a CPU. With false, torch does their work.
        compile: Use torch.compile, which is slow to start. If unset, on for pretraining on a GPU,
            unless that is deterministic.
        cuda_graphs: Replay a GPU's steps from recordings, which takes up to twice the memory.
        deterministic: Use only reproducible GPU kernels, which are slower. CPU runs always are reproducible.
        log_every: Steps between lines of metrics.jsonl. From 10 to 50 by the run's length if unset.
        validate_every: Steps between validations. Ten times a run, or after each epoch, if unset.
        save_every: Steps between checkpoints, besides those of save_minutes.
        save_minutes: Minutes between checkpoints.
        keep_checkpoints: How many of the newest checkpoints to keep.
        trackers: Where else to send the log.
    """

    batch_size: int = 32
    optimizer: Literal["adamw", "muon"] = "adamw"
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.01
    clip: float = 1.0
    warmup: float = 0.1
    decay: float = 1.0
    tokens_per_device: int | None = None
    precision: Precision = "auto"
    kernels: bool = True
    compile: bool | None = None
    cuda_graphs: bool = True
    deterministic: bool = False
    log_every: int | None = None
    validate_every: int | None = None
    save_every: int | None = None
    save_minutes: float = 10.0
    keep_checkpoints: int = 3
    trackers: list[Literal["tensorboard", "wandb"]] = field(default_factory=list)

    def __post_init__(self) -> None:
        counts = ("batch_size", "tokens_per_device", "log_every", "validate_every", "save_every", "keep_checkpoints")
        require_at_least(1, self, *counts, prefix="train.")
        require_at_least(0, self, "weight_decay", "clip", "decay", "save_minutes", prefix="train.")
        require_fraction(self, "warmup", prefix="train.")
        if not all(0 <= beta < 1 for beta in self.betas):
            raise UserError(f"--train.betas is {list(self.betas)}; each must be at least 0 and below 1.")

    def rate_factor(self, step: int, steps: int) -> float:
        """The share of the peak learning rate at `step`, counted from 0."""
        warmup = int(self.warmup * steps)
        falling = max(min(self.decay * steps, steps - warmup), 1)
        return min((step + 1) / (warmup + 1), 1, (steps - step) / falling)
