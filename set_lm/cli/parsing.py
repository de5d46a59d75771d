"""From a command line to a job's config: a base preset, then --config, then the options."""

import argparse
import difflib
import glob
import inspect
import re
import sys
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import NoneType
from typing import Any, NoReturn, get_args

import docstring_parser
from jsonargparse import ArgumentError, Namespace

from set_lm.data.textfile import open_text
from set_lm.errors import UserError
from set_lm.settings.options import option_parser
from set_lm.settings.presets import presets

from .commands import COMMANDS, Command


class UsageError(UserError):
    exit_code = 2


def parse(arguments: list[str]) -> tuple[Command, Any]:
    name = next((name for name in COMMANDS if name.split() == arguments[: len(name.split())]), None)
    if name is None:
        _overview(arguments)
    if "" in arguments:  # as a path it would mean the current folder
        raise UsageError(f"The argument after {arguments[arguments.index('') - 1]} is empty. Is a variable unset?")
    if empty := next((argument for argument in arguments if re.fullmatch(r"--[^=]+=", argument)), None):
        raise UsageError(f"The value of {empty[:-1]} is empty. Is a variable unset?")
    command, rest = COMMANDS[name], _normalized(arguments[len(name.split()) :], _switches(COMMANDS[name].config))
    parser = option_parser(
        prog=f"set-lm {name}",
        usage=" ".join(["%(prog)s", *(s["metavar"] for n, s in command.arguments.items() if n[0] != "-"), "[options]"]),
        description=_summary(command),
        allow_abbrev=False,
        print_config=None,
    )
    for argument, settings in command.arguments.items():
        parser.add_argument(argument, help=_help(command, argument.removeprefix("--")), **settings)
    if command.presets:
        choices = ", ".join(presets(command.presets))
        parser.add_argument("--config", help=f"A YAML file, or a preset: {choices}.")
        parser.default_config_files = [glob.escape(str(file)) for file in _config_files(command, rest)]
    parser.add_class_arguments(command.config, as_group=False, skip={name.lstrip("-") for name in command.arguments})
    for option in (argument.partition("=")[0] for argument in rest if argument.startswith("--")):
        if option.removesuffix("+") not in (known := parser._option_string_actions):
            close = difflib.get_close_matches(option, known, 1) or [o for o in known if o.endswith(f".{option[2:]}")]
            raise UsageError(
                f"{parser.prog} has no option {option}." + "".join(f" Did you mean {o}?" for o in close[:1])
            )
    try:
        parsed = parser.parse_args(rest)
        if parsed.get("tasks") == []:  # naming none would otherwise override those of --config
            parsed.tasks = parser.get_defaults().tasks or []
        for option, _, value in (argument.removeprefix("--").partition("=") for argument in rest):
            if option.endswith("column") and option in parsed:  # null unsets other options, but may name a column
                parsed[option] = value
        _require_values(command.config, parsed, f" (see {file})" if (file := parsed.get("config")) else "")
        settings = parser.instantiate(parsed).as_dict()
    except ArgumentError as error:
        raise UsageError(f"{error}\nSee `{parser.prog} --help`.") from error
    return command, command.config(**{key: value for key, value in settings.items() if key != "config"})


def _require_values(config: Any, parsed: Namespace, where: str, prefix: str = "") -> None:
    """The parser lets any setting be empty, and a section be one value."""
    for field in fields(config):
        name, value = prefix + field.name, parsed.get(field.name)
        if is_dataclass(field.type):
            if not isinstance(value, Namespace):
                raise UsageError(f"`{name}` must hold indented settings, not one value{where}.")
            _require_values(field.type, value, where, f"{name}.")
        elif value is None and NoneType not in get_args(field.type):
            raise UsageError(f"`{name}` has no value{where}.")


def _summary(command: Command) -> str:
    return (command.config.__doc__ or "").splitlines()[0]


def _help(command: Command, name: str) -> str:
    docstrings = (docstring_parser.parse(inspect.getdoc(base) or "") for base in command.config.__mro__)
    return next(entry.description or "" for doc in docstrings for entry in doc.params if entry.arg_name == name)


def _overview(arguments: list[str]) -> NoReturn:
    """List the commands, or those of a group such as `finetune`."""
    group = [name for name in COMMANDS if name.split()[:1] == arguments[:1]]
    listing = "\n".join(f"  {name:18} {_summary(COMMANDS[name])}" for name in group or COMMANDS)
    text = f"usage: set-lm COMMAND [options]\n\n{listing}\n\nEach command explains itself with --help."
    if {"-h", "--help"} & set(arguments):
        print(text)
        sys.exit(0)
    given = " ".join(arguments[: 1 + bool(group)])
    raise UsageError(f"`set-lm {given}` is no command.\n{text}" if given else f"Name a command.\n{text}")


def _switches(config: Any, prefix: str = "--") -> set[str]:
    """The options that are on or off."""
    found = {prefix + field.name for field in fields(config) if bool in (field.type, *get_args(field.type))}
    sections = (field for field in fields(config) if is_dataclass(field.type))
    return found.union(*(_switches(section.type, f"{prefix}{section.name}.") for section in sections))


def _normalized(arguments: list[str], switches: set[str]) -> list[str]:
    """Accept --dry-run for --dry_run, a switch without a value, a,b for the list [a,b], and positionals anywhere."""
    positionals, options, pending = [], [], list(arguments)
    while pending:
        argument = pending.pop(0)
        if not argument.startswith("--"):
            positionals.append(argument)
            continue
        option, equals, value = argument[2:].partition("=")
        option, values = "--" + option.replace("-", "_"), [value] if equals else []
        if option in switches:
            values = values or [pending.pop(0) if pending[:1] in (["true"], ["false"]) else "true"]
        while pending and not pending[0].startswith("--") and (not values or option == "--variants"):
            values.append(pending.pop(0))
        if values and (option == "--train.trackers" or (option == "--train.lr" and "," in values[0])):
            values = [f"[{values[0].strip('[]')}]"]
        options += [f"{option}={values[0]}"] if len(values) == 1 and option != "--help" else [option, *values]
    return positionals + options


def _config_files(command: Command, arguments: list[str]) -> list[Path]:
    assert command.presets is not None
    finder = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    finder.add_argument("--config", nargs="?")
    known, files = presets(command.presets), []
    for name in filter(None, (command.base_preset, finder.parse_known_args(arguments)[0].config)):
        if not (file := known.get(name, Path(name).expanduser())).is_file():
            raise UsageError(f"--config {name} is neither a file nor one of the presets: {', '.join(known)}.")
        with open_text(file, "utf-8", advice="Save it as UTF-8.") as text:
            text.read()  # the parser would not say which file it cannot decode
        files.append(file)
    return list(dict.fromkeys(files))
