"""`set-lm finetune classify`: a classifier for the user's own labelled file."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from set_lm.support.errors import UserError
from set_lm.support.tables import Column, read_table
from set_lm.training.runtime import Runtime

from .classification import Classification, Split
from .config import ClassifyConfig
from .labels import cell_text, label_text, spellings
from .leaks import overlaps_between
from .problem import TEST, TRAIN, VALIDATION
from .sweep import sweep

_TEXT_NAMES = (
    *("text", "sentence", "sentence1", "text1", "text_a", "premise", "question1", "question", "claim", "statement"),
    *("review", "comment", "message", "content", "body", "utterance", "tweet", "document", "description"),
)
_PAIR_NAMES = ("text_pair", "sentence2", "text2", "text_b", "hypothesis", "question2")
_LABEL_NAMES = ("label", "labels", "class", "category", "target", "gold_label", "sentiment", "intent", "is_duplicate")
MAX_CLASSES = 2_000


class _Row(NamedTuple):
    line: int
    text: tuple[str, ...]
    label: str


def text_columns(text: str | None, pair: str | None, is_pair: bool) -> list[Column]:
    return [Column.named("--text_column", text, _TEXT_NAMES), Column.named("--pair_column", pair, _PAIR_NAMES, is_pair)]


def finetune_classifier(config: ClassifyConfig) -> dict[str, dict[str, Any]]:
    runtime, name = Runtime(config.train), Path(config.data).name
    return {name: sweep(runtime.on_main(lambda: read_labelled(config)), config, runtime, name)}


def read_labelled(config: ClassifyConfig) -> Classification:
    notes: list[str] = []
    files = {
        split: file for split, file in {TRAIN: config.data, VALIDATION: config.dev, TEST: config.test}.items() if file
    }
    rows = {split: _read_rows(Path(file).expanduser(), config, notes) for split, file in files.items()}
    names = spellings(row.label for row in rows[TRAIN])
    if len(names) < 2:
        raise UserError(f"Every label in {config.data} is {rows[TRAIN][0].label!r}; a classifier needs two or more.")
    if len(names) > min(MAX_CLASSES, max(len(rows[TRAIN]) // 2, 10)):
        raise UserError(
            f"{config.data} has {len(names):,} different labels in {len(rows[TRAIN]):,} rows, such as "
            f"{rows[TRAIN][0].label[:40]!r}. Check --label_column; the limit is {MAX_CLASSES:,} classes."
        )
    for split, file in files.items():
        if len(rows[split][0].text) != len(rows[TRAIN][0].text):
            raise UserError(f"One of {config.data} and {file} holds pairs of texts, and the other does not.")
        if unknown := next((row for row in rows[split] if row.label.casefold() not in names), None):
            raise UserError(f"{file}, row {unknown.line}: the label {unknown.label!r} does not occur in {config.data}.")
    for other in sorted({row.label for split in rows.values() for row in split} - set(names.values())):
        notes.append(f"Read the label {other!r} as {names[other.casefold()]!r}.")
    counts = Counter(row.label.casefold() for row in rows[TRAIN])
    for row in rows[TRAIN]:
        if (bare := row.label.rstrip(".,;")) != row.label and bare.casefold() in names:
            raise UserError(
                f"{config.data}, row {row.line}: is the label {row.label!r} meant to be {bare!r}? Respell it."
            )
        if counts[row.label.casefold()] == 1:
            notes.append(f"The label {row.label!r} occurs only in row {row.line}. Is it a slip?")
    overlaps = overlaps_between({split: [row.text for row in rows[split]] for split in rows})
    if VALIDATION not in rows:
        rows[TRAIN], rows[VALIDATION] = _stratified(rows[TRAIN], config.dev_share)
        if not rows[VALIDATION]:
            raise UserError(f"{config.data} has too few different rows to hold some out. Add rows, or pass --dev.")

    numbers = {key: number for number, key in enumerate(names)}
    splits = {
        split: Split(
            [row.text for row in rows[split]], np.array([numbers[row.label.casefold()] for row in rows[split]])
        )
        for split in (TRAIN, VALIDATION, TEST)
        if split in rows
    }
    metrics = ("accuracy", "macro_f1", "matthews_correlation")
    return Classification(splits, list(names.values()), metrics, config.classifier_size, notes, overlaps=overlaps)


def _read_rows(path: Path, config: ClassifyConfig, notes: list[str]) -> list[_Row]:
    label = Column.named("--label_column", config.label_column, _LABEL_NAMES)
    table = list(
        read_table(path, [*text_columns(config.text_column, config.pair_column, False), label], config.encoding)
    )
    sides = 2 if any(cell_text(cells[1]) for _, cells in table) else 1
    rows, skipped = [], []
    for line, cells in table:
        if nested := [cell for cell in cells if isinstance(cell, list | dict | bytes)]:
            raise UserError(f"{path}, row {line}, holds a {type(nested[0]).__name__} where one text or label belongs.")
        row = _Row(line, tuple(map(cell_text, cells[:sides])), label_text(cells[2]))
        if row.label and all(row.text):
            rows.append(row)
        else:
            skipped.append(line)
    if skipped:
        shown = ", ".join(map(str, skipped[:5])) + (", ..." if len(skipped) > 5 else "")
        notes.append(f"{path.name}: skipped {len(skipped):,} rows without a text or a label ({shown}).")
    if not rows:
        raise UserError(f"{path} has no row with both a text and a label.")
    return rows


def _stratified(rows: list[_Row], share: float) -> tuple[list[_Row], list[_Row]]:
    """Hold out `share` of each class. Copies of a text stay on one side, and so does a class with only one text."""

    def key(row: _Row) -> str:
        return "\n".join(row.text).casefold()

    by_class = defaultdict(list)
    for text, label in {key(row): row.label.casefold() for row in rows}.items():
        by_class[label].append(text)
    generator = np.random.default_rng(0)
    held_out: set[str] = set()
    for _, texts in sorted(by_class.items()):
        count = min(max(round(share * len(texts)), 1), len(texts) - 1)
        held_out.update(texts[i] for i in generator.permutation(len(texts))[:count])
    return [row for row in rows if key(row) not in held_out], [row for row in rows if key(row) in held_out]
