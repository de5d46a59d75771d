"""Settings of `set-lm export`."""

from dataclasses import dataclass
from typing import Literal

from set_lm.errors import UserError


@dataclass(frozen=True, kw_only=True)
class ExportConfig:
    """Write a model as a folder that works without set-lm, and upload it if asked.

    Args:
        model: The model to export: a run's folder, or one of its checkpoints.
        out: The folder for the export, which must be new or empty.
        format: With set, the export carries its own model code. bert gives a stock BERT that takes the tags as token
            types, and onnx gives an ONNX graph.
        push: Upload the export to this Hugging Face repository, given as OWNER/NAME.
        public: Allow the upload to be public. Otherwise the repository is private.
    """

    model: str
    out: str
    format: Literal["set", "bert", "onnx"] = "set"
    push: str | None = None
    public: bool = False

    def __post_init__(self) -> None:
        if self.public and not self.push:
            raise UserError("--public applies only to an upload. Add --push OWNER/NAME.")
