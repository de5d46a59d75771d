"""`set-lm predict`: read texts from a file or standard input, and write each answer as soon as it is ready."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from queue import Queue
from threading import Thread
from typing import Any, TextIO

import yaml

from set_lm.checkpoints.finding import FINAL, model_folder
from set_lm.data.columns import Column, has_columns
from set_lm.data.labelled_file import TEXT_NAMES, refuse_nested, text_columns
from set_lm.data.labels import cell_text
from set_lm.data.reading import Reading
from set_lm.data.tables import TABLE_SUFFIXES, UNREADABLE_TABLE_SUFFIXES, read_table, require_encoding_applies
from set_lm.data.textfile import checked_lines, codec_named, format_suffix, open_text
from set_lm.errors import UserError, damage_reported
from set_lm.hardware.allocator import keep_freed_memory
from set_lm.hardware.threads import share_the_cores
from set_lm.progress import Meter, say
from set_lm.storage.files import atomic, make_folder
from set_lm.tasks.task import Answer, Text
from set_lm.training.run_folder import CONFIG

from .config import PredictConfig
from .output import readable, write_csv, write_json_lines
from .predictor import Predictor

_TEXTS_AT_ONCE = 512

Input = tuple[int | None, Text]  # a table's texts come with their row number, since its empty rows are skipped


def predict(config: PredictConfig) -> None:
    out = Path(config.out).expanduser() if config.out else None
    if out and out.exists():
        raise UserError(f"{out} exists already. Choose another --out, or delete it.")
    path = None if config.file in (None, "-") else Path(config.file).expanduser()
    if path and not path.exists():
        raise UserError(f"There is no file {config.file}.")
    if path:
        require_encoding_applies(config.encoding, [path])
    named = [name for name in (config.text_column, config.pair_column) if name]
    if named and not _is_table(path, named, config.encoding):
        raise UserError(f"Only a table has columns. Name a file that ends in {', '.join(TABLE_SUFFIXES)}.")
    if out:
        make_folder(out.parent)
    keep_freed_memory()
    share_the_cores()
    predictor = Predictor(config.model, config.top_k)
    task = predictor.task
    if config.pair_column and task.takes_pairs is False:
        raise UserError(f"{config.model} takes single texts. Leave --pair_column out.")
    trained_on = predictor.model.config.text_columns or _columns_named_in_run(config.model)
    if path and _is_table(path, named or trained_on, config.encoding):
        columns = text_columns((config.text_column, config.pair_column), trained_on, task.takes_pairs)
        texts = _read_rows(path, columns, config.encoding)
    else:
        texts = _read_texts(path, config.encoding, task.takes_pairs)
    batches = (_answer(predictor, batch) for batch in as_they_come(texts))
    if out is None:
        show = (lambda answer: readable(answer, task)) if sys.stdout.isatty() else json.dumps
        for answers in batches:
            print("\n".join(map(show, answers)), flush=True)
        return
    is_csv = out.suffix.lower() == ".csv"
    # The byte-order mark tells spreadsheets that the file is UTF-8.
    options = {"encoding": "utf-8-sig" if is_csv else "utf-8", "errors": "replace", "newline": ""}
    with atomic(out) as partial, partial.open("w", **options) as file:  # type: ignore[call-overload]
        if is_csv:
            write_csv(_counted(batches), file, task)
        else:
            write_json_lines(_counted(batches), file)


def _columns_named_in_run(model: str) -> list[str]:
    """A classifier of version 0.1.0 does not record its columns, but the settings of its run have those given."""
    folder = model_folder(model).resolve()
    if folder.name != FINAL or not (file := folder.with_name(CONFIG)).is_file():
        return []
    with damage_reported(f"Could not read {file}"):
        settings = yaml.safe_load(file.read_bytes())
        text, pair = settings.get("text_column"), settings.get("pair_column")
    if "pair_column" not in settings or not (text or pair):  # a span labeller's column may hold brackets
        return []
    return [text or TEXT_NAMES[0], *filter(None, [pair])]


def _answer(predictor: Predictor, batch: list[Input]) -> list[Answer]:
    rows, texts = zip(*batch, strict=True)
    return [({"row": row} if row else {}) | answer for row, answer in zip(rows, predictor(list(texts)), strict=True)]


def _counted(batches: Iterable[list[Answer]]) -> Iterator[Answer]:
    done = 0
    with Meter("Predicting", total=None) as meter:
        for answers in batches:
            yield from answers
            done += len(answers)
            meter.update(done, f"{done:,} texts")


def _is_table(path: Path | None, names: list[str], encoding: str) -> bool:
    """Whether the file has a table's suffix, or starts with a tab-separated header that includes `names`."""
    if path and format_suffix(path) in (*TABLE_SUFFIXES, *UNREADABLE_TABLE_SUFFIXES):
        return True
    if not (path and names and path.is_file()):  # a pipe can be read only once
        return False
    with open_text(path, encoding) as file:
        header = next(checked_lines(file, path), "").split("\t")
    return len(header) > 1 and has_columns(header, [Column("", (name,)) for name in names])


def _read_rows(path: Path, columns: list[Column], encoding: str) -> Iterator[Input]:
    reading = Reading(path.name, keeps_comments=True)
    for count, (row, cells) in enumerate(read_table(path, columns, encoding, reading)):
        if count == 0:
            say(f"Reading {path.name}: {reading.columns}")
        refuse_nested(cells, path, row)
        cells = cells[:1] if not columns[-1].required and cells[-1] is None else cells
        yield row, tuple(cell if isinstance(cell, str) else cell_text(cell) for cell in cells)
    for note in reading.notes:
        say(note)


def _read_texts(path: Path | None, encoding: str, is_pair: bool | None) -> Iterator[Input]:
    if path:
        with open_text(path, encoding) as file:
            yield from _read_lines(file, path, is_pair)
        return
    if sys.stdin.isatty():
        say(f"Type {'two texts with a tab between them' if is_pair else 'a text'} on each line. Ctrl-D ends.")
    try:
        # Open it anew, because a thread that is blocked on the lock of sys.stdin would crash Python at exit.
        with open(sys.stdin.fileno(), encoding=codec_named(encoding), closefd=False) as file:
            yield from _read_lines(file, "standard input", is_pair)
    except UnicodeError as error:
        raise UserError(f"Standard input is not {encoding} text. Name its encoding with --encoding.") from error


def _read_lines(file: TextIO, name: object, is_pair: bool | None) -> Iterator[Input]:
    for number, line in enumerate(checked_lines(file, name), start=1):
        line = line.removesuffix("\n")
        if is_pair is False or (is_pair is None and "\t" not in line):
            yield None, (line,)
        elif line.count("\t") == 1:
            yield None, tuple(line.split("\t"))
        elif not line.strip():
            yield None, ("", "")
        else:
            raise UserError(f"{name}, line {number}: this model takes two texts, with one tab between them.")


def as_they_come(texts: Iterable[Input]) -> Iterator[list[Input]]:
    """Batches of whatever has arrived, so a file runs in full batches and a typed line is answered at once."""
    queue: Queue[Any] = Queue(_TEXTS_AT_ONCE)

    def read() -> None:
        try:
            for text in texts:
                queue.put(text)
            queue.put(None)
        except Exception as error:
            queue.put(error)

    Thread(target=read, daemon=True).start()
    while True:
        arrived = [queue.get() for _ in range(max(queue.qsize(), 1))]
        if batch := [text for text in arrived if isinstance(text, tuple)]:
            yield batch
        if isinstance(arrived[-1], Exception):
            raise arrived[-1]
        if arrived[-1] is None:
            return
