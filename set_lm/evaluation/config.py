"""Settings of `set-lm evaluate`."""

from dataclasses import dataclass

from set_lm.errors import require_at_least
from set_lm.training.config import Precision


@dataclass(frozen=True, kw_only=True)
class BlimpConfig:
    """Score a pretrained model on BLiMP's minimal pairs, without fine-tuning.

    Args:
        model: A pretraining run, an export, or a BERT checkpoint by Hub name or folder.
        data: A file or folder of pairs in BLiMP's layout. nyu-mll/blimp on the Hub if unset.
        out: A folder for the scores, which also has them by paradigm. They are only printed if unset.
        pairs: Score only the first so many pairs of each file.
        precision: auto is the fastest that the device has.
    """

    model: str
    data: str | None = None
    out: str | None = None
    pairs: int | None = None
    precision: Precision = "auto"

    def __post_init__(self) -> None:
        require_at_least(1, self, "pairs")
