"""`set-lm predict`: read texts from a file or standard input, and write each answer as soon as it is ready."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from queue import Queue
from threading import Thread
from typing import Any

from set_lm.checkpoints.finding import graph_file
from set_lm.data.given_tags import with_given_tags
from set_lm.data.labelled_file import text_columns
from set_lm.data.tables import TABLE_SUFFIXES, require_encoding_applies
from set_lm.data.word_lines import NEEDS_TAGS
from set_lm.errors import UserError, require_file
from set_lm.hardware.allocator import keep_freed_memory
from set_lm.progress import Meter, counted
from set_lm.storage.files import atomic, make_folder
from set_lm.tasks.task import Answer, Task, text_fields
from set_lm.text.tagged_text import untagged

from .config import PredictConfig
from .inputs import (
    Input,
    columns_named_in_run,
    has_table,
    read_rows,
    read_texts,
    with_language_checked,
    with_tags_checked,
)
from .output import json_line, readable
from .predictor import Predictor
from .table_writers import TABLE_WRITERS

_TEXTS_AT_ONCE = 512
_NAMES_IN_EVERY_ANSWER = ("row", "text", "text_pair", "truncated", "unknown_tags")


def predict(config: PredictConfig) -> None:
    out = Path(config.out).expanduser() if config.out else None
    if out and out.exists():
        raise UserError(f"{out} exists already. Choose another --out, or delete it.")
    path = None if config.file in (None, "-") else require_file(config.file)
    if path:
        require_encoding_applies(config.encoding, [path])
    named = [name for name in (config.text_column, config.pair_column) if name]
    is_numbered = path is not None and any(map(str.isdecimal, named))  # a table without a header may have any suffix
    if named and not is_numbered and not has_table(path, named, config.encoding):
        raise UserError(f"Only a table has columns. Name a file that ends in {', '.join(TABLE_SUFFIXES)}.")
    if out:
        make_folder(out.parent)
    keep_freed_memory()
    if not graph_file(config.model):
        from set_lm.hardware.threads import share_the_cores  # it imports torch

        share_the_cores()
    predictor = Predictor(config.model, config.top_k, config.tagger)
    task, tags = predictor.task, predictor.tag_column(config.tag_column)
    if tags and not (path and (path.is_file() or path.is_dir())):  # a pipe can be read only once
        raise UserError(f"{config.model} reads given tags, so name a file that has them. {NEEDS_TAGS}")
    if config.pair_column and task.takes_pairs is False:
        raise UserError(f"{config.model} takes single texts. Leave --pair_column out.")
    # Every answer of a model has the same fields, so the answer to any text shows them before the input is read.
    (sample,) = predictor([(untagged("a"),) * (2 if task.takes_pairs else 1)])
    writes_table = out is not None and out.suffix.lower() in TABLE_WRITERS

    trained_on = predictor.model.config.text_columns or columns_named_in_run(config.model)
    if path and (tags or is_numbered or has_table(path, named or trained_on, config.encoding)):
        columns = text_columns((config.text_column, config.pair_column), trained_on, task.takes_pairs)
        reserved = frozenset((*_NAMES_IN_EVERY_ANSWER, *(task.cells(sample) if writes_table else sample)))
        read = partial(read_rows, with_given_tags(path, tags), columns, config.encoding, reserved)
        inputs, preview = read(), read(quiet=True)
        inputs = with_tags_checked(inputs, predictor.tokenizer.tag_set, path.name) if tags else inputs
    else:
        inputs = read_texts(path, config.encoding, task.takes_pairs)
        # Standard input and a pipe can be read only once.
        preview = read_texts(path, config.encoding, task.takes_pairs) if path and path.is_file() else iter(())
    if predictor.english_tagger:
        inputs = with_language_checked(inputs, predictor.english_tagger, path.name if path else "Standard input")
    batches = (list(zip(batch, predictor([one.text for one in batch]), strict=True)) for batch in as_they_come(inputs))

    if out is None:
        show: Callable[[Answer], str] = partial(readable, task=task) if sys.stdout.isatty() else json_line
        for batch in batches:
            print("\n".join(show((one.cells or {}) | answer) for one, answer in batch), flush=True)
    elif writes_table:
        _write_table(out, task, sample, preview, _counted(batches))
    else:
        with atomic(out) as partial_file, partial_file.open("w", encoding="utf-8", newline="") as file:
            file.writelines(json_line((one.cells or {}) | answer) + "\n" for one, answer in _counted(batches))


def _write_table(
    out: Path, task: Task, sample: Answer, preview: Iterator[Input], answered: Iterable[tuple[Input, Answer]]
) -> None:
    """The input is read once before the model runs, to find all its columns and whatever the format cannot hold."""

    def input_cells(one: Input) -> dict[str, Any]:
        return one.cells or text_fields(one.text)

    def answer_cells(answer: Answer) -> dict[str, Any]:
        return task.cells(answer) | {"truncated": int(answer.get("truncated", False))}

    writer = TABLE_WRITERS[out.suffix.lower()](out.name)
    for one in counted(preview, "Checking the input"):
        writer.expect(one.number, input_cells(one))
    texts = text_fields(("",) * (1 if task.takes_pairs is False else 2))  # single texts and pairs may be mixed
    writer.expect_answers(texts | answer_cells(sample))
    with atomic(out) as partial_file:
        rows = ((one.number, texts | input_cells(one) | answer_cells(answer)) for one, answer in answered)
        writer.write(partial_file, rows)


def _counted(batches: Iterable[list[tuple[Input, Answer]]]) -> Iterator[tuple[Input, Answer]]:
    done = 0
    with Meter("Predicting", total=None) as meter:
        for batch in batches:
            yield from batch
            done += len(batch)
            meter.update(done, f"{done:,} texts")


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
        if batch := [text for text in arrived if isinstance(text, Input)]:
            yield batch
        if isinstance(arrived[-1], Exception):
            raise arrived[-1]
        if arrived[-1] is None:
            return
