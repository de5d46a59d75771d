"""The task of a saved model. A new task is added to this table."""

from typing import Any

from set_lm.errors import UserError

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


def saved_head(config: Any, name: str) -> str:
    """Which head the checkpoint `name` was saved with."""
    head = (config.architectures or [""])[0].removeprefix("Set").removeprefix("Bert")
    if head not in _TASK_BY_HEAD:
        raise UserError(f"{name} has no head to predict with. Fine-tune it first with `set-lm finetune`.")
    return head


def task_class(config: Any, name: str) -> type[Task]:
    return _TASK_BY_HEAD[saved_head(config, name)]
