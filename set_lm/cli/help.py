"""The texts of --help, made from the docstrings of the config dataclasses."""

import inspect
import shutil
import textwrap
from dataclasses import fields, is_dataclass
from typing import Any

import docstring_parser

from set_lm.settings.defaults import current_defaults
from set_lm.settings.options import settings_of, value_syntax
from set_lm.settings.presets import presets_of

from .commands import COMMANDS


def _summary(command: str) -> str:
    return (COMMANDS[command].config.__doc__ or "").splitlines()[0]


def overview(commands: list[str]) -> str:
    """A line about each of the commands."""
    listing = "\n".join(f"  {name:18} {_summary(name)}" for name in commands)
    return f"usage: set-lm COMMAND [options]\n\n{listing}\n\nAdd --help to a command to see its options."


def descriptions(config_class: Any, prefix: str = "") -> dict[str, str]:
    """Each setting's entry under `Args:` in the docstring of its class, by its dotted name."""
    docstrings = (docstring_parser.parse(inspect.getdoc(base) or "") for base in reversed(config_class.__mro__))
    found = {prefix + entry.arg_name: entry.description or "" for doc in docstrings for entry in doc.params}
    for field in fields(config_class):
        if is_dataclass(field.type):
            found |= descriptions(field.type, f"{prefix}{field.name}.")
    return found


def _default_sentence(default: Any) -> str:
    if default is None or default == []:  # the description says what happens without the option
        return ""
    shown = ",".join(map(str, default)) if isinstance(default, list | tuple) else str(default)
    return f" The default is {shown.lower() if isinstance(default, bool) else shown}."


def command_help(name: str) -> str:
    """One command's help. The options that most users need come first."""
    command, presets = COMMANDS[name], presets_of(COMMANDS[name].config)
    described, defaults = descriptions(command.config), current_defaults(command.config)["settings"]
    entries = {}
    for setting, field in settings_of(command.config).items():
        heading = command.positionals.get(setting, f"--{setting} {value_syntax(field.type)}")
        note = _default_sentence(defaults[setting]) if setting in defaults else " This is required."
        entries[setting] = (heading, described[setting] + note)
    if presets:
        about = f"Take the settings from a YAML file or from a preset: {', '.join(presets)}. Options override them."
        entries["config"] = ("--config TEXT", about + _default_sentence(getattr(command.config, "BASE_PRESET", None)))
    main = [*command.positionals, *command.main_options.split()]
    width = min(shutil.get_terminal_size().columns, 120)
    lines = [" ".join(["usage: set-lm", name, *command.positionals.values(), "[options]"]), "", _summary(name)]
    for title, settings in (("Main options:", main), ("Other options:", [one for one in entries if one not in main])):
        lines += ["", title] if settings else []
        for heading, text in (entries[setting] for setting in settings):
            lines += [f"  {heading}", textwrap.indent(textwrap.fill(text, max(width - 6, 20)), " " * 6)]
    return "\n".join(lines)
