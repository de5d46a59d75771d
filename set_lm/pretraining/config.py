"""Settings of `set-lm pretrain`. The preset `set-6m` overrides the defaults here."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from set_lm.errors import UserError, require_at_least, require_fraction, require_seed
from set_lm.training.config import TrainConfig


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """The model to pretrain.

    Args:
        layers: Encoder layers.
        heads: Attention heads.
        width: The size of the hidden vectors. The feed-forward layers are four times as wide.
        dropout: In the hidden and the attention layers.
        grammar: none trains the same model without tags.
        embeddings_from: The BERT checkpoint whose embeddings to start from, by PCA if it is wider. `corpus` is the
            one that gave the corpus its vocabulary, and null a random start.
        start: paper takes only BERT's token embeddings. tuned also takes its position embeddings, starts attention
            on similar tokens, and starts the output bias at the tokens' log frequencies.
        continue_from: A BERT checkpoint or SET model to go on pretraining. It sets the shape and all weights.
    """

    layers: int = 6
    heads: int = 6
    width: int = 144
    dropout: float = 0.0
    grammar: Literal["pos", "none"] = "pos"
    embeddings_from: str | None = "corpus"
    start: Literal["paper", "tuned"] = "tuned"
    continue_from: str | None = None

    def __post_init__(self) -> None:
        require_at_least(1, self, "layers", "heads", "width", prefix="model.")
        require_fraction(self, "dropout", prefix="model.")
        if self.width % self.heads:
            raise UserError(f"--model.width {self.width} is no multiple of --model.heads {self.heads}.")


@dataclass(frozen=True, kw_only=True)
class ObjectiveConfig:
    """The MLM and NSP examples.

    Args:
        mask_rate: The share of words to predict.
        softmax: sampled optimizes over an eighth of the vocabulary in each step. The logged loss is over all of it.
        label_smoothing: In the MLM loss that is optimized. The logged loss has none.
        max_length: Longer sentence pairs are cut to this many tokens.
        validation_pairs: The most held-out pairs to score.
    """

    mask_rate: float = 0.15
    softmax: Literal["full", "sampled"] = "full"
    label_smoothing: float = 0.0
    max_length: int = 256
    validation_pairs: int = 4096

    def __post_init__(self) -> None:
        require_fraction(self, "mask_rate", "label_smoothing", prefix="objective.")
        require_at_least(8, self, "max_length", "validation_pairs", prefix="objective.")
        if self.label_smoothing and self.softmax == "sampled":
            raise UserError("--objective.label_smoothing needs the whole vocabulary. Add --objective.softmax full.")


@dataclass(frozen=True, kw_only=True)
class PretrainSchedule(TrainConfig):
    """How to optimize.

    Args:
        steps: Optimizer steps. Warm-up and decay scale with them.
        lr: The peak learning rate.
    """

    steps: int = 10_000
    lr: float = 2e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, self, "steps", prefix="train.")
        require_at_least(0, self, "lr", prefix="train.")


@dataclass(frozen=True, kw_only=True)
class PretrainConfig:
    """Pretrain with masked language modelling and next-sentence prediction.

    Args:
        data: A corpus from `set-lm prepare`.
        out: The folder for the run. Running the same command again resumes it.
        seed: Decides the starting weights, the batches, the masks and dropout.
        dry_run: Time a few steps and print what the run would take. Writes nothing.
    """

    PRESET_FOLDER: ClassVar = "pretrain"
    BASE_PRESET: ClassVar = "set-6m"

    data: str
    out: str
    seed: int = 0
    dry_run: bool = False
    model: ModelConfig = field(default_factory=ModelConfig)
    objective: ObjectiveConfig = field(default_factory=ObjectiveConfig)
    train: PretrainSchedule = field(default_factory=PretrainSchedule)

    def __post_init__(self) -> None:
        require_seed(self, "seed")
