"""Asking the Hugging Face Hub, and streaming its datasets, with retries where the libraries give up."""

import time
from collections.abc import Callable, Iterator
from itertools import islice
from json import JSONDecodeError
from pathlib import Path
from typing import Any, TypeVar

from .errors import UserError, first_line
from .progress import say

T = TypeVar("T")
HUB_PREFIX = "hf:"
RETRY_PAUSES_S = (1, 2, 5, 15, 30, 60, 120, 300)
_CONNECT_TIMEOUT_S = 30
_ARROW_SETTLES_S = 0.5
_SIGN_IN = "A private or gated repository needs `hf auth login` with an account that has access."


def _http_status(error: BaseException | None) -> int | None:
    while error is not None:
        if status := getattr(getattr(error, "response", None), "status_code", None):
            return status
        error = error.__cause__ or error.__context__  # `datasets` raises from None
    return None


def with_retries(ask: Callable[[], T], failure: str, advice: str, retries_connection: bool = False) -> T:
    """A server that answers "later" is waited for. A machine without network access hears so at once, unless asked."""
    pauses = iter(RETRY_PAUSES_S)
    while True:
        try:
            return ask()
        except Exception as error:  # the clients pass on the errors of every library beneath them
            status = _http_status(error)
            # The client parses a gateway's error page as JSON before it looks at the status.
            is_mistake = isinstance(error, ValueError) and not isinstance(error, JSONDecodeError)
            may_pass = (status == 429 or status >= 500) if status else retries_connection and not is_mistake
            if not may_pass or (pause := next(pauses, None)) is None:
                advice = f"{_SIGN_IN} {advice}" if status in (401, 403) else advice
                raise UserError(f"{failure} ({first_line(error)}). {advice}") from error
            say(f"{failure} ({first_line(error)}); trying again in {pause} s")
            time.sleep(pause)


def _ask_hub(name: str, ask: Callable[[], T], instead: str | None) -> T:
    download = f"run `hf download --repo-type dataset {name} --local-dir DIR` elsewhere and pass its files"
    advice = f"Check its id, config and split. Without network access, {instead or download}."
    return with_retries(ask, f"Could not open the Hub dataset {name}", advice)


def download_dataset(name: str, pattern: str) -> Path:
    """The folder of a small dataset's files, in the Hub's cache."""
    from huggingface_hub import snapshot_download

    say(f"Fetching {name} from the Hugging Face Hub")
    return Path(_ask_hub(name, lambda: snapshot_download(name, repo_type="dataset", allow_patterns=pattern), None))


def _builder(name: str, config: str | None, revision: str | None = None) -> Any:
    import datasets
    from huggingface_hub import HfApi

    HfApi().dataset_info(name, timeout=_CONNECT_TIMEOUT_S)  # without a network, `datasets` retries for half a minute
    # Given the bare name, it would read a local folder of that name instead.
    return datasets.load_dataset_builder(f"hf://datasets/{name}", config, revision=revision)


def split_names(name: str, config: str | None) -> list[str]:
    return _ask_hub(name, lambda: list(map(str, _builder(name, config).config.data_files)), None)


def open_dataset(
    name: str, config: str | None, split: str, revision: str | None = None, instead: str | None = None
) -> tuple[Any, list[str]]:
    """The stream of a split, and its files' addresses, which name their commit. `instead` is advice for no network."""

    def ask() -> tuple[Any, list[str]]:
        builder = _builder(name, config, revision)
        return builder.as_streaming_dataset(split), list(builder.config.data_files[split])

    return _ask_hub(name, ask, instead)


def stream_rows(stream: Any, name: str) -> Iterator[dict[str, Any]]:
    """Every row exactly once, however often the connection fails on the way."""
    done, pauses = 0, iter(RETRY_PAUSES_S)
    while True:
        done_before = done
        try:
            for row in islice(stream, done, None):
                done += 1
                yield row
            return
        except Exception as error:
            time.sleep(_ARROW_SETTLES_S)  # its threads abort a process that exits while they hold a file (arrow#45214)
            if done > done_before:
                pauses = iter(RETRY_PAUSES_S)
            failure, status = f"Reading {name} failed after row {done:,} ({first_line(error)})", _http_status(error)
            # Arrow and gzip report damage with these very classes; a download that is cut short raises the client's.
            if not status and (isinstance(error, TypeError | ValueError) or type(error) in (OSError, EOFError)):
                raise UserError(f"{failure}. The file seems damaged; try another revision or dataset.") from error
            if status in (400, 401, 403, 404) or (pause := next(pauses, None)) is None:
                advice = f"{_SIGN_IN} " if status in (401, 403) else ""
                raise UserError(f"{failure}. {advice}Finished work is kept; run the same command to go on.") from error
            say(f"{failure}; trying again in {pause} s")
            time.sleep(pause)
