"""Errors that the command line shows as one message, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class UserError(Exception):
    """Something the user can put right. The message names the cause and the fix."""

    exit_code = 1


class UsageError(UserError):
    """A command or a setting that is unknown, missing or of the wrong type."""

    exit_code = 2


class Stopped(Exception):
    """A job was asked to stop, and saved its work."""

    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def first_line(error: Exception) -> str:
    """An exception's type and the first line of its message."""
    return f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[0]}"


@contextmanager
def damage_reported(failure: str) -> Iterator[None]:
    """Turn any error of a library that reads a file into a `UserError` that starts with `failure`."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        has_clear_message = type(error) is ValueError or isinstance(error, OSError | ImportError)
        cause = error if has_clear_message else f"it is damaged, or was not copied whole ({first_line(error)})."
        raise UserError(f"{failure}: {cause}") from error


def require_file(name: str) -> Path:
    if not (path := Path(name).expanduser()).exists():
        raise UserError(f"There is no file {name}.")
    return path


def require_folder(name: str) -> Path:
    if not (path := Path(name).expanduser()).is_dir():
        raise UserError(f"There is no folder {name}.")
    return path


def require_at_least(minimum: float, section: Any, *names: str, prefix: str = "") -> None:
    """Refuse any of the named settings of a config dataclass that is below `minimum`. An unset one passes."""
    for name in names:
        value = getattr(section, name)
        if value is not None and not value >= minimum:
            raise UserError(f"--{prefix}{name} is {value}; it must be at least {minimum}.")


def require_seed(section: Any, name: str) -> None:
    if not 0 <= (value := getattr(section, name)) < 2**32:
        raise UserError(f"--{name} is {value}; it must be at least 0 and below 2**32.")


def require_fraction(section: Any, *names: str, prefix: str = "") -> None:
    """Refuse any of the named settings that is outside [0, 1). An unset one passes."""
    for name in names:
        value = getattr(section, name)
        if value is not None and not 0 <= value < 1:
            raise UserError(f"--{prefix}{name} is {value}; it must be at least 0 and below 1.")


def first_difference(before: Any, now: Any, key: str = "") -> str | None:
    """Name the first setting that differs between two nested dicts."""
    if isinstance(before, dict) and isinstance(now, dict):
        differences = (first_difference(before.get(k), now.get(k), f"{key}.{k}" if key else k) for k in before | now)
        return next(filter(None, differences), None)
    if before == now:
        return None
    return f"{key} was {'unset' if before is None else before} and is now {'unset' if now is None else now}"
