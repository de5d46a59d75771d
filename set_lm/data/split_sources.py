"""Finding the train, dev and test sets of a folder or a Hub dataset by their names."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from set_lm.errors import UserError
from set_lm.hub import HUB_PREFIX, open_dataset, split_names, stream_rows
from set_lm.progress import counted

from .columns import Column
from .delimited import Row
from .folders import data_entries
from .read_options import ReadOptions
from .reading import Reading
from .records import rows_of_records
from .splits import TEST, TRAIN, VALIDATION
from .tables import Table, VirtualTable, is_table, joined

SPLIT_NAMES = {
    TRAIN: re.compile("(?<!cons)(?<!res)train"),
    VALIDATION: re.compile(r"dev(?!ice)|(?<![a-z])e?val(?![a-z])|valid|testa(?![a-z])"),
    TEST: re.compile("(?<!la)test(?!a(?![a-z]))"),
}


def require_local_data(data: str) -> Path:
    if not (path := Path(data).expanduser()).exists():
        raise UserError(f"There is no file or folder {path}. For a dataset on the Hub, write {HUB_PREFIX}{path}.")
    return path


def split_sources(
    data: str,
    hub_config: str | None,
    notes: list[str],
    may_be_split: Callable[[Path], bool] = Path.exists,
    needs_train: bool = True,
) -> dict[str, Sequence[Table]]:
    """What to read for each split of a file, a folder or `hf:ID`. What is left out is added to `notes`."""
    if data.startswith(HUB_PREFIX):
        return _hub_splits(data.removeprefix(HUB_PREFIX), hub_config, notes, needs_train)
    if hub_config:
        raise UserError(f"--hub_config is for a Hub dataset, {HUB_PREFIX}ID, and {data} is local. Leave it out.")
    path = require_local_data(data)
    entries = data_entries(path) if path.is_dir() else []
    splits = {entry: _split_named(entry.name) if may_be_split(entry) else None for entry in entries}
    named = {split: [entry for entry in entries if splits[entry] == split] for split in SPLIT_NAMES}
    if named[TRAIN] or (any(named.values()) and not needs_train):
        if others := [entry.name for entry in entries if not splits[entry]]:
            notes.append(f"Not read, since their names name no split: {', '.join(others)}.")
        return {split: paths for split, paths in named.items() if paths}
    if held_out := named[VALIDATION] + named[TEST]:
        raise UserError(f"{path} has {held_out[0].name}, but nothing with `train` in its name.")
    return {TRAIN: [path]}


def split_tables(data: str, options: ReadOptions, notes: list[str], needs_train: bool = True) -> dict[str, Table]:
    """One table of labelled texts for each split that `data` holds."""

    def may_be_split(entry: Path) -> bool:
        """A folder of plain text files is a class, even if it is called `training` or `contest`."""
        if not entry.is_dir():
            return True
        return any(is_table(inner, options.encoding) for inner in data_entries(entry)[:1])

    sources = split_sources(data, options.hub_config, notes, may_be_split, needs_train)
    return {split: joined(tables) for split, tables in sources.items()}


def _split_named(name: str) -> str | None:
    fitting = [split for split, pattern in SPLIT_NAMES.items() if pattern.search(name.lower())]
    if len(fitting) > 1:
        raise UserError(f"By its name, {name} could be the {' or the '.join(fitting)} set. Rename it.")
    return fitting[0] if fitting else None


def _hub_splits(name: str, config: str | None, notes: list[str], needs_train: bool) -> dict[str, Sequence[Table]]:
    splits = {hub_split: _split_named(hub_split) for hub_split in split_names(name, config)}
    if not (TRAIN in splits.values() if needs_train else any(splits.values())):
        wanted = "train" if needs_train else "train, dev or test"
        raise UserError(f"The Hub dataset {name} has no split called {wanted}, only {', '.join(splits)}.")
    for hub_split in (hub_split for hub_split, split in splits.items() if not split):
        notes.append(f"The split {hub_split!r} was not read, since its name is none of train, dev and test.")
    return {
        split: [_hub_table(name, config, hub_split) for hub_split in splits if splits[hub_split] == split]
        for split in SPLIT_NAMES
        if split in splits.values()
    }


def _hub_table(name: str, config: str | None, hub_split: str) -> VirtualTable:
    title = f"{name} {hub_split}"

    @cache  # a reader may go through a table twice
    def fetch() -> tuple[list[dict[str, Any]], Any]:
        stream, _ = open_dataset(name, config, hub_split)
        return list(counted(stream_rows(stream, name), f"Fetching {title}")), stream.features

    def read(columns: Sequence[Column], _encoding: str, reading: Reading) -> Iterator[Row]:
        records, features = fetch()
        header, features = list(records[0]) if records else [], None if reading.verbatim else features
        reading.unit = "row"
        return rows_of_records(map(dict, records), header, features, columns, reading, title)

    return VirtualTable(title, read)
