"""What a model was trained on and how. It is shared with the model, so it holds no local path and no user's text."""

from pathlib import Path
from typing import Any

from .run_folder import identity_of

_RECIPE_SETTINGS = ("seed", "objective", "train", "max_length", "dropout", "grammar_init", "later_pieces")


def is_local(name: str) -> bool:
    """Whether a model's name is a path, and not its name on the Hub."""
    return Path(name).expanduser().exists() or name.startswith((".", "/", "~"))


def public_name(name: str) -> str:
    return "a local model" if is_local(name) else name


def record_stage(model: Any, stage: str, start: str, data: str, config: Any) -> None:
    recipe = {name: value for name, value in identity_of(config).items() if name in _RECIPE_SETTINGS}
    model.config.history = [*(model.config.history or ()), {"stage": stage, "start": start, "data": data, **recipe}]
