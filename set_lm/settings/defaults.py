"""What keeps a run's settings valid across releases: the defaults that it records, and what newer settings mean."""

from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from typing import Any

from jsonargparse import get_loader

from .presets import presets

# Each setting that was added after the first release, by its dotted name, with the value that gives the behaviour from
# before it existed. A run that lacks the setting is read with this value, whatever the default is today.
# Execution settings need no entry, since they do not change what a run computes.
VALUES_BEFORE_ADDED: dict[str, Any] = {}


def dotted(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under the names of their options: {"train": {"lr": 1}} becomes {"train.lr": 1}."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        flat |= dotted(value, f"{prefix}{name}.") if isinstance(value, dict) else {f"{prefix}{name}": value}
    return flat


def read_settings(file: Path) -> dict[str, Any]:
    """A YAML file's settings by their dotted names, read as the command line reads them."""
    return dotted(get_loader("yaml")(file.read_text(encoding="utf-8")) or {})


def _declared_defaults(section: Any) -> dict[str, Any]:
    defaults = {}
    for field in fields(section):
        if is_dataclass(field.type):
            defaults[field.name] = _declared_defaults(field.type)
        elif field.default_factory is not MISSING:
            defaults[field.name] = field.default_factory()
        elif field.default is not MISSING:
            defaults[field.name] = field.default
    return defaults


def current_defaults(config_class: Any) -> dict[str, Any]:
    """All that this release fills in for a job: each setting's default, and what each preset puts in its place."""
    folder, base = getattr(config_class, "PRESET_FOLDER", None), getattr(config_class, "BASE_PRESET", None)
    by_preset = {name: read_settings(file) for name, file in presets(folder).items()} if folder else {}
    return {"settings": dotted(_declared_defaults(config_class)) | by_preset.get(base or "", {}), "presets": by_preset}
