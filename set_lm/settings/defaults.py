"""A job's defaults. Each run records them, so that it still resumes after a release has changed or added one."""

from dataclasses import MISSING
from typing import Any

from .options import load_yaml, settings_of
from .presets import presets_of

TEACHER_SETTINGS = ("teacher", "unlabelled", "corpus", "transfer_words")

# Each setting that was added after the first release, by its dotted name, with the value that gives the behaviour from
# before it existed. A run that lacks the setting is read with this value, whatever the default is today.
# Execution settings need no entry, since they do not change what a run computes.
VALUES_BEFORE_ADDED: dict[str, Any] = {
    "verbatim": False,
    "kind": "single",
    "hub_config": None,
    "tag_column": None,
    **dict.fromkeys(TEACHER_SETTINGS),
    "train_sizes": [],
    "margin": 1.0,
    "train.recipe": "plain",
    "objective.long_every": None,
}


def dotted(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under the names of their options: {"train": {"lr": 1}} becomes {"train.lr": 1}."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        flat |= dotted(value, f"{prefix}{name}.") if isinstance(value, dict) else {f"{prefix}{name}": value}
    return flat


def current_defaults(config_class: Any) -> dict[str, Any]:
    """This release's defaults for a job: `settings` has each setting's value, and `presets` what each preset sets."""
    declared = {
        name: field.default if field.default_factory is MISSING else field.default_factory()
        for name, field in settings_of(config_class).items()
    }
    by_preset = {name: dotted(load_yaml(file.read_text("utf-8"))) for name, file in presets_of(config_class).items()}
    base = by_preset.get(getattr(config_class, "BASE_PRESET", ""), {})
    settings = {name: value for name, value in declared.items() if value is not MISSING} | base
    return {"settings": settings, "presets": by_preset}
