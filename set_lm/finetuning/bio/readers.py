"""Reading a BIO file by what it holds."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from set_lm.support.errors import UserError, damage_reported
from set_lm.support.hub import open_dataset, stream_rows
from set_lm.support.tables import TABLE_SUFFIXES, Column, find_columns, read_table
from set_lm.support.textfile import checked_lines, format_suffix, open_text

from ..config import BioConfig
from ..labels import cell_text, label_text
from .conll import looks_like_conll, read_conll
from .spans import BRACKET_OPENING, Sentence, parse_brackets, tagged_sentence

_RARELY = 0.1  # a word such as `[Photo:` does not make a CoNLL file a bracketed one
_NOT_DATA = re.compile(r"\.|(licen[cs]e|readme|copying)", re.IGNORECASE)
_TEXT_NAMES = ("tokens", "words", "annotation", "answer_annotation", "annot_utt", "text", "sentence", "utterance")
_TAG_NAMES = ("tags", "labels", "ner_tags", "bio_tags", "slots")


def data_entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not _NOT_DATA.match(path.name))


def _lines(path: Path, config: BioConfig) -> list[str]:
    with open_text(path, config.encoding) as file:
        return list(checked_lines(file, path))


def read_path(path: Path, config: BioConfig) -> Iterable[Sentence]:
    if path.name == "seq.in" or (path / "seq.in").exists():
        return _read_parallel(path if path.is_dir() else path.parent, config)
    if path.is_dir():
        return [sentence for entry in data_entries(path) for sentence in read_path(entry, config)]
    suffix = format_suffix(path)
    lines = [] if suffix in set(TABLE_SUFFIXES) - {".tsv"} else _lines(path, config)
    with_brackets = sum(bool(BRACKET_OPENING.search(line)) for line in lines if not line.startswith("#"))
    if with_brackets < _RARELY * len(lines) and looks_like_conll(lines):
        return read_conll(lines, path, config.label_column)
    if suffix in TABLE_SUFFIXES:
        rows = read_table(path, _columns(config), config.encoding)
        return _read_records(rows, path, _parquet_tag_names(path, config) if suffix == ".parquet" else None)
    if not with_brackets:
        raise UserError(f"{path} holds neither [Role: words] brackets nor CoNLL columns with a BIO tag on each line.")
    return [parse_brackets(line, f"{path}, line {number}") for number, line in enumerate(lines, start=1)]


def _read_parallel(folder: Path, config: BioConfig) -> Iterator[Sentence]:
    """`seq.in` has a sentence a line, and `seq.out` its tags."""
    pairs = zip_longest(_lines(folder / "seq.in", config), _lines(folder / "seq.out", config), fillvalue="")
    for number, (words, tags) in enumerate(pairs, start=1):
        yield tagged_sentence(words.split(), tags.split(), f"{folder / 'seq.in'} with seq.out, line {number},")


def _columns(config: BioConfig) -> list[Column]:
    return [
        replace(Column.named("--text_column", config.text_column, _TEXT_NAMES), is_ranked=True),
        Column.named("--label_column", config.label_column, _TAG_NAMES, required=False),
        Column("frames", ("frames",), required=False),
        Column("predicate", ("predicate",), required=False),
    ]


def _read_records(
    rows: Iterable[tuple[int, Sequence[Any]]], name: object, tag_names: list[str] | None
) -> Iterator[Sentence]:
    """Each record holds bracketed text, words and tags, or words and a list of frames with a predicate and tags."""
    for number, (text, tags, frames, predicate) in rows:
        where = f"{name}, line {number}"
        if tags is None and frames is None:
            if isinstance(text, list):
                raise UserError(f"{where} has words but no tags. Name their column with --label_column.")
            yield parse_brackets(cell_text(text), where)
            continue
        words = text if isinstance(text, list) else cell_text(text).split()
        frames = [{"tags": tags, "predicate": predicate}] if frames is None else frames
        if not isinstance(frames, list):
            raise UserError(f"{where}: its frames must be a list.")
        for frame in frames:
            if not isinstance(frame, dict) or not isinstance(frame.get("tags"), list | str):
                raise UserError(f"{where}: its tags must be a list, and each frame an object with predicate and tags.")
            tags = frame["tags"].split() if isinstance(frame["tags"], str) else frame["tags"]
            if tag_names:
                tags = [tag_names[tag] if isinstance(tag, int) and 0 <= tag < len(tag_names) else tag for tag in tags]
            places = frame.get("predicate")
            places = [] if places in (None, "") else places if isinstance(places, list) else [places]
            numbers = tuple(int(text) if (text := label_text(place)).isdecimal() else place for place in places)
            yield tagged_sentence(words, tags, where, numbers)


def _tag_names(features: Any, config: BioConfig, name: object) -> list[str] | None:
    """Hub datasets store tags as numbers, and their names in the schema."""
    header = list(features or ())
    (place,) = find_columns(header, _columns(config)[1:2], name)
    return None if place is None else getattr(getattr(features[header[place]], "feature", None), "names", None)


def _parquet_tag_names(path: Path, config: BioConfig) -> list[str] | None:
    import datasets
    import pyarrow.parquet

    with damage_reported(f"Could not read {path} as Parquet"):
        return _tag_names(datasets.Features.from_arrow_schema(pyarrow.parquet.read_schema(path)), config, path)


def read_hub_split(name: str, hub_split: str, config: BioConfig) -> Iterator[Sentence]:
    stream, _ = open_dataset(name, config.hub_config, hub_split)
    records = list(stream_rows(stream, name))
    header = list(records[0]) if records else []
    keys = [None if place is None else header[place] for place in find_columns(header, _columns(config), name)]
    rows = enumerate(([key and record[key] for key in keys] for record in records), start=1)
    return _read_records(rows, f"{name} {hub_split}", _tag_names(stream.features, config, name))
