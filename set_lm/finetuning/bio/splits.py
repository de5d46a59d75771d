"""Finding a BIO data set's splits, and cutting those that it lacks."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from set_lm.support.errors import UserError
from set_lm.support.hub import HUB_PREFIX, split_names

from ..config import BioConfig
from ..labels import spellings
from ..leaks import overlaps_between
from ..problem import TEST, TRAIN, VALIDATION
from .readers import data_entries, read_hub_split, read_path
from .spans import Sentence

HELD_OUT_SHARE = 0.15
_SPLIT_NAMES = {
    TRAIN: re.compile("(?<!cons)(?<!res)train"),
    VALIDATION: re.compile(r"dev(?!ice)|(?<![a-z])e?val(?![a-z])|valid|testa(?![a-z])"),
    TEST: re.compile("(?<!la)test(?!a(?![a-z]))"),
}


def read_bio(config: BioConfig, notes: list[str], overlaps: list[str]) -> dict[str, list[Sentence]]:
    """Train, validation and test sentences. `notes` learns what was left out, and which splits had to be cut."""
    if config.data.startswith(HUB_PREFIX):
        splits = _read_hub(config.data.removeprefix(HUB_PREFIX), config)
    else:
        paths = _split_paths(Path(config.data).expanduser(), notes)
        splits = {split: [one for path in paths[split] for one in read_path(path, config)] for split in paths}
    splits = {split: [sentence for sentence in sentences if sentence.words] for split, sentences in splits.items()}
    if not any(sentence.spans for sentence in splits.get(TRAIN, ())):
        raise UserError(f"{config.data} has no labelled span to train on. Check --text_column and --label_column.")
    if all(len(sentence.words) == 1 for sentence in splits[TRAIN]):
        raise UserError(
            f"Every sentence in {config.data} is one word. A table needs a sentence in each row; with a word a line, "
            "save it as tab-separated text, with an empty line between sentences."
        )
    overlaps += overlaps_between({split: [one.words for one in sentences] for split, sentences in splits.items()})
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
    order = np.random.default_rng(seed).permutation(len(distinct))[::-1]
    size = max(round(HELD_OUT_SHARE * len(distinct)), 1)
    homes = {distinct[i]: split for n, split in enumerate(missing) for i in order[n * size : (n + 1) * size]}
    return {
        split: [one for one in splits[TRAIN] if homes.get(one.words, TRAIN) == split] for split in (TRAIN, *missing)
    }


def _split_named(name: str) -> str | None:
    fitting = [split for split, pattern in _SPLIT_NAMES.items() if pattern.search(name.lower())]
    if len(fitting) > 1:
        raise UserError(f"By its name, {name} could be the {' or the '.join(fitting)} set. Rename it.")
    return fitting[0] if fitting else None


def _split_paths(path: Path, notes: list[str]) -> dict[str, list[Path]]:
    if not path.exists():
        raise UserError(f"There is no file or folder {path}. For a dataset on the Hub, write {HUB_PREFIX}{path}.")
    entries = data_entries(path) if path.is_dir() else []
    named = {split: [entry for entry in entries if _split_named(entry.name) == split] for split in _SPLIT_NAMES}
    if named[TRAIN]:
        if others := [entry.name for entry in entries if not _split_named(entry.name)]:
            notes.append(f"Not read, since their names name no split: {', '.join(others)}.")
        return {split: paths for split, paths in named.items() if paths}
    if held_out := named[VALIDATION] + named[TEST]:
        raise UserError(f"{path} has {held_out[0].name}, but nothing with `train` in its name.")
    return {TRAIN: [path]}


def _read_hub(name: str, config: BioConfig) -> dict[str, list[Sentence]]:
    splits: dict[str, list[Sentence]] = {}
    for hub_split in split_names(name, config.hub_config):
        if split := _split_named(hub_split):
            splits.setdefault(split, []).extend(read_hub_split(name, hub_split, config))
    return splits
