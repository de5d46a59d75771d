"""The settings of a config dataclass, by their dotted names, and how their values are checked."""

from contextlib import suppress
from dataclasses import Field, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import yaml
from jsonargparse import ArgumentError, ArgumentParser, get_loader, set_loader

from set_lm.errors import UsageError

load_yaml = get_loader("yaml")  # unlike PyYAML's own loader, it reads 1e-4 as a number
_TYPE_NAMES = {int: "INTEGER", float: "NUMBER", str: "TEXT", bool: "true|false"}


def _load_keeping_text(text: str) -> Any:
    """jsonargparse reads each value as YAML, in which `#2 text`, `~` and `---` are all null. Here only `null` is."""
    value = load_yaml(text)
    return text if value is None and text.strip() not in ("", "null") else value


def option_parser() -> ArgumentParser:
    """A checker of types that raises `ArgumentError`, and leaves the value of a text setting as it was typed."""
    set_loader("yaml", _load_keeping_text, (yaml.YAMLError,))
    return ArgumentParser(exit_on_error=False, parser_mode="yaml")


def settings_of(config_class: Any, prefix: str = "") -> dict[str, Field[Any]]:
    """Every setting of a config dataclass and of its sections, by a dotted name such as `train.lr`."""
    found: dict[str, Field[Any]] = {}
    for field in fields(config_class):
        name = prefix + field.name
        found |= settings_of(field.type, f"{name}.") if is_dataclass(field.type) else {name: field}
    return found


def alternatives(hint: Any) -> tuple[Any, ...]:
    """The members of a union type, or else the type alone."""
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def value_syntax(hint: Any) -> str:
    """How a value of this type is written, for --help and for error messages."""
    last = [one for one in alternatives(hint) if one is not NoneType][-1]
    if get_origin(last) is Literal:
        return "|".join(get_args(last))
    if get_origin(last) is tuple:
        return ",".join(map(value_syntax, get_args(last)))
    if get_origin(last) is list:
        return "TEXT..." if last == list[str] else f"{value_syntax(get_args(last)[0])},..."
    return _TYPE_NAMES[last]


def checked_value(value: Any, hint: Any, subject: str) -> Any:
    """Convert `value`, which may be text, to the type `hint`. An error calls the setting `subject`."""
    parser = option_parser()
    parser.add_argument("--value", type=hint)
    with suppress(ArgumentError):
        if (checked := parser.parse_object({"value": value}).value) is not None or NoneType in alternatives(hint):
            return checked
    raise UsageError(f"{subject} {'has no value' if value is None else f'is {value}'}; it takes {value_syntax(hint)}.")


def build_config(config_class: Any, values: dict[str, Any], prefix: str = "") -> Any:
    """Make a config dataclass from the values of all its settings, which runs its own checks."""
    arguments = {}
    for field in fields(config_class):
        name = prefix + field.name
        arguments[field.name] = (
            build_config(field.type, values, f"{name}.") if is_dataclass(field.type) else values[name]
        )
    return config_class(**arguments)
