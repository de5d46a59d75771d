"""Turning the exports of Label Studio, Prodigy, doccano and spaCy into flat records with the usual column names."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from set_lm.errors import UserError, damage_reported

from .columns import Column, has_column, label_column
from .delimited import Row
from .reading import Reading

Record = dict[str, Any]

_TOOL_KEYS = frozenset(("accept", "cats", "data"))
# The column that each type of Label Studio's controls gives. Drawn relations and typed remarks give none.
_CONTROL_COLUMNS = {"choices": "label", "rating": "label", "number": "label", "taxonomy": "label", "labels": "spans"}


def with_usual_keys(record: Record, columns: Sequence[Column]) -> Record:
    """Add `text` and `label` to a record that has them under a tool's own keys."""
    if _TOOL_KEYS.isdisjoint(record):
        return record
    keys, labels = list(record), label_column(columns)
    if isinstance(record.get("data"), str) and "label" in record and not has_column(keys, columns[0]):
        record["text"] = record["data"]  # doccano 1.3 to 1.5
    if "options" in record and isinstance(record.get("accept"), list):
        record["label"] = record["accept"]  # the options that Prodigy's annotator chose
    elif "cats" in record and labels and not has_column(keys, labels):
        record["label"] = _true_categories(record["cats"])
    return record


def _true_categories(categories: Any) -> Any:
    """spaCy gives each category a score. A task with only one category asks whether that one applies."""
    if not isinstance(categories, dict) or not all(isinstance(score, int | float) for score in categories.values()):
        return categories
    names = [name for name, score in categories.items() if score >= 0.5]
    return [f"not_{name}" for name in categories] if len(categories) == 1 and not names else names


def spacy_pair_record(item: Any) -> Record | None:
    """The record of a training example in spaCy's short form: `["Oslo is cold", {"entities": [[0, 4, "GPE"]]}]`."""
    is_pair = isinstance(item, list) and len(item) == 2 and isinstance(item[0], str) and isinstance(item[1], dict)
    return {"text": item[0], **item[1]} if is_pair else None


def is_label_studio_task(record: Record) -> bool:
    return isinstance(record.get("data"), dict) and ("annotations" in record or "completions" in record)


def label_studio_records(
    tasks: Sequence[Record | None], columns: Sequence[Column], reading: Reading, path: Path
) -> list[Record | None]:
    """A record for each task, with its data and a column for each control. A model's predictions are never read."""
    labels = label_column(columns)
    controls: dict[str, str] = {}  # the type of column that each gives, by its name
    with damage_reported(f"Could not read {path} as an export of Label Studio"):
        if labels is None:
            return [task and {**task["data"]} for task in tasks]
        answers = [task and _answer(task, n, controls, reading, path) for n, task in enumerate(tasks, start=1)]
        # Each project names its controls freely, so the only control of its kind gets the usual name.
        kinds = list(controls.values())
        names = {
            name: kind if kinds.count(kind) == 1 and not (labels.is_given and has_column([name], labels)) else name
            for name, kind in controls.items()
        }
        records: list[Record | None] = []
        for number, (task, answer) in enumerate(zip(tasks, answers, strict=True), start=1):
            if task and answer is not None:
                records.append(task["data"] | {names[name]: answer.get(name, []) for name in controls})
            else:
                reading.count("skipped {} tasks that nobody has annotated", number)
                records.append(None)
    return records


def _answer(task: Record, number: int, controls: dict[str, str], reading: Reading, path: Path) -> Record | None:
    """The values of a task's controls, or None if it has no annotation. Controls that are new go into `controls`."""
    annotations = task.get("annotations") or task.get("completions") or []
    annotations = [one for one in annotations if not (one.get("was_cancelled") or one.get("skipped"))]
    answers = []
    for annotation in [one for one in annotations if one.get("ground_truth")] or annotations:
        answer: Record = {}
        for result in annotation["result"]:
            if kind := _CONTROL_COLUMNS.get(result["type"]):
                controls[result["from_name"]] = kind
                answer.setdefault(result["from_name"], []).extend(_values(result["type"], result["value"]))
            else:
                reading.count("did not read {} results that are neither classes nor spans of a text", number)
        answers.append({name: sorted(values, key=str) for name, values in answer.items()})
    if any(answer != answers[0] for answer in answers):
        raise UserError(
            f"{path}, record {number}, has {len(answers)} annotations that differ (task {task.get('id')}). "
            "Mark one as the ground truth, or delete the others."
        )
    return answers[0] if answers else None


def _values(control_type: str, value: Record) -> list[Any]:
    if control_type == "labels":
        return [{key: value.get(key) for key in ("start", "end", "text", "labels")}]
    chosen = value[control_type]
    if control_type == "taxonomy":
        return [" > ".join(branch) for branch in chosen]
    return chosen if isinstance(chosen, list) else [chosen]


def with_plain_choices(rows: Iterator[Row], reading: Reading) -> Iterator[Row]:
    """Label Studio's CSV and JSON-MIN write one choice as it is, but several as `{"choices": [...]}`."""
    first = list(islice(rows, 1))  # the header is known after the first row
    if "annotation_id" not in reading.header or reading.verbatim:
        return chain(first, rows)
    return ((number, list(map(_choices, cells))) for number, cells in chain(first, rows))


def _choices(cell: Any) -> Any:
    if isinstance(cell, str) and cell.startswith('{"choices"'):
        with damage_reported(f"Could not read the cell {cell[:60]!r} of Label Studio's export"):
            cell = json.loads(cell)
    return cell.get("choices", cell) if isinstance(cell, dict) else cell
