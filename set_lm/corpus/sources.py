"""Opening the sources that a user names, and dividing each into inputs that can be read and resumed separately."""

import glob
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, fields
from fnmatch import fnmatch
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentError

from set_lm.data.columns import find_columns
from set_lm.data.conllu import CONLLU_SUFFIX
from set_lm.data.folders import is_about_the_data, is_bookkeeping
from set_lm.data.given_tags import words_column
from set_lm.data.reading import Reading, excerpt
from set_lm.data.tables import BINARY_SUFFIXES, TABLE_SUFFIXES, UNREADABLE_TABLE_SUFFIXES
from set_lm.data.textfile import COMPRESSIONS, codec_named, format_suffix
from set_lm.errors import UserError
from set_lm.hub import HUB_PREFIX, open_dataset, stream_rows
from set_lm.progress import explained, say
from set_lm.settings.options import option_parser
from set_lm.settings.presets import presets
from set_lm.storage.files import checksum
from set_lm.text.given_annotator import GIVEN

from .config import PrepareConfig, SourceOptions
from .documents import JSON_LINES, TABLE, Passage, capped, form_of, read_file, read_records, text_column
from .tagged_sources import read_tagged_file, read_tagged_records

BLOCK_CHARS = 4_000_000  # the unit of work, and the most that a kill can lose for each worker
_EXPANSIONS = {**dict.fromkeys(COMPRESSIONS, 3), ".parquet": 2, ".xlsx": 3}  # roughly, characters per stored byte
_USUAL_HUB_FILE_CHARS = 500_000_000
_PASSAGES_SEARCHED = 20  # for an example that is not empty
_HUB_OPTIONS = ("hub_config", "split", "revision")
_NOT_PLAIN_TEXT = (".html", ".htm", *UNREADABLE_TABLE_SUFFIXES)
_DATA_SUFFIXES = (CONLLU_SUFFIX, ".conll", *TABLE_SUFFIXES)  # such a file is data, even if it is named `licences`


@dataclass(frozen=True)
class Input:
    """One or more files of a source, which are read from start to end by one process."""

    identity: Any  # everything that its passages depend on
    chars: int  # estimated
    read: Callable[[], Iterable[Passage]]
    is_one_block: bool  # small enough for a worker to read by itself


@dataclass(frozen=True)
class Source:
    name: str
    record: dict[str, Any]  # for the manifest: options, and the checksum or address of each file
    inputs: list[Input]
    description: Callable[[], str]  # what will be read, for people
    local_files: dict[Path, str] | None  # with their encodings; None for a Hub dataset
    is_tagged: bool  # whether its words are read with their tags


def open_source(name: str, config: PrepareConfig) -> Source:
    settings = {field.name: getattr(config, field.name) for field in fields(SourceOptions)}
    location = name
    own: dict[str, Any] = {}
    file = Path(name).expanduser() if name.lower().endswith((".yaml", ".yml")) else presets("sources").get(name)
    if file is not None:
        if file.name != Path(name).name and Path(name).exists():
            raise UserError(f"{name} is both a preset and a local path. Write ./{name} for the path, or {file}.")
        location, own = _read_source_file(file, settings)
        settings = {key: value or own.get(key, value) for key, value in settings.items()}
    options, local_files = SourceOptions(**settings), None
    is_tagged = config.tagger == GIVEN or options.tag_column is not None
    if is_tagged and options.layout:
        raise UserError("--layout is for plain text, and tagged sentences are taken as they are. Leave it out.")
    if hub_dataset := location.removeprefix(HUB_PREFIX) if location.startswith(HUB_PREFIX) else None:
        files, inputs, description = _hub_inputs(hub_dataset, options, is_tagged)
    else:
        paths = without_treebank_notices(_local_files(location, Path(config.out)), is_tagged)
        files, inputs = _local_inputs(location, paths, options, is_tagged)
        local_files = {path: _encoding_of(path, options.encoding) for path in paths.values()}
        description = partial(_describe_files, local_files, options, is_tagged)
    if options.max_documents or options.max_words:
        inputs = [_capped_input(inputs, options)]
    record = {"hub_dataset": hub_dataset, "options": {k: v for k, v in asdict(options).items() if v}, "files": files}
    source = Source(name, record, inputs, description, local_files, is_tagged)
    require_options_apply(SourceOptions(**own), [source], prefix=f"In {file}, ")
    return source


