"""Texts with a class, a set of labels or a value each as `LabelledData`: from the user's own files, or from GLUE."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from set_lm.data.columns import NoLabels
from set_lm.data.given_tags import given_tags_of
from set_lm.data.glue_data import read_glue
from set_lm.data.glue_datasets import GLUE, glue_names
from set_lm.data.label_kinds import MAX_CLASSES, Kind, most_classes
from set_lm.data.labelled_file import LabelledFile, Row, read_labelled_file
from set_lm.data.labels import label_text, spellings
from set_lm.data.leaks import ModelView, copy_groups, overlaps_between
from set_lm.data.read_options import ReadOptions
from set_lm.data.reading import commonest, excerpt
from set_lm.data.split_sources import SPLIT_NAMES, split_tables
from set_lm.data.splits import TEST, TRAIN, VALIDATION, TextSplit, stratified_holdout
from set_lm.data.tables import Table, require_encoding_applies
from set_lm.errors import UserError
from set_lm.hub import HUB_PREFIX
from set_lm.progress import say
from set_lm.storage.files import digest_of
from set_lm.tasks.classification import METRICS, MULTI_LABEL, REGRESSION, SINGLE_LABEL, Classification

from .config import ClassifyConfig, GlueConfig
from .earlier_split import read_as_recorded, split_as_recorded
from .job_tags import tag_column
from .labelled_data import LabelledData

_PROBLEM_TYPES: dict[Kind, str] = {"single": SINGLE_LABEL, "multi": MULTI_LABEL, "regression": REGRESSION}
_MOST_LABEL_CELLS = 200_000_000  # multi-label targets are a matrix of rows by labels, with four bytes in each cell
_MOST_RATINGS = 11  # a scale from 0 to 10


def _label_contents(labels: np.ndarray | None) -> list | None:
    if labels is None:
        return None
    return (np.argwhere(labels) if labels.ndim == 2 else labels).tolist()


def _text_data(
    task: Classification, splits: dict[str, TextSplit], metric: str, origin: str, **other_fields: Any
) -> LabelledData:
    contents = {name: [one.texts, _label_contents(one.labels), *given_tags_of(one)] for name, one in splits.items()}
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
    groups = copy_groups(labelled, ModelView(config.model, config.max_length))
    splits = {split: replace(one, groups=groups.get(split)) for split, one in splits.items()}
    overlaps = overlaps_between(groups)
    settings = {"classifier_hidden_size": config.classifier_size, "text_columns": columns}
    metric, origin = dataset.metrics[0], f"GLUE {dataset.folder}"
    return _text_data(task, splits, metric, origin, model_settings=settings, notes=notes, overlaps=overlaps)


def read_class_data(config: ClassifyConfig) -> LabelledData:
    """Read the user's files and say what they hold. Without --dev, a stratified share of the rows is held out."""
    return read_as_recorded(config.out, lambda verbatim: _read_class_data(config, verbatim or config.verbatim))


