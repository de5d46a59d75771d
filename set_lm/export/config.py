"""Settings of `set-lm export`."""

from dataclasses import dataclass
from typing import Literal

from set_lm.errors import UserError


@dataclass(frozen=True, kw_only=True)
class ExportConfig:
    """Write a model as a folder that works without set-lm, and upload it if asked.

    Args:
        model: A run folder, or one of its checkpoints.
        out: A new folder.
        format: set carries its own model code. bert folds the tags into a stock BERT's token types. onnx is a graph.
        push: Upload to this Hugging Face repository, as OWNER/NAME.
        public: Let the upload be public.
    """

    model: str
    out: str
    format: Literal["set", "bert", "onnx"] = "set"
    push: str | None = None
    public: bool = False

    def __post_init__(self) -> None:
        if self.public and not self.push:
            raise UserError("--public describes an upload. Add --push OWNER/NAME.")