def without_treebank_notices(files: dict[str, Any], is_tagged: bool = False) -> dict[str, Any]:
    """`files`, which are keyed by name, without the licence and the README if the others are tagged or CoNLL-U."""
    suffixes = {name: format_suffix(Path(name)) for name in files}
    if not (is_tagged or CONLLU_SUFFIX in suffixes.values()):
        return files
    notices = {name for name in files if is_about_the_data(Path(name)) and suffixes[name] not in _DATA_SUFFIXES}
    return {name: file for name, file in files.items() if name not in notices} or files


def require_options_apply(options: SourceOptions, sources: list[Source], prefix: str = "--") -> None:
    """Refuse an option that none of these sources has a use for."""
    has_hub_dataset = any(source.local_files is None for source in sources)
    files = {path: encoding for source in sources for path, encoding in (source.local_files or {}).items()}
    if not has_hub_dataset and (name := next((name for name in _HUB_OPTIONS if getattr(options, name)), None)):
        raise UserError(f"{prefix}{name} is for a Hub dataset, {HUB_PREFIX}ID, not for local files. Leave it out.")
    forms = (form_of(path, encoding) for path, encoding in files.items())
    has_columns = has_hub_dataset or any(source.is_tagged for source in sources)
    if options.column and not has_columns and not any(form in (TABLE, JSON_LINES) for form in forms):
        raise UserError(
            f"{prefix}column is for tables and Hub datasets, and these files have no columns. Leave it out."
        )
    text_files = [path for path in files if format_suffix(path) not in BINARY_SUFFIXES]
    for rule in _encoding_rules(options.encoding):
        if not any(_is_ruled(path, rule) for path in text_files):
            raise UserError(f"{prefix}encoding {rule} matches no local text file. Correct it, or leave it out.")


def _read_file(
    path: Path, encoding: str, options: SourceOptions, is_tagged: bool, reading: Reading
) -> Iterator[Passage]:
    if is_tagged:
        return read_tagged_file(path, encoding, options, reading)
    return read_file(path, encoding, options.column, options.layout, reading)


def _describe_files(files: dict[Path, str], options: SourceOptions, is_tagged: bool) -> str:
    """Tell the user the number and size of the files, and how the first one is read."""
    path, encoding = next(iter(files.items()))
    reading = Reading(path.name)
    passages = _read_file(path, encoding, options, is_tagged, reading)
    first = next((passage.text for passage in islice(passages, _PASSAGES_SEARCHED) if passage.text.strip()), "")
    size = sum(file.stat().st_size for file in files) / 1e6
    columns = f" ({reading.columns})" if reading.taken else ""
    form = "words with tags" if is_tagged else form_of(path, encoding)
    return f"{len(files):,} files, {size:,.1f} MB. {path.name} is read as {form}{columns}, and begins {excerpt(first)}"


