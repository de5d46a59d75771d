"""The `set-lm` command, which is also called by the launcher scripts in `pretrain/`, `finetune/` and `tokenizer/`."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from set_lm.errors import Stopped, UserError

_INTERRUPTED = 128 + signal.SIGINT


def _finished_together(exit_code: int) -> int:
    """Leave the process group, if the job has joined one."""
    if runtime := sys.modules.get("set_lm.training.runtime"):
        runtime.leave_process_group()
    return exit_code


def _leave_at_once(*_: object) -> NoReturn:
    """Exit without cleaning up. That is safe, since every job can resume after being killed."""
    show_cursor = b"\x1b[?25h" * os.isatty(2)  # a progress bar hides it
    os.write(2, show_cursor + b"Interrupted.\n")
    os._exit(_INTERRUPTED)


@contextmanager
def _starting_up() -> Iterator[None]:
    """Exit at once on Ctrl-C, since a library that is interrupted while it loads may crash or carry on."""
    before = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, _leave_at_once if before is signal.default_int_handler else before)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@contextmanager
def _no_lost_interrupts() -> Iterator[None]:
    """Exit on a Ctrl-C that Python would ignore because it arrives in a destructor or a callback, as in numba."""
    before = sys.unraisablehook

    def hook(lost: Any) -> None:
        (_leave_at_once if lost.exc_type is KeyboardInterrupt else before)(lost)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = before
        atexit.register(signal.signal, signal.SIGINT, signal.SIG_DFL)  # unloading torch takes a second


def _run(arguments: list[str], is_first_process: bool) -> None:
    with _starting_up():
        from .commands import COMMANDS, function_named
        from .parsing import parse
        from .request import config_for_run

        request, config = parse(arguments)
        command = COMMANDS[request.command]
        from set_lm import progress

        from .early_checks import check_early

        if not progress.console.is_terminal:  # the libraries would fill a log with fragments of their progress bars
            for switch in ("HF_HUB_DISABLE_PROGRESS_BARS", "HF_DATASETS_DISABLE_PROGRESS_BARS"):
                os.environ.setdefault(switch, "1")
        check_early(request.command, config)
        with progress.explained("Loading libraries", shown=is_first_process):
            job = command.job_for(config)
    config = config_for_run(request, config)
    with progress.compiling_explained(shown=is_first_process):
        result = job(config)
    if command.show and is_first_process:
        function_named(f"cli.printing:{command.show}")(config, result)


def main(arguments: list[str] | None = None) -> int:
    """Run a command line, and return its exit code."""
    gc.set_threshold(100_000)  # collect rarely: imports and readers make millions of objects but few cycles
    is_first_process = os.environ.get("RANK", "0") == "0"
    try:
        try:
            with _no_lost_interrupts():
                _run(sys.argv[1:] if arguments is None else arguments, is_first_process)
        finally:
            sys.stdout.flush()  # so that a closed pipe raises here, even after --help
        return _finished_together(0)
    except Stopped as stop:
        if is_first_process:
            print(stop, file=sys.stderr)
        return _finished_together(stop.exit_code)
    except BrokenPipeError:  # the program that reads our output, such as `head`, has closed it
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return 128 + signal.SIGPIPE
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_code
    except OSError as error:
        print(f"error: {error.filename}: {error.strerror}." if error.filename else f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return _INTERRUPTED
