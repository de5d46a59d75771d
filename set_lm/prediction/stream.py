"""`set-lm predict`: texts in, answers out, in order and as soon as they are there."""

import csv
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from queue import Queue
from threading import Thread
from typing import Any, TextIO

from set_lm.finetuning.bio.spans import bracketed
from set_lm.finetuning.classify import text_columns
from set_lm.finetuning.labels import cell_text
from set_lm.support.errors import UserError
from set_lm.support.files import atomic, make_folder
from set_lm.support.progress import Meter, say
from set_lm.support.tables import TABLE_SUFFIXES, read_table
from set_lm.support.textfile import checked_lines, codec_named, format_suffix, open_text
from set_lm.training.memory import keep_freed_memory

from .config import PredictConfig
from .predictor import Answer, Predictor, Text

_TEXTS_AT_ONCE = 512
_FORMULA_STARTS = ("=", "+", "-", "@")

Input = tuple[int | None, Text]  # a table's empty rows are skipped, so its texts come with their row


def predict(config: PredictConfig) -> None:
    out = Path(config.out).expanduser() if config.out else None
    if out and out.exists():
        raise UserError(f"{out} exists already. Choose another --out, or delete it.")
    if config.file not in (None, "-") and not Path(config.file).expanduser().exists():
        raise UserError(f"There is no file {config.file}.")
    if (config.text_column or config.pair_column) and format_suffix(Path(config.file or "-")) not in TABLE_SUFFIXES:
        raise UserError(f"Only a table has columns. Name a file that ends in {', '.join(TABLE_SUFFIXES)}.")
    if out:
        make_folder(out.parent)
    keep_freed_memory()
    predictor = Predictor(config.model, config.top_k)
    batches = (_answer(predictor, batch) for batch in as_they_come(_read_texts(config, predictor.takes_pairs)))
    if out is None:
        show = readable if sys.stdout.isatty() else json.dumps
        for answers in batches:
            print("\n".join(map(show, answers)), flush=True)
        return
    is_csv = out.suffix.lower() == ".csv"
    # The byte-order mark tells spreadsheets that the file is UTF-8.
    options = {"encoding": "utf-8-sig" if is_csv else "utf-8", "errors": "replace", "newline": ""}
    with atomic(out) as partial, partial.open("w", **options) as file:  # type: ignore[call-overload]
        (write_csv if is_csv else _write_json_lines)(_counted(batches), file)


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


def _read_texts(config: PredictConfig, is_pair: bool) -> Iterator[Input]:
    if config.file in (None, "-"):
        if sys.stdin.isatty():
            say(f"Type {'two texts with a tab between them' if is_pair else 'a text'} on each line. Ctrl-D ends.")
        try:
            # A reader of our own: one that is blocked on sys.stdin's lock would crash the interpreter's exit.
            with open(sys.stdin.fileno(), encoding=codec_named(config.encoding), closefd=False) as file:
                yield from _read_lines(file, "standard input", is_pair)
        except UnicodeError as error:
            raise UserError(
                f"Standard input is not {config.encoding} text. Name its encoding with --encoding."
            ) from error
        return
    path = Path(config.file).expanduser()
    if format_suffix(path) in TABLE_SUFFIXES:
        columns = text_columns(config.text_column, config.pair_column, is_pair)[: 1 + is_pair]
        for row, cells in read_table(path, columns, config.encoding):
            yield row, tuple(cell if isinstance(cell, str) else cell_text(cell) for cell in cells)
    else:
        with open_text(path, config.encoding) as file:
            yield from _read_lines(file, path, is_pair)


def _read_lines(file: TextIO, name: object, is_pair: bool) -> Iterator[Input]:
    for number, line in enumerate(checked_lines(file, name), start=1):
        line = line.removesuffix("\n")
        if not is_pair:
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


def _summary(answer: Answer) -> str:
    if "masks" in answer:
        offers = (", ".join(f"{offer['token']} {offer['score']:.2f}" for offer in mask) for mask in answer["masks"])
        return " | ".join(offers) or "(no [MASK])"
    frames = answer.get("frames", [answer])
    forms = (
        bracketed(answer["text"], [(s["label"], s["start"], s["end"]) for s in frame["spans"]]) for frame in frames
    )
    return "\n".join(forms) or answer["text"]


def readable(answer: Answer) -> str:
    text = "  |  ".join(answer[name] for name in ("text", "text_pair") if name in answer)
    if "label" in answer:
        shown = f"{answer['label'] or ''}  {answer['score']:.3f}  {text}".lstrip()
    else:
        shown = f"{text}\n  {_summary(answer)}" if "masks" in answer else _summary(answer)
    shown += "  (truncated)" if answer.get("truncated") else ""
    return "".join(char if char.isprintable() or char == "\n" else " " for char in shown)  # no escape sequences


def _write_json_lines(answers: Iterable[Answer], file: TextIO) -> None:
    file.writelines(json.dumps(answer) + "\n" for answer in answers)


def write_csv(answers: Iterable[Answer], file: TextIO) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    for number, answer in enumerate(answers):
        row: Answer = {name: answer[name] for name in ("row", "text", "text_pair", "label", "score") if name in answer}
        row |= {} if "label" in answer else {"prediction": _summary(answer)}
        row["truncated"] = int(answer.get("truncated", False))
        if number == 0:
            writer.writerow(row)
        writer.writerow(
            f"'{v}" if isinstance(v, str) and v.lstrip().startswith(_FORMULA_STARTS) else v for v in row.values()
        )
