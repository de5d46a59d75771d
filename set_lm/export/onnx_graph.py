"""Writes a model as an ONNX graph for any batch size and length, and checks the graph against the model."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from set_lm.checkpoints.finding import GRAPH
from set_lm.errors import UserError
from set_lm.text.tagged_text import untagged

TOLERANCE = 1e-4
_TRACED = ["A first sentence, for the tracer.", "A second.", "And the third one."]
_CHECKED = ["The graph must also run on other shapes than it was traced with, such as this one.", "Yes."]


def require_onnx() -> None:
    """Refuse the export before any work if the ONNX packages are missing."""
    if missing := [name for name in ("onnx", "onnxruntime", "onnxscript") if find_spec(name) is None]:
        raise UserError(f"--format onnx needs {', '.join(missing)}. Install set-lm with its [onnx] extra.")


class _Logits(torch.nn.Module):
    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, inputs: list[torch.Tensor]) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def _batch(tokenizer: Any, texts: list[str]) -> list[torch.Tensor]:
    if tokenizer.pad_token is None:
        raise UserError("The model's tokenizer has no padding token, which the batches of an ONNX graph need.")
    encoded = tokenizer(list(map(untagged, texts)), padding=True, truncation=True, return_tensors="pt")
    return [encoded[name] for name in tokenizer.model_input_names]


def trace(model: Any, tokenizer: Any, folder: Path, opset: int | None = None) -> None:
    """Write the graph into `folder`. Its inputs are the tokenizer's outputs, and its one output is `logits`."""
    names = tokenizer.model_input_names
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        shapes = ([{0: "batch", 1: "length"} for _ in names],)
        options = {"input_names": names, "output_names": ["logits"], "dynamic_shapes": shapes, "verbose": False}
        program = torch.onnx.export(
            _Logits(model, names).eval(), (_batch(tokenizer, _TRACED),), opset_version=opset, **options
        )
    assert program is not None
    # The exporter records each node's Python stack, which would give away local paths.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    program.model.graph.metadata_props.clear()
    program.save(folder / GRAPH, external_data=False)


def write_graph(model: Any, tokenizer: Any, folder: Path) -> None:
    """As `trace`, and check that the graph gives the model's logits."""
    import onnxruntime

    trace(model, tokenizer, folder)
    inputs = dict(zip(tokenizer.model_input_names, _batch(tokenizer, _CHECKED), strict=True))
    with torch.no_grad():
        expected = model(**inputs)[0].numpy()
    session = onnxruntime.InferenceSession(folder / GRAPH, providers=["CPUExecutionProvider"])
    (logits,) = session.run(None, {name: values.numpy() for name, values in inputs.items()})
    if not (error := np.abs(logits - expected).max()) <= TOLERANCE:
        raise UserError(
            f"The ONNX graph differs from the model by {error:.1e}, more than {TOLERANCE}. It was not kept."
        )
