"""The nine data sets of the GLUE benchmark, which calls them tasks: their columns, classes and official metrics."""

import re
from dataclasses import dataclass

from set_lm.errors import UserError


@dataclass(frozen=True)
class GlueDataset:
    folder: str
    metrics: tuple[str, ...]  # the main one comes first
    classes: tuple[str, ...]  # in the Hub's order; none for regression
    hub_columns: tuple[str, ...]
    tsv_columns: tuple[str, ...]  # the texts, then the label
    tsv_has_names: bool = False  # whether the TSV files and the GLUE server spell classes out


_ONE, _TWO = ("sentence",), ("sentence1", "sentence2")
_ENTAILS, _ACCURACY, _WITH_F1 = ("entailment", "not_entailment"), ("accuracy",), ("accuracy", "f1")
_QUESTIONS, _QNLI = ("question1", "question2"), ("question", "sentence")
_MNLI = ("entailment", "neutral", "contradiction")

GLUE = {
    "cola": GlueDataset(
        "CoLA", ("matthews_correlation", "accuracy"), ("unacceptable", "acceptable"), _ONE, (*_ONE, "label")
    ),
    "sst2": GlueDataset("SST-2", _ACCURACY, ("negative", "positive"), _ONE, (*_ONE, "label")),
    "mrpc": GlueDataset(
        "MRPC", _WITH_F1, ("not_equivalent", "equivalent"), _TWO, ("#1 String", "#2 String", "Quality")
    ),
    "qqp": GlueDataset("QQP", _WITH_F1, ("not_duplicate", "duplicate"), _QUESTIONS, (*_QUESTIONS, "is_duplicate")),
    "rte": GlueDataset("RTE", _ACCURACY, _ENTAILS, _TWO, (*_TWO, "label"), tsv_has_names=True),
    "qnli": GlueDataset("QNLI", _ACCURACY, _ENTAILS, _QNLI, (*_QNLI, "label"), tsv_has_names=True),
    "wnli": GlueDataset("WNLI", _ACCURACY, _ENTAILS[::-1], _TWO, (*_TWO, "label")),
    "mnli": GlueDataset("MNLI", _ACCURACY, _MNLI, ("premise", "hypothesis"), (*_TWO, "gold_label"), tsv_has_names=True),
    "stsb": GlueDataset("STS-B", ("pearson", "spearmanr"), (), _TWO, (*_TWO, "score")),
}
PAPER_NAMES = ["cola", "sst2", "mrpc", "qqp"]


def plain_name(name: str) -> str:
    """The same for SST-2, sst_2 and sst2."""
    return re.sub(r"[-_]", "", name).lower()


def glue_names(given: list[str]) -> list[str]:
    """The keys of `GLUE` for the names that a user typed. Without any, the four that the SET paper reports."""
    if unknown := [name for name in given if plain_name(name) not in GLUE]:
        raise UserError(f"{unknown[0]} is no GLUE task. The tasks are {', '.join(GLUE)}.")
    return list(dict.fromkeys(map(plain_name, given))) or PAPER_NAMES
