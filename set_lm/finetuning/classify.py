"""`set-lm finetune classify`: a classifier for the user's own labelled file."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from set_lm.data.labelled_file import LabelledFile, Row, read_labelled_file
from set_lm.data.labels import label_text, spellings
from set_lm.data.leaks import ModelView, copy_groups, overlaps_between
from set_lm.data.reading import commonest, excerpt
from set_lm.data.splits import TEST, TRAIN, VALIDATION
from set_lm.data.tables import require_encoding_applies
from set_lm.errors import UserError
from set_lm.progress import say
from set_lm.tasks.classification import Classification, Split
from set_lm.training.runtime import Runtime

from .config import ClassifyConfig
from .earlier_split import as_the_folder_split_it, exact_groups, holds_a_run
from .sweep import sweep

MAX_CLASSES = 2_000


def finetune_classifier(config: ClassifyConfig) -> dict[str, dict[str, Any]]:
    runtime, name = Runtime(config.train), Path(config.data).name
    return {name: sweep(runtime.on_main(lambda: read_labelled(config)), config, runtime, name)}


def read_labelled(config: ClassifyConfig) -> Classification:
    given = {TRAIN: config.data, VALIDATION: config.dev, TEST: config.test}
    paths = {split: Path(file).expanduser() for split, file in given.items() if file}
    require_encoding_applies(config.encoding, paths.values())
    if config.dev and config.dev_share != ClassifyConfig.dev_share and not holds_a_run(config.out):
        raise UserError("--dev_share cuts a dev set from --data, but --dev gives one. Leave one of the two out.")
    files = {split: read_labelled_file(path, config) for split, path in paths.items()}
    rows = {split: file.rows for split, file in files.items()}
    for file in files.values():
        say(f"Read {len(file.rows):,} rows of {file.reading.name}: {file.reading.columns}")
    names = _class_names(files[TRAIN], paths[TRAIN])
    for split, path in paths.items():
        if len(rows[split][0].text) != len(rows[TRAIN][0].text):
            raise UserError(f"One of {config.data} and {path} holds pairs of texts, and the other does not.")
        if unknown := next((row for row in rows[split] if row.label.casefold() not in names), None):
            raise UserError(f"{path}, row {unknown.line}: the label {unknown.label!r} does not occur in {config.data}.")
    notes = [*(note for file in files.values() for note in file.reading.notes), *_label_notes(rows, names, config.data)]
    say(f"{len(names):,} classes: {commonest(names[row.label.casefold()] for row in rows[TRAIN])}")
    first = rows[TRAIN][0]
    say(f"Row {first.line}: {' and '.join(map(excerpt, first.text))} is {names[first.label.casefold()]!r}")

    texts = {split: [row.text for row in rows[split]] for split in rows}
    groups = copy_groups(texts, ModelView(config.model, config.max_length))
    numbers = {key: number for number, key in enumerate(names)}
    splits = {
        split: Split(texts[split], np.array([numbers[row.label.casefold()] for row in rows[split]])) for split in rows
    }
    problem = Classification(
        splits,
        list(names.values()),
        ("accuracy", "macro_f1", "matthews_correlation"),
        config.classifier_size,
        list(dict.fromkeys(notes)),
        overlaps=overlaps_between(groups),
        text_columns=files[TRAIN].text_columns,
    )
    if VALIDATION in rows:
        return problem
    with_dev_set = partial(_with_dev_set, problem, groups[TRAIN], config.dev_share)
    exact_texts = ("\n".join(text).casefold() for text in texts[TRAIN])
    problem = as_the_folder_split_it(
        config.out, with_dev_set(groups[TRAIN]), lambda: with_dev_set(exact_groups(exact_texts))
    )
    if not (held_out := len(problem.splits[VALIDATION].texts)):
        raise UserError(
            f"{config.data} has too few different rows to hold some out: the model can tell "
            f"{len(np.unique(groups[TRAIN])):,} of them apart. Add rows, or pass --dev."
        )
    say(f"Held out {held_out:,} rows as the dev set")
    return problem


def _class_names(file: LabelledFile, path: Path) -> dict[str, str]:
    """Each class's name by its case-folded form, in the order of the classes' numbers."""
    names, rows = spellings(row.label for row in file.rows), file.rows
    if len(names) < 2:
        raise UserError(f"Every label in {path} is {rows[0].label!r}; a classifier needs two or more.")
    if len(names) > min(MAX_CLASSES, max(len(rows) // 2, 10)):
        raise UserError(
            f"{path} has {len(names):,} different labels in {len(rows):,} rows, such as "
            f"{rows[0].label[:40]!r}. Check --label_column; the limit is {MAX_CLASSES:,} classes."
        )
    in_schema = (label_text(name).casefold() for name in file.class_names)
    return {key: names[key] for key in in_schema if key in names} | names


def _label_notes(rows: dict[str, list[Row]], names: dict[str, str], file: str) -> list[str]:
    """On labels that may be slips. One that is all but certainly a slip is refused."""
    respelled = {row.label for split in rows.values() for row in split} - set(names.values())
    notes = [f"Read the label {label!r} as {names[label.casefold()]!r}." for label in sorted(respelled)]
    counts = Counter(row.label.casefold() for row in rows[TRAIN])
    for row in sorted({row.label: row for row in reversed(rows[TRAIN])}.values()):  # the first with each label
        if (bare := row.label.rstrip(".,;")) != row.label and bare.casefold() in names:
            raise UserError(f"{file}, row {row.line}: is the label {row.label!r} meant to be {bare!r}? Respell it.")
        if counts[row.label.casefold()] == 1:
            notes.append(f"The label {row.label!r} occurs only in row {row.line}. Is it a slip?")
    if {"-1", "0"} <= names.keys() and "-2" not in names:
        notes.append("The label -1 is a class here. If it marks rows without a label, empty those cells.")
    return notes


def _with_dev_set(problem: Classification, copies: np.ndarray, share: float, together: np.ndarray) -> Classification:
    """Cut a dev set from the training set. `copies` and `together` number its rows' groups, and are mostly equal."""
    texts, labels = problem.splits[TRAIN].texts, problem.splits[TRAIN].labels
    assert labels is not None
    is_held_out = _stratified(labels, problem.classes, together, share)
    sides = {TRAIN: ~is_held_out, VALIDATION: is_held_out}
    splits = {split: Split(list(compress(texts, side.tolist())), labels[side]) for split, side in sides.items()}
    splits |= {split: given for split, given in problem.splits.items() if split != TRAIN}
    crossing = overlaps_between({split: copies[side] for split, side in sides.items()})
    return replace(problem, splits=splits, overlaps=[*crossing, *problem.overlaps])


def _stratified(labels: np.ndarray, classes: list[str], groups: np.ndarray, share: float) -> np.ndarray:
    """Which rows to hold out: `share` of each class, in whole groups. A class with one group keeps it."""
    by_class = defaultdict(list)
    for group, label in dict(zip(groups.tolist(), labels.tolist(), strict=True)).items():
        by_class[label].append(group)
    generator, held_out = np.random.default_rng(0), []
    for label in sorted(by_class, key=lambda label: classes[label].casefold()):
        members = by_class[label]
        count = min(max(round(share * len(members)), 1), len(members) - 1)
        held_out.append(generator.permutation(members)[:count])
    return np.isin(groups, np.concatenate(held_out))
