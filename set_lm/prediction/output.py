"""Answers as people read them in a terminal, as JSON lines, and as CSV."""

import csv
import json
from collections.abc import Iterable
from typing import TextIO

from set_lm.data.bio.spans import bracketed

from .predictor import Answer

_FORMULA_STARTS = ("=", "+", "-", "@")
_CLASSIFIER_FIELDS = ("label", "score", "labels", "scores")
_FRAME_CONTEXT = 200  # characters; showing the whole text for each verb would grow with the square of its length


def _frame(text: str, frame: Answer) -> str:
    stretches = [frame["predicate"], *frame["spans"]]
    start = max(min(stretch["start"] for stretch in stretches) - _FRAME_CONTEXT, 0)
    end = max(stretch["end"] for stretch in stretches) + _FRAME_CONTEXT
    shown = bracketed(text[start:end], [(s["label"], s["start"] - start, s["end"] - start) for s in frame["spans"]])
    return "…" * (start > 0) + shown + "…" * (end < len(text))


def _summary(answer: Answer) -> str:
    if "masks" in answer:
        offers = (", ".join(f"{offer['token']} {offer['score']:.2f}" for offer in mask) for mask in answer["masks"])
        return " | ".join(offers) or "(no [MASK])"
    if "frames" in answer:
        return "\n".join(_frame(answer["text"], frame) for frame in answer["frames"]) or answer["text"]
    return bracketed(answer["text"], [(span["label"], span["start"], span["end"]) for span in answer["spans"]])


def readable(answer: Answer) -> str:
    shown = "  |  ".join(answer[name] for name in ("text", "text_pair") if name in answer)
    if "label" in answer:
        shown = f"{answer['label'] or ''}  {answer['score']:.3f}  {shown}".lstrip()
    elif "labels" in answer:
        shown = f"{', '.join(answer['labels']) or '(no label)'}  {shown}"
    elif "masks" in answer:
        shown += f"\n  {_summary(answer)}"
    elif "scores" not in answer:
        shown = _summary(answer)
    if answer.get("scores"):
        shown += "\n  " + ", ".join(f"{label} {score:.3f}" for label, score in answer["scores"].items())
    shown += "  (truncated)" if answer.get("truncated") else ""
    return "".join(char if char.isprintable() or char == "\n" else " " for char in shown)  # no escape sequences


def write_json_lines(answers: Iterable[Answer], file: TextIO) -> None:
    file.writelines(json.dumps(answer) + "\n" for answer in answers)


def write_csv(answers: Iterable[Answer], file: TextIO, may_have_pairs: bool) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front. `labels` and `scores` are JSON."""
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    for number, answer in enumerate(answers):
        answer = {"text_pair": "", **answer} if may_have_pairs else answer  # every row needs the header's columns
        row: Answer = {name: answer[name] for name in ("row", "text", "text_pair") if name in answer}
        classified = {name: answer[name] for name in _CLASSIFIER_FIELDS if name in answer}
        row |= classified or {"prediction": _summary(answer)}
        row |= {name: json.dumps(row[name], ensure_ascii=False) for name in ("labels", "scores") if name in row}
        row["truncated"] = int(answer.get("truncated", False))
        if number == 0:
            writer.writerow(row)
        writer.writerow(
            f"'{v}" if isinstance(v, str) and v.lstrip().startswith(_FORMULA_STARTS) else v for v in row.values()
        )
