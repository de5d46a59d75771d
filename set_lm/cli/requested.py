"""Which settings the user named, and what the others are: for a run that exists, the defaults that it started with."""

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from set_lm.support.presets import presets
from set_lm.training.run_folder import read_run
from set_lm.training.settings import VALUES_BEFORE_ADDED, current_defaults, read_settings

from .commands import COMMANDS, Command


def first_release_defaults(command: Command) -> dict[str, Any]:
    """In the form of `current_defaults`."""
    by_name = yaml.safe_load(Path(__file__).with_name("first_release.yaml").read_bytes())
    return next(defaults for name, defaults in by_name.items() if COMMANDS[name] is command)


@dataclass(frozen=True)
class Request:
    options: set[str]  # the dotted names on the command line
    config: str | None  # what --config names: a preset or a file

    @classmethod
    def of(cls, arguments: list[str]) -> "Request":
        """From arguments that the parser has accepted."""
        values = {}
        for argument, following in pairwise([*arguments, ""]):
            if argument.startswith("--"):
                name, equals, value = argument[2:].partition("=")
                values[name.replace("-", "_").removesuffix("+")] = value if equals else following
        config = values.pop("config", None)
        return cls(set(values), config)


def _config_file(command: Command, request: Request) -> tuple[str | None, set[str]]:
    """The name of the preset that --config gives, by name or by path, and the names of the settings in that file."""
    if request.config is None or command.presets is None:
        return None, set()
    known = presets(command.presets)
    file = known.get(request.config, Path(request.config).expanduser())
    return next((name for name in known if known[name].samefile(file)), None), set(read_settings(file))


def _is_among(name: str, named: set[str]) -> bool:
    """An option such as --train gives its whole section."""
    return name in named or name.partition(".")[0] in named


def _with_settings(config: Any, values: dict[str, Any]) -> Any:
    """A section changes in one step, since its checks look at several settings together."""
    changes = {name: value for name, value in values.items() if "." not in name}
    for section in {name.partition(".")[0] for name in values.keys() - changes.keys()}:
        inner = {name.partition(".")[2]: value for name, value in values.items() if name.startswith(f"{section}.")}
        changes[section] = _with_settings(getattr(config, section), inner)
    return replace(config, **changes)


def with_run_defaults(command: Command, config: Any, request: Request) -> Any:
    """Read the command as the release did that started the run in `config.out`, if there is such a run.

    The run's own values are not copied in. A command that drops an option asks for something else, and is refused.
    """
    record = read_run(Path(config.out).expanduser()) if config.out else None
    if record is None:
        return config
    then = record.get("defaults") or first_release_defaults(command)
    preset, in_file = _config_file(command, request)
    named = request.options | {name.removeprefix("--") for name in command.arguments}
    named |= set() if preset in then["presets"] else in_file
    values = VALUES_BEFORE_ADDED | then["settings"] | then["presets"].get(preset, {})
    optional = current_defaults(command.config)["settings"].keys() - {"out"}
    return _with_settings(
        config, {name: values[name] for name in optional & values.keys() if not _is_among(name, named)}
    )
