"""Settings of `set-lm finetune` and `set-lm compare`."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

from set_lm.errors import UserError, require_at_least, require_fraction, require_seed
from set_lm.settings.defaults import TEACHER_SETTINGS
from set_lm.settings.taggers import require_tagger
from set_lm.training.config import TrainConfig


@dataclass(frozen=True, kw_only=True)
class FinetuneSchedule(TrainConfig):
    """How to optimize.

    Args:
        recipe: adaptive fits the schedule to the size of the data. It starts a classifier from a head that is fitted
            to the frozen encoder, and ends with a fit on all rows of a small file. plain is BERT's usual fine-tuning.
        epochs: The number of passes over the training set. If unset, the recipe chooses it.
        batch_size: The number of examples in one optimizer step, summed over all devices. If unset, it is 32, or less
            for a small training set under the adaptive recipe.
        lr: The peak learning rate. Given several, the job tries each and keeps the best on the dev set. If unset,
            the rate is chosen from the model's width.
        grammar_lr: The learning rate of a new grammar table and its projection. If unset, it is five times --train.lr.
    """

    recipe: Literal["adaptive", "plain"] = "adaptive"
    epochs: float | None = None
    batch_size: int | None = None  # type: ignore[assignment]
    lr: float | list[float] | None = None
    grammar_lr: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(0, self, "grammar_lr", prefix="train.")
        has_valid_epochs = self.epochs is None or 0 < self.epochs < math.inf
        if not (has_valid_epochs and self.lr != [] and all(rate >= 0 for rate in self.named_rates())):
            raise UserError("--train.epochs must be a number above 0, and --train.lr must hold no negative rate.")

    def named_rates(self) -> list[float]:
        """The distinct learning rates that the user gave, if any."""
        if self.lr is None:
            return []
        return list(dict.fromkeys(self.lr)) if isinstance(self.lr, list) else [self.lr]


@dataclass(frozen=True, kw_only=True)
class GlueSchedule(FinetuneSchedule):
    """How to optimize. Scores on GLUE are compared with published ones, so its recipe is the usual one."""

    recipe: Literal["adaptive", "plain"] = "plain"


@dataclass(frozen=True, kw_only=True)
class FinetuneConfig:
    """The settings that all fine-tuning jobs share.

    Args:
        model: The model to start from: a run's folder, an export, or a BERT checkpoint by its Hub name or its folder.
        out: The folder for the results. Running the same command again does only the work that is missing.
        seed: The random seed of the first run. Further runs count up from it.
        seeds: The number of runs for each learning rate, each with its own seed.
        max_length: The most tokens in one input. A classifier cuts longer texts, and a span labeller reads them in
            windows.
        dropout: The dropout probability in the encoder and before the classifier.
        grammar: pos adds a grammar table, which is an embedding of part-of-speech tags, and dep adds one of
            dependency labels. none removes all grammar, even a SET model's own tags. If unset, nothing is changed.
        fusion: The grammar table's vector is either added to the token's, or concatenated with it and projected.
        at: The grammar table's vector joins either before the first layer (input) or after the last (output).
        grammar_init: How to initialize a new grammar table. With neutral, the model at first computes exactly what
            it did without the table.
        tagger: Where the part-of-speech tags come from: nltk or spacy for English, spacy:MODEL for any spaCy pipeline,
            shape for capitals, digits and punctuation alone, or given for tags in the data. If unset, it is the
            model's own, or NLTK's for a model that has none.
        teacher: A model that is fine-tuned for this task already. --model is then trained on its answers.
        unlabelled: A file of further texts for the teacher to label, in any form that `set-lm predict` reads.
        corpus: A folder from `set-lm prepare`, some of whose sentences the teacher labels too.
        transfer_words: How many words of altered texts to make for the teacher to label. If unset, it is ten times
            the words of the given texts, and at most 5 million. A small file gets up to 200 times, or 300,000.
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
    tagger: str | None = None
    teacher: str | None = None
    unlabelled: str | None = None
    corpus: str | None = None
    transfer_words: int | None = None
    train: FinetuneSchedule = field(default_factory=FinetuneSchedule)

    def __post_init__(self) -> None:
        require_seed(self, "seed")
        require_at_least(1, self, "seeds")
        require_at_least(8, self, "max_length")
        require_fraction(self, "dropout")
        require_tagger(self.tagger)
        if self.grammar not in ("pos", "dep") and (self.fusion, self.at) != ("add", "input"):
            raise UserError("--fusion and --at need --grammar pos or dep. In compare, use --variants instead.")
        require_at_least(0, self, "transfer_words")
        if not self.teacher and (self.unlabelled or self.corpus or self.transfer_words is not None):
            raise UserError("--unlabelled, --corpus and --transfer_words give a teacher its texts. Add --teacher.")

    def without_teacher(self) -> Self:
        cleared: dict[str, Any] = dict.fromkeys(TEACHER_SETTINGS)
        return replace(self, **cleared)


