"""The `set-lm` command, and the body of the launchers under `pretrain/`, `finetune/` and `tokenizer/`."""

import gc
import os
import signal
import sys
from importlib import import_module

from set_lm.support.errors import Stopped, UserError

from .parsing import UsageError, parse


def _finished_together(exit_code: int) -> int:
    if runtime := sys.modules.get("set_lm.training.runtime"):
        runtime.leave_process_group()
    return exit_code


def main(arguments: list[str] | None = None) -> int:
    gc.set_threshold(100_000)  # imports and readers make millions of small objects, and next to no cycles
    is_first_process = os.environ.get("RANK", "0") == "0"
    try:
        command, config = parse(sys.argv[1:] if arguments is None else arguments)
        module, function = command.job.split(":")
        result = getattr(import_module(f"set_lm.{module}"), function)(config)
        if command.show and is_first_process:
            getattr(import_module("set_lm.cli.printing"), command.show)(config, result)
        sys.stdout.flush()
        return _finished_together(0)
    except Stopped as stop:
        if is_first_process:
            print(stop, file=sys.stderr)
        return _finished_together(stop.exit_code)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
