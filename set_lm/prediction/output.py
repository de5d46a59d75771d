"""Answers as people read them in a terminal, as JSON lines, and as CSV."""

import csv
import json
from collections.abc import Iterable
from typing import TextIO

from set_lm.tasks.task import Answer, Task

_FORMULA_STARTS = ("=", "+", "-", "@")


def readable(answer: Answer, task: Task) -> str:
    """For a terminal. Control characters become spaces, so that a text cannot send it escape sequences."""
    shown = task.show("  |  ".join(answer[name] for name in ("text", "text_pair") if name in answer), answer)
    shown += "  (truncated)" if answer.get("truncated") else ""
    return "".join(char if char.isprintable() or char == "\n" else " " for char in shown)


def write_json_lines(answers: Iterable[Answer], file: TextIO) -> None:
    file.writelines(json.dumps(answer) + "\n" for answer in answers)


def write_csv(answers: Iterable[Answer], file: TextIO, task: Task) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    for number, answer in enumerate(answers):
        if task.takes_pairs is not False:
            answer = {"text_pair": "", **answer}  # single texts and pairs may be mixed, and share one header
        row: Answer = {name: answer[name] for name in ("row", "text", "text_pair") if name in answer}
        row |= task.cells(answer) | {"truncated": int(answer.get("truncated", False))}
        if number == 0:
            writer.writerow(row)
        writer.writerow(
            f"'{v}" if isinstance(v, str) and v.lstrip().startswith(_FORMULA_STARTS) else v for v in row.values()
        )
