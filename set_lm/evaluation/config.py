"""Settings of `set-lm evaluate`."""

from dataclasses import dataclass
from typing import Literal

from set_lm.errors import require_at_least
from set_lm.settings.taggers import require_tagger
from set_lm.training.config import Precision


@dataclass(frozen=True, kw_only=True)
class BlimpConfig:
    """Score a pretrained model on BLiMP's minimal pairs, without fine-tuning.

    Args:
        model: The model to score: a pretraining run, an export, or a BERT checkpoint by its Hub name or its folder.
        data: A file or folder of sentence pairs in BLiMP's layout. If unset, nyu-mll/blimp is read from the Hub.
        out: Write the scores to this folder, with one for each paradigm. If unset, they are only printed.
        pairs: Score only this many pairs from the start of each file.
        precision: The floating-point format. auto means the fastest that the device supports.
    """

    model: str
    data: str | None = None
    out: str | None = None
    pairs: int | None = None
    precision: Precision = "auto"

    def __post_init__(self) -> None:
        require_at_least(1, self, "pairs")


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig:
    """The settings that scoring a classifier and scoring a span labeller share.

    Args:
        model: The finished model: a fine-tuning run, an export, or a checkpoint with a trained head, by its Hub name
            or its folder.
        data: The labelled data, in any form that fine-tuning reads.
        out: Write the scores, the predictions and the confusion plot to this folder. If unset, the scores are only
            printed.
        split: Which set to score, if --data is a folder or a Hub dataset that has several. If unset, it is the test
            set, or else the dev set.
        hub_config: The configuration of a Hub dataset that has several.
        encoding: The encoding of the files, if they are text.
        tagger: Where the tags come from, if not from the model's own tagger: nltk, spacy, spacy:MODEL, or given for
            tags in the data. They must be of the model's tag set.
        tag_column: The column that holds given tags. If unset, it is upos in CoNLL-U, and is otherwise found by its
            usual names or its contents.
    """

    model: str
    data: str
    out: str | None = None
    split: Literal["train", "validation", "test"] | None = None
    hub_config: str | None = None
    text_column: str | None = None
    label_column: str | None = None
    encoding: str = "utf-8"
    tagger: str | None = None
    tag_column: str | None = None

    def __post_init__(self) -> None:
        require_tagger(self.tagger)


@dataclass(frozen=True, kw_only=True)
class EvaluateClassifyConfig(EvaluateConfig):
    """Score a finished classifier on a labelled file.

    Args:
        text_column: The column that holds the text. If unset, it is the one that the model was trained on, or else it
            is found by its usual names.
        pair_column: The column that holds the second text of a pair. If unset, it is found in the same way.
        label_column: The column that holds the label. If unset, it is found by its usual names.
        verbatim: Take each row that has a text and a label as it is written, as in `set-lm finetune classify`.
    """

    pair_column: str | None = None
    verbatim: bool = False


@dataclass(frozen=True, kw_only=True)
class EvaluateBioConfig(EvaluateConfig):
    """Score a finished labeller of spans on labelled sentences.

    Args:
        text_column: The column that holds the bracketed text or the words. If unset, it is found by its usual names.
        label_column: The column that holds the BIO labels; for a CoNLL file, give its number, counted from 1. If
            unset, it is detected.
    """
