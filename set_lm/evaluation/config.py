"""Settings of `set-lm evaluate`."""

from dataclasses import dataclass

from set_lm.errors import require_at_least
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
