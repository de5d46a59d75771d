"""Saving a model and its tokenizer."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError

if TYPE_CHECKING:
    from torch import Tensor

WEIGHTS = "model.safetensors"


def save_tensors(tensors: dict[str, "Tensor"], path: Path) -> None:
    from safetensors.torch import save_file  # it imports torch, which `prepare` does without

    try:
        save_file(tensors, path, metadata={"format": "pt"})
    except SafetensorError as error:  # this is how it reports a full disk
        raise OSError(str(error)) from error


def write_model(folder: Path, model: Any, tokenizer: Any, weights: dict[str, "Tensor"] | None = None) -> None:
    """Write a new folder that `from_pretrained` reads."""
    write_weights(folder, model, weights)
    save_tokenizer(tokenizer, folder)


def write_weights(folder: Path, model: Any, weights: dict[str, "Tensor"] | None = None) -> None:
    """Write a model's config and weights into a new folder. `weights` take the place of the model's own."""
    # Copies, because training keeps the parameters in shared buffers, which safetensors refuses to save.
    weights = weights or {name: weight.detach().to("cpu", copy=True) for name, weight in model.named_parameters()}
    folder.mkdir()
    model.config.architectures, model.config.dtype = [type(model).__name__], "float32"
    model.config.save_pretrained(folder)
    save_tensors(weights, folder / WEIGHTS)
    (folder / WEIGHTS).chmod((folder / "config.json").stat().st_mode)  # safetensors makes its files private


def save_tokenizer(tokenizer: Any, folder: Path, auto_map: dict[str, Any] | None = None) -> None:
    """Save without the notes that transformers keeps about where a tokenizer was loaded from."""
    for note in ("is_local", "local_files_only", "auto_map"):
        tokenizer.init_kwargs.pop(note, None)
    tokenizer.init_kwargs |= {"auto_map": auto_map} if auto_map else {}
    tokenizer.save_pretrained(folder)
