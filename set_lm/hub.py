"""Asking the Hugging Face Hub, and streaming its datasets, with retries where the libraries give up."""

import time
from collections.abc import Callable, Iterator
from itertools import islice
from json import JSONDecodeError
from pathlib import Path
from typing import Any

from .errors import UserError, first_line
from .progress import say

HUB_PREFIX = "hf:"
RETRY_PAUSES_S = (1, 2, 5, 15, 30, 60, 120, 300)
_CONNECT_TIMEOUT_S = 30
_ARROW_SETTLES_S = 0.5
_SIGN_IN = "A private or gated repository needs `hf auth login` with an account that has access."
_RESUME = "Finished work is kept; run the same command to go on."


def _http_status(error: BaseException | None) -> int | None:
    while error is not None:
        if status := getattr(getattr(error, "response", None), "status_code", None):
            return status
        error = error.__cause__ or error.__context__  # `datasets` raises from None
    return None


def _retry[T](ask: Callable[[], T], failure: str, advice: str, is_temporary: Callable[[Exception], bool]) -> T:
    """Call `ask` again, after longer and longer pauses, for as long as its error is temporary and pauses are left."""
    pauses = iter(RETRY_PAUSES_S)
    while True:
        try:
            return ask()
        except UserError:
            raise
        except Exception as error:  # the clients pass on the errors of every library beneath them
            if not is_temporary(error) or (pause := next(pauses, None)) is None:
                advice = f"{_SIGN_IN} {advice}" if _http_status(error) in (401, 403) else advice
                raise UserError(f"{failure} ({first_line(error)}). {advice}") from error
            say(f"{failure} ({first_line(error)}); trying again in {pause} s")
            time.sleep(pause)


def with_retries[T](ask: Callable[[], T], failure: str, advice: str, retries_connection: bool = False) -> T:
    """Call `ask`, and wait for a server that is busy or failing. If it still fails, show `failure` and `advice`.

    A failed connection is retried only with `retries_connection`, so a machine without a network is told at once.
    """

    def is_temporary(error: Exception) -> bool:
        if status := _http_status(error):
            return status == 429 or status >= 500
        # A ValueError is our mistake, except that the client parses a gateway's error page as JSON.
        return retries_connection and (isinstance(error, JSONDecodeError) or not isinstance(error, ValueError))

    return _retry(ask, failure, advice, is_temporary)


def _ask_hub[T](name: str, ask: Callable[[], T], instead: str | None) -> T:
    download = f"run `hf download --repo-type dataset {name} --local-dir DIR` elsewhere and pass its files"
    advice = f"Check its id, config and split. Without network access, {instead or download}."
    return with_retries(ask, f"Could not open the Hub dataset {name}", advice)


def download_dataset(name: str, pattern: str) -> Path:
    """Download a small dataset's files that match `pattern`, and return their folder in the Hub's cache."""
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
    """The stream of a split, and the addresses of its files, which include the commit.

    `instead` tells a user without network access what to do, in place of the usual advice.
    """

    def ask() -> tuple[Any, list[str]]:
        builder = _builder(name, config, revision)
        return builder.as_streaming_dataset(split), list(builder.config.data_files[split])

    return _ask_hub(name, ask, instead)


def stream_rows(stream: Any, name: str) -> Iterator[dict[str, Any]]:
    """Every row exactly once, however often the connection fails on the way."""
    done, rows = 0, None

    def next_row() -> dict[str, Any] | None:
        nonlocal rows
        try:
            rows = rows or islice(stream, done, None)
            return next(rows, None)
        except Exception as error:
            rows = None
            time.sleep(_ARROW_SETTLES_S)  # its threads abort a process that exits while they hold a file (arrow#45214)
            # Arrow and gzip report damage with exactly these classes. A dropped connection raises the client's own.
            is_damage = isinstance(error, TypeError | ValueError) or type(error) in (OSError, EOFError)
            if is_damage and not _http_status(error):
                advice = "The file seems damaged; try another revision or dataset."
                raise UserError(f"{failure} ({first_line(error)}). {advice}") from error
            raise

    while True:
        failure = f"Reading {name} failed after row {done:,}"
        row = _retry(next_row, failure, _RESUME, lambda error: _http_status(error) not in (400, 401, 403, 404))
        if row is None:
            return
        done += 1
        yield row
