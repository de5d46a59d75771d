"""Runs the jobs of the `set-lm` command from Python. See docs/python.md."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from threading import RLock
from typing import Any

from .cli.commands import COMMANDS
from .cli.request import config_for_run, make_config, make_request
from .errors import UsageError
from .settings.defaults import dotted

_ONE_AT_A_TIME = RLock()  # jobs would share torch's random generator and accelerate's state


def run(command: str, /, **settings: Any) -> Any:
    """Run a command such as "pretrain" or "finetune classify", and return its result.

    The keywords are the command's options, with a dict for a section: `train={"steps": 100}`. Presets, defaults and
    checks are those of the command line. A mistake raises `set_lm.errors.UserError`.
    """
    if command not in COMMANDS:
        raise UsageError(f"`{command}` is not a command. Choose one of: {', '.join(COMMANDS)}.")
    request = make_request(command, {name: _paths_as_text(name, value) for name, value in dotted(settings).items()})
    config = make_config(request)
    uses_runtime = COMMANDS[command].is_run or COMMANDS[command].uses_runtime
    with _ONE_AT_A_TIME, _own_training_state() if uses_runtime else nullcontext():
        return COMMANDS[command].job_for(config)(config_for_run(request, config))


def _paths_as_text(name: str, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_paths_as_text(name, one) for one in value]
    if value == "":  # as a path it would mean the current folder
        raise UsageError(f"The value of {name} is empty.")
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@contextmanager
def _own_training_state() -> Iterator[None]:
    """Keep a job's precision and determinism, which accelerate and torch hold for the whole process, to that job."""
    import torch
    from accelerate.state import AcceleratorState

    shared = AcceleratorState._shared_state  # accelerate has no public way to change the precision once it is set
    callers_state = dict(shared)
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    shared.clear()
    try:
        yield
    finally:
        shared.clear()
        shared.update(callers_state)
        torch.use_deterministic_algorithms(was_deterministic, warn_only=only_warned)
