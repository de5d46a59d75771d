"""Settings of `set-lm finetune` and `set-lm compare`."""

import math
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from set_lm.errors import UserError, require_at_least, require_fraction, require_seed
from set_lm.training.config import TrainConfig


@dataclass(frozen=True, kw_only=True)
class FinetuneSchedule(TrainConfig):
    """How to optimize.

    Args:
        epochs: Passes over the training set.
        lr: The peak learning rate, or a list to choose the best from on the dev set. By the model's width if unset.
        grammar_lr: The rate for a new grammar table and its projection. Five times lr if unset.
    """

    epochs: float = 3
    lr: float | list[float] | None = None
    grammar_lr: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(0, self, "grammar_lr", prefix="train.")
        if not (0 < self.epochs < math.inf and self.lr != [] and all(rate >= 0 for rate in self.named_rates())):
            raise UserError("--train.epochs must be a number above 0, and --train.lr must hold no negative rate.")

    def named_rates(self) -> list[float]:
        if self.lr is None:
            return []
        return list(dict.fromkeys(self.lr)) if isinstance(self.lr, list) else [self.lr]


def default_rate(width: int) -> float:
    """BERT's usual rate, and more for a narrower model. The runs of the first release rely on this very rule."""
    return float(f"{3e-5 * (768 / width) ** 1.5:.1g}")


@dataclass(frozen=True, kw_only=True)
class FinetuneConfig:
    """What every fine-tuning job takes.

    Args:
        model: A run folder, an export, or a BERT checkpoint by Hub name or folder.
        out: The folder for the results. Running the same command again does only what is missing.
        seed: The first seed.
        seeds: How many seeds to run for each learning rate.
        max_length: The most tokens in one input. Longer texts are cut; in BIO they are windowed.
        dropout: In the encoder and before the classifier.
        grammar: pos or dep adds a table of tags or dependency labels; none also takes SET's own tags away. The model
            stays as it is if unset.
        fusion: Whether the table's vector is added, or concatenated and projected.
        at: Whether that happens before the first layer or after the last.
        grammar_init: neutral starts a new table so that the model computes what it did without it.
        tagger: Where tags come from. The model's own tagger, or else NLTK's, if unset.
    """

    model: str
    out: str
    seed: int = 0
    seeds: int = 1
    max_length: int = 256
    dropout: float = 0.1
    grammar: Literal["none", "pos", "dep"] | None = None
    fusion: Literal["add", "concat"] = "add"
    at: Literal["input", "output"] = "input"
    grammar_init: Literal["neutral", "random"] = "neutral"
    tagger: Literal["nltk", "spacy"] | None = None
    train: FinetuneSchedule = field(default_factory=FinetuneSchedule)

    def __post_init__(self) -> None:
        require_seed(self, "seed")
        require_at_least(1, self, "seeds")
        require_at_least(8, self, "max_length")
        require_fraction(self, "dropout")
        if self.grammar not in ("pos", "dep") and (self.fusion, self.at) != ("add", "input"):
            raise UserError("--fusion and --at need --grammar pos or dep. In compare, --variants stands for all three.")


@dataclass(frozen=True, kw_only=True)
class GlueConfig(FinetuneConfig):
    """Fine-tune on GLUE.

    Args:
        tasks: Any of cola, sst2, mrpc, qqp, rte, qnli, wnli, mnli, stsb. The first four if none is named.
        data: A folder in GLUE's TSV layout. nyu-mll/glue on the Hub if unset.
        classifier_size: Units of an extra layer before the classifier.
    """

    PRESET_FOLDER: ClassVar = "classify"

    tasks: list[str] = field(default_factory=list)
    data: str | None = None
    classifier_size: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, self, "classifier_size")


@dataclass(frozen=True, kw_only=True)
class ClassifyConfig(FinetuneConfig):
    """Fine-tune a classifier on a labelled file.

    Args:
        data: A CSV, TSV, JSON Lines, Parquet or xlsx file with a text column and a label column.
        dev: A file of the same kind to score on. A stratified share of `data` if unset.
        test: A further file to score on, which plays no part in any choice.
        text_column: Found by its usual names if unset.
        pair_column: The second text of a pair. Found by its usual names if unset.
        label_column: Found by its usual names if unset.
        encoding: Of text files.
        dev_share: The share of `data` to score on when there is no dev file.
        classifier_size: Units of an extra layer before the classifier.
    """

    PRESET_FOLDER: ClassVar = "classify"

    data: str
    dev: str | None = None
    test: str | None = None
    text_column: str | None = None
    pair_column: str | None = None
    label_column: str | None = None
    encoding: str = "utf-8"
    dev_share: float = 0.15
    classifier_size: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_fraction(self, "dev_share")
        require_at_least(1, self, "classifier_size")


@dataclass(frozen=True, kw_only=True)
class BioConfig(FinetuneConfig):
    """Fine-tune a labeller of spans: semantic roles, slots or entities.

    Args:
        data: A file, a folder with train, dev and test files or folders, or a Hub dataset as hf:ID.
        hub_config: The config of a Hub dataset.
        text_column: The column of bracketed text or of words. Found by its usual names if unset.
        label_column: The column of tags; in a CoNLL file its number, from 1. Found by itself if unset.
        encoding: Of text files.
        split_seed: Shuffles the data when a dev or test set has to be cut from it, 15% each.
        later_pieces: The label of a word's later pieces in training: I-X, or the word's own label.
    """

    PRESET_FOLDER: ClassVar = "bio"
    BASE_PRESET: ClassVar = "default"

    data: str
    hub_config: str | None = None
    text_column: str | None = None
    label_column: str | None = None
    encoding: str = "utf-8"
    split_seed: int = 42
    later_pieces: Literal["inside", "same"] = "inside"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_seed(self, "split_seed")


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Run variants over seeds with equal tuning, and say whether they differ from the baseline.

    Args:
        variants: Names such as pos-add-input or dep-concat-output, none for no grammar at all, or other models.
            The eight of Zhang's paper if unset. The baseline is --model as it is.
        grammar: Leave this unset: each variant's name sets it.
        fusion: Leave this unset: each variant's name sets it.
        at: Leave this unset: each variant's name sets it.
    """

    variants: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class CompareGlueConfig(Comparison, GlueConfig):
    """Compare variants on one GLUE task."""

    seeds: int = 3


@dataclass(frozen=True, kw_only=True)
class CompareClassifyConfig(Comparison, ClassifyConfig):
    """Compare variants on a labelled file."""

    seeds: int = 3


@dataclass(frozen=True, kw_only=True)
class CompareBioConfig(Comparison, BioConfig):
    """Compare variants on a BIO task."""

    seeds: int = 3
