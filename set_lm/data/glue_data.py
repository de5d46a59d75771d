"""Reading one of GLUE's data sets from its TSV files or from the Hub."""

import csv
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from set_lm.errors import UserError, require_folder
from set_lm.hub import open_dataset, stream_rows
from set_lm.progress import counted, say

from .columns import Column, has_columns, is_blank
from .delimited import HEADER_ROWS, remove_spreadsheet_quotes
from .glue_datasets import GLUE, GlueDataset, plain_name
from .labels import cell_text, label_text
from .reading import Reading, excerpt
from .splits import TEST, TRAIN, VALIDATION, TextSplit
from .tables import ERROR_CELLS
from .textfile import checked_lines, open_text

HUB_DATASET = "nyu-mll/glue"
# Our name for each split, with its TSV file and its name on the Hub.
_SPLITS = {TRAIN: ("train", "train"), VALIDATION: ("dev", "validation"), TEST: ("test", "test")}
_MNLI_SPLITS = {
    TRAIN: ("train", "train"),
    VALIDATION: ("dev_matched", "validation_matched"),
    "validation_mismatched": ("dev_mismatched", "validation_mismatched"),
    TEST: ("test_matched", "test_matched"),
    "test_mismatched": ("test_mismatched", "test_mismatched"),
    "test_diagnostic": ("../diagnostic/diagnostic", "test"),
}
_COLA_HEADER = ["source", "label", "mark", "sentence"]  # CoLA's labelled files have no header row


def read_glue(name: str, data: str | None, verbatim: bool = False) -> tuple[dict[str, TextSplit], list[str], list[str]]:
    """The splits, the names of the text columns, and notes on skipped rows. Without `data`, from the Hub.

    With `verbatim`, rows with an empty text or a spreadsheet's error stay.
    """
    dataset, splits, readings = GLUE[name], {}, {}
    folder = None if data is None else _dataset_folder(Path(data).expanduser(), dataset)
    for split, (file, hub_split) in (_MNLI_SPLITS if name == "mnli" else _SPLITS).items():
        is_labelled = not split.startswith(TEST)
        if folder is None:
            readings[split] = reading = Reading(f"{HUB_DATASET} {name} {hub_split}", verbatim=verbatim)
            rows = _hub_rows("ax" if split == "test_diagnostic" else name, hub_split, dataset)
            splits[split] = _split(rows, dataset, is_labelled, reading.name, reading)
        elif (path := folder / f"{file}.tsv").is_file():
            readings[split] = reading = Reading(f"{dataset.folder} {path.name}", verbatim=verbatim)
            splits[split] = _split(_tsv_rows(path, dataset, is_labelled, reading), dataset, is_labelled, path, reading)
        elif is_labelled:
            raise UserError(f"{folder} has no {path.name}.")
    columns = (*dataset.hub_columns, "label") if folder is None else dataset.tsv_columns
    _say_what_was_read(dataset, splits, columns)
    return splits, list(columns[:-1]), [note for reading in readings.values() for note in reading.notes]


def _say_what_was_read(dataset: GlueDataset, splits: dict[str, TextSplit], columns: tuple[str, ...]) -> None:
    sizes = ", ".join(f"{len(split.texts):,} {name}" for name, split in splits.items())
    say(f"Read {dataset.folder} from the columns {', '.join(map(repr, columns))}: {sizes}")
    texts, labels = splits[TRAIN].texts, splits[TRAIN].labels
    assert labels is not None
    label = dataset.classes[labels[0]] if dataset.classes else float(labels[0])
    say(f"The first example: {' and '.join(map(excerpt, texts[0]))} is {label!r}")


def _dataset_folder(data: Path, dataset: GlueDataset) -> Path:
    require_folder(str(data))
    named = [path for path in sorted(data.iterdir()) if plain_name(path.name) == plain_name(dataset.folder)]
    is_another_dataset = plain_name(data.resolve().name) in GLUE.keys() - {plain_name(dataset.folder)}
    if not named and (is_another_dataset or not (data / "train.tsv").exists()):
        raise UserError(f"{data} has no folder {dataset.folder}.")
    return named[0] if named else data


def _hub_rows(config: str, split: str, dataset: GlueDataset) -> Iterator[tuple[int, list[Any] | None]]:
    stream, _ = open_dataset(HUB_DATASET, config, split, instead="download GLUE's TSV files and pass them as --data")
    for number, row in enumerate(stream_rows(stream, HUB_DATASET), start=1):
        yield number, [row[column] for column in (*dataset.hub_columns, "label")]


