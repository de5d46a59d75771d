"""From the settings that a user gives, on the command line or in Python, to a job's config.

Each layer overrides the one before it: the job's defaults, then the preset or file of --config, then the options.
"""

import difflib
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from set_lm.data.textfile import open_text
from set_lm.errors import UsageError, UserError
from set_lm.settings.defaults import VALUES_BEFORE_ADDED, current_defaults, dotted
from set_lm.settings.options import build_config, checked_value, load_yaml, settings_of
from set_lm.settings.presets import presets_of

from .commands import COMMANDS, function_named


@dataclass(frozen=True)
class Request:
    """What a user asked of a command. Settings go by their dotted names, and their types have been checked."""

    command: str
    options: dict[str, Any]
    file: str | None = None  # the value of --config
    in_file: dict[str, Any] = field(default_factory=dict)
    preset: str | None = None  # the name of that file if it is a preset, even one that was given by its path


def suggestion(name: str, known: Collection[str], prefix: str = "") -> str:
    """A sentence that offers the closest of the `known` names, or nothing if none is close."""
    close = [one for one in known if one.endswith(f".{name}")] or difflib.get_close_matches(name, known, 1)
    return f" Did you mean {prefix}{close[0]}?" if close else ""


def _checked(command: str, values: dict[str, Any], subject: str = "--{}") -> dict[str, Any]:
    """`subject` is how an error refers to a setting, with {} in the place of its name."""
    known, checked = settings_of(COMMANDS[command].config), {}
    for name, value in values.items():
        called = subject.replace("{}", name, 1)
        if any(one.startswith(f"{name}.") for one in known):
            raise UsageError(f"{called} is a section, so it must hold settings and not one value.")
        if name not in known:
            raise UsageError(f"{called} is not a setting of `set-lm {command}`.{suggestion(name, known)}")
        if known[name].type == list[str] and isinstance(value, str):
            value = [value]
        is_column_name = name.endswith("column") and isinstance(value, str)  # a column may be called null
        checked[name] = value if is_column_name else checked_value(value, known[name].type, called)
    return checked


def make_request(command: str, options: dict[str, Any]) -> Request:
    """Check the names and types of `options`, and read the preset or file that its `config` names."""
    options, presets = dotted(options), presets_of(COMMANDS[command].config)
    if not presets or (given := options.pop("config", None)) is None:
        return Request(command, _checked(command, options))
    if not (file := presets.get(given, Path(given).expanduser())).is_file():
        raise UsageError(f"--config {given} is neither a file nor one of the presets: {', '.join(presets)}.")
    try:
        with open_text(file, "utf-8", advice="Save it as UTF-8.") as text:
            in_file = load_yaml(text.read()) or {}
    except yaml.YAMLError as error:
        raise UsageError(f"{given} is not valid YAML: {error}") from error
    if not isinstance(in_file, dict):
        raise UsageError(f"{given} must hold settings, as lines of the form `name: value`.")
    in_file = _checked(command, dotted(in_file), f"{{}} in {given}")
    preset = next((name for name in presets if presets[name].samefile(file)), None)
    return Request(command, _checked(command, options), given, in_file, preset)


def _values(request: Request, recorded: dict[str, Any] | None = None) -> dict[str, Any]:
    """Every setting's value. The `recorded` defaults and presets of a run take the place of today's."""
    defaults, in_file = current_defaults(COMMANDS[request.command].config)["settings"], request.in_file
    if recorded:
        earlier = VALUES_BEFORE_ADDED | recorded["settings"] | recorded["presets"].get(request.preset, {})
        defaults |= {name: earlier[name] for name in defaults.keys() & earlier.keys()}
        if request.preset in recorded["presets"]:
            in_file = {}
    return _checked(request.command, defaults) | in_file | request.options


def make_config(request: Request) -> Any:
    """The config under today's defaults. This imports no heavy library, so a mistake is reported at once."""
    command, values = COMMANDS[request.command], _values(request)
    missing = [command.positionals.get(name, f"--{name}") for name in settings_of(command.config) if name not in values]
    if missing:
        raise UsageError(f"`set-lm {request.command}` needs {' and '.join(missing)}. Add --help to see its options.")
    return build_config(command.config, values)


def first_release_defaults(command: str) -> dict[str, Any]:
    """The defaults of set-lm 0.1.0, whose runs recorded none, in the form of `current_defaults`."""
    return yaml.safe_load(Path(__file__).with_name("first_release.yaml").read_bytes())[command]


def config_for_run(request: Request, config: Any) -> Any:
    """The config to run with. If --out holds a run already, unset settings get the defaults that it started with.

    The run's own settings are not copied in: a command that drops an option asks for another run, and is refused.
    """
    if not COMMANDS[request.command].is_run:
        return config
    from set_lm.training.run_folder import read_run  # this imports torch

    record = read_run(Path(config.out).expanduser()) if config.out else None
    values = _values(request, record and (record.get("defaults") or first_release_defaults(request.command)))
    config = build_config(type(config), values)
    if record and request.command == "pretrain":
        _refuse_unasked_steps(request, config, record["identity"].get("train", {}).get("steps"))
    # The first release accepted options without effect, and its runs resume only with the settings they were given.
    if record is None or "defaults" in record:
        _refuse_unused_options(request, config, values)
    return config


def _refuse_unasked_steps(request: Request, config: Any, steps_before: int | None) -> None:
    """More steps make a run longer. That must not happen merely because a command left --train.steps out."""
    is_asked = "train.steps" in request.options or ("train.steps" in request.in_file and request.preset is None)
    if steps_before and steps_before < config.train.steps and not is_asked:
        raise UserError(
            f"{config.out} holds another run: train.steps was {steps_before} and is now {config.train.steps}, the "
            f"preset's. Add --train.steps {steps_before} to resume that run, or a larger number to make it longer."
        )


def _refuse_unused_options(request: Request, config: Any, values: dict[str, Any]) -> None:
    """Refuse an option that the user gave and that would have no effect.

    Those in a preset, which serves many commands, or in a run's config.yaml, which lists every setting, do not count.
    """
    if (find_unused := COMMANDS[request.command].unused_options) is None:
        return
    every_setting = first_release_defaults(request.command)["settings"].keys() - {"variants"}
    is_users_file = request.preset is None and not request.in_file.keys() >= every_setting
    defaults = current_defaults(type(config))["settings"]
    left_unset = {name for name, default in defaults.items() if default is None and values[name] is None}
    named = {*request.options, *(request.in_file if is_users_file else ())} - left_unset
    for name, reason in function_named(find_unused)(config, named):
        if name in named:
            subject = f"--{name}" if name in request.options else f"{name} in {request.file}"
            raise UsageError(f"{subject} does not apply here: {reason}. Leave it out.")