@dataclass(frozen=True, kw_only=True)
class GlueConfig(FinetuneConfig):
    """Fine-tune on tasks of the GLUE benchmark.

    Args:
        tasks: The tasks to run, from cola, sst2, mrpc, qqp, rte, qnli, wnli, mnli and stsb. If none is named, the
            first four are run.
        data: A folder in GLUE's TSV layout. If unset, nyu-mll/glue is read from the Hub.
        classifier_size: Put a hidden layer of this size before the classifier.
    """

    PRESET_FOLDER: ClassVar = "classify"

    tasks: list[str] = field(default_factory=list)
    data: str | None = None
    classifier_size: int | None = None
    train: GlueSchedule = field(default_factory=GlueSchedule)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, self, "classifier_size")


@dataclass(frozen=True, kw_only=True)
class ClassifyConfig(FinetuneConfig):
    """Fine-tune a classifier on a labelled file.

    Args:
        data: The training data: a table with a text column and a label column (CSV, TSV, JSON, Parquet or xlsx), a
            folder of text files for each class, a fastText file, a `datasets` folder, or a Hub dataset as hf:ID.
        kind: Whether a row has a single class, any number of labels (multi), or a number to predict (regression).
            With auto, the labels decide.
        hub_config: The configuration of a Hub dataset that has several.
        dev: A file of the same kind to validate on. If unset, a stratified share of --data is held out, and a
            small file is cross-validated.
        test: A further file to score on, which plays no part in choosing the model.
        text_column: The column that holds the text. If unset, it is found by its usual names.
        pair_column: The column that holds the second text of a pair. If unset, it is found by its usual names.
        label_column: The column that holds the label. If unset, it is found by its usual names.
        tag_column: With --tagger given, the column that holds the words' tags. If unset, it is upos in CoNLL-U, and
            is otherwise found by its usual names or its contents.
        encoding: The encoding of the files, if they are text.
        verbatim: Take each row that has a text and a label as it is written. No row is skipped as a comment, an
            error or a rejection, and each label is the name of one class, even if it looks like a list or a score.
        dev_share: The share of --data to hold out for validation when there is no --dev file.
        classifier_size: Put a hidden layer of this size before the classifier.
    """

    PRESET_FOLDER: ClassVar = "classify"

    data: str
    kind: Literal["auto", "single", "multi", "regression"] = "auto"
    hub_config: str | None = None
    dev: str | None = None
    test: str | None = None
    text_column: str | None = None
    pair_column: str | None = None
    label_column: str | None = None
    tag_column: str | None = None
    encoding: str = "utf-8"
    verbatim: bool = False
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
        data: The labelled data: a file, a folder with train, dev and test files or folders, or a Hub dataset as hf:ID.
        hub_config: The configuration of a Hub dataset that has several.
        text_column: The column that holds the bracketed text or the words. If unset, it is found by its usual names.
        label_column: The column that holds the BIO labels; for a CoNLL file, give its number, counted from 1. If
            unset, it is detected.
        tag_column: With --tagger given, the column that holds the words' tags. If unset, it is upos in CoNLL-U, and
            is otherwise found by its usual names or its contents.
        encoding: The encoding of the files, if they are text.
        split_seed: The random seed for holding out a dev or test set that the data lacks. Each takes 15%.
        later_pieces: The training label of a word's pieces after the first. inside gives them I-X, and same gives
            them the word's own label.
    """

    PRESET_FOLDER: ClassVar = "bio"

    data: str
    hub_config: str | None = None
    text_column: str | None = None
    label_column: str | None = None
    tag_column: str | None = None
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
        model: The baseline: a run's folder, an export, or a BERT checkpoint. Several with commas between them stand
            for one recipe that was pretrained with several seeds.
        variants: What to compare with --model as it is. A name such as pos-add-input joins a kind of tags (pos, dep,
            or the controls shuffled, shape and gold), add or concat, and input or output. none removes the model's own
            tags. Anything else is another model, or several with commas. If unset, all eight of pos and dep are run.
        train_sizes: Draw a learning curve: train on subsets of these sizes, which are nested and vary with the seed.
        margin: The largest difference, in points, that counts as no difference.
        seeds: The number of runs of each variant, for each size and for each of several pretrained models.
        grammar: Leave this unset, since each variant's name sets it.
        fusion: Leave this unset, since each variant's name sets it.
        at: Leave this unset, since each variant's name sets it.
        teacher: Leave this unset. It is for `set-lm finetune`, as are --unlabelled, --corpus and --transfer_words.
    """

    variants: list[str] = field(default_factory=list)
    train_sizes: list[int] = field(default_factory=list)
    margin: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[misc]
        require_at_least(0, self, "margin")
        if any(size < 2 for size in self.train_sizes):
            raise UserError("Each of --train_sizes is a number of training examples, and must be at least 2.")


@dataclass(frozen=True, kw_only=True)
class CompareGlueConfig(Comparison, GlueConfig):
    """Compare ways of adding grammar, or several models, on one GLUE task."""

    seeds: int = 5


@dataclass(frozen=True, kw_only=True)
class CompareClassifyConfig(Comparison, ClassifyConfig):
    """Compare ways of adding grammar, or several models, on a labelled file."""

    seeds: int = 5


@dataclass(frozen=True, kw_only=True)
class CompareBioConfig(Comparison, BioConfig):
    """Compare ways of adding grammar, or several models, on labelling spans."""

    seeds: int = 5
