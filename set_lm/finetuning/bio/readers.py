"""Finding a BIO data set's splits, and reading each file by what it holds."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from set_lm.support.errors import UserError, damage_reported
from set_lm.support.hub import HUB_PREFIX, open_dataset, split_names, stream_rows
from set_lm.support.tables import TABLE_SUFFIXES, Column, find_columns, read_table
from set_lm.support.textfile import checked_lines, format_suffix, open_text

from ..config import BioConfig
from ..labels import cell_text, label_text, spellings
from ..problem import TEST, TRAIN, VALIDATION
from .conll import looks_like_conll, read_conll
from .spans import BRACKET_OPENING, Sentence, parse_brackets, tagged_sentence

HELD_OUT_SHARE = 0.15
_SPLIT_NAMES = {  # in order of precedence
    TRAIN: re.compile("train"),
    VALIDATION: re.compile(r"dev(?!ice)|(?<![a-z])e?val(?![a-z])|valid|testa(?![a-z])"),
    TEST: re.compile("(?<!la)test"),
}
_NOT_DATA = re.compile(r"\.|(licen[cs]e|readme|copying)", re.IGNORECASE)
_TEXT_NAMES = ("tokens", "words", "annotation", "answer_annotation", "annot_utt", "text", "sentence", "utterance")
_TAG_NAMES = ("tags", "labels", "ner_tags", "bio_tags", "slots")


def read_bio(config: BioConfig, notes: list[str]) -> dict[str, list[Sentence]]:
    """Train, validation and test sentences. `notes` learns what was left out, and which splits had to be cut."""
    if config.data.startswith(HUB_PREFIX):
        splits = _read_hub(config.data.removeprefix(HUB_PREFIX), config)
    else:
        paths = _split_paths(Path(config.data).expanduser(), notes)
        splits = {split: [one for path in paths[split] for one in _read_path(path, config)] for split in paths}
    splits = {split: [sentence for sentence in sentences if sentence.words] for split, sentences in splits.items()}
    if not any(sentence.spans for sentence in splits.get(TRAIN, ())):
        raise UserError(f"{config.data} has no labelled span to train on. Check --text_column and --label_column.")
    for split in (split for split in _SPLIT_NAMES if split not in splits):
        notes.append(f"The data has no {split} set; {HELD_OUT_SHARE:.0%} of the sentences were held out for it.")
    splits |= _cut_missing_splits(splits, config.split_seed)
    if empty := [split for split, sentences in splits.items() if not sentences]:
        raise UserError(f"{config.data} has too few sentences for a {empty[0]} set.")
    roles = spellings(span.role for sentences in splits.values() for one in sentences for span in one.spans)

    def respelled(sentence: Sentence) -> Sentence:
        return replace(
            sentence, spans=tuple(span._replace(role=roles[span.role.casefold()]) for span in sentence.spans)
        )

    return {split: list(map(respelled, splits[split])) for split in _SPLIT_NAMES}


def _cut_missing_splits(splits: dict[str, list[Sentence]], seed: int) -> dict[str, list[Sentence]]:
    """Copies of a sentence, such as its several predicates, stay together."""
    missing = [split for split in (TEST, VALIDATION) if split not in splits]
    distinct = list(dict.fromkeys(sentence.words for sentence in splits[TRAIN]))
    order, size = (
        np.random.default_rng(seed).permutation(len(distinct))[::-1],
        max(round(HELD_OUT_SHARE * len(distinct)), 1),
    )
    homes = {distinct[i]: split for n, split in enumerate(missing) for i in order[n * size : (n + 1) * size]}
    return {
        split: [one for one in splits[TRAIN] if homes.get(one.words, TRAIN) == split] for split in (TRAIN, *missing)
    }


def _split_named(name: str) -> str | None:
    return next((split for split, pattern in _SPLIT_NAMES.items() if pattern.search(name.lower())), None)


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not _NOT_DATA.match(path.name))


def _split_paths(path: Path, notes: list[str]) -> dict[str, list[Path]]:
    if not path.exists():
        raise UserError(f"There is no file or folder {path}. For a dataset on the Hub, write {HUB_PREFIX}{path}.")
    entries = _entries(path) if path.is_dir() else []
    named = {split: [entry for entry in entries if _split_named(entry.name) == split] for split in _SPLIT_NAMES}
    if named[TRAIN]:
        if others := [entry.name for entry in entries if not _split_named(entry.name)]:
            notes.append(f"Not read, since their names name no split: {', '.join(others)}.")
        return {split: paths for split, paths in named.items() if paths}
    if held_out := named[VALIDATION] + named[TEST]:
        raise UserError(f"{path} has {held_out[0].name}, but nothing with `train` in its name.")
    return {TRAIN: [path]}


def _lines(path: Path, config: BioConfig) -> list[str]:
    with open_text(path, config.encoding) as file:
        return list(checked_lines(file, path))


def _read_path(path: Path, config: BioConfig) -> Iterable[Sentence]:
    if path.name == "seq.in" or (path / "seq.in").exists():
        return _read_parallel(path if path.is_dir() else path.parent, config)
    if path.is_dir():
        return [sentence for entry in _entries(path) for sentence in _read_path(entry, config)]
    suffix = format_suffix(path)
    lines = [] if suffix in set(TABLE_SUFFIXES) - {".tsv"} else _lines(path, config)
    has_brackets = any(map(BRACKET_OPENING.search, (line for line in lines if not line.startswith("#"))))
    if not has_brackets and looks_like_conll(lines):
        return read_conll(lines, path, config.label_column)
    if suffix in TABLE_SUFFIXES:
        rows = read_table(path, _columns(config), config.encoding)
        return _read_records(rows, path, _parquet_tag_names(path, config) if suffix == ".parquet" else None)
    if not has_brackets:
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


def _read_hub(name: str, config: BioConfig) -> dict[str, list[Sentence]]:
    splits: dict[str, list[Sentence]] = {}
    for hub_split in split_names(name, config.hub_config):
        if split := _split_named(hub_split):
            stream, _ = open_dataset(name, config.hub_config, hub_split)
            records = list(stream_rows(stream, name))
            header = list(records[0]) if records else []
            keys = [None if place is None else header[place] for place in find_columns(header, _columns(config), name)]
            rows = enumerate(([key and record[key] for key in keys] for record in records), start=1)
            sentences = _read_records(rows, f"{name} {hub_split}", _tag_names(stream.features, config, name))
            splits.setdefault(split, []).extend(sentences)
    return splits
