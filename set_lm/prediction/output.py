"""Answers as people read them in a terminal, as JSON lines, and as CSV."""

import csv
import json
from collections.abc import Iterable
from typing import TextIO

from set_lm.finetuning.bio.spans import bracketed

from .predictor import Answer

_FORMULA_STARTS = ("=", "+", "-", "@")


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


def write_json_lines(answers: Iterable[Answer], file: TextIO) -> None:
    file.writelines(json.dumps(answer) + "\n" for answer in answers)


def write_csv(answers: Iterable[Answer], file: TextIO, may_have_pairs: bool) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    for number, answer in enumerate(answers):
        answer = {"text_pair": "", **answer} if may_have_pairs else answer  # every row needs the header's columns
        row: Answer = {name: answer[name] for name in ("row", "text", "text_pair", "label", "score") if name in answer}
        row |= {} if "label" in answer else {"prediction": _summary(answer)}
        row["truncated"] = int(answer.get("truncated", False))
        if number == 0:
            writer.writerow(row)
        writer.writerow(
            f"'{v}" if isinstance(v, str) and v.lstrip().startswith(_FORMULA_STARTS) else v for v in row.values()
        )
