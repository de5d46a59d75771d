"""The weights of a DistilBERT, RoBERTa or ELECTRA checkpoint, under BERT's names and in BERT's shapes."""

import re
from typing import Any

from torch import Tensor

from .families import first_position

# Each pattern is replaced in turn. The three families use different names, so one table serves them all.
_RENAMINGS = {
    r"^(distilbert|roberta|electra)\.": "bert.",
    r"\btransformer\.layer\.": "encoder.layer.",
    r"\.q_lin\.": ".self.query.",
    r"\.k_lin\.": ".self.key.",
    r"\.v_lin\.": ".self.value.",
    r"\.out_lin\.": ".output.dense.",
    r"\.sa_layer_norm\.": ".attention.output.LayerNorm.",
    r"\.ffn\.lin1\.": ".intermediate.dense.",
    r"\.ffn\.lin2\.": ".output.dense.",
    r"\.output_layer_norm\.": ".output.LayerNorm.",
    r"^(vocab_transform|lm_head\.dense|generator_predictions\.dense)\.": "cls.predictions.transform.dense.",
    r"^(vocab_layer_norm|lm_head\.layer_norm|generator_predictions\.LayerNorm)\.": (
        "cls.predictions.transform.LayerNorm."
    ),
    r"^(vocab_projector|lm_head\.decoder|generator_lm_head)\.": "cls.predictions.decoder.",
    # The first layer of each family's classification head does the work of BERT's pooler.
    r"^(pre_classifier|classifier\.dense)\.": "bert.pooler.dense.",
    r"^classifier\.out_proj\.": "classifier.",
}


def our_name(name: str) -> str:
    for pattern, replacement in _RENAMINGS.items():
        name = re.sub(pattern, replacement, name)
    return name


def read_family_weights(auto_class: Any, name: Any, **options: Any) -> dict[str, Tensor]:
    """Load a checkpoint with one of transformers' Auto classes, and convert the weights that it really holds."""
    stock, report = auto_class.from_pretrained(name, output_loading_info=True, use_kernels=False, **options)
    absent = {"lm_head.bias", *report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    weights = {our_name(key): weight for key, weight in stock.state_dict().items() if key not in absent}
    if stock.config.tie_word_embeddings and "cls.predictions.decoder.bias" in weights:
        weights["cls.predictions.bias"] = weights.pop("cls.predictions.decoder.bias")

    prefix = "" if stock is stock.base_model else "bert."
    positions, segments = (f"{prefix}embeddings.{table}_embeddings.weight" for table in ("position", "token_type"))
    if positions in weights:
        weights[positions] = weights[positions][first_position(stock.config.model_type, stock.config.pad_token_id) :]
    # A model without two token types gets two equal ones. They change nothing, until it learns to mark a predicate.
    if stock.config.model_type == "distilbert":
        weights[segments] = stock.get_input_embeddings().weight.new_zeros(2, stock.config.dim)
    elif segments in weights and len(weights[segments]) == 1:
        weights[segments] = weights[segments].repeat(2, 1)
    return weights
