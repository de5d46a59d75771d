"""From the sources that a user names to inputs: runs of text that can be read, resumed and shared out separately."""

import glob
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, fields
from fnmatch import fnmatch
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentError, ArgumentParser

from set_lm.support.errors import UserError
from set_lm.support.files import checksum
from set_lm.support.hub import HUB_PREFIX, open_dataset, stream_rows
from set_lm.support.presets import presets
from set_lm.support.progress import explained
from set_lm.support.tables import find_columns
from set_lm.support.textfile import COMPRESSIONS, codec_named, format_suffix

from .config import PrepareConfig, SourceOptions
from .documents import Passage, capped, read_file, read_records, text_column

BLOCK_CHARS = 4_000_000  # the unit of work, and the most that a kill can lose for each worker
_EXPANSIONS = {**dict.fromkeys(COMPRESSIONS, 3), ".parquet": 2, ".xlsx": 3}  # rough characters a stored byte
_USUAL_HUB_FILE_CHARS = 500_000_000
_NOT_PLAIN_TEXT = (
    *(".zip", ".tar", ".tgz", ".xz", ".7z", ".rar"),
    *(".epub", ".pdf", ".doc", ".docx", ".odt", ".rtf", ".xml"),
)


@dataclass(frozen=True)
class Input:
    identity: Any  # everything that its passages depend on
    chars: int  # estimated
    read: Callable[[], Iterable[Passage]]
    is_one_block: bool  # small enough for a worker to read by itself


@dataclass(frozen=True)
class Source:
    name: str
    record: dict[str, Any]  # for the manifest: options, and the checksum or address of each file
    inputs: list[Input]


def open_source(name: str, config: PrepareConfig) -> Source:
    settings = {field.name: getattr(config, field.name) for field in fields(SourceOptions)}
    location = name
    file = Path(name).expanduser() if name.lower().endswith((".yaml", ".yml")) else presets("sources").get(name)
    if file is not None:
        if file.name != Path(name).name and Path(name).exists():
            raise UserError(f"{name} is both a preset and a local path. Write ./{name} for the path, or {file}.")
        location, own = _read_source_file(file, settings)
        settings = {key: value or own.get(key, value) for key, value in settings.items()}
    options = SourceOptions(**settings)
    if hub_dataset := location.removeprefix(HUB_PREFIX) if location.startswith(HUB_PREFIX) else None:
        files, inputs = _hub_inputs(hub_dataset, options)
    else:
        files, inputs = _local_inputs(location, options, Path(config.out))
    if options.max_documents or options.max_words:
        inputs = [_capped_input(inputs, options)]
    given = {key: value for key, value in asdict(options).items() if value}
    return Source(name, {"hub_dataset": hub_dataset, "options": given, "files": files}, inputs)


