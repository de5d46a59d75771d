"""The task of a saved model. A new task is added to this table."""

from typing import Any

from set_lm.checkpoints.loading import saved_head

from .classification import Classification
from .masked_words import MaskedWords
from .span_labelling import SpanLabelling
from .task import Task

_TASK_BY_HEAD: dict[str, type[Task]] = {
    "ForSequenceClassification": Classification,
    "ForTokenClassification": SpanLabelling,
    "ForMaskedLM": MaskedWords,
    "ForPreTraining": MaskedWords,
}


def task_class(config: Any, name: str) -> type[Task]:
    return _TASK_BY_HEAD[saved_head(config, name)]