def _read_class_data(config: ClassifyConfig, verbatim: bool) -> LabelledData:
    options = ReadOptions(
        config.encoding,
        config.text_column,
        config.label_column,
        config.pair_column,
        config.hub_config,
        tag_column(config),
    )
    paths, notes = _tables(config, options)
    train = read_labelled_file(paths[TRAIN], options, verbatim, None if config.kind == "auto" else config.kind)
    _say_columns(train)
    task = _task_of(train, paths[TRAIN])
    splits = {}
    splits[TRAIN], more = _text_split(train, task, paths[TRAIN], config.data)
    notes += [*more, *_label_notes(train, task, config.data)]
    for split in (split for split in paths if split != TRAIN):
        try:
            splits[split], more = read_labelled_split(paths[split], task, options, verbatim, trained_by=config.data)
        except NoLabels:
            if split != TEST or config.test:
                raise
            more = [f"The test set, {paths[split].name}, has no labels, so it was left out."]
        notes += more
    _say_labels(train, task, splits[TRAIN])

    texts, labels = {split: one.texts for split, one in splits.items()}, splits[TRAIN].labels
    assert labels is not None
    groups = copy_groups(texts, ModelView(config.model, config.max_length))
    splits = {split: replace(one, groups=groups[split]) for split, one in splits.items()}
    settings = {"classifier_hidden_size": config.classifier_size, "text_columns": train.text_columns}
    metric, notes = METRICS[task.problem_type][0], list(dict.fromkeys(notes))
    origin = config.data.removeprefix(HUB_PREFIX) if config.data.startswith(HUB_PREFIX) else "a local file"
    data_of = partial(_text_data, metric=metric, origin=origin, model_settings=settings, notes=notes)
    if VALIDATION in splits:
        return data_of(task, splits, overlaps=overlaps_between(groups))

    def with_dev_set(kept_together: np.ndarray) -> LabelledData:
        is_held_out = stratified_holdout(labels, task.labels, kept_together, config.dev_share)
        masks = {TRAIN: ~is_held_out, VALIDATION: is_held_out}
        all_splits = {name: splits[TRAIN].rows(mask) for name, mask in masks.items()}
        all_splits |= {name: split for name, split in splits.items() if name != TRAIN}
        crossing = overlaps_between({name: groups[TRAIN][mask] for name, mask in masks.items()})
        return data_of(task, all_splits, overlaps=[*crossing, *overlaps_between(groups)])

    exact_texts = ("\n".join(text).casefold() for text in texts[TRAIN])
    data = split_as_recorded(config.out, with_dev_set, groups[TRAIN], exact_texts)
    if not data.splits[VALIDATION].texts:
        raise UserError(
            f"{config.data} has too few different rows to hold some out: the model can tell "
            f"{len(np.unique(groups[TRAIN])):,} of them apart. Add rows, or pass --dev."
        )
    return replace(data, has_cut_dev_set=True)


def _tables(config: ClassifyConfig, options: ReadOptions) -> tuple[dict[str, Table], list[str]]:
    """The table of each split, and notes on what was left out. --dev and --test win over the splits of --data."""
    notes: list[str] = []
    tables = split_tables(config.data, options, notes)
    if VALIDATION in tables and config.dev_share != ClassifyConfig.dev_share:
        raise UserError(f"--dev_share is for cutting a dev set, and {config.data} has one. Leave it out.")
    for split, option, file in ((VALIDATION, "--dev", config.dev), (TEST, "--test", config.test)):
        if file:
            notes += [f"{tables[split].name} was not read, since {option} replaces it."] if split in tables else []
            tables[split] = Path(file).expanduser()
    require_encoding_applies(config.encoding, tables.values())
    return {split: tables[split] for split in SPLIT_NAMES if split in tables}, notes


def read_labelled_split(
    path: Table,
    task: Classification,
    options: ReadOptions,
    verbatim: bool = False,
    trained_on: Sequence[str] = (),
    trained_by: str = "the model's training data",
) -> tuple[TextSplit, list[str]]:
    """Read a file to score on, with the task's kind and labels, and return it with notes on what was skipped.

    `trained_on` is a saved model's `text_columns`, and `trained_by` names the training data in messages.
    """
    if task.problem_type == REGRESSION and len(task.labels) > 1:
        raise UserError("This model predicts several numbers for each text, and a labelled file holds only one.")
    kind = next(kind for kind, problem_type in _PROBLEM_TYPES.items() if problem_type == task.problem_type)
    file = read_labelled_file(path, options, verbatim, kind, task.labels, trained_on)
    _say_columns(file)
    if task.takes_pairs not in (None, len(file.rows[0].text) == 2):
        raise UserError(f"One of {trained_by} and {path} holds pairs of texts, and the other does not.")
    return _text_split(file, task, path, trained_by)


def _say_columns(file: LabelledFile) -> None:
    say(f"Read {len(file.rows):,} rows of {file.reading.name}: {file.reading.columns}")


def _say_labels(file: LabelledFile, task: Classification, split: TextSplit) -> None:
    assert split.labels is not None
    first, names = file.rows[0], {name.casefold(): name for name in task.labels}
    if file.kind == "regression":
        say(f"A regression: the numbers run from {split.labels.min():,g} to {split.labels.max():,g}")
        answer = first.labels[0]
    else:
        noun = "classes" if file.kind == "single" else f"labels, {split.labels.sum(1).mean():.2f} in an average row"
        say(f"{len(names):,} {noun}: {commonest(names[one.casefold()] for row in file.rows for one in row.labels)}")
        answer = " and ".join(repr(names[label.casefold()]) for label in first.labels) or "without a label"
    say(f"Row {first.line}: {' and '.join(map(excerpt, first.text))} is {answer}")