def _read_source_file(file: Path, known: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    try:
        settings = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not valid YAML: {error}") from error
    if not isinstance(settings, dict) or not isinstance(settings.get("source"), str):
        raise UserError(f"{file} must set `source` to a path or to {HUB_PREFIX}ID.")
    if unknown := set(map(str, settings)) - known.keys() - {"source"}:
        raise UserError(f"{file} sets {min(unknown)}, which is none of: source, {', '.join(known)}.")
    location, parser = settings.pop("source"), ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(SourceOptions)
    try:
        return location, parser.parse_object({k: v for k, v in settings.items() if v is not None}).as_dict()
    except ArgumentError as error:
        raise UserError(f"{file}: {error}") from error


def _capped_input(inputs: list[Input], options: SourceOptions) -> Input:
    """A cap counts from the start of the source, so the source is read in order, as one input."""
    caps = (options.max_documents, options.max_words)
    chars = sum(part.chars for part in inputs)
    return Input(
        [caps, [part.identity for part in inputs]],
        min(chars, 6 * options.max_words) if options.max_words else chars,
        lambda: capped(chain.from_iterable(part.read() for part in inputs), *caps),
        is_one_block=False,
    )


def _hub_inputs(name: str, options: SourceOptions) -> tuple[dict[str, str], list[Input]]:
    split = options.split or "train"
    stream, addresses = open_dataset(name, options.hub_config, split, options.revision)
    column = options.column or "text"
    if header := stream.column_names:
        (place,) = find_columns(header, [text_column(options.column)], name)
        column = header[place]
    known_size = stream.info.splits[split].num_bytes if split in (stream.info.splits or ()) else 0
    count = stream.num_shards

    def read(index: int) -> Iterator[Passage]:
        where = f"{name}, file {index + 1} of {count}"
        rows = enumerate(stream_rows(stream.shard(count, index), where), start=1)
        for number, row in rows:
            if column not in row:
                find_columns(list(row), [text_column(column)], f"{where}, record {number},")
            yield from read_records([(number, [row[column]])], where, options.layout)

    identity = [addresses, column, options.layout]
    chars = known_size // count or _USUAL_HUB_FILE_CHARS
    inputs = [Input([identity, index], chars, partial(read, index), is_one_block=False) for index in range(count)]
    return {address.partition("@")[2].partition("/")[2] or address: address for address in addresses}, inputs


def _local_files(location: str, out: Path) -> dict[str, Path]:
    """Each file under its name within the source, in an order that does not depend on the file system."""
    path = Path(location).expanduser()
    if path.is_dir():
        pattern = f"{glob.escape(str(path))}/**"
    elif path.is_file():
        return {path.name: path}
    else:
        pattern = str(path)
    matches = [Path(match) for match in glob.glob(pattern, recursive=True)]  # noqa: PTH207 - follows links, skips dots
    if not path.is_dir():
        matches += [file for match in matches if match.is_dir() for file in _local_files(str(match), out).values()]
    out = out.resolve()
    files = sorted({file for file in matches if file.is_file() and not file.resolve().is_relative_to(out)})
    if not files:
        hint = "" if path.exists() else f" For a dataset on the Hub, write {HUB_PREFIX}{location}."
        raise UserError(f"No files found at {location}.{hint}")
    return {str(file.relative_to(path) if path.is_dir() else file): file for file in files}


def _encoding_of(path: Path, rules: str | list[str]) -> str:
    """The last rule that matches wins."""
    encoding = "utf-8"
    for rule in [rules] if isinstance(rules, str) else rules:
        pattern, _, name = rule.rpartition("=")
        codec_named(name)
        if not pattern or pattern == path.name or fnmatch(str(path), pattern) or fnmatch(str(path), f"*/{pattern}"):
            encoding = name
    return encoding


def _read_files(files: list[tuple[Path, str]], options: SourceOptions) -> Iterator[Passage]:
    for path, encoding in files:
        yield from read_file(path, encoding, options.column, options.layout)


def _local_inputs(location: str, options: SourceOptions, out: Path) -> tuple[dict[str, str], list[Input]]:
    files = _local_files(location, out)
    if odd := next((path for path in files.values() if format_suffix(path) in _NOT_PLAIN_TEXT), None):
        raise UserError(f"{odd} is no plain text. Unpack or convert it, or leave it out with a glob.")
    with explained(f"Taking the checksums of {location}"), ThreadPoolExecutor(8) as pool:
        checksums = dict(zip(files, pool.map(checksum, files.values()), strict=True))
    sizes = {name: path.stat().st_size * _EXPANSIONS.get(path.suffix.lower(), 1) for name, path in files.items()}

    groups: list[list[str]] = [[]]
    size = 0
    for name in files:
        if groups[-1] and size + sizes[name] > BLOCK_CHARS:
            groups.append([])
            size = 0
        groups[-1].append(name)
        size += sizes[name]

    inputs = []
    for group in groups:
        members = [(files[name], _encoding_of(files[name], options.encoding)) for name in group]
        contents = [(name, checksums[name], encoding) for name, (_, encoding) in zip(group, members, strict=True)]
        chars = sum(sizes[name] for name in group)
        read = partial(_read_files, members, options)
        inputs.append(Input([contents, options.column, options.layout], chars, read, chars <= BLOCK_CHARS))
    return checksums, inputs
