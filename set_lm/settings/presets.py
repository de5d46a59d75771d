"""The presets: YAML files under `configs/`, in a checkout or inside the installed package."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def presets(folder: str) -> dict[str, Path]:
    """The files in one folder of `configs/`, by preset name."""
    return {path.stem: path for path in sorted((CONFIGS / folder).glob("*.yaml"))}


def presets_of(config_class: type) -> dict[str, Path]:
    """The presets that a job's --config accepts. A job without presets has no --config."""
    return presets(folder) if (folder := getattr(config_class, "PRESET_FOLDER", None)) else {}
