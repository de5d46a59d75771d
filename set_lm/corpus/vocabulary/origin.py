"""A trained vocabulary has no weights, so its tokenizer names the checkpoint that its pieces start from."""

from pathlib import Path
from typing import Any

from set_lm.text.saved_files import read_settings

# An entry of tokenizer_config.json. transformers saves it again with each copy, so a corpus keeps it.
ORIGIN = "embeddings_from"


def origin_of(tokenizer_folder: Path) -> str | None:
    """That checkpoint, or None for a tokenizer that `set-lm vocabulary` did not make."""
    return read_settings(tokenizer_folder / "tokenizer_config.json").get(ORIGIN)


def forget_origin(tokenizer: Any) -> None:
    """A model has its own weights for the pieces, and must not reveal what may be a local path."""
    tokenizer.init_kwargs.pop(ORIGIN, None)