def _task_of(file: LabelledFile, path: Table) -> Classification:
    rows, takes_pairs = file.rows, len(file.rows[0].text) == 2
    if len({frozenset(map(str.casefold, labels)) for labels in {row.labels for row in rows}}) < 2:
        raise UserError(f"Every label in {path} is {', '.join(rows[0].labels)!r}; a model needs two or more.")
    if file.kind == "regression":
        values = np.array([float(row.labels[0]) for row in rows])
        mean, std = float(values.mean()), float(values.std()) or 1.0
        return Classification(["value"], REGRESSION, takes_pairs, target_mean=mean, target_std=std)
    names = spellings(label for row in rows for label in row.labels)
    if len(names) > most_classes(sum(len(row.labels) for row in rows)):
        raise UserError(
            f"{path} has {len(names):,} different labels in {len(rows):,} rows, such as "
            f"{next(iter(names.values()))[:40]!r}. Check --label_column. Pass --kind regression if they are "
            f"amounts, or --kind multi if they are lists. The limit is {MAX_CLASSES:,} classes."
        )
    in_schema = (label_text(name).casefold() for name in file.class_names)
    names = {key: names[key] for key in in_schema if key in names} | names
    return Classification(list(names.values()), _PROBLEM_TYPES[file.kind], takes_pairs)


def _text_split(file: LabelledFile, task: Classification, path: Table, trained_by: str) -> tuple[TextSplit, list[str]]:
    """The file's rows with the task's label numbers, and notes on how it was read."""
    rows, texts = file.rows, [row.text for row in file.rows]
    if file.kind == "regression":
        return TextSplit(texts, np.array([float(row.labels[0]) for row in rows])), file.reading.notes
    by_key = {label_text(name).casefold(): number for number, name in enumerate(task.labels)}
    numbers, respelled = {}, []
    for label, line in _first_rows(rows).items():
        if label.casefold() not in by_key:
            raise UserError(f"{path}, row {line}: the label {label!r} does not occur in {trained_by}.")
        numbers[label] = by_key[label.casefold()]
        if label != task.labels[numbers[label]]:
            respelled.append(f"Read the label {label!r} as {task.labels[numbers[label]]!r}.")
    found = np.array([numbers[label] for row in rows for label in row.labels])
    notes = [*file.reading.notes, *sorted(respelled)]
    if file.kind == "single":
        return TextSplit(texts, found), notes
    if len(rows) * len(task.labels) > _MOST_LABEL_CELLS:
        raise UserError(
            f"{path} has {len(rows):,} rows and {len(task.labels):,} labels. The limit for rows times labels is "
            f"{_MOST_LABEL_CELLS:,}, so leave out some rows or the rarest labels."
        )
    matrix = np.zeros((len(rows), len(task.labels)), np.float32)
    matrix[np.repeat(np.arange(len(rows)), [len(row.labels) for row in rows]), found] = 1
    return TextSplit(texts, matrix), notes


def _first_rows(rows: list[Row]) -> dict[str, int]:
    """The first row with each label, in the order of the file."""
    lines = {label: row.line for row in reversed(rows) for label in row.labels}
    return dict(sorted(lines.items(), key=lambda item: item[1]))


def _label_notes(file: LabelledFile, task: Classification, name: str) -> list[str]:
    """Notes on labels that may be typing errors. A label that is almost certainly one is refused."""
    if file.kind == "regression":
        return []
    counts, notes = Counter(label.casefold() for row in file.rows for label in row.labels), []
    for label, line in _first_rows(file.rows).items():
        if (bare := label.rstrip(".,;")) != label and bare.casefold() in counts:
            raise UserError(f"{name}, row {line}: is the label {label!r} meant to be {bare!r}? Respell it.")
        if counts[label.casefold()] == 1:
            notes.append(f"The label {label!r} occurs only in row {line}. Is it a slip?")
    if {"-1", "0"} <= counts.keys() and "-2" not in counts:
        notes.append("The label -1 is a class here. If it marks rows without a label, empty those cells.")
    is_numbered = file.kind == "single" and all(map(str.isdecimal, counts))
    if is_numbered and len(counts) > _MOST_RATINGS:
        notes.append(
            f"Each of the {len(counts):,} numbers is a class here. If they are amounts, pass --kind regression."
        )
    return notes
