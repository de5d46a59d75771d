"""How the values of options are read, on the command line and in YAML files."""

from typing import Any

import yaml
from jsonargparse import ArgumentParser, get_loader, set_loader

_load_yaml = get_loader("yaml")


def _load_keeping_text(text: str) -> Any:
    """The parser reads each value as YAML, where `#2 text`, `~` and `---` all mean nothing. Here only `null` does."""
    value = _load_yaml(text)
    is_one_value = "\n" not in text  # and not a whole file
    return text if value is None and is_one_value and text.strip() not in ("", "null") else value


def option_parser(**settings: Any) -> ArgumentParser:
    """A parser that raises `ArgumentError`, and gives an option that takes text that text as it was typed."""
    set_loader("yaml", _load_keeping_text, (yaml.YAMLError,))
    return ArgumentParser(exit_on_error=False, parser_mode="yaml", **settings)
