"""GLUE's tasks: their columns, classes and official metrics."""

import re
from dataclasses import dataclass

from set_lm.errors import UserError


@dataclass(frozen=True)
class GlueTask:
    folder: str
    metrics: tuple[str, ...]
    classes: tuple[str, ...]  # in the Hub's order; none for regression
    hub_columns: tuple[str, ...]
    tsv_columns: tuple[str, ...]  # the texts, then the label
    tsv_has_names: bool = False  # whether the TSV files and the GLUE server spell classes out


_ONE, _TWO = ("sentence",), ("sentence1", "sentence2")
_ENTAILS, _ACCURACY, _WITH_F1 = ("entailment", "not_entailment"), ("accuracy",), ("accuracy", "f1")
_QUESTIONS, _QNLI = ("question1", "question2"), ("question", "sentence")
_MNLI = ("entailment", "neutral", "contradiction")

TASKS = {
    "cola": GlueTask(
        "CoLA", ("matthews_correlation", "accuracy"), ("unacceptable", "acceptable"), _ONE, (*_ONE, "label")
    ),
    "sst2": GlueTask("SST-2", _ACCURACY, ("negative", "positive"), _ONE, (*_ONE, "label")),
    "mrpc": GlueTask("MRPC", _WITH_F1, ("not_equivalent", "equivalent"), _TWO, ("#1 String", "#2 String", "Quality")),
    "qqp": GlueTask("QQP", _WITH_F1, ("not_duplicate", "duplicate"), _QUESTIONS, (*_QUESTIONS, "is_duplicate")),
    "rte": GlueTask("RTE", _ACCURACY, _ENTAILS, _TWO, (*_TWO, "label"), tsv_has_names=True),
    "qnli": GlueTask("QNLI", _ACCURACY, _ENTAILS, _QNLI, (*_QNLI, "label"), tsv_has_names=True),
    "wnli": GlueTask("WNLI", _ACCURACY, _ENTAILS[::-1], _TWO, (*_TWO, "label")),
    "mnli": GlueTask("MNLI", _ACCURACY, _MNLI, ("premise", "hypothesis"), (*_TWO, "gold_label"), tsv_has_names=True),
    "stsb": GlueTask("STS-B", ("pearson", "spearmanr"), (), _TWO, (*_TWO, "score")),
}
PAPER_TASKS = ["cola", "sst2", "mrpc", "qqp"]


def plain_name(name: str) -> str:
    """SST-2, sst_2 and sst2 are one name."""
    return re.sub(r"[-_]", "", name).lower()


def task_names(given: list[str]) -> list[str]:
    if unknown := [name for name in given if plain_name(name) not in TASKS]:
        raise UserError(f"{unknown[0]} is no GLUE task. The tasks are {', '.join(TASKS)}.")
    return list(dict.fromkeys(map(plain_name, given))) or PAPER_TASKS
