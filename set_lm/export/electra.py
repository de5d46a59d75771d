"""Writes a model as a stock ELECTRA, which is BERT with embeddings of any width, and with GELU in its heads."""

import re
from typing import Any

import transformers
from torch import Tensor

_RENAMINGS = {
    r"^bert\.pooler\.dense\.": "classifier.dense.",
    r"^bert\.": "electra.",
    r"^cls\.predictions\.transform\.": "generator_predictions.",
    r"^cls\.predictions\.decoder\.": "generator_lm_head.",
}


def stock_electra(head: str, settings: dict[str, Any], weights: dict[str, Tensor]) -> Any:
    """The ELECTRA with these `weights`, which have BERT's names. It has no head for next-sentence prediction."""
    head = "ForMaskedLM" if head == "ForPreTraining" else head
    electra = getattr(transformers, f"Electra{head}")(transformers.ElectraConfig(**settings))
    renamings = ({r"^classifier\.": "classifier.out_proj."} if head == "ForSequenceClassification" else {}) | _RENAMINGS
    for pattern, replacement in renamings.items():
        weights = {re.sub(pattern, replacement, name): weight for name, weight in weights.items()}
    electra.load_state_dict({name: weights[name] for name in electra.state_dict()})
    return electra
