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
        batch_size: The number of examples in one optimizer step, summed over all devices.
        optimizer: With muon, the encoder's weight matrices use Muon and all other parameters use AdamW.
        betas: AdamW's decay rates for its running means of the gradient and of its square.
        weight_decay: The weight decay of matrices and embeddings. Biases and norms have none.
        clip: Clip the gradient to this norm. 0 turns clipping off.
        warmup: The share of the steps over which the learning rate rises from zero.
        decay: The share of the steps, at the end of the run, over which the learning rate falls to zero.
        tokens_per_device: The size of a micro-batch in tokens; a larger batch is accumulated over several. If unset,
            it is 8,192 on a CPU, and on a GPU as many as fit its memory. It is lowered if memory runs out.
        precision: The floating-point format. auto means fp16 if the launcher asks for that, and otherwise the
            fastest format that the device supports.
        kernels: Use set-lm's own kernels, in Triton on a GPU and in numba on a CPU. With false, plain torch is used.
        compile: Use torch.compile, which is slow to start. If unset, it is used for pretraining on a GPU, unless
            --train.deterministic is given.
        cuda_graphs: Replay GPU steps as CUDA graphs, which takes up to twice the memory.
        deterministic: Use only reproducible GPU kernels, which are slower. CPU runs are always reproducible.
        log_every: The number of steps between lines of metrics.jsonl. If unset, it is between 10 and 50, depending
            on the length of the run.
        validate_every: The number of steps between validations. If unset, pretraining validates up to ten times,
            and fine-tuning after each epoch.
        save_every: Save a checkpoint after this many steps, in addition to those of --train.save_minutes.
        save_minutes: Save a checkpoint after this many minutes.
        keep_checkpoints: Keep this many of the newest checkpoints. Pretraining also keeps the last one before the
            decay, from which it goes on if --train.steps is raised.
        trackers: Also send the log to these experiment trackers.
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
        warmup, falling = self._phases(steps)
        return min((step + 1) / (warmup + 1), 1, (steps - step) / falling)

    def steps_before_decay(self, steps: int) -> int:
        """How many of a run's `steps` are taken before the learning rate first falls."""
        return int(steps - self._phases(steps)[1]) + 1

    def _phases(self, steps: int) -> tuple[int, float]:
        """The lengths of the warm-up and of the decay, in steps."""
        warmup = int(self.warmup * steps)
        return warmup, max(min(self.decay * steps, steps - warmup), 1)
