"""The YAML files under `configs/`, in a checkout or inside the installed package."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def presets(kind: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((CONFIGS / kind).glob("*.yaml"))}