def _tsv_rows(
    path: Path, dataset: GlueDataset, is_labelled: bool, reading: Reading
) -> Iterator[tuple[int, list[Any] | None]]:
    """The texts and the label of each line, or None where fields are missing."""
    columns = [Column(f"GLUE's {name}", (name,)) for name in dataset.tsv_columns[: None if is_labelled else -1]]
    if not (rows := _tsv_cells(path)):
        return
    if is_labelled and all(len(cells) == 1 for _, cells in rows[:HEADER_ROWS]):
        raise UserError(f"{path}, line {rows[0][0]}, holds no tab. GLUE's files have a tab between their cells.")
    # A title may stand above the header.
    at = next((at for at, (_, cells) in enumerate(rows[:HEADER_ROWS]) if has_columns(cells, columns)), None)
    header = _COLA_HEADER if at is None and dataset.folder == "CoLA" and is_labelled else rows[at or 0][1]
    places = [place for place in reading.find(header, columns, path) if place is not None]
    if at:
        reading.remarks.append(f"skipped {at} lines above the header")
    for number, cells in rows[at:]:
        if cells == header:  # concatenated files repeat their header
            continue
        if is_labelled and any(map(str.strip, cells[len(header) :])):  # a tab in a text has shifted the later cells
            reading.count("skipped {} rows with more fields than the header", number)
            continue
        yield number, [cells[place] for place in places] if max(places) < len(cells) else None


def _tsv_cells(path: Path) -> list[tuple[int, list[str]]]:
    """Each line's number and cells. Quotes in GLUE's files are part of the text, unless a spreadsheet added them."""
    with open_text(path, "utf-8", advice="Save it as UTF-8.") as file:
        lines = list(checked_lines(file, path))
    rows = [(number, line.rstrip("\n").split("\t")) for number, line in enumerate(lines, 1) if not line.isspace()]
    if len({len(cells) for _, cells in rows}) > 1 and (joined := _with_quoted_line_breaks(lines)):
        return joined
    remove_spreadsheet_quotes([cells for _, cells in rows])
    return rows


def _with_quoted_line_breaks(lines: list[str]) -> list[tuple[int, list[str]]]:
    """The rows as a spreadsheet would read them, if some cells then hold line breaks and none swallows a tab."""
    reader = csv.reader(lines, delimiter="\t", strict=True)
    with suppress(csv.Error):
        rows = [(reader.line_num, cells) for cells in reader if any(map(str.strip, cells))]
        broken = [cell for _, cells in rows for cell in cells if "\n" in cell]
        if broken and not any("\t" in cell for cell in broken):
            return rows
    return []


def _label(cell: Any, dataset: GlueDataset, where: str) -> float:
    text = label_text(cell).lower()
    known = {key: number for number, name in enumerate(dataset.classes) for key in (name, str(number))}
    try:
        if math.isfinite(value := known[text] if dataset.classes else float(text)):
            return value
    except (KeyError, ValueError):
        pass
    raise UserError(f"{where}: {text!r} is not a label of {dataset.folder}.")


def _is_incomplete(cells: list[Any], verbatim: bool) -> bool:
    if label_text(cells[-1]) in ("", "-"):
        return True
    return not verbatim and (any(map(is_blank, cells)) or not ERROR_CELLS.isdisjoint(cells))


def _split(
    rows: Iterable[tuple[int, list[Any] | None]],
    dataset: GlueDataset,
    is_labelled: bool,
    name: object,
    reading: Reading,
) -> TextSplit:
    texts, labels, skipped = [], [], []
    sides = len(dataset.hub_columns)
    for number, cells in counted(rows, f"Reading {reading.name}"):
        if cells is None and not is_labelled:
            raise UserError(f"{name}, line {number}, lacks a field, and the GLUE server needs every test row.")
        if cells is None or (is_labelled and _is_incomplete(cells, reading.verbatim)):
            skipped.append(number)
            continue
        texts.append(tuple(map(cell_text, cells[:sides])))
        if is_labelled:
            labels.append(_label(cells[-1], dataset, f"{name}, line {number}"))
    if skipped:
        reading.remarks.append(f"skipped {len(skipped):,} rows with missing fields, the first on line {skipped[0]}")
    if not texts:
        raise UserError(f"{name} holds no examples.")
    return TextSplit(texts, np.array(labels) if is_labelled else None)
