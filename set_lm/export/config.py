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
        int8: With --format onnx, round the model to 8 bits, which makes it smaller and faster. The export is checked
            against the float model, and refused if it loses more than half a point.
        data: A file of typical texts, in any form that `set-lm predict` reads, on which --int8 fixes its ranges and
            is checked. If unset, the run's own training and dev texts are used. No text goes into the export.
        encoding: The encoding of that file.
        push: Upload the export to this Hugging Face repository, given as OWNER/NAME.
        public: Allow the upload to be public. Otherwise the repository is private.
    """

    model: str
    out: str
    format: Literal["set", "bert", "onnx"] = "set"
    int8: bool = False
    data: str | None = None
    encoding: str = "utf-8"
    push: str | None = None
    public: bool = False

    def __post_init__(self) -> None:
        if self.int8 and self.format != "onnx":
            raise UserError("--int8 applies only to an ONNX graph. Add --format onnx.")
        if self.data and not self.int8:
            raise UserError("--data gives --int8 its texts. Add --int8, or leave --data out.")
        if self.encoding != "utf-8" and not self.data:
            raise UserError("--encoding is that of --data. Add --data, or leave --encoding out.")
        if self.public and not self.push:
            raise UserError("--public applies only to an upload. Add --push OWNER/NAME.")
