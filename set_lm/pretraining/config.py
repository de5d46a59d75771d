"""Settings of `set-lm pretrain`. The preset `set-6m` overrides the defaults here."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from set_lm.errors import UserError, require_at_least, require_fraction, require_seed
from set_lm.training.config import TrainConfig


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """The model to pretrain.

    Args:
        layers: The number of encoder layers.
        heads: The number of attention heads in each layer.
        width: The size of the hidden vectors. The feed-forward layers are four times as wide.
        dropout: The dropout probability in the hidden and attention layers.
        grammar: With pos the model reads part-of-speech tags. none trains the same model without them.
        embeddings_from: Start from the embeddings of this BERT checkpoint, reduced by PCA if they are wider than
            the model. `corpus` means the checkpoint that gave the corpus its vocabulary, and null random embeddings.
            A piece of a trained vocabulary starts from the pieces that the checkpoint splits it into.
        start: How to initialize the weights. paper takes only BERT's token embeddings. tuned also rescales them, makes
            the position embeddings sinusoids, starts attention on nearby and on similar tokens, and sets the output
            bias to the tokens' log frequencies.
        continue_from: Go on pretraining this checkpoint of BERT's family. It supplies the shape and all weights.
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
            raise UserError(f"--model.width {self.width} is not a multiple of --model.heads {self.heads}.")


@dataclass(frozen=True, kw_only=True)
class ObjectiveConfig:
    """The examples and losses of masked language modelling (MLM) and next-sentence prediction (NSP).

    Args:
        mask_rate: The share of the words that are masked and predicted.
        softmax: With sampled, each step trains on an eighth of the vocabulary, which is faster. The logged loss is
            always over the whole vocabulary.
        label_smoothing: The label smoothing of the masked-word loss in training. The logged loss has none.
        max_length: Longer sentence pairs are cut to this many tokens.
        long_every: One step in this many trains on passages of 512 tokens in place of sentence pairs, with about as
            many tokens in all. With null, the model never sees a long input.
        validation_pairs: Validate on at most this many held-out sentence pairs.
    """

    mask_rate: float = 0.15
    softmax: Literal["full", "sampled"] = "full"
    label_smoothing: float = 0.0
    max_length: int = 256
    long_every: int | None = None
    validation_pairs: int = 4096

    def __post_init__(self) -> None:
        require_fraction(self, "mask_rate", "label_smoothing", prefix="objective.")
        require_at_least(8, self, "max_length", "validation_pairs", prefix="objective.")
        require_at_least(2, self, "long_every", prefix="objective.")
        if self.label_smoothing and self.softmax == "sampled":
            raise UserError("--objective.label_smoothing needs the whole vocabulary. Add --objective.softmax full.")


@dataclass(frozen=True, kw_only=True)
class PretrainSchedule(TrainConfig):
    """How to optimize.

    Args:
        steps: The number of optimizer steps. Warm-up and decay are shares of it. Raise it to make a stopped or
            finished run longer.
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
        data: The folder of a corpus that `set-lm prepare` has made.
        out: The folder for the run. Running the same command again resumes it.
        seed: The random seed for the starting weights, the batches, the masks and dropout.
        dry_run: Time a few steps and print the time and memory that the run would take. Nothing is written.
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