def _read_source_file(file: Path, known: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    try:
        settings = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not valid YAML: {error}") from error
    if not isinstance(settings, dict) or not isinstance(settings.get("source"), str):
        raise UserError(f"{file} must set `source` to a path or to {HUB_PREFIX}ID.")
    if unknown := set(map(str, settings)) - known.keys() - {"source"}:
        raise UserError(f"{file} sets {min(unknown)}, which is none of: source, {', '.join(known)}.")
    location, parser = settings.pop("source"), option_parser()
    parser.add_class_arguments(SourceOptions)
    try:
        return location, parser.parse_object({k: v for k, v in settings.items() if v is not None}).as_dict()
    except ArgumentError as error:
        raise UserError(f"{file}: {error}") from error


def _capped_input(inputs: list[Input], options: SourceOptions) -> Input:
    """A cap counts from the start of the source, so the source is read in order, as one input."""
    caps = (options.max_documents, options.max_words)
    chars = sum(one.chars for one in inputs)
    return Input(
        [caps, [one.identity for one in inputs]],
        min(chars, 6 * options.max_words) if options.max_words else chars,
        lambda: capped(chain.from_iterable(one.read() for one in inputs), *caps),
        is_one_block=False,
    )


def _hub_inputs(
    name: str, options: SourceOptions, is_tagged: bool
) -> tuple[dict[str, str], list[Input], Callable[[], str]]:
    split = options.split or "train"
    stream, addresses = open_dataset(name, options.hub_config, split, options.revision)
    column, wanted = options.column or ("tokens" if is_tagged else "text"), text_column(options.column)
    if header := stream.column_names:
        (place,) = find_columns(header, [words_column(wanted) if is_tagged else wanted], name)
        column = header[place]
    known_size = stream.info.splits[split].num_bytes if split in (stream.info.splits or ()) else 0
    count = stream.num_shards

    def read(index: int) -> Iterator[Passage]:
        where = f"{name}, file {index + 1} of {count}"
        rows = enumerate(stream_rows(stream.shard(count, index), where), start=1)
        for number, row in rows:
            if column not in row:
                find_columns(list(row), [text_column(column)], f"{where}, record {number},")
            (passage,) = read_records([(number, [row[column]])], where, options.layout)
            if (index, number) == (0, 1):  # shown only now, since looking ahead would fetch the file twice
                say(f"{name} begins {excerpt(passage.text)}")
            yield passage

    def read_tagged(index: int) -> Iterator[Passage]:
        where = f"{name}, file {index + 1} of {count}"
        records = stream_rows(stream.shard(count, index), where)
        return read_tagged_records(records, stream.features, where, column, options.tag_column)

    identity = [addresses, column, options.layout, *[options.tag_column] * is_tagged]
    chars = known_size // count or _USUAL_HUB_FILE_CHARS
    inputs = [
        Input([identity, index], chars, partial(read_tagged if is_tagged else read, index), is_one_block=False)
        for index in range(count)
    ]
    files = {address.partition("@")[2].partition("/")[2] or address: address for address in addresses}
    return files, inputs, lambda: f"{len(files):,} files of the split {split!r}, with --column {column!r}"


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
    files = [file for file in files if not is_bookkeeping(file)]
    if not files:
        hint = "" if path.exists() else f" For a dataset on the Hub, write {HUB_PREFIX}{location}."
        raise UserError(f"No files found at {location}.{hint}")
    return {str(file.relative_to(path) if path.is_dir() else file): file for file in files}


def _encoding_rules(given: str | list[str]) -> list[str]:
    return [given] if isinstance(given, str) else given


def _is_ruled(path: Path, rule: str) -> bool:
    pattern = rule.rpartition("=")[0]
    return not pattern or pattern == path.name or fnmatch(str(path), pattern) or fnmatch(str(path), f"*/{pattern}")


def _encoding_of(path: Path, rules: str | list[str]) -> str:
    """The encoding that the `--encoding` rules give a file. The last rule that matches wins."""
    encoding = "utf-8"
    for rule in _encoding_rules(rules):
        codec_named(name := rule.rpartition("=")[2])
        if _is_ruled(path, rule):
            encoding = name
    return encoding


def _read_files(files: list[tuple[Path, str]], options: SourceOptions, is_tagged: bool) -> Iterator[Passage]:
    for path, encoding in files:
        reading = Reading(path.name)
        yield from _read_file(path, encoding, options, is_tagged, reading)
        for note in reading.notes:
            say(note)


def _local_inputs(
    location: str, files: dict[str, Path], options: SourceOptions, is_tagged: bool
) -> tuple[dict[str, str], list[Input]]:
    if odd := next((path for path in files.values() if format_suffix(path) in _NOT_PLAIN_TEXT), None):
        raise UserError(f"{odd} is not plain text. Unpack or convert it, or leave it out with a glob.")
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
        read = partial(_read_files, members, options, is_tagged)
        identity = [contents, options.column, options.layout, *[options.tag_column] * is_tagged]
        inputs.append(Input(identity, chars, read, chars <= BLOCK_CHARS))
    return checksums, inputs
