"""The version of a saved model's format."""

FORMAT_VERSION = 2


def require_known_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(f"This model has format {version}; upgrade set-lm to read it.")
