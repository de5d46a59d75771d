"""Texts with a class or a value each as `LabelledData`: from the user's own files, or from GLUE."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from set_lm.data.glue_data import read_glue
from set_lm.data.glue_datasets import GLUE, glue_names
from set_lm.data.labelled_file import LabelledFile, Row, read_labelled_file
from set_lm.data.labels import label_text, spellings
from set_lm.data.leaks import ModelView, copy_groups, overlaps_between
from set_lm.data.read_options import ReadOptions
from set_lm.data.reading import commonest, excerpt
from set_lm.data.splits import TEST, TRAIN, VALIDATION, TextSplit, stratified_holdout
from set_lm.data.tables import require_encoding_applies
from set_lm.errors import UserError
from set_lm.progress import say
from set_lm.storage.files import digest_of
from set_lm.tasks.classification import CLASS_METRICS, REGRESSION, SINGLE_LABEL, Classification

from .config import ClassifyConfig, GlueConfig
from .earlier_split import read_as_recorded, split_as_recorded
from .labelled_data import LabelledData

MAX_CLASSES = 2_000


def _text_data(
    task: Classification, splits: dict[str, TextSplit], metric: str, origin: str, **other_fields: Any
) -> LabelledData:
    contents = {name: [one.texts, None if one.labels is None else one.labels.tolist()] for name, one in splits.items()}
    return LabelledData(
        task=task,
        splits=splits,
        scored_splits=[name for name, split in splits.items() if name != TRAIN and split.labels is not None],
        metric=metric,
        description=f"{len(splits[TRAIN].texts):,} examples from {origin}",
        fingerprint=digest_of([[] if task.problem_type == REGRESSION else task.labels, contents]),
        **other_fields,
    )


def read_glue_data(config: GlueConfig) -> LabelledData:
    return read_as_recorded(config.out, partial(_read_glue_data, config))


def _read_glue_data(config: GlueConfig, verbatim: bool) -> LabelledData:
    from .glue_metric import glue_metrics  # it imports `evaluate` and `datasets`, which other data does not need

    if len(config.tasks) != 1:
        raise UserError("Name exactly one GLUE task to compare on.")
    (name,) = glue_names(config.tasks)
    dataset, (splits, columns, notes) = GLUE[name], read_glue(name, config.data, verbatim)
    labels, problem_type = (list(dataset.classes), SINGLE_LABEL) if dataset.classes else (["value"], REGRESSION)
    task = Classification(labels, problem_type, len(columns) == 2, compute_metrics=partial(glue_metrics, name))
    labelled = {split: one.texts for split, one in splits.items() if one.labels is not None}
    overlaps = overlaps_between(copy_groups(labelled, ModelView(config.model, config.max_length)))
    settings = {"classifier_hidden_size": config.classifier_size, "text_columns": columns}
    metric, origin = dataset.metrics[0], f"GLUE {dataset.folder}"
    return _text_data(task, splits, metric, origin, model_settings=settings, notes=notes, overlaps=overlaps)


def read_class_data(config: ClassifyConfig) -> LabelledData:
    """Read the user's files and say what they hold. Without --dev, a stratified share of the rows is held out."""
    return read_as_recorded(config.out, lambda verbatim: _read_class_data(config, verbatim or config.verbatim))


def _read_class_data(config: ClassifyConfig, verbatim: bool) -> LabelledData:
    given = {TRAIN: config.data, VALIDATION: config.dev, TEST: config.test}
    paths = {split: Path(file).expanduser() for split, file in given.items() if file}
    require_encoding_applies(config.encoding, paths.values())
    options = ReadOptions(config.encoding, config.text_column, config.label_column, config.pair_column)
    files = {split: read_labelled_file(path, options, verbatim) for split, path in paths.items()}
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
    labels = {split: np.array([numbers[row.label.casefold()] for row in rows[split]]) for split in rows}
    splits = {split: TextSplit(texts[split], labels[split]) for split in rows}
    task = Classification(list(names.values()), SINGLE_LABEL, takes_pairs=len(first.text) == 2)
    settings = {"classifier_hidden_size": config.classifier_size, "text_columns": files[TRAIN].text_columns}
    notes = list(dict.fromkeys(notes))
    data_of = partial(_text_data, metric=CLASS_METRICS[0], origin="a local file", model_settings=settings, notes=notes)
    if VALIDATION in splits:
        return data_of(task, splits, overlaps=overlaps_between(groups))

    def with_dev_set(kept_together: np.ndarray) -> LabelledData:
        is_held_out = stratified_holdout(labels[TRAIN], task.labels, kept_together, config.dev_share)
        masks = {TRAIN: ~is_held_out, VALIDATION: is_held_out}
        all_splits = {name: splits[TRAIN].rows(mask) for name, mask in masks.items()}
        all_splits |= {name: split for name, split in splits.items() if name != TRAIN}
        crossing = overlaps_between({name: groups[TRAIN][mask] for name, mask in masks.items()})
        return data_of(task, all_splits, overlaps=[*crossing, *overlaps_between(groups)])

    exact_texts = ("\n".join(text).casefold() for text in texts[TRAIN])
    data = split_as_recorded(config.out, with_dev_set, groups[TRAIN], exact_texts)
    if not (held_out := len(data.splits[VALIDATION].texts)):
        raise UserError(
            f"{config.data} has too few different rows to hold some out: the model can tell "
            f"{len(np.unique(groups[TRAIN])):,} of them apart. Add rows, or pass --dev."
        )
    say(f"Held out {held_out:,} rows as the dev set")
    return data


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
    """Notes on labels that may be typing errors. A label that is almost certainly one is refused."""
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
