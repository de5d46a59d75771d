"""Which settings the user named, and what the others are: for a run that exists, the defaults that it started with."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from set_lm.settings.defaults import VALUES_BEFORE_ADDED, current_defaults, dotted, read_settings
from set_lm.settings.presets import presets
from set_lm.training.run_folder import plain, read_run

from .commands import COMMANDS, Command, function_named
from .parsing import UsageError


def first_release_defaults(command: Command) -> dict[str, Any]:
    """In the form of `current_defaults`."""
    by_name = yaml.safe_load(Path(__file__).with_name("first_release.yaml").read_bytes())
    return next(defaults for name, defaults in by_name.items() if COMMANDS[name] is command)


@dataclass(frozen=True)
class _Request:
    options: set[str]  # the dotted names on the command line
    file: str | None = None  # what --config names
    in_file: set[str] = field(default_factory=set)  # the dotted names in that file
    preset: str | None = None  # the preset that this file is, whether it was given by its name or by its path


def _request(command: Command, arguments: list[str]) -> _Request:
    """From arguments that the parser has accepted."""
    values = {}
    for argument, following in pairwise([*arguments, ""]):
        if argument.startswith("--"):
            name, equals, value = argument[2:].partition("=")
            values[name.replace("-", "_").removesuffix("+")] = value if equals else following
    if (given := values.pop("config", None)) is None or command.presets is None:
        return _Request(set(values))
    known = presets(command.presets)
    file = known.get(given, Path(given).expanduser())
    preset = next((name for name in known if known[name].samefile(file)), None)
    return _Request(set(values), given, set(read_settings(file)), preset)


def run_config(command: Command, config: Any, arguments: list[str]) -> Any:
    """The parsed `config` as the run in its --out needs it, once no option is found to be without effect."""
    request = _request(command, arguments)
    record = read_run(Path(config.out).expanduser()) if config.out else None
    if record is not None:
        config = _with_defaults(command, config, request, record.get("defaults") or first_release_defaults(command))
    # The first release let such options pass, and its runs resume only with the settings that they were given.
    if record is None or "defaults" in record:
        _refuse_unused_options(command, config, request)
    return config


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


def _with_defaults(command: Command, config: Any, request: _Request, defaults: dict[str, Any]) -> Any:
    """Read the command as the release did that had these defaults.

    The run's own values are not copied in. A command that drops an option asks for something else, and is refused.
    """
    named = request.options | {name.removeprefix("--") for name in command.arguments}
    named |= set() if request.preset in defaults["presets"] else request.in_file
    values = VALUES_BEFORE_ADDED | defaults["settings"] | defaults["presets"].get(request.preset, {})
    unnamed = {name for name in current_defaults(command.config)["settings"] if not _is_among(name, named)}
    return _with_settings(config, {name: values[name] for name in unnamed & values.keys() - {"out"}})


def _refuse_unused_options(command: Command, config: Any, request: _Request) -> None:
    """A preset serves many commands, and a run's config.yaml lists every setting. Neither counts as asking for one."""
    if command.unused_options is None:
        return
    every_setting = first_release_defaults(command)["settings"].keys() - {"variants"}
    is_users_file = request.preset is None and not request.in_file >= every_setting
    values, defaults = dotted(plain(config)), current_defaults(command.config)["settings"]
    left_unset = {name for name, default in defaults.items() if default is None and values[name] is None}
    named = (request.options | (request.in_file if is_users_file else set())) - left_unset
    for name, reason in function_named(command.unused_options)(config, named):
        if name in named:
            subject = f"--{name}" if name in request.options else f"{name} in {request.file}"
            raise UsageError(f"{subject} does not apply here: {reason}. Leave it out.")
