"""Answers as people read them in a terminal, and as JSON lines."""

import json
import math
from datetime import date, time
from typing import Any

from set_lm.tasks.task import Answer, Task


def readable(answer: Answer, task: Task) -> str:
    """For a terminal. Control characters become spaces, so that a text cannot send it escape sequences."""
    shown = task.show("  |  ".join(answer[name] for name in ("text", "text_pair") if name in answer), answer)
    shown += "  (truncated)" if answer.get("truncated") else ""
    return "".join(char if char.isprintable() or char == "\n" else " " for char in shown)


def json_line(answer: Answer) -> str:
    try:
        return json.dumps(answer, allow_nan=False)
    except (TypeError, ValueError):  # one of the input's own cells is of a type that JSON lacks
        return json.dumps(_json_value(answer))


def _json_value(cell: Any) -> Any:
    """NaN, which marks a missing number, becomes null. Whatever else JSON lacks becomes text."""
    if isinstance(cell, dict):
        return {key: _json_value(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return list(map(_json_value, cell))
    if isinstance(cell, float) and not math.isfinite(cell):
        return None if math.isnan(cell) else str(cell)
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, bytes):
        return cell.hex()
    return cell if cell is None or isinstance(cell, str | int | float) else str(cell)


def as_text(cell: Any) -> str:
    """A cell for a format that lacks its type. Lists and objects are written as JSON."""
    value = _json_value(cell)
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
