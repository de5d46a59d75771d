"""Reads a command line into the same settings that `set_lm.jobs.run` takes as keywords."""

import sys
from typing import Any, NoReturn, get_origin

from set_lm.errors import UsageError
from set_lm.settings.options import alternatives, settings_of
from set_lm.settings.presets import presets_of

from .commands import COMMANDS
from .help import command_help, overview
from .request import Request, make_config, make_request, suggestion

_HELP = ("-h", "--help")


def parse(arguments: list[str]) -> tuple[Request, Any]:
    """Return what the command line asks for, and the config that this gives. With --help, print that and exit."""
    command = next((name for name in COMMANDS if name.split() == arguments[: len(name.split())]), None)
    if command is None:
        _explain_commands(arguments)
    if "" in arguments:  # as a path it would mean the current folder
        raise UsageError(f"The argument after {arguments[arguments.index('') - 1]} is empty. Is a variable unset?")
    if set(_HELP) & set(arguments):
        print(command_help(command))
        sys.exit(0)
    request = make_request(command, _read_options(command, arguments[len(command.split()) :]))
    return request, make_config(request)


def _explain_commands(arguments: list[str]) -> NoReturn:
    """List all commands, or those of a group such as `finetune`."""
    group = [name for name in COMMANDS if name.split()[:1] == arguments[:1]]
    listing = overview(group or list(COMMANDS))
    if set(_HELP) & set(arguments):
        print(listing)
        sys.exit(0)
    given = " ".join(arguments[: 1 + bool(group)])
    raise UsageError(f"`set-lm {given}` is not a command.\n{listing}" if given else f"Name a command.\n{listing}")


def _read_options(command: str, pending: list[str]) -> dict[str, Any]:
    """Positional arguments may stand anywhere, and --dry-run is the same as --dry_run."""
    config_class, positionals = COMMANDS[command].config, COMMANDS[command].positionals
    hints: dict[str, Any] = {name: field.type for name, field in settings_of(config_class).items()}
    known = [name for name in hints if name not in positionals] + ["config"] * bool(presets_of(config_class))
    options: dict[str, Any] = {}
    while pending:
        argument = pending.pop(0)
        if argument == "-" or not argument.startswith("-"):
            name = next((name for name in positionals if name not in options or hints[name] == list[str]), "")
            if not name:
                raise UsageError(f"`set-lm {command}` does not expect the argument {argument}. Is an option missing?")
            options[name] = [*options.get(name, []), argument] if hints[name] == list[str] else argument
            continue
        option, equals, value = argument.partition("=")
        if (name := option.removeprefix("--").replace("-", "_")) not in known:
            raise UsageError(f"`set-lm {command}` has no option {option}.{suggestion(name, known, '--')}")
        if equals and not value:
            raise UsageError(f"The value of {option} is empty. Is a variable unset?")
        hint = hints.get(name, str)
        value = _read_value(option, hint, value, pending)
        options[name] = [*options.get(name, []), value] if hint == str | list[str] else value  # it may be repeated
    return options


def _read_value(option: str, hint: Any, attached: str, pending: list[str]) -> Any:
    """An option's value: what is `attached` to it by =, or else what it takes from the `pending` arguments."""
    values = [attached] if attached else []
    if bool in alternatives(hint) and not values and pending[:1] not in (["true"], ["false"]):
        return True
    while pending and not pending[0].startswith("--") and (not values or hint == list[str]):
        values.append(pending.pop(0))
    if not values:
        raise UsageError(f"{option} needs a value.")
    if hint == list[str]:
        return values
    is_sequence = [get_origin(one) in (list, tuple) for one in alternatives(hint)]
    if str not in alternatives(hint) and (all(is_sequence) or (any(is_sequence) and "," in values[0])):
        return f"[{values[0].strip('[]')}]"  # a,b is the YAML list [a,b]
    return values[0]
